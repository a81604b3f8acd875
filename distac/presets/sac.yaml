loss: distac.algorithms.sac:SAC
least_batch: 16
defaults:
  {overlap: true, envs_per_worker: 1, rollout: 1, hidden: [256, 256], activation: relu, max_grad_norm: null,
   actor_lr: 0.001, critic_lr: 0.001}
images: {hidden: [256], replay_size: 100_000, actor_lr: 0.0003, critic_lr: 0.0003}
environments:
  Pendulum-v1: {steps: 20_000, hidden: [64, 64]}
  LunarLanderContinuous-v3:
    {steps: 150_000, copies: 8, rollout: 4, hidden: [64, 64], batch_size: 128, updates_per_step: 0.5, n_step: 5, tau: 0.01,
     learning_starts: 5000}
  HalfCheetah-v5:
    {steps: 200_000, copies: 8, rollout: 4, hidden: [128, 128], batch_size: 128, updates_per_step: 0.5, n_step: 2, tau: 0.01,
     learning_starts: 5000, gamma: 0.98, lr_decay: linear}
