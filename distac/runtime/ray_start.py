"""Starting Ray safely, or joining one.

Left to its defaults, Ray listens on every interface and asks the cloud metadata addresses where it runs. A Ray that
distac starts does neither, whatever was imported or set before. tests/runtime/test_ray_start.py holds that.
"""

import contextlib
import logging
import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from distac.errors import InputError, RunError
from distac.machine import on_cluster, usable_cores

HEAD_SECONDS = 20
_LONGEST_FOLDER = 32  # Ray adds about 70 bytes for its sockets, whose paths must fit in 104
_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback only
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run`, each worker builds the environment again
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_JEMALLOC_PROFILE": "gcs_server",  # the process that takes the next setting; nothing is profiled
    "RAY_JEMALLOC_CONF": "narenas:1,tcache:false",  # or its idle threads' caches go on filling for many minutes
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program starves the workers
    "RAY_enable_worker_prestart": "1",  # so that the actors' processes start, and import torch,
    "RAY_preload_python_modules": "distac.runtime.preload",  # while the driver is still joining
    "OMP_NUM_THREADS": "1",
}


class Connection(NamedTuple):
    own: bool  # distac started this Ray, on this machine
    environment: Mapping[str, str | None]  # the variables that actors must set back, or with None remove
    scratch: str | None = None  # a folder that is removed when this Ray ends
    whole_crew: bool = False  # on a cluster too, a run begins only when all its workers are ready


@contextlib.contextmanager
def connect(address: str | None, cpus: int, verbose: bool = False) -> Iterator[Connection]:
    """Use the Ray that this process has joined, else the one named, else the one whose job this is, else a new one."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield Connection(False, {})
    elif on_cluster(address):
        _await_head(address or "auto")
        with _joined(address or "auto", verbose):
            yield Connection(False, {})
    else:
        with _started(cpus, verbose) as connection:
            yield connection


def _await_head(address: str) -> None:
    """Ray itself would try a wrong address for many minutes. A head that is just starting gets a moment."""
    host, _, port = address.rpartition(":")
    if not port.isdigit() or "://" in address:
        return
    deadline = time.monotonic() + HEAD_SECONDS
    while True:
        try:
            return socket.create_connection((host.strip("[]"), int(port)), timeout=HEAD_SECONDS).close()
        except (OSError, OverflowError, UnicodeError) as error:
            if time.monotonic() > deadline:
                raise InputError(f"No Ray cluster answered at {address} within {HEAD_SECONDS} s: {error}") from None
            time.sleep(0.5)


def private_folder(parent: str | None = None) -> Path:
    """A new folder that only this user can enter, with a path short enough for Unix sockets."""
    too_long = os.name == "posix" and len(os.fsencode(tempfile.gettempdir())) > _LONGEST_FOLDER - len("/distac12345678")
    return Path(tempfile.mkdtemp(prefix="distac", dir=parent or ("/tmp" if too_long else None)))


@contextlib.contextmanager
def _started(cpus: int, verbose: bool) -> Iterator[Connection]:
    folder = private_folder()
    # A head asks the metadata addresses unless this file is in its home, so it gets a home of its own.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    home = {"HOME": str(folder), "USERPROFILE": str(folder), "PYTHONUSERBASE": site.getuserbase()}
    shared = _SETTINGS | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    shared["RAY_worker_maximum_startup_concurrency"] = str(usable_cores() + 1)  # a worker a core, and the server
    checkout = Path(__file__).parents[2]
    paths = [] if checkout.name.endswith("-packages") else [str(checkout)]
    home["PYTHONPATH"] = os.pathsep.join([*filter(None, [os.environ.get("PYTHONPATH")]), *paths])

    with (folder / "head.log").open("w+", errors="replace") as log:
        head = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("head.py"), folder, str(cpus), "keep" * verbose],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if verbose else log,
            text=True,
            env={name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"} | shared | home,
            # Out of reach of the terminal's Ctrl-C, so that the driver can still fetch the weights.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        restore = {name: os.environ.get(name) for name in home}
        with _ending(head), _environment(shared), _loopback_driver():
            assert head.stdout is not None
            if not (address := head.stdout.readline().strip()):
                log.seek(0)
                raise RunError(f"Ray did not start. --local runs without it.\n{log.read()[-2000:]}")
            if verbose:
                print(f"Ray's logs are in {folder}", file=sys.stderr)
            with _joined(address, verbose):
                yield Connection(True, restore, str(folder))


@contextlib.contextmanager
def _ending(head: subprocess.Popen[str]) -> Iterator[None]:
    """Close the head's input, and wait for it. Popen's own block does not wait after Ctrl-C."""
    try:
        yield
    finally:
        head.communicate()


@contextlib.contextmanager
def _loopback_driver() -> Iterator[None]:
    """Ray reads these settings once, so a process that imported it earlier must be told in other ways."""
    import ray._private.ray_constants as constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    with (
        _patched(constants, "ENABLE_RAY_CLUSTER", False),
        _patched(constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        contextlib.ExitStack() as afterwards,
    ):
        forget_token = AuthenticationTokenLoader.instance().reset_cache
        forget_token()
        afterwards.callback(forget_token)
        yield


@contextlib.contextmanager
def _joined(address: str, verbose: bool) -> Iterator[None]:
    import ray

    level = logging.INFO if verbose else logging.CRITICAL
    # The raylet's warnings reach the console even with log_to_driver off.
    with _patched(ray._private.worker, "_worker_logs_enabled", verbose):
        try:
            try:
                ray.init(address=address, log_to_driver=verbose, logging_level=level)
            except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
                raise InputError(f"Could not join the Ray cluster at {address}: {error}") from None
            yield
        finally:
            ray.shutdown()


@contextlib.contextmanager
def _patched(module: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    import ray  # noqa: F401  # first, so that what Ray reads on import stays as the user's own later use expects it

    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        set_environment(before)


def set_environment(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
