"""How far one server goes.

python benchmarks/scaling.py [bare] [waiting] [learning] [sooner] [ceiling] [most]
"""

import math
import multiprocessing
import statistics
import sys
import tempfile
import time

import psutil
from common import CREWS, DISTAC, print_row, score_of, spread, steps_per_second, trained

SLOWED = ["CartPole-v1", "--delay", 0.002, "--envs-per-worker", 1]
WAITING = [*SLOWED, "--rollout", 20]
WORKER_BYTES = 230 * 2**20


def waiting():
    """A simulator that waits 2 ms a step. The first rollouts, in which workers record their tapes, are not timed."""

    def rate(workers, *options):
        return steps_per_second(
            "a3c", *WAITING, "--workers", workers, *options, seconds=6, warm_up=6 * (workers > 1) + 1
        )

    rounds = [[rate(workers) for workers in (1, 16, 32)] for _ in range(3)]
    rates = dict(zip(("1", "16", "32"), zip(*rounds, strict=True), strict=True))
    rates["32, on Ray calls"] = [rate(32, "--link", "ray")]
    for name, each in rates.items():
        print_row(name, spread(each), f"{statistics.median(each) / statistics.median(rates['1']):.1f}x")


def bare():
    """The machine's own limit: plain processes that only wait, act and step. No Ray, no server and no gradient."""
    import gymnasium
    import torch

    def play(counts, acts):
        torch.set_num_threads(1)
        env, steps = gymnasium.make("CartPole-v1"), 0
        layers = [
            (torch.randn(outputs, inputs), torch.randn(outputs)) for inputs, outputs in ((4, 64), (64, 64), (64, 2))
        ]
        (seen, _), end = env.reset(), time.monotonic() + 4
        with torch.inference_mode():
            while time.monotonic() < end:
                x = torch.from_numpy(seen)
                for weight, bias in layers if acts else ():
                    x = torch.nn.functional.linear(x, weight, bias).tanh_()
                seen, _, terminated, truncated, _ = env.step(int(x.argmax()) if acts else steps % 2)
                seen, steps = env.reset()[0] if terminated or truncated else seen, steps + 1
                time.sleep(0.002)
        counts.put(steps / 4)

    forking = multiprocessing.get_context("fork")
    for acts in (False, True):
        rates = []
        for workers in (1, 16, 32):
            counts = forking.SimpleQueue()
            for _ in range(workers):
                forking.Process(target=play, args=(counts, acts)).start()
            rates.append(sum(counts.get() for _ in range(workers)))
        print_row("acting" if acts else "no network", *(f"{rate:,.0f} ({rate / rates[0]:.1f}x)" for rate in rates))


def learning():
    """Evaluations after training on many workers: A3C's on Ray, and the others' with --local."""
    runs = ("a3c CartPole-v1", "a3c Pendulum-v1 --no-preset", "a3c LunarLander-v3 --steps 1500000", "a2c Pendulum-v1")
    for run in (*runs, "ppo Pendulum-v1 --no-preset", "impala CartPole-v1"):
        scores, flags = [], [*run.split(), *([] if run.startswith("a3c") else ["--local"])]
        for workers in (8, 16):
            with trained(*DISTAC, "train", *flags, "--workers", workers, "--seed", 1) as (folder, _):
                scores.append(f"{score_of(folder):.0f}")
        print_row(f"`{run}`", *scores)


def sooner():
    """Seconds from the first update until CartPole's 475, when each step waits 2 ms."""
    runs = {flags: [] for flags in CREWS}
    command = *DISTAC, "train", "a3c", *SLOWED, "--steps", 150_000, "--target-return", 475
    for seed in (1, 2, 3):
        for flags, each in runs.items():
            with trained(*command, *flags.split(), "--seed", seed) as (_, run):
                each.append((run["seconds"] if run["solved"] else math.inf, run["steps"]))
            print(flags, each[-1], file=sys.stderr, flush=True)
    alone = statistics.median(seconds for seconds, _ in runs[CREWS[0]])
    for flags, each in runs.items():
        seconds, steps = zip(*each, strict=True)
        print_row(flags, spread(seconds, ".1f"), spread(steps), f"{alone / statistics.median(seconds):.1f}x")


def most():
    """As many workers as the free memory holds."""
    workers = int(0.9 * psutil.virtual_memory().available / WORKER_BYTES)
    with trained(*DISTAC, "train", "a3c", *WAITING, "--workers", workers, "--seconds", 60) as (_, run):
        rates = f"{run['steps_per_second']:,.0f} steps/s", f"{run['steps_per_second'] / 20:,.0f} updates/s"
    restarts = f"{run['worker_restarts']} restarts"
    print_row(f"{workers} workers", *rates, f"start-up {run['startup_seconds']:.0f} s", restarts)


def ceiling():
    """The real server, fed a real gradient again and again by workers that compute nothing."""
    from unittest import mock

    from distac.presets.resolve import Request
    from distac.runtime import actors, placement
    from distac.runtime.driver import Driver
    from distac.runtime.ray_start import connect

    class Worker(actors.Worker):
        def prepare(self, job):
            member = super().prepare(job)
            worker, contribute, made = self._worker, self._worker.contribute, []

            def again(reply):
                if reply.stop or not made:
                    made.append(contribute(reply))
                    return made[-1]
                worker.sequence += 1
                return made[0]._replace(sequence=worker.sequence, version=reply.version)

            worker.contribute = again
            return member

    def swapped(actor, *arguments, remote=placement.remote, **options):
        return remote(Worker if actor is actors.Worker else actor, *arguments, **options)

    with connect(None, 5) as connection, mock.patch.object(placement, "remote", swapped):
        for env in ("CartPole-v1", "ALE/Pong-v5"):
            for link in ("auto", "ray"):
                for quorum in (1, 4):
                    options = {"env": env, "link": link, "quorum": quorum, "workers": 4, "envs_per_worker": 1}
                    options |= {"rollout": 5, "normalize": False, "actor_lr": 1e-9, "critic_lr": 1e-9, "seconds": 4}
                    with tempfile.TemporaryDirectory() as out:
                        request = Request({}, options | {"quiet": True, "out": out})
                        run = Driver(request, None, time.time(), connection).run().summary
                    print_row(env, link, f"quorum {quorum}", f"{run['steps_per_second'] / 5:,.0f} gradients/s")


for part in sys.argv[1:] or ("bare", "waiting", "learning", "sooner", "ceiling", "most"):
    globals()[part]()
