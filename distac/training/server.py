"""The parameter server. It owns the weights, the optimiser, the statistics and the counters.

It never waits: `receive` returns the replies that are now due, none or several, and the link does the waiting.
A quorum of 1 makes each contribution an update (A3C); a quorum of all makes them one averaged update (A2C).
"""

import time
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np

from distac.algorithms.base import ReplayOptions
from distac.experience.statistics import Statistics
from distac.training.learner import Learner
from distac.training.ledger import Ledger
from distac.training.messages import Contribution, Job, Reply, Report, Snapshot, State
from distac.training.roster import Member, Roster


class ParameterServer:
    def __init__(self, job: Job, state: State | None = None) -> None:
        if state:
            job = job._replace(start=state.snapshot)
        self.config = job.config
        self.ledger = Ledger(job.config, state.counters["ledger"] if state else None)
        self.learner = Learner(job, self.ledger, state)
        self.roster = Roster()
        self.statistics = job.start.statistics if job.start else Statistics.empty(job.spaces.observations.columns)
        self.lends_weights = False  # spares a copy, for a link that is done with a reply before the next update
        self.calls: list[bytes] = []  # the callback's, to the environments
        self._first_look = self.statistics  # of the first rollouts, to normalise by until they have been counted
        self._bounded = not isinstance(job.algorithm, ReplayOptions)  # replay is made of old steps anyway
        self._waiting: dict[int, tuple[Contribution, float]] = {}  # for the quorum, by worker, with when it came
        self._unlearned: tuple[list[Contribution], Statistics] | None = None

    @property
    def version(self) -> int:
        return self.ledger.updates

    def join(self, worker: int, member: Member | None = None) -> None:
        """Take in a new worker, or one that has lost touch. It starts from `reply_to`."""
        self._forget(worker)
        self.roster[worker] = member or Member()

    def reply_to(self, worker: int) -> Reply:
        return self._replies([worker])[worker]

    def leave(self, worker: int) -> dict[int, Reply]:
        """Go on without a worker that has failed. The others may have been waiting for it alone."""
        self._forget(worker)
        self.roster.pop(worker, None)
        return self._complete_round()

    def receive(self, contribution: Contribution) -> dict[int, Reply]:
        """Take a contribution. Call `work` once the replies are on their way."""
        worker = contribution.worker
        if not self.roster.awaits_answer(contribution):
            return {}
        if not self.roster.is_new(contribution) or self.ledger.stopped:
            return {} if worker in self._waiting else self._replies([worker])
        self.ledger.time.add(contribution.times)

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

        self._waiting[worker] = contribution, time.perf_counter()
        return self._complete_round()

    def work(self) -> None:
        """Learn from the last round, if that was left until its workers had gone back to collecting."""
        if self._unlearned:
            (contributions, statistics), self._unlearned = self._unlearned, None
            self.learner.learn(contributions, statistics)

    def stop(self, unanswered: Iterable[int] = ()) -> dict[int, Reply]:
        self.ledger.stop()
        return self._answer(list(unanswered))

    def report(self) -> Report:
        return self.ledger.report(self.learner.optimizer.steps)

    def snapshot(self) -> tuple[Report, Snapshot]:
        """A copy of the agent, with the logs up to the same moment."""
        return self.report(), Snapshot(self.learner.model.named_arrays(), self.statistics)

    def checkpoint(self, previous: Mapping[str, Any]) -> tuple[Report, State]:
        """The same, of everything. `previous` are the last saved one's counters."""
        (report, snapshot), (tensors, counters, replay) = self.snapshot(), self.learner.state(previous)
        return report, State(snapshot, tensors, counters | {"ledger": self.ledger.state()}, replay)

    def _forget(self, worker: int) -> None:
        self._waiting.pop(worker, None)
        if self.learner.replay:
            self.learner.replay.forget_copies(worker)

    def _complete_round(self) -> dict[int, Reply]:
        if not self._waiting or len(self._waiting) < min(self.config.quorum_size, len(self.roster)):
            return {}
        # In worker order, so that runs repeat.
        contributions, arrivals = zip(*[self._waiting.pop(worker) for worker in sorted(self._waiting)], strict=True)
        if len(arrivals) > 1:
            self.ledger.time.others += len(arrivals) * time.perf_counter() - sum(arrivals)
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
        replies = dict.fromkeys(workers, shared := self._reply())
        for worker in workers:
            calls = tuple(self.calls[self.roster[worker].calls_taken :])
            if calls or worker in again:
                replies[worker] = shared._replace(again=worker in again, calls=calls)
        return replies

    def _reply(self) -> Reply:
        model = self.learner.model
        weights = model.flat.weights[: model.acting_size] if self.config.ship == "rollouts" else model.flat.weights
        statistics = self.statistics if self.statistics.steps else self._first_look
        return Reply(
            self.version,
            np.array(weights.numpy(force=True), copy=not self.lends_weights),
            statistics,
            self.ledger.steps,
            self.ledger.stopped,
        )
