# export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
# docker compose -f docker/compose.yaml up --build --scale worker=4
name: distac

x-node: &node
  image: distac
  pull_policy: never
  init: true
  shm_size: 1gb # Ray's object store
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?make one with openssl rand -hex 32}

services:
  head:
    <<: *node
    build: {context: .., dockerfile: docker/Dockerfile}
    command: node.sh head head --dashboard-host=0.0.0.0
    ports: ["127.0.0.1:8265:8265"] # the dashboard and the Jobs API
    restart: unless-stopped

  worker:
    <<: *node
    command: node.sh worker head --num-cpus=${CPUS_PER_NODE:-1}
    depends_on: [head]
    restart: unless-stopped

  train:
    <<: *node
    command: >-
      node.sh job head distac train ${ALGO:-a3c} ${ENV_ID:-CartPole-v1}
      --workers ${WORKERS:-4} --out /runs/${RUN:-job} --resume ${OPTIONS:-}
    depends_on: [head]
    restart: on-failure:5
    stop_grace_period: 1m # for the last checkpoint
    volumes: ["runs:/runs"]

volumes:
  runs:
