loss: distac.algorithms.ppo:PPO
least_batch: 1024
defaults: {envs_per_worker: 16, rollout: 32, actor_lr: 0.001, critic_lr: 0.001}
images: {shared: true, activation: relu, hidden: [], actor_lr: 0.00025, critic_lr: 0.00025, epochs: 4, entropy: 0.01}
memory: {hidden: [64], epochs: 4}
environments:
  CartPole-v1: {target_return: 475, steps: 1_000_000}
  Pendulum-v1:
    {steps: 60_000, copies: 32, gamma: 0.95, gae_lambda: 0.98, activation: relu, lr_decay: linear, actor_lr: 0.00075,
     critic_lr: 0.004, adam_beta1: 0, epochs: 20, clip: 0.3}
  LunarLander-v3:
    {steps: 1_000_000, copies: 32, rollout: 64, gamma: 0.998, activation: relu, lr_decay: linear, actor_lr: 0.002,
     critic_lr: 0.002, epochs: 4, entropy: 0.005}
  Hopper-v5: {steps: 700_000, copies: 8, rollout: 256, lr_decay: linear, actor_lr: 0.0004, batch_size: 128}
  HalfCheetah-v5:
    {steps: 1_200_000, copies: 32, rollout: 64, gamma: 0.98, gae_lambda: 0.9, hidden: [128, 128], activation: relu,
     lr_decay: linear, actor_lr: 0.0005}
  BipedalWalker-v3:
    {steps: 4_000_000, copies: 32, rollout: 128, initial_std: 0.8, lr_decay: linear, actor_lr: 0.0007, epochs: 8,
     entropy: 0.004, spread: false}
