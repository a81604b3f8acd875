"""Seconds from launch to the first update, beside those to the end of a bare `ray.init`."""

import statistics
import subprocess
import sys
import time

from common import ROOT, print_row, ray_kept_local, trained

BARE = "import time, ray; began = time.time(); ray.init(address='local'); print(began, time.time())"


def bare_ray_init():
    """With only the settings that keep Ray on this machine. Returns the call's own seconds, and those since launch."""
    with ray_kept_local() as environment:
        launched = time.time()
        done = subprocess.run([sys.executable, "-c", BARE], env=environment, capture_output=True, check=True)
    began, ended = map(float, done.stdout.split())
    return ended - began, ended - launched


def first_update(*options):
    launched = time.time()
    with trained(sys.executable, ROOT / "scripts/run_a3c.py", "--steps", 1000, *options) as (_, summary):
        return summary["started_at"] + summary["startup_seconds"] - launched


rounds = [(*bare_ray_init(), first_update(), first_update("--local")) for _ in range(5)]
names = "ray.init, the call alone", "ray.init, from launch", "first update on Ray", "first update with --local"
for name, seconds in zip(names, zip(*rounds, strict=True), strict=True):
    print_row(name, f"{statistics.median(seconds):.2f} s", f"{min(seconds):.2f} to {max(seconds):.2f}")
