"""A worker's second thread. It hears the stop, and posts prints and signs of life, which the driver collects."""

import contextlib
import math
import sys
import threading
import time
from typing import Any, NamedTuple

import ray

from distac.envs.pulse import Pulse
from distac.runtime.interface import POLL_SECONDS
from distac.runtime.output import Capture


class Mail(NamedTuple):
    printed: list[tuple[str, str]]  # the stream's name, and the text
    beats: dict[tuple[int, int], bool]  # by worker and incarnation: whether it is still making its copies

    def show(self) -> None:
        for stream, text in self.printed:
            with contextlib.suppress(OSError):  # a closed pipe is no reason to lose a run
                print(text, end="", file=getattr(sys, stream), flush=True)


class Courier:
    def __init__(self, server: Any, sender: tuple[int, int] | None = None, beat_seconds: float = math.inf) -> None:
        self.server, self._sender, self._beat_seconds = server, sender, beat_seconds
        self.stop, self.pulse = threading.Event(), Pulse(self._beat)
        self.pulse.making = True
        self._captures = [Capture("stdout"), Capture("stderr")]
        self._printing, self._unsent = threading.Lock(), list[tuple[str, str]]()
        self._beat()
        threading.Thread(target=self._go_round, daemon=True).start()

    def close(self) -> Mail:
        """Returns what has not been passed on."""
        self._printing.acquire()  # for good: nothing may be sent after this answer
        return Mail(self._printed(), {})

    def _beat(self) -> None:
        if self._sender:
            self.server.post.remote(Mail([], {self._sender: self.pulse.making}))

    def _go_round(self) -> None:
        stopped, last_beat = None, time.monotonic()
        while True:
            try:
                if self.stop.is_set():
                    time.sleep(POLL_SECONDS)
                elif ray.wait([stopped := stopped or self.server.stopped.remote()], timeout=POLL_SECONDS)[0]:
                    ray.get(stopped)
                    self.stop.set()
                if time.monotonic() >= last_beat + self._beat_seconds:
                    last_beat, self.pulse.due = time.monotonic(), True
                if self.pulse.due and not self.pulse.stepping:
                    self.pulse.beat()
                with self._printing:
                    if self._printed():
                        ray.get(self.server.post.remote(Mail(self._unsent, {})))
                        self._unsent = []
            except ray.exceptions.RayError:  # the server is being replaced
                stopped = None
                time.sleep(POLL_SECONDS)

    def _printed(self) -> list[tuple[str, str]]:
        self._unsent += [(capture.name, text) for capture in self._captures if (text := capture.take())]
        return self._unsent
