"""A trained agent: the environment's own observations in, its own actions out."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from distac.errors import InputError
from distac.experience.batch import Parts
from distac.experience.rollout import Array, Observations
from distac.locate import has_path, locate
from distac.nets.architecture import ENCODERS
from distac.nets.distributions import Categorical
from distac.nets.model import Model
from distac.runs.saved import Description
from distac.training.messages import Snapshot


class Agent:
    """Each method takes one observation, or a batch of them stacked as Gymnasium's vector environments do."""

    def __init__(self, description: Description, snapshot: Snapshot, encoder: Any = None, env: Any = None) -> None:
        self.description = description
        self.config, architecture, self.spaces, *_ = self.description
        self.observation_space, self.action_space = self.spaces.observations.space, self.spaces.actions.space
        self.env = env  # what `evaluate` uses in place of the recorded one
        if encoder is None and self.config.encoder not in ENCODERS:
            if not has_path(self.config.encoder):
                raise InputError(f"The run could not record {self.config.encoder}: give it to `load` as encoder=.")
            self.description.make_importable()
            encoder = self.config.encoder
        exact = dataclasses.replace(self.config, precision="float32")  # so that it loads on any processor
        self.model = Model(self.spaces, exact, architecture, locate(encoder)).requires_grad_(False)
        weights, self.statistics = snapshot
        self.model.load_arrays(weights)
        self.model.use(self.statistics)
        self._rng = np.random.default_rng()
        self.reset()

    def reset(self, seed: int | None = None) -> None:
        """Clear the memory, at an episode's start. A seed makes the sampled actions repeatable."""
        self._state = self.model.initial_state(1)
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def initial_memory(self, count: int) -> Array:
        """Cleared memory [count, S] for a batch, to pass to `act`. S is 0 for an agent that has none."""
        state = self.model.initial_state(count)
        return np.zeros((count, 0), np.float32) if state is None else state

    def act(self, observation: Any, deterministic: bool = True, mask: Any = None, memory: Array | None = None) -> Any:
        """Choose an action. Given `memory`, return the action and the next memory, and leave the agent's own alone."""
        parts, count = self._pack(observation, mask)
        actions, state = self.choose(parts, self._state_for(count, memory), deterministic, self._rng)
        if count is not None:
            action = self.spaces.actions.stacked(actions)
        elif isinstance(self.action_space, spaces.Discrete):
            action = actions.item() + int(self.action_space.start)
        else:
            action = self.spaces.actions.split(actions)[0]
        if memory is not None:
            return action, memory if state is None else state
        self._state = state
        return action

    def choose(
        self, parts: Observations, state: Array | None, deterministic: bool, rng: np.random.Generator
    ) -> tuple[Array, Array | None]:
        """The network's actions and next state. A policy with no distribution, as DQN's and TD3's, takes its best."""
        sampled = not deterministic and self.model.head.kind in ("stochastic", "squashed")
        return self.model.act(parts, state, self.model.head.draw(rng, (len(parts[0]),)) if sampled else None)

    @torch.inference_mode()
    def value(self, observation: Any, mask: Any = None, memory: Array | None = None) -> Any:
        """The critic's estimate of the discounted return, in the environment's own units. The memory stands still."""
        arrays, count = self._pack(observation, mask, mask_matters=self.model.architecture.critic != "value")
        parts, state = _tensors(arrays, self._state_for(count, memory))
        if self.model.architecture.critic == "value":
            values = self.model.value(parts, state)
        elif self.model.architecture.critic == "q":
            policy = self.model.policy(parts)
            values = self.model.expected_q(parts, policy, policy.mode())
        elif self.model.architecture.policy == "greedy":
            values = self.model.policy(parts).logits.amax((1, 2))
        else:
            raise InputError(f"{self.config.algorithm} has no critic, so its agent has no value.")
        unscaled = values.numpy() / self.statistics.reward_scale
        return unscaled.item() if count is None else unscaled

    @torch.inference_mode()
    def probabilities(self, observation: Any, mask: Any = None, memory: Array | None = None) -> Array:
        """The probability of each option of each discrete choice, laid out as a flat action mask is."""
        if not self.spaces.actions.sizes:
            raise InputError(f"Only discrete actions have probabilities, and these are {self.action_space}.")
        parts, count = self._pack(observation, mask)
        policy, _ = self.model.step(*_tensors(parts, self._state_for(count, memory)))
        choices = policy if isinstance(policy, Categorical) else policy.choices
        if self.model.head.kind == "greedy":
            table = torch.zeros_like(choices.logits).scatter_(-1, choices.mode()[..., None], 1)
        else:
            table = choices.log_probs.exp()
        flat: Array = table.numpy()[:, self.spaces.actions.options]
        return flat[0] if count is None else flat

    def _pack(self, observation: Any, mask: Any, mask_matters: bool = True) -> tuple[Observations, int | None]:
        """The network's raw inputs, and the size of the batch, which is None for a single observation."""
        layout, actions = self.spaces.observations, self.spaces.actions
        if isinstance(observation, list) and observation and isinstance(observation[0], Mapping):
            stacked: Any = create_empty_array(layout.space, len(observation))
            observation = concatenate(layout.space, observation, stacked)
        count = layout.batch_size(observation)
        parts = layout.pack(observation, 1 if count is None else count)
        if fault := layout.fault(parts):
            raise InputError(f"The {fault}.")
        if mask is None and self.spaces.masked:
            mask = self.spaces.mask_in(observation)
            if mask is None and mask_matters:
                warnings.warn("This agent learned with action masks: pass the environment's as mask=.", stacklevel=4)
        if mask is not None:
            parts += (actions.mask(mask, len(parts[0])),)
            if not parts[-1].any(-1).all():
                raise InputError("The action mask allows no action.")
        return parts, count

    def _state_for(self, count: int | None, memory: Array | None) -> Array | None:
        if self._state is None:
            return None
        shape = (1 if count is None else count, self._state.shape[1])
        if memory is None:
            if count is not None:
                raise InputError(f"A batch needs its own memory: pass memory=agent.initial_memory({count}).")
            return self._state
        if np.shape(memory) != shape:
            raise InputError(f"The memory must have shape {shape}, not {np.shape(memory)}.")
        return np.array(memory, np.float32)


def _tensors(parts: Observations, state: Array | None) -> tuple[Parts, torch.Tensor | None]:
    return tuple(map(torch.from_numpy, parts)), None if state is None else torch.from_numpy(state)
