loss: distac.algorithms.a2c:A2C
least_batch: 32
defaults: {quorum: all, envs_per_worker: 16, rollout: 8, actor_lr: 0.002, critic_lr: 0.003, adam_beta1: 0.5}
discrete: {entropy: 0.002}
images: {shared: true, activation: relu, hidden: [], actor_lr: 0.0005, critic_lr: 0.0005}
memory: {rollout: 16, hidden: [64]}
environments:
  CartPole-v1: {target_return: 475, steps: 1_000_000}
