loss: distac.algorithms.q_ac:QActorCritic
least_batch: 64
defaults: {envs_per_worker: 16, rollout: 8, actor_lr: 0.001, critic_lr: 0.005}
continuous: {activation: relu, actor_lr: 0.0003}
images: {activation: relu, hidden: [], actor_lr: 0.0001, critic_lr: 0.0005}
environments:
  CartPole-v1: {target_return: 475, steps: 5_000_000}
