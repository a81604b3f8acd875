"""Your own torch module as the encoder. distac adds the hidden layers, the policy and the value after it."""

from torch import nn

import distac


class Residual(nn.Module):
    def __init__(self, space):
        """`space` describes what `forward` gets: here a Box of CartPole's four numbers, normalised."""
        super().__init__()
        self.first = nn.Linear(space.shape[0], 32)
        self.block = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 32), nn.Tanh())

    def forward(self, observations):
        features = self.first(observations)
        return features + self.block(features)  # [batch, features]


if __name__ == "__main__":
    run = distac.train("ppo", "CartPole-v1", encoder=Residual, hidden=[32], steps=40_000, workers=2, seed=1)
    print("score:", distac.evaluate(run.path).mean_return)
