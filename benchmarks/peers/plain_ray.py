"""A3C as tutorials write it on Ray: one environment an actor, torch.distributions, and the driver as the server."""

import gymnasium
import ray
import torch
from timing import WORK, Clock
from torch.nn import Linear, ModuleDict, Sequential, Tanh


def build():
    sizes = {"actor": 2, "critic": 1}
    return ModuleDict(
        {n: Sequential(Linear(4, 64), Tanh(), Linear(64, 64), Tanh(), Linear(64, s)) for n, s in sizes.items()}
    )


@ray.remote
class Actor:
    def __init__(self):
        self.env, self.nets = gymnasium.make(WORK.env), build()
        self.seen, _ = self.env.reset()

    def gradient(self, weights):
        torch.nn.utils.vector_to_parameters(torch.tensor(weights), self.nets.parameters())
        history = []
        for _ in range(WORK.copies * WORK.rollout // 2):
            seen = torch.tensor(self.seen)
            policy = torch.distributions.Categorical(logits=self.nets.actor(seen))
            action = policy.sample()
            self.seen, reward, terminated, truncated, _ = self.env.step(int(action))
            history.append((policy.log_prob(action), self.nets.critic(seen)[0], reward, terminated or truncated))
            if terminated or truncated:
                self.seen, _ = self.env.reset()
        future, losses = self.nets.critic(torch.tensor(self.seen)).item(), []
        for log_prob, value, reward, ended in history[::-1]:
            future = reward + 0.99 * future * (not ended)
            losses.append((future - value) ** 2 / 2 - log_prob * (future - value.detach()))
        return [each.numpy() for each in torch.autograd.grad(sum(losses), list(self.nets.parameters()))], len(history)


def weights():
    return torch.nn.utils.parameters_to_vector(nets.parameters()).detach().numpy()


torch.set_num_threads(1)
ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False)
nets, clock, steps = build(), Clock(), 0
optimizer = torch.optim.Adam(nets.parameters())
asked = {actor.gradient.remote(weights()): actor for actor in (Actor.remote(), Actor.remote())}
while clock.running(steps):
    (answer,), _ = ray.wait(list(asked))
    gradients, count = ray.get(answer)
    for parameter, gradient in zip(nets.parameters(), gradients, strict=True):
        parameter.grad = torch.tensor(gradient)
    optimizer.step()
    steps, actor = steps + count, asked.pop(answer)
    asked[actor.gradient.remote(weights())] = actor
