loss: distac.algorithms.dqn:DQN
least_batch: 16
defaults:
  {overlap: true, envs_per_worker: 1, rollout: 1, hidden: [128, 128], activation: relu, max_grad_norm: 10,
   critic_lr: 0.001, batch_size: 128, updates_per_step: 0.25}
images: {hidden: [], replay_size: 100_000, critic_lr: 0.0001, batch_size: 32, target_every: 250}
environments:
  CartPole-v1:
    {target_return: 475, steps: 200_000, copies: 8, rollout: 4, updates_per_step: 0.125, epsilon: 0, target_every: 20,
     lr_decay: linear}
  LunarLander-v3:
    {steps: 600_000, copies: 16, rollout: 4, updates_per_step: 0.125, replay_size: 100_000, epsilon: 0.03,
     epsilon_steps: 40_000, lr_decay: linear}
