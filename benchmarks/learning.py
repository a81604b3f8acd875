"""Whether the default settings learn: whole commands, each agent then scored in a new process.

The scripts and the asynchronous methods run on Ray. The rest use --local, which gives the same weights sooner.

python benchmarks/learning.py [SUITE...]
"""

import csv
import statistics
import sys

from common import DISTAC, ROOT, print_row, score_of, spread, trained

from distac.config import read_options

TRAIN = [*DISTAC, "train"]
SUITES = {  # each row: its name, its command, and the number of seeds
    **{name: [(name, [sys.executable, ROOT / "scripts" / name], 10)] for name in ("run_a3c.py", "run_a2c.py")},
    **{name: [(f"{name} Pendulum-v1", [*TRAIN, name, "Pendulum-v1"], 3)] for name in ("a3c", "a2c")},
    "tutorial": [("tutorial.yaml", [*TRAIN, "--config", ROOT / "examples/tutorial.yaml"], 5)],
    "taxi": [("a3c Taxi-v4", [*TRAIN, "a3c", "Taxi-v4"], 3)],
    **{
        name: [(f"{name} CartPole-v1", [*TRAIN, name, "CartPole-v1"], 3)]
        for name in ("ppo", "impala", "dqn", "reinforce", "td-ac", "q-ac")
    },
    **{name: [(f"{name} Pendulum-v1", [*TRAIN, name, "Pendulum-v1"], 3)] for name in ("sac", "td3")},
}


def measure(command, seed):
    local = [] if command[1] != "-m" or {"a3c", "impala"} & set(command) else ["--local"]
    with trained(*command, *local, "--seed", seed) as (folder, summary):
        score = score_of(folder)
        with (folder / "episodes.csv").open() as stream:
            last = statistics.fmean([float(row["return"]) for row in csv.DictReader(stream)][-50:])
        has_target = read_options(folder / "config.yaml")["target_return"] is not None
    return summary | {"has_target": has_target, "last_50": last, "score": score}


print_row("run", "reached its target", "steps", "episodes", "last 50 episodes", "evaluation")
for suite in sys.argv[1:] or SUITES:
    for name, command, seeds in SUITES[suite]:
        runs = [measure(command, seed) for seed in range(1, seeds + 1)]
        solved = f"{sum(run['solved'] for run in runs)} of {seeds}"
        solved = solved if runs[0]["has_target"] else "no target"
        counts = (spread([run[key] for run in runs]) for key in ("steps", "episodes", "last_50"))
        print_row(name, solved, *counts, spread([run["score"] for run in runs], ".1f"))
