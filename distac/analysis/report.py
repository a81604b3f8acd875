"""One page over any runs: their curves, the settings that differ, and their faults."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distac.analysis.output import image_address, write_page
from distac.errors import InputError
from distac.experience.intervals import bootstrap_interval
from distac.experience.rollout import Array
from distac.runs.curves import read_table, thinned
from distac.runs.folder import read_failures, read_summary
from distac.runs.logs import AXES, EVALUATIONS, METRICS
from distac.runs.picture import chart, count_in_thousands
from distac.runs.saved import DESCRIPTION, read_description

_NO_SETTING = ("seed", "quiet", "verbose", "address")
_POINTS = 150  # of each line
_MOST_FAULTS, _CAUSE_CHARACTERS = 200, 3000


class Record(NamedTuple):
    path: Path
    options: dict[str, Any]
    metrics: dict[str, Array]
    evaluations: dict[str, Array]
    summary: dict[str, Any] | None
    faults: list[dict[str, str]]

    @classmethod
    def of(cls, run: Path) -> "Record":
        tables = read_table(run / METRICS), read_table(run / EVALUATIONS)
        return cls(run, read_description(run).options, *tables, read_summary(run), read_failures(run))

    def curve(self, axis: str, name: str) -> tuple[Array, Array]:
        table, column = (self.evaluations, "return") if name == "evaluation" else (self.metrics, name)
        return thinned(table[axis], table[column], _POINTS) if column in table else (np.zeros(0), np.zeros(0))

    def last(self, name: str) -> float:
        column = self.metrics.get(name, np.zeros(0))
        return float(column[-1]) if len(column) else np.nan


class Group(NamedTuple):
    """Runs that differ in their seeds alone."""

    number: int
    colour: str
    settings: dict[str, str]
    runs: list[Record]

    def last_return(self) -> str:
        returns = np.array([last for run in self.runs if np.isfinite(last := run.last("return"))])
        if len(returns) < 2:
            return "".join(map(_number, returns))
        low, high = bootstrap_interval(returns)
        return f"{_number(returns.mean())} ({_number(float(low))} to {_number(float(high))})"


def report(folders: Iterable[str | os.PathLike[str]], out: str | os.PathLike[str] | None = None) -> Path:
    """A folder may be a run, or hold runs. Returns the page's path."""
    given = [Path(folder).expanduser() for folder in folders]
    found = {run.resolve(): run for folder in given for run in _runs_in(folder)}
    file = Path(out).expanduser() if out else (given[0] if len(given) == 1 else Path()) / "report.html"
    if file.is_dir() or (file.exists() and file.suffix not in (".html", ".htm")):
        raise InputError(f"{file} is there already, and is not a page. Choose another --out.")
    groups = _grouped([Record.of(run) for run in found.values()])
    records = [run for group in groups for run in group.runs]

    names = list(dict.fromkeys(name for group in groups for name in group.settings))
    differing = [name for name in names if len({group.settings.get(name) for group in groups}) > 1]
    metrics = dict.fromkeys(name for run in records for name in run.metrics if name not in AXES)
    scores = ["return" if "return" in metrics else "reward_per_step"]
    scores += ["evaluation"] * any(len(run.evaluations.get("return", ())) for run in records)
    charts = [
        [_chart(groups, axis, name, 5.6) for name in scores for axis in ("steps", "seconds")],
        [_chart(groups, "steps", name, 4.2) for name in metrics if name not in scores],
    ]
    faults = [{**fault, "run": str(run.path)} for run in records for fault in run.faults]
    latest = sorted(faults, key=lambda fault: fault["time"])[-_MOST_FAULTS:]
    subjects = dict.fromkeys(f"{run.options['algorithm']} on {run.options['env']}" for run in records)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_page(
        file,
        "report.html",
        title=", ".join(subjects) if len(subjects) <= 3 else f"{len(records)} runs",
        groups=groups,
        differing=differing,
        common=[{"setting": name, "value": groups[0].settings[name]} for name in names if name not in differing],
        charts=charts,
        runs=[_row(group, run) for group in groups for run in group.runs],
        faults=[fault | {"cause": fault["cause"][-_CAUSE_CHARACTERS:]} for fault in latest],
        fault_count=len(faults),
    )
    return file


def _runs_in(folder: Path) -> Iterator[Path]:
    if (folder / DESCRIPTION).exists():
        yield folder
    elif below := sorted([*folder.glob(f"*/{DESCRIPTION}"), *folder.glob(f"*/*/{DESCRIPTION}")]):
        yield from (file.parent for file in below)
    else:
        raise InputError(f"{folder} is not a run's folder, and holds none: there is no {DESCRIPTION}.")


def _grouped(records: list[Record]) -> list[Group]:
    import matplotlib

    palette: Any = matplotlib.colormaps["tab20"]
    colours = [matplotlib.colors.to_hex(colour) for colour in palette.colors[::2] + palette.colors[1::2]]
    groups: dict[str, Group] = {}
    for run in records:
        settings = {name: _text(value) for name, value in run.options.items() if name not in _NO_SETTING}
        new = Group(len(groups) + 1, colours[len(groups) % len(colours)], settings, [])
        groups.setdefault(json.dumps(settings, sort_keys=True), new).runs.append(run)
    return list(groups.values())


def _chart(groups: list[Group], axis: str, name: str, width: float) -> tuple[str, str]:
    with chart(1, width, 0.62 * width) as (figure, (axes,)):
        for group in groups:
            curves = [curve for run in group.runs if len((curve := run.curve(axis, name))[0])]
            for x, y in curves:
                style = {"linewidth": 0.6, "alpha": 0.5} if len(curves) > 1 else {}
                axes.plot(x, y, "." if len(x) == 1 else "-", color=group.colour, **style)
            if len(curves) > 1 and (first := max(x[0] for x, _ in curves)) < (last := min(x[-1] for x, _ in curves)):
                grid = np.linspace(first, last, _POINTS)
                values = np.array([np.interp(grid, *curve) for curve in curves])
                axes.fill_between(grid, *bootstrap_interval(values), color=group.colour, alpha=0.2, linewidth=0)
                axes.plot(grid, values.mean(0), color=group.colour, linewidth=2)
            if name == "return":
                at = [float(fault[axis]) for run in group.runs for fault in run.faults[-_MOST_FAULTS:]]
                axes.plot(
                    at, [0] * len(at), "x", color=group.colour, transform=axes.get_xaxis_transform(), clip_on=False
                )
        axes.set(title=name if "/" in name else name.replace("_", " "), xlabel=axis)
        if axis == "steps":
            count_in_thousands(axes.xaxis)
        figure.subplots_adjust(0.72 / width, 0.8 / width, 0.97, 1 - 0.55 / width)
        return f"{name} against {axis}", image_address(figure)


def _row(group: Group, run: Record) -> dict[str, Any]:
    return {
        "run": run.path,
        "group": group.number,
        "seed": run.options["seed"],
        "outcome": run.summary["outcome"] if run.summary else "not ended",
        **{name: _number(run.last(name)) for name in ("steps", "seconds", "episodes", "return")},
        "faults": len(run.faults),
    }


def _number(value: float) -> str:
    return "" if not np.isfinite(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
