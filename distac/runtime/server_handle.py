"""The driver's end of the parameter server's actor."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import ray

from distac.config import Config
from distac.errors import CrashError, RunError, ServerLost
from distac.runtime import actors, placement
from distac.runtime.interface import POLL_SECONDS
from distac.runtime.remote import Stopwatch, is_ready, result_of

_WHO = "The parameter server"
_LEAST_PATIENCE_SECONDS = 10
_START_SECONDS = 600  # on the driver's node, which may be starting many workers too


class ServerHandle:
    def __init__(self, config: Config, gpu: bool = False) -> None:
        """No CPU is reserved, as the server works while workers wait. Each worker may have calls waiting on it."""
        self._config, self._needs = config, {"GPU": 1.0} if gpu else {}
        node, options = None if gpu else actors.this_node(), {"max_concurrency": 2**16, "max_restarts": -1}
        self.actor = placement.remote(actors.ParameterServer, self._needs, node, **options).remote()
        self.beats: dict[tuple[int, int], bool] = {}  # the crew takes these
        self._up = False  # so that its silence is a failure
        self._lost: ServerLost | None = None
        self._mail, self._silence = self.actor.mail.remote(), Stopwatch()

    def ask(self, method: str, *arguments: Any) -> Any:
        """Once this has raised ServerLost it goes on doing so, since nobody knows what the server heard."""
        if self._lost:
            raise self._lost
        reference = getattr(self.actor, method).remote(*arguments)
        try:
            while not is_ready(reference, POLL_SECONDS):
                self.collect_mail()
            return result_of(reference, _WHO)
        except CrashError as error:
            if isinstance(error, ServerLost) or isinstance(error.__cause__, ray.exceptions.RayError):
                self._lost = self._lost or ServerLost(str(error).partition(" If native")[0])
                raise self._lost from None
            raise

    def collect_mail(self, wait_seconds: float = 0) -> None:
        limit = max(self._config.worker_timeout, _LEAST_PATIENCE_SECONDS)
        if is_ready(self._mail, wait_seconds):
            arrived, self._mail = self._mail, self.actor.mail.remote()
            self._silence.restart()
            with contextlib.suppress(CrashError):  # the next `ask` finds that out
                mail = result_of(arrived, _WHO)
                mail.show()
                self.beats |= mail.beats
        elif self._up and self._silence.read() > limit:
            ray.kill(self.actor, no_restart=False)
            self._lost, self._up = ServerLost(f"{_WHO} gave no sign of life for {limit:g} s."), False
            raise self._lost

    def collect_last_mail(self) -> None:
        for _ in range(2):  # the first answer may have left the server before the last prints came
            self.collect_mail(1)

    def await_blank(self, say: Callable[[str], None]) -> None:
        """Wait for a process that holds nothing: the first one, or the one that Ray starts after a loss."""
        waited, said = Stopwatch(), False
        self._lost, self._up = None, False
        answer = self.actor.blank.remote()
        while waited.read() < (self._config.wait_timeout if self._needs else _START_SECONDS):
            if is_ready(answer, POLL_SECONDS):
                with contextlib.suppress(CrashError):
                    if result_of(answer, _WHO):
                        self._up = True
                        self._silence.restart()
                        return
                    ray.kill(self.actor, no_restart=False)
                time.sleep(POLL_SECONDS / 4)
                answer = self.actor.blank.remote()
            if self._needs and not said and waited.read() > min(_LEAST_PATIENCE_SECONDS, self._config.wait_timeout / 2):
                need = placement.shortfall(self._needs)
                say(f"Waiting up to {self._config.wait_timeout:g} s for the server's {need}.")
                said = True
        need = placement.shortfall(self._needs) or "a process"
        raise RunError(f"After {waited.read():.0f} s the server still needs {need}.")
