"""Whether the default settings learn: whole commands, each agent then scored in a new process.

The scripts and the asynchronous methods run on Ray. The rest use --local, which gives the same weights sooner.

python benchmarks/learning.py [RUN...]     such as run_a3c.py or "ppo Hopper-v5"
"""

import csv
import statistics
import sys

from common import DISTAC, ROOT, print_row, score_of, spread, trained

from distac.config import read_options

TRAIN = [*DISTAC, "train"]
METHODS = {
    "CartPole-v1": "reinforce q-ac td-ac ppo impala dqn",
    "Taxi-v4": "a3c",
    "Acrobot-v1": "a3c a2c",
    "Pendulum-v1": "a3c a2c ppo sac td3",
    "LunarLander-v3": "a3c a2c ppo impala dqn",
    "LunarLanderContinuous-v3": "a3c a2c sac td3",
    "Hopper-v5": "a3c a2c ppo",
    "HalfCheetah-v5": "a3c a2c ppo sac td3",
    "BipedalWalker-v3": "ppo",
}
RUNS = {  # each one's command, and its number of seeds
    **{name: ([sys.executable, ROOT / "scripts" / name], 10) for name in ("run_a3c.py", "run_a2c.py")},
    "tutorial.yaml": ([*TRAIN, "--config", ROOT / "examples/tutorial.yaml"], 5),
    **{f"{name} {env}": ([*TRAIN, name, env], 3) for env, names in METHODS.items() for name in names.split()},
    "a3c PongNoFrameskip-v4": ([*TRAIN, "a3c", "PongNoFrameskip-v4"], 1),  # it takes over 20 minutes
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
for name in sys.argv[1:] or RUNS:
    command, seeds = RUNS[name]
    runs = [measure(command, seed) for seed in range(1, seeds + 1)]
    solved = f"{sum(run['solved'] for run in runs)} of {seeds}" if runs[0]["has_target"] else "no target"
    counts = (spread([run[key] for run in runs]) for key in ("steps", "episodes", "last_50"))
    print_row(name, solved, *counts, spread([run["score"] for run in runs], ".1f"))
