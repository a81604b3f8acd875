like: sac
loss: distac.algorithms.td3:TD3
