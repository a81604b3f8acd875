"""The charts of docs/results.md. The first is timed, so run nothing else meanwhile.

python benchmarks/ideas.py [methods] [gae] [workers]
"""

import sys
import tempfile

import numpy as np
from common import CREWS, DISTAC, ROOT, print_row, spread, trained

import distac
from distac.runs.curves import read_table
from distac.runs.picture import chart, count_in_thousands, rendered

METHODS = {
    "reinforce": "REINFORCE",
    "q-ac": "Q actor-critic",
    "td-ac": "one-step TD",
    "a2c": "A2C with GAE",
    "a3c": "A3C",
    "ppo": "PPO",
    "dqn": "DQN",
}
LONG_ROLLOUTS = {"workers": 2, "envs_per_worker": 4, "rollout": 128, "steps": 100_000}  # short ones cut the trace
RETURN = "mean return of the last 100 episodes"


def draw(axes, tables, x, y, label, band=False):
    """The seeds' median. A run that has ended keeps its last value."""
    known = [(table[x][has], table[y][has]) for table in tables for has in [np.isfinite(table[y]) & (table[x] > 0)]]
    grid = np.geomspace(max(xs[0] for xs, _ in known), np.median([xs[-1] for xs, _ in known]), 400)
    low, median, high = np.percentile([np.interp(grid, *each) for each in known], [25, 50, 75], axis=0)
    (line,) = axes.plot(grid, median, label=label)
    if band:
        axes.fill_between(grid, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def save(figure, name):
    figure.axes[0].legend()
    figure.tight_layout()
    (ROOT / "docs/pictures" / name).write_bytes(rendered(figure, "png"))


def methods():
    def curves(name, seed):
        with trained(*DISTAC, "train", name, "CartPole-v1", "--seed", seed) as (folder, _):
            return read_table(folder / "metrics.csv")

    with chart(2, 11, 4) as (figure, panels):
        for name, label in METHODS.items():
            tables = [curves(name, seed) for seed in (1, 2, 3)]
            for axes, x in zip(panels, ("steps", "seconds"), strict=True):
                draw(axes, tables, x, "return", label)
                print_row(name, x, spread([table[x][-1] for table in tables], ",.1f"))
        panels[0].set(xscale="log", xlim=(2000, None), xlabel="steps", ylabel=RETURN)
        panels[1].set(xscale="log", xlim=(0.1, None), xlabel="seconds from the first update")
        for axes in panels:
            axes.xaxis.set(major_formatter="{x:,.10g}", minor_formatter="")
        save(figure, "methods.png")


def gae():
    def curves(lambda_, seed):
        with tempfile.TemporaryDirectory() as out:
            options = {"gae_lambda": lambda_, "seed": seed, "local": True, "quiet": True, "out": out}
            options["lr_decay"] = "none"
            return read_table(distac.train("a2c", "CartPole-v1", **LONG_ROLLOUTS, **options).path / "metrics.csv")

    with chart(2, 11, 4) as (figure, panels):
        for lambda_ in (0, 0.5, 0.95, 1):
            tables = [curves(lambda_, seed) for seed in range(1, 6)]
            for axes, y in zip(panels, ("return", "critic_loss"), strict=True):
                draw(axes, tables, "steps", y, f"λ = {lambda_}", band=True)
                count_in_thousands(axes.xaxis)
            print_row(lambda_, spread([table["return"][-1] for table in tables]))
        panels[0].set(xlabel="steps", ylabel=RETURN)
        panels[1].set(xlabel="steps", ylabel="mean square of the advantages, normalised", yscale="log")
        panels[1].yaxis.set(major_formatter="{x:g}", minor_formatter="")
        save(figure, "gae.png")


def workers():
    def curves(flags, seed):
        command = *DISTAC, "train", "a3c", "CartPole-v1", "--envs-per-worker", 1, "--local", "--steps", 80_000
        with trained(*command, *flags.split(), "--lr-decay=none", "--seed", seed) as (folder, _):
            return read_table(folder / "metrics.csv")

    with chart(1, 7, 4) as (figure, (axes,)):
        for flags in CREWS:
            tables = [curves(flags, seed) for seed in (1, 2, 3)]
            draw(axes, tables, "steps", "return", flags, band=True)
        axes.set(xlabel="steps", ylabel=RETURN)
        count_in_thousands(axes.xaxis)
        save(figure, "workers.png")


for part in sys.argv[1:] or ("methods", "gae", "workers"):
    globals()[part]()
