"""Acting, evaluating, saving and loading, beside Stable-Baselines3; and a worker's memory. After `make peers`."""

import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import psutil
from common import PEERS, peer_output, print_row, ray_kept_local

import distac
from distac.nets.threads import use_threads
from distac.runs.folder import RunFolder

BARE_ACTOR = """
import os, psutil, ray
@ray.remote
class Bare:
    def held(self):
        import gymnasium, torch
        return psutil.Process().memory_info().rss
ray.init(address="local", include_dashboard=False)
print(ray.get(Bare.remote().held.remote()))
"""
ENVS = {"CartPole-v1": 100, "Hopper-v5": 20}  # with the episodes to evaluate


def seconds(function, calls):
    function()
    return statistics.median(timeit.repeat(function, number=calls, repeat=5)) / calls


def own_seconds(name, episodes, folder):
    run = distac.train("a2c", name, steps=1000, local=True, quiet=True, normalize=False, seed=0, out=folder)
    agent, (observation, _) = distac.load(run), distac.make_env(run).reset(seed=0)
    steps = sum(distac.evaluate(agent, episodes=episodes).lengths)
    stored = RunFolder(run.path)
    checkpoint = stored.newest(print)
    return {
        "act": seconds(lambda: agent.act(observation), 2000),
        "evaluate, a step": seconds(lambda: distac.evaluate(agent, episodes=episodes), 1) / steps,
        "save": seconds(lambda: stored.checkpoints.write(checkpoint), 10),
        "load": seconds(lambda: distac.load(run), 10),
    }


def calls():
    use_threads(1)
    for name, episodes in ENVS.items():
        rounds = []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as folder:
                theirs = peer_output(PEERS, "calls.py", {"env": name, "episodes": episodes, "folder": folder})
                rounds.append((theirs, own_seconds(name, episodes, Path(folder, "run"))))
        for call in theirs:
            peer, own = (statistics.median(each[call] for each in side) for side in zip(*rounds, strict=True))
            print_row(name, call, f"SB3 {peer * 1e6:,.1f} us", f"distac {own * 1e6:,.1f} us", f"{peer / own:.1f}x")


def memory():
    def look(progress):
        workers = [each for each in psutil.Process().children(True) if each.name().startswith("ray::Worker")]
        held.extend(each.memory_info().rss for each in workers)

    with ray_kept_local() as environment:
        bare = int(subprocess.check_output([sys.executable, "-c", BARE_ACTOR], env=environment))
    for name in ("CartPole-v1", "Taxi-v4"):
        with tempfile.TemporaryDirectory() as out:
            held = []
            distac.train("a3c", name, workers=2, seconds=3, quiet=True, out=out, callback=look)
        print_row(name, f"a bare actor {bare / 1e6:.0f} MB", f"a worker {(max(held) - bare) / 1e6:+.0f} MB")


for part in sys.argv[1:] or ("calls", "memory"):
    globals()[part]()
