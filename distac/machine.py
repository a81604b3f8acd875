"""How much of this machine a run may use."""

import contextlib
import os
import platform
import re
import sys
from pathlib import Path

import psutil

from distac.errors import InputError

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores that this process may run on, or its CPU quota where that is smaller."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [limit.split() for limit in _limits("", "cpu.max")]
    quotas += map(list, zip(_limits("cpu", "cpu.cfs_quota_us"), _limits("cpu", "cpu.cfs_period_us"), strict=False))
    return max(1, min([cores] + [int(quota) // int(period) for quota, period in quotas if quota.isdigit()]))


def workers_that_fit(cpus_per_worker: float) -> int:
    return max(1, int(usable_cores() / max(1, cpus_per_worker)))


def usable_bytes() -> int:
    limits = _limits("", "memory.max") + _limits("memory", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().total] + [int(limit) for limit in limits if limit.isdigit()])


def on_cluster(address: str | None) -> bool:
    """Whether a run is to join a Ray that is there already: one that is named, or the one whose job this is."""
    return bool(address) or "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ  # Ray's job supervisor sets that


def require_memory(needed_bytes: int, what: str, remedy: str) -> None:
    if needed_bytes > (usable := usable_bytes()):
        raise InputError(
            f"{what} would need about {needed_bytes / 2**30:,.1f} GiB of memory, "
            f"and this machine has {usable / 2**30:,.1f} GiB. {remedy}"
        )


def _limits(controller: str, name: str) -> list[str]:
    """Read a limit from this process's Linux control group and each one above it. Version 2's controller is ""."""
    memberships = [line.split(":", 2) for line in MEMBERSHIP.read_text().splitlines()] if MEMBERSHIP.exists() else []
    groups = [Path(group.lstrip("/")) for _, controllers, group in memberships if controller in controllers.split(",")]
    files = [CGROUP / controller / level / name for group in groups for level in (group, *group.parents)]
    return [file.read_text().strip() for file in files if file.exists()]


def processor() -> str:
    listing = Path("/proc/cpuinfo")  # Python's own answer is empty on Linux
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def wake_without_interrupting() -> None:
    """Where the system allows, let whatever runs when this thread wakes go on. The thread keeps its share of the cores.

    A worker that took the server's core as its reply came would hold up the other workers' replies.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def keep_to_own_core(worker: int, workers: int) -> None:
    """Where there is a core for each worker and no more, keep this thread, and those that it starts, on its own."""
    if sys.platform == "linux" and len(cores := sorted(os.sched_getaffinity(0))) == workers:
        os.sched_setaffinity(0, [cores[worker]])
