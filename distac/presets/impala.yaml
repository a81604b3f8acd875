loss: distac.algorithms.impala:Impala
least_batch: 64
defaults: {quorum: 1, overlap: true, envs_per_worker: 16, rollout: 16, actor_lr: 0.002, critic_lr: 0.003, adam_beta1: 0.5,
           entropy: 0.002}
continuous: {actor_lr: 0.001, critic_lr: 0.005}
images: {shared: true, activation: relu, hidden: [], actor_lr: 0.0005, critic_lr: 0.0005}
memory: {hidden: [64]}
environments:
  CartPole-v1: {target_return: 475, steps: 2_000_000}
  LunarLander-v3:
    {steps: 1_500_000, copies: 32, rollout: 32, gamma: 0.998, gae_lambda: 0.95, activation: relu, lr_decay: linear,
     actor_lr: 0.0015, adam_beta1: 0, entropy: 0}
