"""Time to a score beside the peers: whole commands, timed from outside. Run nothing else meanwhile.

make peers && python benchmarks/race.py [RACE...] [--seeds N] [--cap SECONDS]
"""

import argparse
import math
import statistics
import sys
import time
from collections import defaultdict
from typing import NamedTuple

from common import DISTAC, PEERS, ROOT, peer_output, print_row, score_of, spread, trained


class Race(NamedTuple):
    env: str
    score: float  # the mean of the last 100 training episodes
    peers: tuple[str, ...]
    own: tuple[str, ...]
    peer_seeds: int = 5
    by_evaluation: bool = False  # the score is instead that of 100 evaluation episodes, whose time is not counted


SCRIPTS = "run_a3c.py", "run_a2c.py", "run_a3c.py --local"
PENDULUM = "ppo", "ppo --local", "a2c --local --steps 200000"
RACES = {
    "cartpole": Race("CartPole-v1", 475, ("Zoo PPO", "Zoo A2C", "tuned A2C"), SCRIPTS),
    "lander": Race("LunarLander-v3", 200, ("Zoo PPO",), ("a3c", "a2c", "ppo"), 3),
    "pendulum": Race("Pendulum-v1", -170, ("SBX SAC",), PENDULUM, by_evaluation=True),
    "hopper": Race("Hopper-v5", 2000, ("Zoo PPO",), ("ppo",), 3),
}


def peer_seconds(race, peer, seed, cap):
    began = time.time()
    work = race._asdict() | {"peer": peer, "seed": seed, "deadline": began + cap}
    result = peer_output(PEERS, "to_score.py", work)
    return time.time() - began - result["evaluating"] if result["reached"] else math.inf, result["steps"]


def own_seconds(race, entry, seed):
    name, *flags = entry.split()
    command = [sys.executable, ROOT / "scripts" / name] if name.endswith(".py") else [*DISTAC, "train", name, race.env]
    flags += [] if race.by_evaluation else ["--target-return", race.score]
    began = time.time()
    with trained(*command, *flags, "--seed", seed) as (folder, summary):
        seconds = time.time() - began
        reached = score_of(folder) >= race.score if race.by_evaluation else summary["solved"]
    return seconds if reached else math.inf, summary["steps"]


def run(name, race, seeds, cap):
    results = defaultdict(list)
    for seed in range(1, seeds + 1):
        for peer in race.peers if seed <= race.peer_seeds else ():
            results[peer].append(peer_seconds(race, peer, seed, cap))
        for entry in race.own:
            results[entry].append(own_seconds(race, entry, seed))
        print(f"seed {seed}", {who: each[-1] for who, each in results.items()}, file=sys.stderr, flush=True)
    medians = {who: statistics.median(seconds for seconds, _ in each) for who, each in results.items()}
    for who, each in results.items():
        seconds, steps = zip(*each, strict=True)
        ratios = [f"{medians[peer] / medians[who]:.1f}x {peer}" for peer in race.peers if who in race.own]
        reached = f"{sum(map(math.isfinite, seconds))} of {len(seconds)}"
        print_row(name, who, reached, spread(seconds, ".1f"), spread(steps), ", ".join(ratios))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", help=f"of {', '.join(RACES)} (default: all)")
    parser.add_argument("--cap", type=float, default=math.inf, help="the seconds after which a peer gives up")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for chosen in options.races or RACES:
        run(chosen, RACES[chosen], options.seeds, options.cap)
