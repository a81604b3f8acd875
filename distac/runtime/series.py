"""One Ray for a series of runs."""

import contextlib
from collections.abc import Iterator

from distac.config import Config
from distac.machine import usable_cores, workers_that_fit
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


def cores_of(connection: Connection) -> int:
    if connection.own:
        return usable_cores()
    import ray

    return int(ray.cluster_resources().get("CPU", 0))


def room_of(connection: Connection, config: Config) -> int:
    """How many workers this Ray holds with no two sharing what they ask for. At least one."""
    if connection.own:
        return workers_that_fit(config.cpus_per_worker)
    from distac.runtime import placement

    return max(1, placement.room_for(placement.needs_of_worker(config, own=False)))
