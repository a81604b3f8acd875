"""What an algorithm is: a frozen dataclass of its own options, with its traits and its losses."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from distac.nets.architecture import Architecture
from distac.options import option

if TYPE_CHECKING:
    from torch import Tensor

    from distac.experience.batch import Sequences
    from distac.nets.model import Model


class Traits(NamedTuple):
    networks: Architecture = Architecture()
    one_pass: bool = True  # its losses do not depend on each other's steps, so workers may ship their gradient
    off_policy: bool = False  # it allows for an older policy's data, so collecting may overlap learning
    log_probs: bool = False  # it needs the log-probabilities under the policy that acted
    whole_episodes: bool = False


class Phase(NamedTuple):
    """One optimiser step."""

    groups: tuple[str, ...]  # the only parameters that the loss reaches: "actor", "critic" or "temperature"
    loss: Tensor | None  # None if a tape has already put its gradient in place
    diagnostics: Mapping[str, Tensor]  # scalars, each logged as a curve
    target_step: float = 0.0  # afterwards, move the target networks this share of the way to the trained ones


Loss = TypeVar("Loss", bound=Callable[..., Phase])


def recorded(loss: Loss) -> Loss:
    """Speed up a method `(self, model, ...) -> Phase` by playing it, and its backward pass, from a tape.

    It must not branch on the values in tensors, take them out, or draw random numbers: pass those in as arguments.
    """

    @functools.wraps(loss)
    def with_gradient(self: Algorithm, model: Model, *arguments: Any) -> Phase:
        phase = loss(self, model, *arguments)
        model.flat.set_gradient(phase.loss, phase.groups)  # type: ignore[arg-type]
        return phase._replace(loss=None)

    @functools.wraps(loss)
    def played(self: Algorithm, model: Model, *arguments: Any) -> Phase:
        return model.tapes.play(types.MethodType(with_gradient, self), model, *arguments) or loss(
            self, model, *arguments
        )

    return played  # type: ignore[return-value]


class Context(NamedTuple):
    rng: np.random.Generator
    target: Model  # the target networks, or the model itself if the architecture has none
    iteration: int  # the number of this call to `losses`, from 1


class Algorithm(Protocol):
    traits: ClassVar[Traits]

    def losses(self, model: Model, batch: Any, context: Context) -> Iterator[Phase]:
        """Yield the losses in order. The batch is a `Batch`, or for a replay method `Transitions`."""

    def exploration(self, steps: int) -> float:
        """How much noise to act with after this many steps of the run: see `Head.noise`."""
        return 1.0


@dataclass(frozen=True, kw_only=True)
class ReplayOptions:
    """An algorithm that has these options learns from replay."""

    batch_size: int = option(256, "steps in each batch from replay", at_least=1)
    updates_per_step: float = option(1.0, "batches learned from for each step collected", above=0)
    n_step: int = option(1, "rewards summed in a target before it bootstraps", at_least=1, at_most=1000)
    replay_size: int = option(1_000_000, "observations that replay holds", at_least=1)
    learning_starts: int = option(1000, "steps collected before learning starts", at_least=0)


def explained_variance(sequences: Sequences, errors: Tensor, returns: Tensor) -> Tensor:
    """1 for a perfect critic, 0 for one no better than a constant."""
    error_spread, spread = (sequences.mean((each - sequences.mean(each)).square()) for each in (errors, returns))
    return 1 - error_spread.detach() / spread.detach()  # what is not finite is not logged
