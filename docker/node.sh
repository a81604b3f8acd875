#!/bin/sh
# One node of a Ray cluster that needs a token and calls nothing outside:
#
#   node.sh head HOST [RAY OPTION...]     the head, whose own name or address is HOST
#   node.sh worker HOST [RAY OPTION...]   a node that offers its CPUs to the head at HOST
#   node.sh job HOST COMMAND...           a node for a run's driver and server; COMMAND is given --address
#
# Run it in a container or a job step, whose end takes Ray's processes along.
set -eu
role=${1:?head, worker or job} host=${2:?the name or address of the head}
shift 2
: "${RAY_AUTH_TOKEN:?is not set. Make one for the whole cluster, as with: openssl rand -hex 32}"
port=${RAY_PORT:-6379}

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ # or Ray reports once that reporting is off
export RAY_worker_niceness=0

# This node's address on the way to the head. Left to itself, Ray takes the one on the way to 8.8.8.8.
own=$(python3 -c 'import socket, sys
probe = socket.socket(type=socket.SOCK_DGRAM)
probe.connect((sys.argv[1], 9))
print(probe.getsockname()[0])' "$host")

case $role in
head)
    # A head asks the cloud metadata addresses where it runs, unless this file is in its home.
    PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local} HOME=$(mktemp -d)
    export PYTHONUSERBASE HOME
    echo '{}' >"$HOME/ray_bootstrap_config.yaml"
    exec ray start --head --block --node-ip-address="$own" --port="$port" --num-cpus=0 "$@"
    ;;
worker)
    exec ray start --block --node-ip-address="$own" --address="$host:$port" "$@"
    ;;
job)
    ray start --node-ip-address="$own" --address="$host:$port" --num-cpus=0 >/dev/null
    exec "$@" --address "$host:$port"
    ;;
*)
    echo "node.sh: the role is head, worker or job, not $role" >&2
    exit 2
    ;;
esac
