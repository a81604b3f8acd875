like: a2c
defaults: {quorum: 1}
environments:
  Hopper-v5: {steps: 1_800_000, actor_lr: 0.0007, critic_lr: 0.002}  # it makes twice the updates
  PongNoFrameskip-v4:
    {steps: 3_000_000, copies: 16, frame_size: 42, gamma: 0.98, gae_lambda: 0.9, actor_lr: 0.001,
     critic_lr: 0.001, lr_decay: linear, entropy: 0.005}
