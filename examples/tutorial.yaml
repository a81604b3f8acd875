# The classic tutorial experiment: one worker, one update for each episode.
#     distac train --config examples/tutorial.yaml
algorithm: a2c
env: CartPole-v1
preset: false
workers: 1
envs_per_worker: 1
rollout: episode
episodes: 500
hidden: [128, 128]
activation: relu
shared: false
optimizer: adam
adam_beta1: 0.9
actor_lr: 0.001
critic_lr: 0.001
lr_decay: none
gamma: 0.99
gae_lambda: 0.95
entropy: 0
