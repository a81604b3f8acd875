like: sac
loss: distac.algorithms.td3:TD3
defaults: {actor_lr: 0.0003}
environments:
  Pendulum-v1: {actor_lr: 0.001}
  LunarLanderContinuous-v3: {steps: 190_000, actor_lr: 0.001, gamma: 0.995, replay_size: 30_000}
  HalfCheetah-v5: {steps: 280_000, actor_lr: 0.001, action_noise: 0.15}
