"""What the bookkeeping costs: the time breakdown, checkpoints, replacing a worker, and a large report."""

import pickle
import sys
import tempfile
import time
import timeit
from pathlib import Path
from unittest import mock

import psutil
from common import DISTAC, ROOT, output_of, print_row

import distac
from distac.runs.folder import read_failures
from distac.training.messages import Times
from distac.training.server import ParameterServer
from distac.training.timing import Timesheet

sys.path.insert(0, str(ROOT))
from tests.toys import Cue

QUIET = {"local": True, "quiet": True, "workers": 2}


def recording(folder):
    """On the smallest rollouts, where it weighs most. It is too small to show between two runs, so it is added up."""
    work = {"envs_per_worker": 4, "rollout": 5, "seconds": 2, **QUIET}
    with mock.patch("time.perf_counter", wraps=time.perf_counter) as clock:
        counted = distac.train("a3c", "CartPole-v1", out=folder / "counted", **work).summary["updates"]
    summary, sheet = distac.train("a3c", "CartPole-v1", out=folder / "timed", **work).summary, Timesheet()
    reading = timeit.timeit(lambda: 1.0 + time.perf_counter() - 1.0, number=10_000) / 10_000
    sending = timeit.timeit(lambda: sheet.add(pickle.loads(pickle.dumps(Times(1, 2, 3, 4)))), number=10_000) / 10_000
    cost, rollout = clock.call_count / counted * reading + sending, summary["seconds"] / summary["updates"]
    print_row(
        "recording the breakdown", f"{cost * 1e6:.0f} us of a rollout's {rollout * 1e6:.0f}", f"{cost / rollout:.1%}"
    )


def checkpoints(folder):
    """The server stands still only while it copies its state. The driver does the writing, in a thread."""
    checkpoint = ParameterServer.checkpoint

    def timed(server, previous):
        began, result = time.perf_counter(), checkpoint(server, previous)
        pauses.append(time.perf_counter() - began)
        return result

    for algorithm, env, seconds in (("a3c", "CartPole-v1", 2), ("a3c", "ALE/Pong-v5", 2), ("dqn", "ALE/Pong-v5", 29)):
        pauses = []
        with mock.patch.object(ParameterServer, "checkpoint", timed):
            distac.train(algorithm, env, seconds=seconds, out=folder / algorithm / env, **QUIET)
        print_row(f"a checkpoint of {algorithm} on {env}", f"{pauses[0] * 1e3:.1f} ms", f"{pauses[0] / 30:.2%} of 30 s")


def replacement(folder):
    """From killing the only worker until its replacement's first contribution has reached the driver."""

    def strike(progress):
        failures = read_failures(progress.path)
        if len(delays) < len(struck) == len(failures) and progress.metrics["steps"] > int(failures[-1]["steps"]):
            delays.append(time.perf_counter() - struck[-1])
        elif len(delays) == 5:
            progress.stop()
        elif len(delays) == len(struck):
            below = psutil.Process().children(True)
            next(each for each in below if each.name().startswith("ray::Worker") and each.status() != "zombie").kill()
            struck.append(time.perf_counter())

    struck, delays = [], []
    distac.train("a3c", "CartPole-v1", workers=1, steps=10**9, quiet=True, out=folder, callback=strike)
    print_row("replacing a killed worker", ", ".join(f"{delay:.1f} s" for delay in delays))


def report(folder):
    for run in range(20):
        options = {"seed": run % 5, "actor_lr": 1e-4 * (1 + run // 5), "envs_per_worker": 16, **QUIET}
        distac.train("a2c", Cue, episodes=100_000, out=folder / str(run), **options)
    began = time.perf_counter()
    output_of(*DISTAC, "report", folder)
    seconds, size = time.perf_counter() - began, (folder / "report.html").stat().st_size
    print_row("a report of 20 runs of 100,000 episodes", f"{seconds:.1f} s", f"{size / 1e6:.1f} MB")


for part in sys.argv[1:] or ("recording", "checkpoints", "replacement", "report"):
    with tempfile.TemporaryDirectory() as scratch:
        globals()[part](Path(scratch))
