"""Time A2C and A3C over worker counts: python scripts/compare_throughput.py [--env ID] [options]

It is `distac compare`, on CartPole-v1 unless told otherwise. To understand it, read:

    distac/analysis/compare.py    which runs are made, and what they have in common
    distac/training/timing.py     where a worker's time goes
    distac/analysis/findings.py   how the advice follows from the figures
"""

import sys

from distac.cli import main

if __name__ == "__main__":
    main(["compare", *sys.argv[1:]], env="CartPole-v1")
