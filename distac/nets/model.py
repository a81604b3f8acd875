"""An agent's networks: the actor, and the critics that its algorithm asks for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from distac.config import Config
from distac.envs.interface import Spaces
from distac.errors import InputError
from distac.experience.batch import Batch, Parts, Sequences
from distac.experience.rollout import Array, Observations, Rollout
from distac.experience.statistics import Statistics
from distac.nets.architecture import Architecture
from distac.nets.distributions import Categorical, Policy
from distac.nets.encoders import Convolutions, CustomEncoder, EncoderFactory, StandardEncoder
from distac.nets.flat import Flat
from distac.nets.heads import Head
from distac.nets.inputs import Inputs, Normalizer
from distac.nets.layers import Dense, require_bfloat16
from distac.nets.memory import Memory
from distac.tapes.library import Tapes

_CLOSE_TO_UNIFORM = 0.01  # the gain of a policy's last layer
# What one unit of a continuous critic's output is worth, where returns are normalised to 1. One action changes a
# return by about 1 - gamma of that, which at a unit of 1 is lost in the jitter of the optimiser's steps.
_Q_UNIT = 0.1


class Unrolled(NamedTuple):
    policy: Policy  # over [T, B]
    values: Tensor  # [T, B]
    next_values: Tensor  # [T, B] of the observation after each step, with no gradient


class Tower(nn.Module):
    """An encoder, then dense layers, which may take an action too."""

    def __init__(self, encoder: nn.Module, dense: Dense) -> None:
        super().__init__()
        self.encoder, self.dense = encoder, dense

    def forward(self, inputs: Inputs, actions: Tensor | None = None) -> Tensor:
        features = self.encoder(inputs)
        outputs: Tensor = self.dense(features if actions is None else torch.cat([features, actions], 1))
        return outputs


class Model(nn.Module):
    """With separate networks, `actor` and each of `critics` is a tower. With shared ones they are single layers over
    `trunk`, which `memory` follows if there is one.
    """

    no_grad = torch.no_grad

    def __init__(
        self,
        spaces: Spaces,
        config: Config,
        architecture: Architecture,
        encoder: EncoderFactory | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__()
        self.architecture, self.device = architecture, device
        self.normalizer = Normalizer(spaces.observations, device)
        self._q_takes_actions = architecture.critic == "q" and not spaces.actions.sizes
        self._q_unit = _Q_UNIT if config.normalize else 1.0
        with torch.random.fork_rng(devices=[]):  # the same first weights in every process, and on every device
            torch.default_generator.manual_seed(config.seed % 2**63)
            self._build(spaces, config, encoder)
        self.to(device)
        if config.precision == "bfloat16":
            require_bfloat16(device)
            for module in self.modules():
                if isinstance(module, Dense | Convolutions):
                    module.low_precision = True

        acting = [part for part in (self.trunk, self.memory, self.actor, self.head) if part is not None]
        # A greedy actor is a Q network, and learns at the critic's rate.
        groups = {"critic" if architecture.policy == "greedy" else "actor": nn.ModuleList(acting).parameters()}
        if self.critics:
            groups["critic"] = self.critics.parameters()
        if architecture.temperature:
            self.log_temperature = nn.Parameter(torch.zeros((), device=device))
            groups["temperature"] = iter([self.log_temperature])
        self.flat = Flat(groups)
        self.acting_size = next(iter(self.flat.spans.values())).stop  # the weights to act with come first
        # The user's encoder may branch on its inputs' values, which no tape would follow.
        self.tapes = Tapes(enabled=device == "cpu" and encoder is None)

    def _build(self, spaces: Spaces, config: Config, custom: EncoderFactory | None) -> None:
        layout, architecture = spaces.observations, self.architecture
        blank = Normalizer(layout, "cpu")(tuple(map(torch.from_numpy, layout.empty(2))))

        def tower(outputs: int | None = None, gain: float = 1.0, actions: int = 0) -> Tower:
            encoder = CustomEncoder(layout, custom) if custom else StandardEncoder(layout, config.encoder)
            inputs = encoder(blank).shape[1] + actions
            return Tower(encoder, Dense(inputs, config.hidden, config.activation, outputs, gain))

        self.head = Head(architecture.policy, spaces.actions, config.initial_std)
        critics = range(architecture.critics if architecture.critic else 0)
        self.trunk = tower() if config.shared else None
        self.memory = None
        self.actor: Tower | Dense
        if self.trunk is None:
            self.actor = tower(self.head.size, _CLOSE_TO_UNIFORM)
            outputs = spaces.actions.options.size if architecture.critic == "q" and not self._q_takes_actions else 1
            actions = spaces.actions.continuous * self._q_takes_actions
            self.critics = nn.ModuleList(tower(outputs, actions=actions) for _ in critics)
        else:
            width = self.trunk.dense.size
            if config.memory:
                self.memory, width = Memory(config.memory, width, config.memory_size), config.memory_size
            self.actor = Dense(width, (), config.activation, self.head.size, _CLOSE_TO_UNIFORM)
            self.critics = nn.ModuleList(Dense(width, (), config.activation, 1) for _ in critics)

    def named_arrays(self) -> dict[str, Array]:
        return {name: tensor.numpy(force=True).copy() for name, tensor in self.state_dict().items()}

    def load_arrays(self, arrays: Mapping[str, Array]) -> None:
        try:
            self.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        except RuntimeError as error:
            raise InputError(f"The saved weights do not fit the network. {error}") from None

    def use(self, statistics: Statistics) -> None:
        """Normalise by these from now on."""
        if statistics.steps and not self.normalizer.active:
            self.tapes.clear()
        self.normalizer.use(statistics)

    def initial_state(self, count: int) -> Array | None:
        return None if self.memory is None else np.zeros((count, self.memory.state_size), np.float32)

    # Acting, from arrays to arrays.

    def act(self, observations: Observations, state: Array | None, noise: Array | None) -> tuple[Array, Array | None]:
        """The actions [N, A], which with no noise are the likeliest, and the memory's next state."""
        results = self.tapes.on_arrays(self._act, state, noise, *observations)
        return results[0], None if state is None else results[1]

    def log_probs(self, rollout: Rollout) -> Array:
        """[T, B] of a rollout's actions."""
        arrays = rollout.state, rollout.continues(), rollout.actions, *rollout.observations
        return self.tapes.on_arrays(self._log_probs, *arrays)[0]

    def _act(self, state: Tensor | None, noise: Tensor | None, *observations: Tensor) -> list[Tensor]:
        policy, state = self.step(observations, state)
        return [policy.mode() if noise is None else policy.sample(noise), *([] if state is None else [state])]

    def _log_probs(self, state: Tensor | None, continues: Tensor, actions: Tensor, *parts: Tensor) -> list[Tensor]:
        return [self.unroll_policy(parts, state, continues).log_prob(actions)]

    # One step of N copies. Observations are [N, ...].

    def step(self, observations: Parts, state: Tensor | None) -> tuple[Any, Tensor | None]:
        """The policy, and the memory's next state."""
        inputs = self.normalizer(observations)
        features, state = self._step_trunk(inputs, state)
        return self.head(self.actor(features), inputs.mask), state

    def policy(self, observations: Parts) -> Any:
        """The policy, for a model with no memory. Its class depends on the architecture."""
        return self.step(observations, None)[0]

    def value(self, observations: Parts, state: Tensor | None = None) -> Tensor:
        """V(s) [N]."""
        return self._values(self._step_trunk(self.normalizer(observations), state)[0], (-1,))

    def q(self, observations: Parts, actions: Tensor, critics: int | None = None) -> Tensor:
        """Q(s, a) [critics, N], by all the critics or by the first few."""
        inputs = self.normalizer(observations)
        if self._q_takes_actions:
            return (
                self._q_unit * torch.stack([critic(inputs, actions) for critic in list(self.critics)[:critics]])[..., 0]
            )
        return torch.stack([critic(inputs).gather(1, actions) for critic in list(self.critics)[:critics]])[..., 0]

    def expected_q(self, observations: Parts, policy: Any, actions: Tensor) -> Tensor:
        """The lowest critic's mean Q [N] under the policy: exact if discrete, and otherwise that of `actions`."""
        if not isinstance(policy, Categorical):
            return self.q(observations, actions).amin(0)
        inputs = self.normalizer(observations)
        lowest = torch.stack([critic(inputs) for critic in self.critics]).amin(0)
        return (policy.log_probs[:, 0].exp() * lowest).sum(1)

    # T steps of B copies.

    def evaluate(self, sequences: Sequences) -> tuple[Policy, Tensor]:
        """The policy over [T, B], and the values [T, B]."""
        features, mask, _ = self._unroll_trunk(sequences.observations, sequences.state, sequences.continues)
        shape = sequences.valid.shape
        return self.head(self.actor(features), mask, shape), self._values(features, shape)

    def unroll(self, batch: Batch) -> Unrolled:
        features, mask, states = self._unroll_trunk(batch.observations, batch.state, batch.continues)
        shape = batch.valid.shape
        values = self._values(features, shape)
        with torch.no_grad():
            tail_values = self.value(batch.tails, None if states is None else states.index_select(0, batch.tail_index))
            next_values = batch.following(values, tail_values)
        return Unrolled(self.head(self.actor(features), mask, shape), values, next_values)

    def unroll_policy(self, observations: Parts, state: Tensor | None, continues: Tensor) -> Policy:
        """The policy over [T, B], with no critic."""
        features, mask, _ = self._unroll_trunk(observations, state, continues)
        policy: Policy = self.head(self.actor(features), mask, continues.shape)
        return policy

    def _values(self, features: Any, shape: tuple[int, ...]) -> Tensor:
        values: Tensor = self.critics[0](features)
        return values.view(shape)

    def _step_trunk(self, inputs: Inputs, state: Tensor | None) -> tuple[Any, Tensor | None]:
        """What the actor and the critic take: the trunk's features, or with no trunk the inputs themselves."""
        if self.trunk is None:
            return inputs, None
        if state is None:
            return self.trunk(inputs), None
        assert self.memory is not None
        state = self.memory.step(self.trunk(inputs), state)
        return state[:, : self.memory.size], state

    def _unroll_trunk(
        self, observations: Parts, state: Tensor | None, continues: Tensor
    ) -> tuple[Any, Tensor | None, Tensor | None]:
        """The features, the masks and the memory's states, each with [T, B] flattened."""
        inputs = self.normalizer(tuple([part.flatten(0, 1) for part in observations]))
        features, _ = self._step_trunk(inputs, None)
        if state is None:
            return features, inputs.mask, None
        assert self.memory is not None
        states = self.memory.unroll(features.view(*continues.shape, -1), state, continues).flatten(0, 1)
        return states[:, : self.memory.size], inputs.mask, states
