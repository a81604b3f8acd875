"""The worker actors, from finding a place to being replaced. Nothing here waits for any one of them."""

import contextlib
import dataclasses
import enum
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import ray

from distac.config import Config
from distac.envs.interface import Spaces
from distac.errors import CrashError, DistacError, ServerLost
from distac.runtime import actors, placement
from distac.runtime.interface import check_same_spaces
from distac.runtime.remote import NodeLost, Stopwatch, await_all, end, result_of
from distac.runtime.restarts import Failure, Streak
from distac.runtime.server_handle import ServerHandle
from distac.runtime.sweep import Trace
from distac.training.roster import Member

CLOSING_SECONDS = 10
MAKING_SECONDS = 600  # the least that a simulator may take to start
_SWEEPING_SECONDS = 3

# A worker passes through these in order. Each -ING phase is a call in flight; after a failure come the last two.
Phase = enum.Enum("Phase", "PLACING PLACED OPENING OPEN PREPARING READY RUNNING DONE CLOSING SWEEPING")


@dataclass
class Seat:
    """One worker's number, and the actor that has it now."""

    number: int
    incarnation: int
    actor: Any = None
    phase: Phase = Phase.PLACING
    call: Any = None
    trace: Trace | None = None
    member: Member | None = None  # how far it has come, while it is READY
    making: bool | None = None  # its copies; None until its first sign of life
    not_before: float = 0.0  # when it may make them
    watch: Stopwatch = field(default_factory=Stopwatch)  # since its last sign of life, or since it began to close
    streak: Streak = field(default_factory=Streak)

    def enter(self, phase: Phase, call: Any = None) -> None:
        self.phase, self.call = phase, call


