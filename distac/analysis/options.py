"""The options of `compare` and `tune`, beside those of a run."""

from dataclasses import dataclass
from typing import Any, Literal

from distac.options import option


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
    algorithms: tuple[str, ...] = option((), "what to compare (default: a2c and a3c)")
    quorum: tuple[int | Literal["all"], ...] = option((), "run each algorithm at these (default: its own)", at_least=1)
    workers: tuple[int, ...] = option((), "worker counts (default: 1, half the cores, and all)", at_least=1)
    repeats: int = option(3, "timed runs of each", at_least=1, at_most=1000)
    seconds: float = option(2.0, "the length of each timed run", above=0)
    same_batch: bool = option(False, "share one total batch among the workers, in place of giving each the same work")
    target_return: float | None = option(None, "also measure the time and steps to this mean return")
    seeds: tuple[int, ...] = option((1, 2, 3), "the seeds of those runs", at_least=0)
    cap: float = option(60.0, "the seconds after which each of those gives up", above=0)
    out: str | None = option(None, "the folder for the results (default: a new one under runs/)")


@dataclass(frozen=True, kw_only=True)
class TuneOptions:
    trials: int = option(30, "settings to try; the first are the defaults", at_least=1, at_most=100_000)
    parallel: int | None = option(None, "trials side by side (default: one for each core, or CPU)", at_least=1)
    goal: Literal["score", "speed"] = option("score", "the final evaluation, or the mean return all through training")
    space: dict[str, Any] = option({}, "what else to search, as NAME=LOW..HIGH or NAME=[A,B,C]")
    out: str | None = option(None, "the folder for the results (default: a new one under runs/)")


@dataclass(frozen=True, kw_only=True)
class SeedOptions:
    seeds: tuple[int, ...] = option((), "train one run for each of these seeds, in folders under --out", at_least=0)
