"""One Ray for a series of runs."""

import contextlib
from collections.abc import Iterator

from distac.config import Config
from distac.machine import usable_cores
from distac.runtime.ray_start import Connection, connect
from distac.runtime.signals import Interrupts


@contextlib.contextmanager
def one_ray(config: Config, most_workers: int) -> Iterator[Connection | None]:
    """None with --local."""
    with Interrupts() as interrupts:
        if config.local:
            yield None
            return
        with connect(config.address, most_workers + 1, config.verbose) as connection:
            interrupts.install()
            yield connection


def cores_of(connection: Connection | None) -> int:
    if connection is None or connection.own:
        return usable_cores()
    import ray

    return int(ray.cluster_resources().get("CPU", 0))
