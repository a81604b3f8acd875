"""Steps per second beside the peers, on the same work. Run nothing else meanwhile.

make benchmark ARGS="[WORKLOAD...]"     which installs the peers in environments of their own, then runs this
"""

import argparse
import statistics
from collections import defaultdict
from typing import NamedTuple

from common import PEERS, ROOT, peer_output, print_row, spread, steps_per_second


class Workload(NamedTuple):
    env: str
    copies: int  # of both workers together
    rollout: int
    algorithms: tuple[str, ...] = ("a3c", "a2c")
    options: str = ""
    others: tuple[str, ...] = ()  # peers beside Stable-Baselines3
    theirs: dict = {}  # noqa: RUF012  # for peers/baselines.py, where its defaults are not the same work


REPLAY = "--hidden 256 256 --batch-size 256 --updates-per-step 1 --learning-starts 256"
PPO = "--epochs 10 --batch-size 64 --target-kl none"
TOYS = ROOT / "benchmarks/peers/toys.py"
WORKLOADS = {
    "cartpole-8x5": Workload("CartPole-v1", 8, 5, others=("plain Ray",)),
    "cartpole-64x16": Workload("CartPole-v1", 64, 16, ("a3c", "a2c", "a3c --link ray")),
    "cartpole-256x16": Workload("CartPole-v1", 256, 16, ("a3c", "a2c", "a3c --link ray")),
    "lander": Workload("LunarLander-v3", 32, 16, others=("the simulator alone",)),
    "hopper": Workload("Hopper-v5", 32, 16, others=("the simulator alone",)),
    "pong": Workload("ALE/Pong-v5", 16, 5, ("a3c", "a2c", "a3c --precision bfloat16"), theirs={"policy": "CnnPolicy"}),
    "ppo": Workload("Hopper-v5", 16, 128, ("ppo",), PPO),
    "sac": Workload("Pendulum-v1", 2, 8, ("sac", "sac --precision bfloat16"), REPLAY, ("SBX",)),
    "td3": Workload("Pendulum-v1", 2, 8, ("td3",), REPLAY, ("SBX",)),
    "impala": Workload("CartPole-v1", 64, 16, ("impala",), others=("Sample Factory", "RLlib")),
}
LSTM = {"lstm_hidden_size": 64, "shared_lstm": True, "enable_critic_lstm": False, "net_arch": []}
RECURRENT = {"library": "sb3_contrib", "class": "RecurrentPPO", "policy": "MlpLstmPolicy", "network": LSTM}
DQN = "--hidden 64 64 --batch-size 32 --updates-per-step 0.25 --learning-starts 256"
WIDE = {  # other kinds of work, with one setting of Stable-Baselines3 each
    "normalised": Workload(
        "Acrobot-v1", 32, 16, ("a3c",), "--normalize", theirs={"normalize": True, "pool_threads": 1}
    ),
    "memory": Workload("CartPole-v1", 16, 32, ("ppo",), f"{PPO} --memory lstm --hidden", theirs=RECURRENT),
    "masks": Workload(
        f"{TOYS}:Masked", 16, 32, ("ppo",), PPO, theirs={"library": "sb3_contrib", "class": "MaskablePPO"}
    ),
    "dict": Workload(f"{TOYS}:Keyed", 16, 16, ("a3c",), theirs={"policy": "MultiInputPolicy"}),
    "dqn": Workload("CartPole-v1", 2, 8, ("dqn",), DQN),
    "1000-wide": Workload(f"{TOYS}:Wide", 16, 16, ("a3c",)),
    "1-copy": Workload("CartPole-v1", 1, 5, ("a3c", "a3c --local")),
    "1024-copies": Workload("CartPole-v1", 1024, 16, ("a3c",), theirs={"pool_threads": 2, "threads": 2}),
}
SCRIPTS = {
    "plain Ray": "plain_ray.py",
    "Sample Factory": "on_sample_factory.py",
    "RLlib": "on_rllib.py",
    "the simulator alone": "simulator.py",
}


def baselines_settings(workload):
    """Threads for torch, and for EnvPool; with none for that, Gymnasium's own environments."""
    if workload in WIDE.values():
        return {"SB3": {}}
    if workload.algorithms == ("impala",):
        return {}  # it has nothing like that
    tries = [(1, 0), (2, 0)] if "SBX" in workload.others else [(1, 1), (1, 2), (2, 1), (2, 2)]
    tries += [(1, 0)] * (workload.copies == 8)
    return {
        f"SB3{f' on EnvPool ({pool})' * bool(pool)}, {threads} torch": {"threads": threads, "pool_threads": pool}
        for threads, pool in tries
    }


def peer_rate(workload, peer, settings, seconds):
    work = workload._asdict() | {"class": workload.algorithms[0].replace("a3c", "a2c").upper(), "seconds": seconds}
    work |= workload.theirs | settings | ({"library": "sbx"} if peer == "SBX" else {})
    python = ROOT / ".peers/sample-factory/bin/python" if peer == "Sample Factory" else PEERS
    return peer_output(python, SCRIPTS.get(peer, "baselines.py"), work)["steps_per_second"]


def own_rate(workload, algorithm, seconds):
    (name, *flags), workers = algorithm.split(), min(2, workload.copies)
    work = "--workers", workers, "--envs-per-worker", workload.copies // workers, "--rollout", workload.rollout
    same = "--no-preset", *["--no-normalize"] * ("--normalize" not in workload.options), *workload.options.split()
    return steps_per_second(name, workload.env, *work, *same, *flags, seconds=seconds)


def measure(name, workload, repeats, seconds):
    settings = baselines_settings(workload)
    peers = [*settings, *workload.others]  # every setting in every round: one noisy try can pick a slow one
    algorithms = [each for each in workload.algorithms if "bfloat16" not in each or has_bfloat16()]
    theirs, ours = defaultdict(list), defaultdict(list)
    for _ in range(repeats):
        for peer in peers:
            theirs[peer].append(peer_rate(workload, peer, settings.get(peer, {}), seconds))
        for algorithm in algorithms:
            ours[algorithm].append(own_rate(workload, algorithm, seconds))
    fastest = max(statistics.median(rates) for peer, rates in theirs.items() if peer != "the simulator alone")
    for who, rates in (theirs | ours).items():
        print_row(name, who, spread(rates), f"{statistics.median(rates) / fastest:.2f}x")


def has_bfloat16():
    from distac.nets.layers import has_bfloat16

    return has_bfloat16("cpu")


if __name__ == "__main__":
    parser, known = argparse.ArgumentParser(description=__doc__), WORKLOADS | WIDE
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(known)} (default: all)")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3)
    options = parser.parse_args()
    for chosen in options.workloads or known:
        measure(chosen, known[chosen], options.repeats, options.seconds)
