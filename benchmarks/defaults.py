"""Defaults against Stable-Baselines3's, for equal time, on environments that mostly had no part in choosing them.

make peers && python benchmarks/defaults.py [ENV...] [--seeds N] [--seconds N]     Run nothing else meanwhile.
"""

import argparse
from collections import defaultdict

from common import DISTAC, PEERS, peer_output, print_row, score_of, spread, trained

EPISODES = {  # of the evaluation
    "FrozenLake-v1": 500,
    "InvertedDoublePendulum-v5": 20,
    "Pusher-v5": 50,
    "Reacher-v5": 100,
    "Swimmer-v5": 10,  # the one that had
    "Walker2d-v5": 20,
}
PAIRS = {"a3c": "A2C", "ppo": "PPO"}


def measure(env, seeds, seconds):
    scores = defaultdict(list)
    for seed in range(1, seeds + 1):
        for own, peer in PAIRS.items():
            with trained(*DISTAC, "train", own, env, "--no-preset", "--seconds", seconds, "--seed", seed) as (run, _):
                scores[own].append(score_of(run, EPISODES[env]))
            work = {"env": env, "name": peer, "seed": seed, "seconds": seconds, "episodes": EPISODES[env]}
            scores[peer].append(peer_output(PEERS, "on_defaults.py", work)["score"])
    print_row(env, *(spread(each, ",.2f") for each in scores.values()))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("envs", nargs="*", help=f"of {', '.join(EPISODES)} (default: all)")
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--seconds", type=float, default=10)
options = parser.parse_args()
print_row("environment", *(who for own, peer in PAIRS.items() for who in (own, f"SB3's {peer}")))
for chosen in options.envs or EPISODES:
    measure(chosen, options.seeds, options.seconds)
