"""Ctrl-C and SIGTERM."""

import signal
import threading
from types import FrameType, TracebackType
from typing import Any

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Interrupts:
    """Once `defer` is called, the first signal only asks the run to stop, and takes effect on leaving the block.

    Before that there is nothing to save, so it takes effect at once, as a second signal always does.
    """

    def __init__(self) -> None:
        self.asked = threading.Event()
        self._number: int | None = None
        self._deferring = False
        self._before: dict[int, Any] = {}

    def __enter__(self) -> "Interrupts":
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.getsignal(number) or signal.SIG_DFL for number in _SIGNALS}
            self.install()
        return self

    def install(self) -> None:
        """Call this again after `ray.init`, which replaces the handler of SIGTERM."""
        for number, handler in self._before.items():
            if handler is not signal.SIG_IGN or number != getattr(signal, "SIGHUP", None):  # as under nohup
                signal.signal(number, self._handle)

    def defer(self) -> None:
        self._deferring = True

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        if self._number is not None and (error is None or isinstance(error, Exception)):
            raise self._exception(self._number)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        first, self._number = self._number is None, number
        self.asked.set()
        if not (first and self._deferring):
            raise self._exception(number)

    @staticmethod
    def _exception(number: int) -> BaseException:
        return KeyboardInterrupt() if number == signal.SIGINT else Terminated(128 + number)


class Terminated(SystemExit):
    """SIGTERM or SIGHUP, with the shell's usual exit status."""
