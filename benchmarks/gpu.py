"""Where a GPU pays, and whether bfloat16 learns as well on it.

python benchmarks/gpu.py [speed] [learning]
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from common import DISTAC, print_row, score_of, spread, steps_per_second, trained

SAC = "sac Pendulum-v1 --no-preset --workers 2 --learning-starts 256 --hidden"


def speed():
    ways = ("--device cpu", "--device cuda", "--device cuda --precision bfloat16")
    for run in (f"{SAC} 256 256", f"{SAC} 512 512", f"{SAC} 1024 1024", "impala ALE/Pong-v5 --workers 8"):
        print_row(run, *(f"{steps_per_second(*f'{run} {way}'.split(), seconds=4, warm_up=2):,.0f}" for way in ways))


def learning():
    """The runs are not timed, so they go side by side."""

    def score(run, precision, seed):
        options = "--local", "--device", "cuda", "--precision", precision, "--seed", seed
        with trained(*DISTAC, "train", *run.split(), *options) as (folder, _):
            return score_of(folder)

    for run in (
        f"{SAC} 256 256 --steps 10000",
        "ppo Acrobot-v1 --no-preset --workers 2 --hidden 256 256 --steps 100000",
    ):
        with ThreadPoolExecutor(10) as pool:
            scores = {
                precision: [pool.submit(score, run, precision, seed) for seed in range(1, 6)]
                for precision in ("float32", "bfloat16")
            }
        print_row(run, *(spread([each.result() for each in seeds], ".1f") for seeds in scores.values()))


for part in sys.argv[1:] or ("speed", "learning"):
    globals()[part]()
