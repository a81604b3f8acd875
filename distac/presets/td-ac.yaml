like: a2c
defaults: {gae_lambda: 0}
