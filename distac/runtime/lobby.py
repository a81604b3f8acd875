"""Waiting for the workers: when a run may begin, what the rest are waiting for, and when to give up."""

from collections.abc import Callable

from distac.config import Config
from distac.errors import RunError
from distac.runtime import placement
from distac.runtime.crew import Crew, Phase
from distac.runtime.ray_start import Connection
from distac.runtime.remote import Stopwatch

_PATIENCE_SECONDS = 10  # on a cluster: before starting without the other workers, or saying what they wait for
_STARTING_SECONDS = 60  # a worker that has room may only be slow to start, whatever --wait-timeout is


class Lobby:
    def __init__(self, config: Config, connection: Connection, crew: Crew, say: Callable[[str], None]) -> None:
        self._config, self._connection, self._crew, self._say = config, connection, crew, say
        self._since_ready, self._since_all_placed, self._since_any_placed = Stopwatch(), Stopwatch(), Stopwatch()
        self._said_unplaced = False

    def may_begin(self) -> bool:
        ready, workers = len(self._crew.seats_in(Phase.READY)), self._config.workers
        if not ready:
            self._since_ready.restart()
        if not ready or ready == workers or self._connection.own or self._connection.whole_crew:
            return ready == workers
        return ready >= placement.room_for(self._crew.needs) or self._since_ready.read() > _PATIENCE_SECONDS

    def mind_the_unplaced(self) -> None:
        unplaced, workers, limit = self._crew.unplaced, self._config.workers, self._config.wait_timeout
        if not unplaced:
            self._since_all_placed.restart()
            if self._said_unplaced:
                self._say(f"All {workers} workers have a place.")
            self._said_unplaced = False
        if unplaced < (1 if self._connection.whole_crew else workers):
            self._since_any_placed.restart()
        needs, waited = self._crew.needs, self._since_all_placed.read()
        if unplaced and not self._said_unplaced and waited > 1:
            room = placement.room_for(needs)
            if room < workers or waited > 3 * _PATIENCE_SECONDS:
                lacking = workers - room if room < workers else unplaced
                meanwhile = "The others train meanwhile" if lacking < workers else f"Giving up after {limit:g} s"
                self._say(
                    f"Waiting for room for {lacking} of {workers} workers, which each need "
                    f"{placement.shortfall(needs)}. {meanwhile}."
                )
                self._said_unplaced = True
        stuck = self._since_any_placed.read()
        if stuck > limit and (stuck > _STARTING_SECONDS or placement.room_for(needs) <= workers - unplaced):
            raise RunError(
                f"After {stuck:.0f} s (--wait-timeout) there is no room for {unplaced} of {workers} workers, which "
                f"each need {placement.shortfall(needs)}. Ask for less, or add nodes."
            )
