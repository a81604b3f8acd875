"""Steps per second beside the peers, on the same work. Run nothing else meanwhile.

make benchmark ARGS="[WORKLOAD...]"     which installs the peers in environments of their own, then runs this
"""

import argparse
import json
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from common import ROOT, print_row, ray_kept_local, steps_per_second


class Workload(NamedTuple):
    env: str
    copies: int  # of both workers together
    rollout: int
    algorithms: tuple[str, ...] = ("a3c", "a2c")
    options: str = "--activation tanh --hidden 64 64"
    others: tuple[str, ...] = ()  # peers beside Stable-Baselines3


REPLAY = "--hidden 256 256 --batch-size 256 --updates-per-step 1 --learning-starts 256"
PPO = "--hidden 64 64 --epochs 10 --batch-size 64 --target-kl none"
WORKLOADS = {
    "cartpole-8x5": Workload("CartPole-v1", 8, 5, others=("plain_ray",)),
    "cartpole-64x16": Workload("CartPole-v1", 64, 16, ("a3c", "a2c", "a3c --link ray")),
    "cartpole-256x16": Workload("CartPole-v1", 256, 16, ("a3c", "a2c", "a3c --link ray")),
    "lander": Workload("LunarLander-v3", 32, 16, options="--hidden 64 64 --env-backend envpool"),
    "hopper": Workload("Hopper-v5", 32, 16),
    "pong": Workload("ALE/Pong-v5", 16, 5, ("a3c", "a2c", "a3c --precision bfloat16"), ""),
    "ppo": Workload("Hopper-v5", 16, 128, ("ppo",), PPO),
    "sac": Workload("Pendulum-v1", 2, 8, ("sac", "sac --precision bfloat16"), REPLAY, ("sbx",)),
    "td3": Workload("Pendulum-v1", 2, 8, ("td3",), REPLAY, ("sbx",)),
    "impala": Workload("CartPole-v1", 64, 16, ("impala",), others=("on_sample_factory", "on_rllib")),
}
NAMES = {"sbx": "SBX", "plain_ray": "plain Ray", "on_sample_factory": "Sample Factory", "on_rllib": "RLlib"}


def baselines_settings(workload):
    """Threads for torch, and for EnvPool; with none for that, Gymnasium's own environments."""
    if workload.algorithms == ("impala",):
        return {}  # it has nothing like that
    tries = [(1, 0), (2, 0)] if "sbx" in workload.others else [(1, 1), (1, 2), (2, 1), (2, 2)]
    tries += [(1, 0)] * (workload.copies == 8)
    return {
        f"SB3{f' on EnvPool ({pool})' * bool(pool)}, {threads} torch": {"threads": threads, "pool_threads": pool}
        for threads, pool in tries
    }


def peer_rate(workload, peer, settings):
    algorithm = workload.algorithms[0].replace("a3c", "a2c")
    work = workload._asdict() | {"algorithm": algorithm, "seconds": options.seconds, "threads": 1, "pool_threads": 0}
    work |= settings | {"library": "sbx" if peer == "sbx" else "stable_baselines3"}
    script = ROOT / "benchmarks/peers" / f"{peer if peer in NAMES and peer != 'sbx' else 'baselines'}.py"
    python = (options.sample_factory if peer == "on_sample_factory" else options.peers) / "bin/python"
    with ray_kept_local() as environment:
        done = subprocess.run([python, script, json.dumps(work)], env=environment, capture_output=True, text=True)
    if "steps per second: " not in done.stdout:
        raise RuntimeError(f"{peer} failed:\n{done.stderr[-3000:]}")
    return float(done.stdout.partition("steps per second: ")[2].split()[0])


def own_rate(workload, algorithm):
    name, *flags = algorithm.split()
    work = "--workers", 2, "--envs-per-worker", workload.copies // 2, "--rollout", workload.rollout
    same = "--no-preset", "--no-normalize", *workload.options.split(), "--seconds", options.seconds
    return steps_per_second(name, workload.env, *work, *same, *flags)


def spread(rates):
    return f"{statistics.median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"


def measure(name, workload):
    settings = baselines_settings(workload)
    # A first pass finds Stable-Baselines3's best settings. It is not counted, as its best is partly luck.
    tried = {peer: peer_rate(workload, peer, each) for peer, each in settings.items()}
    peers = [*sorted(tried, key=tried.get)[-2:], *workload.others]
    theirs, ours = defaultdict(list), defaultdict(list)
    for _ in range(options.repeats):
        for peer in peers:
            theirs[peer].append(peer_rate(workload, peer, settings.get(peer, {})))
        for algorithm in workload.algorithms:
            ours[algorithm].append(own_rate(workload, algorithm))
    fastest = max(map(statistics.median, theirs.values()))
    for who, rates in (theirs | ours).items():
        print_row(name, NAMES.get(who, who), spread(rates), f"{statistics.median(rates) / fastest:.2f}x")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)} (default: all)")
parser.add_argument("--peers", type=Path, default=ROOT / ".peers/main", help="the environment that has most peers")
parser.add_argument("--sample-factory", type=Path, default=ROOT / ".peers/sample-factory")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--seconds", type=float, default=3)
options = parser.parse_args()
for chosen in options.workloads or WORKLOADS:
    measure(chosen, WORKLOADS[chosen])
