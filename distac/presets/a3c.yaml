like: a2c
defaults: {quorum: 1}
