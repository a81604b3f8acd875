loss: distac.algorithms.reinforce:Reinforce
defaults: {envs_per_worker: 4, actor_lr: 0.003}
continuous: {actor_lr: 0.0003}
images: {activation: relu, hidden: [], actor_lr: 0.0005}
environments:
  CartPole-v1: {target_return: 475, steps: 3_000_000}
