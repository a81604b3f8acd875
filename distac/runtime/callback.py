"""What the user's callback sees of a run, and can do to it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from distac.envs.interface import EnvCall
from distac.errors import InputError
from distac.runs.environment import UNRECORDED, recordable
from distac.runtime.interface import Runtime


class Progress:
    """The callback gets this in the driver, once for each row of metrics.csv."""

    def __init__(self, config: dict[str, Any], path: Path, runtime: Runtime) -> None:
        self.config = config  # as in config.yaml
        self.path = path
        self.metrics: dict[str, float] = {}  # the row
        self.stopped = False
        self.calls: list[Any] = []  # those so far that JSON can hold, which a resumed run makes again
        self._runtime = runtime

    def stop(self) -> None:
        self.stopped = True

    def call_envs(self, method: str, /, *args: Any, **kwargs: Any) -> None:
        """Call a method on every copy of the environment, just before its next reset."""
        if self.config["env_backend"] != "gymnasium":
            backend = self.config["env_backend"]
            raise InputError(f'The {backend} backend has no copies to call. Train with env_backend="gymnasium".')
        self._runtime.call_envs(cloudpickle.dumps(EnvCall(method, args, kwargs)))
        if (call := recordable([method, args, kwargs])) != UNRECORDED:
            self.calls.append(call)


Callback = Callable[[Progress], object]
