"""What passes between the driver, the workers and the server. The driver reads this, so it imports no torch."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from distac.algorithms.base import Algorithm
from distac.config import Config
from distac.envs.interface import Spaces
from distac.experience.rollout import Array, Rollout
from distac.experience.statistics import Statistics

if TYPE_CHECKING:
    from distac.nets.model import Model


class Snapshot(NamedTuple):
    """All that an agent has learned."""

    weights: Mapping[str, Array]
    statistics: Statistics


class State(NamedTuple):
    """All that the server needs to go on from where it was."""

    snapshot: Snapshot
    tensors: Mapping[str, Array]  # the optimiser's, and the target networks
    counters: dict[str, Any]  # plain data, with the random state
    replay: Iterable[Mapping[str, Array]] = ()  # segments: from the server only the new one, and to it all of them


class Job(NamedTuple):
    """What the server and each worker start from."""

    config: Config
    algorithm: Algorithm
    spaces: Spaces
    encoder: Callable[..., Any] | None = None  # the user's own
    start: Snapshot | None = None

    def model(self, device: str = "cpu") -> "Model":
        from distac.nets.model import Model

        model = Model(self.spaces, self.config, self.algorithm.traits.networks, self.encoder, device)
        if self.start:
            model.load_arrays(self.start.weights)
        return model


class Episodes(NamedTuple):
    """The episodes that ended in a rollout, in order."""

    returns: list[float]  # raw
    lengths: list[int]
    infos: list[list[float]]  # for each key of --log-info, its number in each episode; NaN where there was none


class Tally(NamedTuple):
    """What a rollout adds to the run's counts, whatever becomes of its gradient."""

    steps: int
    reward: float  # the raw sum
    episodes: Episodes
    statistics: Statistics | None


class Times(NamedTuple):
    """Where a worker's seconds have gone since its last contribution."""

    environment: float = 0.0
    acting: float = 0.0
    gradients: float = 0.0
    waiting: float = 0.0  # for the reply; the server knows how much of that was for the other workers


class Contribution(NamedTuple):
    """From a worker to the server."""

    worker: int
    incarnation: int  # higher in each replacement, so that a worker that has been replaced is not heard
    sequence: int  # counts this worker's messages, so that a repeated one is applied once
    version: int  # of the weights that it used
    tally: Tally
    again: bool  # the server asked for this rollout's gradient a second time
    calls_taken: int  # of the callback's calls to the environments
    times: Times
    gradient: Array | None = None  # flat: the worker's own buffer, which stands still until the reply
    rollout: Rollout | None = None
    diagnostics: Mapping[str, float] = {}

    @property
    def blind(self) -> bool:
        """The worker had steps to learn from, but no statistics yet to normalise them by."""
        return self.tally.steps > 0 and self.gradient is None and self.rollout is None


class Reply(NamedTuple):
    """From the server to a worker."""

    version: int
    weights: Array  # flat; for a worker that ships rollouts, only those that it acts with
    statistics: Statistics
    steps: int  # of the whole run
    stop: bool
    again: bool = False  # the last rollout has not been counted: send its gradient for these weights
    calls: tuple[bytes, ...] = ()  # the callback's new calls to the environments, pickled


class Report(NamedTuple):
    """From the server to the driver: what has happened since the last one, and the totals."""

    rows: list[dict[str, float]]
    episodes: list[tuple[Any, ...]]  # the rows of episodes.csv
    totals: dict[str, Any]
    spent: float  # the share of the budget
    age: float | None  # seconds since this server's first update
    stopped: bool
