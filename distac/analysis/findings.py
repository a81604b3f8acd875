"""What a comparison found: its tables, its picture, and the advice that follows from them."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distac.analysis.options import CompareOptions
from distac.analysis.output import as_text, image_address, write_csv, write_page
from distac.runs.files import write_atomically
from distac.runs.picture import chart, count_in_thousands, rendered
from distac.training.timing import PARTS

TABLE, PICTURE, PAGE = FILES = ("compare.csv", "compare.png", "compare.html")
_PART_NAMES = dict(zip(PARTS, ("environment", "acting", "gradients", "for the server", "for the others"), strict=True))
_PART_COLOURS = ("#2a7f62", "#7bc8a4", "#c9e4ca", "#f2b134", "#d1495b")
_LEAST_NOISE = 0.03  # a few repeats can agree by chance, so a smaller difference than this is never trusted
_FEWEST_UPDATES = 10

Summary = Mapping[str, Any]


class Spread(NamedTuple):
    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.median(values), min(values), max(values))

    def overlaps(self, other: "Spread") -> bool:
        close = math.isclose(self.median, other.median, rel_tol=_LEAST_NOISE)
        return close or (self.low <= other.high and other.low <= self.high)

    def text(self, form: str) -> str:
        median, low, high = (f"{value:{form}}" if math.isfinite(value) else "never" for value in self)
        return f"{median} ({low} to {high})" if low != high else median


@dataclass
class Arm:
    """One way to train, on one number of workers."""

    labels: list[str]  # several, where they come to the same, as A2C and A3C do on one worker
    family: str  # shared by arms that differ only in workers and quorum
    settings: dict[str, Any]
    timings: list[Summary] = field(default_factory=list)
    races: list[Summary] = field(default_factory=list)  # the runs to the target

    @property
    def workers(self) -> int:
        return int(self.settings["workers"])

    @property
    def name(self) -> str:
        return " = ".join(self.labels)

    def __str__(self) -> str:
        return f"{self.name} on {self.workers} worker{'s' * (self.workers > 1)}"

    def median(self, read: Callable[[Summary], float]) -> float:
        return statistics.median(map(read, self.timings))

    @property
    def speed(self) -> Spread:
        return Spread.of([run["steps_per_second"] for run in self.timings])

    def to_target(self, key: str = "seconds") -> Spread:
        """A run that did not get there counts as endless, so that giving up never looks quick."""
        return Spread.of([run[key] if run["solved"] else math.inf for run in self.races])

    def share(self, part: str) -> float:
        return statistics.fmean(run["time"][part] / (sum(run["time"].values()) or 1) for run in self.timings)


def write_runs(folder: Path, arms: Sequence[Arm], conditions: Mapping[str, str]) -> None:
    keys = ("seed", "steps", "seconds", "steps_per_second", "mean_lag", "max_lag", "server_busy", "mean_return")
    rows = [
        {"algorithm": arm.name, "kind": kind}
        | {name: arm.settings[name] for name in ("workers", "quorum", "envs_per_worker", "rollout")}
        | {key: run[key] for key in keys}
        | {"updates_per_second": _update_rate(run), "reached": run["solved"] if kind == "target" else None}
        | {f"{part}_seconds": seconds for part, seconds in run["time"].items()}
        | {"placement": _placement(run), "restarts": run["worker_restarts"] + run["server_restarts"], **conditions}
        for arm in arms
        for kind, runs in (("timing", arm.timings), ("target", arm.races))
        for run in runs
    ]
    write_csv(folder / TABLE, rows)


def present(folder: Path, arms: list[Arm], options: CompareOptions, conditions: Mapping[str, str], cores: int) -> str:
    """Write the picture and the page, and return the same as text."""
    tables = {
        f"Speed: the median of {options.repeats} runs of {options.seconds:g} s, with the lowest and highest": [
            _speed_row(arm, arms) for arm in arms
        ],
        "A worker's time: at work, and waiting": [
            _head(arm)
            | {name: f"{arm.share(part):.0%}" for part, name in _PART_NAMES.items()}
            | {
                "server busy": f"{arm.median(lambda run: run['server_busy']):.0%}",
                "placement": _placement(arm.timings[0]),
            }
            for arm in arms
        ],
    }
    if options.target_return is not None:
        tables[f"To a return of {options.target_return:g}, within {options.cap:g} s"] = [
            _head(arm)
            | {"reached": f"{sum(run['solved'] for run in arm.races)} of {len(arm.races)}"}
            | {"seconds": arm.to_target().text(".1f"), "steps": arm.to_target("steps").text(",.0f")}
            for arm in arms
        ]
    advice = recommend(arms, cores)
    picture = _draw(folder, arms, conditions["environment"])
    listed = [{"condition": name, "value": value} for name, value in conditions.items()]
    title = f"Comparison on {conditions['environment']}"
    write_page(
        folder / PAGE, "compare.html", title=title, advice=advice, picture=picture, tables=tables, conditions=listed
    )
    parts = [f"{heading}\n{as_text(rows)}" for heading, rows in tables.items()]
    parts += ["\n".join(f"{name}: {value}" for name, value in conditions.items()), "\n".join(advice)]
    return "\n" + "\n\n".join([*parts, f"{', '.join(FILES)} are in {folder}"])


def recommend(arms: Sequence[Arm], cores: int) -> list[str]:
    """Among arms that the noise cannot tell from the best, take the fewest workers, and then the largest quorum."""
    fastest = max(arms, key=lambda arm: arm.speed.median)
    finishers = [arm for arm in arms if arm.races and math.isfinite(arm.to_target().median)]

    def measure(arm: Arm) -> Spread:
        return arm.to_target() if finishers else arm.speed

    def reached(arm: Arm) -> int:
        return sum(run["solved"] for run in arm.races) if finishers else 0

    best = min(finishers, key=lambda arm: (-reached(arm), measure(arm).median)) if finishers else fastest
    tied = [arm for arm in arms if reached(arm) == reached(best) and measure(arm).overlaps(measure(best))]
    pick = min(tied, key=lambda arm: (arm.workers, -arm.settings["quorum"], arm is not best))
    figure = f"{measure(pick).median:.1f} s to the target" if finishers else f"{pick.speed.median:,.0f} steps/s"
    lines = [f"Use {pick}: {figure}."]
    if len(tied) > 1:
        others = ", ".join(str(arm) for arm in tied if arm is not pick)
        lines.append(
            f"The difference from {others} is within the noise; fewer workers, and then runs in step, win ties."
        )
    elif rivals := [arm for arm in arms if arm is not pick and 0 < measure(arm).median < math.inf]:
        rival = min(rivals, key=lambda arm: abs(math.log(measure(arm).median / measure(pick).median)))
        ratio = measure(pick).median / measure(rival).median
        lines.append(f"That is {1 / ratio if finishers else ratio:.2f} times as fast as the nearest, {rival}.")

    if finishers and fastest not in tied:
        lines.append(f"{fastest} makes the most steps per second, but does not learn soonest.")
    elif not finishers and arms[0].races:
        lines.append("Nothing reached the target on most seeds, so this goes by speed alone. Raise --cap.")
    elif not finishers:
        lines.append("More steps per second is not always faster learning: --target-return measures that.")
    if crowded := sorted({arm.workers for arm in arms if arm.workers > cores}):
        lines.append(
            f"The cores are oversubscribed: {crowded[0]} or more workers share {cores}. "
            "That speaks for a larger machine only if the environment mostly waits."
        )
    if len(arms[0].timings) < 3 or (finishers and len(arms[0].races) < 3):
        lines.append("With fewer than 3 runs of each, the noise is not known.")
    if min(run["updates"] for arm in arms for run in arm.timings) < _FEWEST_UPDATES:
        lines.append(f"Some runs made fewer than {_FEWEST_UPDATES} updates, too few to time well. Raise --seconds.")
    return lines


def _head(arm: Arm) -> dict[str, str]:
    return {"algorithm": arm.name, "workers": str(arm.workers)}


def _speed_row(arm: Arm, arms: Sequence[Arm]) -> dict[str, str]:
    alone = next((each.speed.median for each in arms if (each.family, each.workers) == (arm.family, 1)), 0)
    return _head(arm) | {
        "copies x rollout": f"{arm.settings['envs_per_worker']} x {arm.settings['rollout']}",
        "steps/s": arm.speed.text(",.0f"),
        "updates/s": f"{arm.median(_update_rate):,.1f}",
        "speed-up": f"{arm.speed.median / alone:.2f}" if alone else "",
        "mean lag": f"{arm.median(lambda run: run['mean_lag']):.1f}",
        "max lag": str(max(run["max_lag"] for run in arm.timings)),
    }


def _update_rate(run: Summary) -> float:
    return float((run["updates"] - 1) / run["seconds"]) if run["seconds"] else 0.0  # the first one starts the clock


def _placement(run: Summary) -> str:
    nodes, by_socket, by_ray = (run["placement"][key] for key in ("nodes", "socket", "ray"))
    links = [f"{count} by {link}" for count, link in ((by_socket, "socket"), (by_ray, "Ray calls")) if count]
    return f"{nodes} node{'s' * (nodes > 1)}, {' and '.join(links)}"


def _draw(folder: Path, arms: Sequence[Arm], title: str) -> str:
    with chart(2, 11, max(3.8, 1.8 + 0.28 * len(arms))) as (figure, (speed, time)):
        figure.set_layout_engine("constrained")
        figure.suptitle(title)
        for label in dict.fromkeys(label for arm in arms for label in arm.labels):
            own = [arm for arm in arms if label in arm.labels]
            median, low, high = np.array([arm.speed for arm in own]).T
            errors = median - low, high - median
            speed.errorbar([arm.workers for arm in own], median, errors, marker="o", capsize=3, label=label)
        speed.set(xlabel="workers", title="steps per second", xticks=sorted({arm.workers for arm in arms}))
        speed.set_ylim(bottom=0)
        count_in_thousands(speed.yaxis)
        speed.legend()

        left = np.zeros(len(arms))
        for (part, name), colour in zip(_PART_NAMES.items(), _PART_COLOURS, strict=True):
            shares = np.array([100 * arm.share(part) for arm in arms])
            label = f"waiting {name}" if part.startswith("waiting") else name
            time.barh([f"{arm.name}, {arm.workers}" for arm in arms], shares, left=left, color=colour, label=label)
            left += shares
        time.set(title="a worker's time (%)", xlim=(0, 100))
        time.invert_yaxis()
        time.grid(False)
        time.legend(loc="upper left", bbox_to_anchor=(1, 1))
        write_atomically(folder / PICTURE, rendered(figure, "png"))
        return image_address(figure)
