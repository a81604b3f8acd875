"""Signs of life from between an environment's calls, by which the driver tells a slow simulator from a hung one."""

from collections.abc import Callable


class Pulse:
    """A timer sets `due`, and whatever steps the copies answers with `beat` before its next step or reset.

    So no beat comes while one call lasts, even if that call lets other threads run.
    """

    def __init__(self, send: Callable[[], object] = lambda: None) -> None:
        self.due = False
        self.stepping = False  # at any other time the timer beats by itself
        self.making = False  # a simulator may take much longer to start than to step
        self._send = send

    def beat(self) -> None:
        self.due = False
        self._send()
