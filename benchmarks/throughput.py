"""Steps per second on CartPole, beside Stable-Baselines3 at the best of its settings. Run nothing else meanwhile.

pip install stable-baselines3 ".[envpool]" && python benchmarks/throughput.py
"""

import argparse
import itertools
import statistics
import sys
from collections import defaultdict

from common import ROOT, output_of, print_row, steps_per_second

WORKLOADS = [(8, 5), (64, 16), (256, 16)]  # copies in all, and steps of each between updates
SAME_WORK = "--workers 2 --no-preset --no-normalize --optimizer rmsprop --actor-lr 7e-4 --critic-lr 7e-4 --gae-lambda 1"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peer-python", default=sys.executable, help="a Python that has Stable-Baselines3 and EnvPool")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--seconds", type=float, default=3)
options = parser.parse_args()

for copies, rollout in WORKLOADS:
    ours, theirs = defaultdict(list), defaultdict(list)
    work = [*SAME_WORK.split(), "--envs-per-worker", copies // 2, "--rollout", rollout, "--seconds", options.seconds]
    for repeat in range(options.repeats):
        for algorithm, link in (("a3c", "auto"), ("a2c", "auto"), ("a3c", "ray")):
            ours[algorithm, link].append(steps_per_second(algorithm, "CartPole-v1", *work, "--link", link))
        # The first round tries all the peer's settings; the others repeat its two best.
        best = sorted(theirs, key=lambda setting: -theirs[setting][0])[:2]
        for setting in best if repeat else itertools.product(("gymnasium", "envpool"), (1, 2)):
            command = ROOT / "benchmarks/sb3_a2c.py", copies, rollout, *setting, options.seconds
            theirs[setting].append(float(output_of(options.peer_python, *command)))
    peer, setting = max((statistics.median(rates), setting) for setting, rates in theirs.items())
    medians = map(statistics.median, ours.values())
    print_row(
        f"{copies} x {rollout}", f"{peer:,.0f} {setting}", *(f"{each:,.0f} ({each / peer:.1f}x)" for each in medians)
    )
