"""The parameter server. It owns the weights, the optimiser, the statistics and the counters.

It never waits: `receive` returns the replies that are now due, none or several, and the link does the waiting.
A quorum of 1 makes each contribution an update (A3C); a quorum of all makes them one averaged update (A2C).
"""

from collections.abc import Iterable

import numpy as np

from distac.algorithms.base import ReplayOptions
from distac.experience.statistics import Statistics
from distac.training.learner import Learner
from distac.training.ledger import Ledger
from distac.training.messages import Contribution, Job, Reply, Report, Snapshot


class ParameterServer:
    def __init__(self, job: Job) -> None:
        self.config = job.config
        self.ledger = Ledger(job.config)
        self.learner = Learner(job, self.ledger)
        self.statistics = job.start.statistics if job.start else Statistics.empty(job.spaces.observations.columns)
        self._bounded = not isinstance(job.algorithm, ReplayOptions)  # replay is made of old steps anyway
        self._waiting: dict[int, Contribution] = {}  # by worker, for the quorum
        self._unlearned: tuple[list[Contribution], Statistics] | None = None
        self._members = dict.fromkeys(range(job.config.workers), 0)  # the incarnation of each worker that is present
        self._sequences: dict[int, int] = {}
        self._calls: list[bytes] = []
        self._calls_sent: dict[int, int] = {}

    @property
    def version(self) -> int:
        return self.ledger.updates

    def join(self, worker: int, incarnation: int = 0) -> Reply:
        """The reply that a worker starts from. It holds every call to the environments so far."""
        self._members[worker], self._sequences[worker], self._calls_sent[worker] = incarnation, 0, 0
        return self._replies([worker])[worker]

    def leave(self, worker: int) -> dict[int, Reply]:
        """Go on without a worker that has failed. The others may have been waiting for it alone."""
        self._members.pop(worker, None)
        self._waiting.pop(worker, None)
        self._sequences.pop(worker, None)
        if self.learner.replay:
            self.learner.replay.forget_copies(worker)
        return self._complete_round()

    def has_heard(self, worker: int) -> bool:
        return bool(self._sequences.get(worker))

    def is_member(self, contribution: Contribution) -> bool:
        return self._members.get(contribution.worker) == contribution.incarnation

    def receive(self, contribution: Contribution) -> dict[int, Reply]:
        """Take a contribution. Call `work` once the replies are on their way."""
        worker = contribution.worker
        if not self.is_member(contribution):
            return {}
        if self.ledger.stopped or contribution.sequence <= self._sequences.get(worker, 0):
            return {} if worker in self._waiting else self._replies([worker])
        self._sequences[worker] = contribution.sequence

        lag = self.version - contribution.version
        if self._bounded and lag > self.config.max_lag:
            # The rollout that spans a slow reset is the stalest, and may hold an episode's only reward.
            ending = self.config.keep_endings and contribution.tally and contribution.tally.episodes.returns
            if not ending:
                self.ledger.dropped_steps += contribution.samples
            else:
                self.ledger.late_endings += 1
            if not ending or contribution.rollout is None:
                self._count([contribution])
                return self._answer([worker], again=[worker] if ending else [])
        elif contribution.gradient is not None or contribution.rollout is not None:
            self.ledger.add_lag(lag)

        self._waiting[worker] = contribution
        return self._complete_round()

    def work(self) -> None:
        """Learn from the last round, if that was left until its workers had gone back to collecting."""
        if self._unlearned:
            (contributions, statistics), self._unlearned = self._unlearned, None
            self.learner.learn(contributions, statistics)

    def stop(self, unanswered: Iterable[int] = ()) -> dict[int, Reply]:
        self.ledger.stop()
        return self._answer(list(unanswered))

    def call_envs(self, call: bytes) -> None:
        self._calls.append(call)

    def report(self) -> Report:
        return self.ledger.report(self.learner.optimizer.steps)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.learner.model.named_arrays(), self.statistics)

    def _complete_round(self) -> dict[int, Reply]:
        if not self._waiting or len(self._waiting) < min(self.config.quorum_size, len(self._members)):
            return {}
        contributions = [self._waiting.pop(worker) for worker in sorted(self._waiting)]  # so that runs repeat
        acted_with = self.statistics
        self._count(contributions)
        self._unlearned = contributions, acted_with if acted_with.steps else self.statistics
        if not self.config.overlap:
            self.work()
        unusable = [each for each in contributions if each.samples and each.gradient is None and each.rollout is None]
        if unusable:  # they lacked statistics; the run must not stop before they have come again
            return self._replies([each.worker for each in contributions], [each.worker for each in unusable])
        return self._answer([each.worker for each in contributions])

    def _count(self, contributions: list[Contribution]) -> None:
        for contribution in contributions:
            if tally := contribution.tally:
                self.ledger.add(contribution.worker, tally)
                if tally.statistics:
                    self.statistics = self.statistics.merge(tally.statistics)

    def _answer(self, workers: list[int], again: list[int] | None = None) -> dict[int, Reply]:
        """Reply to these workers, and if the budget is now spent, to all who wait."""
        self.ledger.check_budget()
        if self.ledger.stopped:
            workers, self._waiting = [*workers, *self._waiting], {}
        return self._replies(workers, again)

    def _replies(self, workers: list[int], again: list[int] | None = None) -> dict[int, Reply]:
        """Workers that get the same reply get the same object, which a link then encodes once."""
        model = self.learner.model
        weights = model.flat.weights[: model.acting_size] if self.config.ship == "rollouts" else model.flat.weights
        copy = np.array(weights.numpy(force=True))
        shared = Reply(self.version, copy, self.statistics, self.ledger.steps, self.ledger.stopped)
        replies = dict.fromkeys(workers, shared)
        for worker in workers:
            calls = tuple(self._calls[self._calls_sent.get(worker, 0) :])
            if calls or worker in (again or ()):
                replies[worker] = shared._replace(again=worker in (again or ()), calls=calls)
                self._calls_sent[worker] = len(self._calls)
        return replies
