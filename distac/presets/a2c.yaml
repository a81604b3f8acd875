loss: distac.algorithms.a2c:A2C
least_batch: 32
defaults: {quorum: all, envs_per_worker: 16, rollout: 8, actor_lr: 0.002, critic_lr: 0.003, adam_beta1: 0.5, entropy: 0.002}
continuous: {rollout: 16, actor_lr: 0.001, critic_lr: 0.005}
images: {shared: true, activation: relu, hidden: [], actor_lr: 0.0005, critic_lr: 0.0005}
many_workers: {rollout: 8}  # or a budget would hold too few rounds
memory: {rollout: 16, hidden: [64]}
environments:
  CartPole-v1: {target_return: 475, steps: 1_000_000, copies: 32, actor_lr: 0.002, critic_lr: 0.006, adam_beta1: 0}
  Taxi-v4: {steps: 1_200_000}
  Pendulum-v1:
    {steps: 500_000, copies: 32, rollout: 8, gamma: 0.95, activation: relu, lr_decay: linear, actor_lr: 0.0008,
     adam_beta1: 0, entropy: 0.004}
  Acrobot-v1: {steps: 1_000_000, copies: 32, lr_decay: linear}
  LunarLander-v3:
    {steps: 3_000_000, copies: 32, rollout: 32, gamma: 0.998, activation: relu, lr_decay: linear, adam_beta1: 0, entropy: 0}
  LunarLanderContinuous-v3:
    {steps: 2_000_000, copies: 32, rollout: 48, gamma: 0.998, activation: relu, lr_decay: linear, actor_lr: 0.0007,
     critic_lr: 0.003, adam_beta1: 0, entropy: 0}
  Hopper-v5:
    {steps: 4_000_000, copies: 32, rollout: 32, gamma: 0.993, hidden: [128, 128], lr_decay: linear,
     actor_lr: 0.0015, critic_lr: 0.003, entropy: 0.001}
  HalfCheetah-v5:
    {steps: 2_500_000, copies: 32, rollout: 32, gamma: 0.98, hidden: [128, 128], activation: relu, initial_std: 0.35,
     lr_decay: linear, critic_lr: 0.003, entropy: 0}
