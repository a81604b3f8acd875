like: a2c
defaults: {quorum: 1}
environments:
  Hopper-v5: {steps: 3_500_000, initial_std: 0.7, actor_lr: 0.001}
  PongNoFrameskip-v4:
    {steps: 3_000_000, copies: 16, frame_size: 42, gamma: 0.98, gae_lambda: 0.9, actor_lr: 0.001,
     critic_lr: 0.001, lr_decay: linear, entropy: 0.005}
