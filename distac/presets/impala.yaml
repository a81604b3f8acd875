loss: distac.algorithms.impala:Impala
least_batch: 64
defaults: {quorum: 1, overlap: true, envs_per_worker: 16, rollout: 16, actor_lr: 0.002, critic_lr: 0.003, adam_beta1: 0.5,
           entropy: 0.002}
continuous: {activation: relu, actor_lr: 0.001, critic_lr: 0.005}
images: {shared: true, activation: relu, hidden: [], actor_lr: 0.0005, critic_lr: 0.0005}
memory: {hidden: [64]}
environments:
  CartPole-v1: {target_return: 475, steps: 2_000_000}
