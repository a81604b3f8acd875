"""The parameter server. It owns the weights, the optimiser, the statistics and the counters.

It never waits: `receive` returns the replies that are now due, none or several, and the link does the waiting.
A quorum of 1 makes each contribution an update (A3C); a quorum of all makes them one averaged update (A2C).
"""

from collections.abc import Container, Iterable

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
        self._first_look = self.statistics  # of the first rollouts, to normalise by until they have been counted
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
        if lag > self.config.max_lag and self._bounded and not contribution.blind:
            # The rollout that spans a slow reset is the stalest, and may hold an episode's only reward.
            if not (self.config.keep_endings and contribution.tally.episodes.returns) or contribution.again:
                self.ledger.dropped_steps += contribution.tally.steps
                self._count(contribution)
                return self._answer([worker])
            self.ledger.late_endings += 1
            if contribution.rollout is None:
                return self._answer([worker], again=[worker])
        elif not contribution.blind:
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
        blind = [each for each in contributions if each.blind]
        for each in blind:
            self._first_look = self._first_look.merge(each.tally.statistics)
        if usable := [each for each in contributions if not each.blind]:
            acted_with = self.statistics
            for each in usable:
                self._count(each)
            self._unlearned = usable, acted_with if acted_with.steps else self.statistics
            if not self.config.overlap:
                self.work()
        return self._answer([each.worker for each in contributions], again=[each.worker for each in blind])

    def _count(self, contribution: Contribution) -> None:
        self.ledger.add(contribution.worker, contribution.tally)
        self.statistics = self.statistics.merge(contribution.tally.statistics)

    def _answer(self, workers: list[int], again: Container[int] = ()) -> dict[int, Reply]:
        """Reply to these workers, and if the budget is now spent, to all who wait."""
        self.ledger.check_budget()
        if self.ledger.stopped:
            workers, self._waiting = [*workers, *self._waiting], {}
        return self._replies(workers, again)

    def _replies(self, workers: list[int], again: Container[int] = ()) -> dict[int, Reply]:
        """Workers that get the same reply get the same object, which a link then encodes once."""
        model = self.learner.model
        weights = model.flat.weights[: model.acting_size] if self.config.ship == "rollouts" else model.flat.weights
        copy = np.array(weights.numpy(force=True))
        statistics = self.statistics if self.statistics.steps else self._first_look
        shared = Reply(self.version, copy, statistics, self.ledger.steps, self.ledger.stopped)
        replies = dict.fromkeys(workers, shared)
        for worker in workers:
            calls = tuple(self._calls[self._calls_sent.get(worker, 0) :])
            if calls or worker in again:
                replies[worker] = shared._replace(again=worker in again, calls=calls)
                self._calls_sent[worker] = len(self._calls)
        return replies
