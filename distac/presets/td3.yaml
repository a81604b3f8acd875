like: sac
loss: distac.algorithms.td3:TD3
defaults: {actor_lr: 0.0003}
environments:
  Pendulum-v1: {actor_lr: 0.001}
