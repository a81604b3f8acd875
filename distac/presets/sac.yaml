loss: distac.algorithms.sac:SAC
least_batch: 16
defaults:
  {overlap: true, envs_per_worker: 1, rollout: 1, hidden: [256, 256], activation: relu, max_grad_norm: null,
   actor_lr: 0.001, critic_lr: 0.001}
images: {hidden: [256], replay_size: 100_000, actor_lr: 0.0003, critic_lr: 0.0003}
environments:
  Pendulum-v1: {steps: 20_000, hidden: [64, 64]}
