loss: distac.algorithms.ppo:PPO
least_batch: 1024
defaults: {envs_per_worker: 16, rollout: 32, actor_lr: 0.001, critic_lr: 0.001}
images: {shared: true, activation: relu, hidden: [], actor_lr: 0.00025, critic_lr: 0.00025, epochs: 4, entropy: 0.01}
memory: {hidden: [64], epochs: 4}
environments:
  CartPole-v1: {target_return: 475, steps: 1_000_000}