class Crew:
    def __init__(
        self, config: Config, pickled: Any, workspace: Any, own: bool, server: ServerHandle, incarnation: int
    ) -> None:
        self._config, self._pickled, self._workspace, self.server = config, pickled, workspace, server
        self.needs, self.incarnation = placement.needs_of_worker(config, own), incarnation
        self.spaces: Spaces | None = None
        self.job: Any = None  # a reference, once the driver has worked it out from the spaces
        self.failures: list[Failure] = []
        self._class = placement.remote(actors.Worker, self.needs)
        self._beat_seconds = min(max(config.worker_timeout / 4, 0.1), 5)
        self._next_opening = 0.0
        self.seats = [self._hire(Seat(number, incarnation)) for number in range(config.workers)]

    def seats_in(self, phase: Phase) -> list[Seat]:
        return [seat for seat in self.seats if seat.phase is phase]

    @property
    def unplaced(self) -> int:
        return sum(seat.making is None for seat in self.seats_in(Phase.PLACING))

    def advance(self, wait_seconds: float) -> None:
        """Wait this long at most for a call to return, then move on every worker that can."""
        for seat in self.seats:
            self._move_on(seat)
        calls = [seat.call for seat in self.seats if seat.call]
        ray.wait(calls, timeout=wait_seconds) if calls else time.sleep(wait_seconds)
        returned = set(await_all(calls, 0))
        beats, self.server.beats = self.server.beats, {}
        for seat in self.seats:
            if seat.phase in (Phase.CLOSING, Phase.SWEEPING):
                self._retire(seat, seat.call in returned)
                continue
            if (seat.number, seat.incarnation) in beats:
                seat.making = beats[seat.number, seat.incarnation] and seat.phase.value <= Phase.OPENING.value
                seat.watch.restart()
            if seat.call in returned:
                self._take_result(seat)
            elif seat.making is not None and seat.phase is not Phase.DONE:
                self._check_pulse(seat)

    def set_running(self, place: actors.Place) -> None:
        """The server hears of them all at once, so that a first round in step waits for each."""
        if ready := self.seats_in(Phase.READY):
            self.server.ask("join", {seat.number: seat.member for seat in ready})
            for seat in ready:
                seat.enter(Phase.RUNNING, seat.actor.run.remote(place))

    def replace_done(self) -> None:
        """For a server that was lost as the run ended: its successor has some way to go again."""
        for seat in self.seats_in(Phase.DONE):
            seat.watch.restart()
            seat.enter(Phase.CLOSING, seat.actor.close.remote())

    def close(self, others: Iterable[tuple[Any, Trace | None]]) -> None:
        """End the workers and these other actors, once their copies are closed."""
        everyone = [*((seat.actor, seat.trace) for seat in self.seats if seat.phase is not Phase.SWEEPING), *others]
        try:
            closed = await_all([actor.close.remote() for actor, trace in everyone if trace], CLOSING_SECONDS)
            with contextlib.suppress(DistacError):
                self.server.collect_last_mail()
            for call in closed:
                _show_last_words(call)
        finally:
            await_all(end(everyone), CLOSING_SECONDS)

    def _hire(self, seat: Seat) -> Seat:
        threads = max(1, int(self._config.cpus_per_worker))
        arguments = seat.number, seat.incarnation, self._workspace, self.server.actor, threads, self._beat_seconds
        seat.actor, seat.trace, seat.making = self._class.remote(*arguments), None, None
        seat.enter(Phase.PLACING, seat.actor.ready.remote())
        return seat

    def _move_on(self, seat: Seat) -> None:
        if seat.phase is Phase.PLACED and time.monotonic() >= max(seat.not_before, self._next_opening):
            self._next_opening = time.monotonic() + self._config.stagger
            seat.enter(Phase.OPENING, seat.actor.open_envs.remote(self._pickled))
        elif seat.phase is Phase.OPEN and self.job:
            seat.enter(Phase.PREPARING, seat.actor.prepare.remote(self.job))

    def _take_result(self, seat: Seat) -> None:
        try:
            result = result_of(seat.call, f"Worker {seat.number}")
        except CrashError as crash:
            self._fail(seat, crash, responsive=crash.__cause__ is None)
            return
        seat.watch.restart()
        if seat.phase is Phase.PLACING:
            seat.trace, seat.making = result, True
            seat.enter(Phase.PLACED)
        elif seat.phase is Phase.OPENING:
            spaces, seat.making = dataclasses.replace(Spaces.of(*result[:2]), masked=result[2]), False
            self.spaces = self.spaces or spaces
            check_same_spaces(self.spaces, seat.number, spaces)
            seat.enter(Phase.OPEN)
        else:
            seat.member = result
            seat.enter(Phase.READY if result else Phase.DONE)

    def _check_pulse(self, seat: Seat) -> None:
        """A step may begin just before a beat is due, and a beat takes a moment to arrive."""
        limit = max(self._config.worker_timeout, MAKING_SECONDS if seat.making else 0)
        if seat.watch.read() > limit + 2 * self._beat_seconds + 1:
            doing = "while it made a copy of the environment" if seat.making else "(--worker-timeout)"
            hang = CrashError(f"Worker {seat.number} hung: it gave no sign of life for {limit:g} s {doing}.")
            self._fail(seat, hang, responsive=False)

    def _fail(self, seat: Seat, crash: CrashError, responsive: bool) -> None:
        """The old copies are closed before new ones are made, which may need their ports or licences."""
        contributed = False
        if seat.phase is Phase.RUNNING:
            try:
                contributed = self.server.ask("leave", seat.number)
            except ServerLost:  # which the next report raises again
                contributed = True
        if not isinstance(crash, NodeLost):
            seat.not_before = time.monotonic() + seat.streak.add(str(crash), contributed)
        self.failures.append(Failure(f"worker {seat.number}", str(crash)))
        seat.watch.restart()
        seat.enter(Phase.CLOSING, seat.actor.close.remote() if responsive else None)
        self._retire(seat, False)

    def _retire(self, seat: Seat, returned: bool) -> None:
        if seat.phase is Phase.CLOSING and (returned or not seat.call or seat.watch.read() > CLOSING_SECONDS):
            if returned:
                _show_last_words(seat.call)
            seat.watch.restart()
            seat.enter(Phase.SWEEPING, *end([(seat.actor, seat.trace)]))
            returned = False
        if seat.phase is Phase.SWEEPING and (returned or not seat.call or seat.watch.read() > _SWEEPING_SECONDS):
            self.incarnation = seat.incarnation = self.incarnation + 1
            self._hire(seat)


def _show_last_words(closed: Any) -> None:
    try:
        ray.get(closed).show()
    except ray.exceptions.RayTaskError as error:
        print(error.cause, file=sys.stderr)
    except ray.exceptions.RayError:
        pass  # its death has been reported
