"""A2C: Ray workers compute gradients, and the parameter server averages them, in step.

    python scripts/run_a2c.py [--env ID] [options]      # with none: CartPole-v1, until it is solved

To understand it, read three files:

    distac/algorithms/a2c.py     the loss
    distac/training/worker.py    collect, compute, send
    distac/training/server.py    wait for a quorum, apply, reply
"""

import sys

from distac.cli import main

if __name__ == "__main__":
    main(["train", "a2c", *sys.argv[1:]], env="CartPole-v1")
