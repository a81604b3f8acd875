"""Fifty faults, in a seeded order, in one run on four test hosts. It needs the right to make network namespaces.

python benchmarks/chaos.py [SEED]
"""

import contextlib
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import gymnasium
import psutil
from common import ROOT, print_row, score_of

FAULTS = {"kill a worker": 22, "freeze a worker": 10, "kill the server": 10, "cut off a node": 3, "kill the driver": 5}
WORKERS, STEPS_PER_ROLLOUT = 4, 64  # the preset's 8 copies of 8 steps


class Stamped(gymnasium.Wrapper):
    """Each life of a worker notes when it has joined the server and begins to collect."""

    stamped = False

    def step(self, action):
        if not Stamped.stamped and "STAMPS" in os.environ:
            Stamped.stamped = True
            with Path(os.environ["STAMPS"]).open("a") as stream:
                print(time.time(), file=stream)
        return self.env.step(action)


class Chaos:
    def __init__(self, hosts, folder, seed):
        self.hosts, self.run, self.stamps, self.rng = hosts, folder / "run", folder / "stamps", random.Random(seed)
        self.seed, self.lives, self.checked = seed, 0, set()
        self.stamps.touch()
        hosts.start("head", compose_command("head"), **QUICK_TO_NOTICE)
        self.nodes = {name: self.start_node(name) for name in ("node1", "node2")}
        self.job = self.start_job("--steps 1e9")
        self.await_workers(WORKERS)

    def start_node(self, name):
        return self.hosts.start(name, compose_command("worker", CPUS_PER_NODE=WORKERS // 2), STAMPS=str(self.stamps))

    def start_job(self, budget):
        options = f"--out {self.run} --wrappers {__file__}:Stamped --delay 0.015"
        options += f" --worker-timeout 3 --checkpoint-every 2 --seed {self.seed} {budget}"
        return self.hosts.start("train", compose_command("train", WORKERS=WORKERS, OPTIONS=options))

    def until(self, condition):
        def look():
            assert self.job.poll() is None, self.hosts.output("train")
            self.check_checkpoints()
            return condition()

        return wait_until(look, 180, lambda: self.hosts.output("train"))

    def await_workers(self, more):
        self.lives += more
        self.until(lambda: len(self.stamps.read_text().split()) >= self.lives)

    def await_checkpoint(self):
        before = len(self.checked)
        self.until(lambda: len(self.checked) > before)

    def check_checkpoints(self):
        for file in set(checkpoint_files(self.run)) - self.checked:
            read_tensors(file)
            self.checked.add(file)

    def actors(self, name, *nodes):
        found = []
        for process in (each for node in nodes for each in psutil.Process(node.pid).children(True)):
            with contextlib.suppress(psutil.Error, IndexError):
                found += [process] if process.cmdline()[0].startswith(f"ray::{name}") else []
        return found

    def strike(self, fault):
        if fault.endswith("a worker"):
            victim = self.rng.choice(self.actors("Worker", *self.nodes.values()))
            victim.kill() if fault.startswith("kill") else victim.suspend()
            self.await_workers(1)
        elif fault == "kill the server":
            restarts = self.hosts.output("train").count("The server goes on")
            self.actors("ParameterServer", self.job)[0].kill()
            self.until(lambda: self.hosts.output("train").count("The server goes on") > restarts)
        elif fault == "cut off a node":
            name, failures = self.rng.choice(sorted(self.nodes)), len(read_failures(self.run))
            self.hosts.plug(name, False)
            self.until(lambda: len(read_failures(self.run)) >= failures + WORKERS // 2)
            time.sleep(
                12
            )  # until Ray has given the node up; it then ends itself, and is started again as Compose would
            self.hosts.plug(name, True)
            self.await_checkpoint()
            self.nodes[name].kill()
            self.nodes[name] = self.start_node(name)
            self.await_workers(WORKERS // 2)
        else:
            self.stop_job()
            self.job = self.start_job("--steps 1e9")
            self.await_workers(WORKERS)
        self.await_checkpoint()

    def stop_job(self):
        (driver,) = [each for each in psutil.Process(self.job.pid).children(True) if "--resume" in each.cmdline()[3:]][
            -1:
        ]
        driver.kill()
        self.job.wait()

    def finish(self):
        """The rest of the way to the score, at full speed."""
        self.stop_job()
        self.job = self.start_job("--steps 1e9 --target-return 475 --delay 0")
        assert self.job.wait(900) == 0, self.hosts.output("train")
        self.check_checkpoints()
        return json.loads((self.run / "summary.json").read_text())


def main(seed=1):
    with tempfile.TemporaryDirectory() as folder, Hosts(["head", "train", "node1", "node2"]) as hosts:
        chaos, faults = Chaos(hosts, Path(folder), int(seed)), list(Counter(FAULTS).elements())
        chaos.rng.shuffle(faults)
        for number, fault in enumerate(faults, 1):
            print(number, fault, file=sys.stderr, flush=True)
            chaos.strike(fault)
        struck = read_table(chaos.run / "metrics.csv")
        summary, episodes = chaos.finish(), read_table(chaos.run / "episodes.csv")
        score = score_of(chaos.run)

    print_row("after the last fault", f"{struck['steps'][-1]:,.0f} steps", f"return {struck['return'][-1]:.0f}")
    print_row(summary["outcome"], f"{summary['steps']:,} steps", f"evaluation {score}")
    print_row("restarts", f"{summary['worker_restarts']} of workers", f"{summary['server_restarts']} of the server")
    # A contribution that was applied twice would repeat its episodes' rows, and count steps that no copy took.
    numbered = episodes["episode"].tolist() == list(range(1, summary["episodes"] + 1))
    counted = summary["updates"] * STEPS_PER_ROLLOUT + summary["dropped_steps"] == summary["steps"]
    print_row("episodes numbered with no gap or double", numbered, "one update for each rollout counted", counted)
    print_row("checkpoints read whole", len(chaos.checked))
    assert numbered and counted and summary["solved"]


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    from distac.runs.curves import read_table
    from distac.runs.files import read_tensors
    from distac.runs.folder import read_failures
    from distac.runs.saved import checkpoint_files
    from tests.hosts import QUICK_TO_NOTICE, Hosts, compose_command, wait_until

    main(*sys.argv[1:])
