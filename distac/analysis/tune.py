"""`distac tune`: Optuna proposes settings, and each is tried in one process that plays all of its workers."""

import contextlib
import functools
import importlib.util
import math
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from distac.analysis.options import TuneOptions
from distac.analysis.output import refuse_to_replace, write_csv
from distac.analysis.search_space import search_space, suggest
from distac.config import BUDGETS, format_yaml
from distac.envs.recipe import missing_extra
from distac.errors import DistacError, InputError, RunError
from distac.machine import usable_cores
from distac.options import build
from distac.presets.resolve import Request
from distac.runs.files import write_atomically
from distac.runs.folder import make_folder
from distac.runs.saved import read_description, read_snapshot
from distac.runtime.callback import Progress
from distac.runtime.console import Console, quoted
from distac.runtime.driver import Driver
from distac.runtime.interface import Judge, Trial, reported_as
from distac.runtime.series import one_ray, room_of

BEST, TRIALS = FILES = ("best.yaml", "trials.csv")
MOST_STEPS = 200_000  # in a trial, if no budget is given
_STAGES = 10
_TRIALS_BEFORE_PRUNING, _STAGES_BEFORE_PRUNING = 4, 3
_NOT_FOR_THE_FILE = ("seed", "local", "address", "quiet", "verbose", "resume")


def tune(**given: Any) -> Path:
    """Takes the options of the command as keywords. Returns the config file of the best trial."""
    options = build(TuneOptions, given)
    if importlib.util.find_spec("optuna") is None:
        raise missing_extra("distac tune", "tune")
    refuse_to_replace(options.out, FILES)
    return _Search(options, {name: value for name, value in given.items() if name not in vars(options)}).run()


class _Search:
    def __init__(self, options: TuneOptions, given: dict[str, Any]) -> None:
        import optuna

        self.options, self.request = options, Request({}, given)
        config = self.config = self.request.config
        self.space, self.console = search_space(self.request, options.space), Console(config.quiet)
        budget = {name: getattr(config, name) for name in BUDGETS if self.request.given.get(name)}
        # The rates that are found suit this many workers, and a decay suits this budget.
        self.fixed = {"workers": config.workers} | (budget or {"steps": min(config.steps or MOST_STEPS, MOST_STEPS)})
        self.given = (
            {"server_threads": 1}
            | given
            | self.fixed
            | {"local": True, "address": None, "quiet": True, "target_return": None}
        )
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=config.seed % 2**32, constant_liar=True),
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, _STAGES_BEFORE_PRUNING),
        )
        self.tried: list[dict[str, Any]] = []  # the settings of each trial
        self.rows: list[dict[str, Any]] = []
        self.best: tuple[float, int] | None = None

    def run(self) -> Path:
        self.folder = make_folder(self.options.out, "tune", self.config.algorithm, self.config.env)
        fixed = ", ".join(f"{value:,} {name}" for name, value in self.fixed.items())
        self.console.say(f"{self.options.trials} trials of {fixed}, over {', '.join(self.space)}.")
        with one_ray(self.config, self.options.parallel or usable_cores()) as connection:
            if connection is None:
                outcomes = ((number, _attempt(*each)) for number, each in enumerate(self._trials()))
            else:
                from distac.runtime.trials import side_by_side

                parallel = self.options.parallel or room_of(connection, self.config)
                outcomes = side_by_side(self._trials(), parallel, self.config, connection)
            with contextlib.closing(outcomes):
                for number, outcome in outcomes:
                    self._record(number, outcome)
        if not self.best:
            raise RunError(f"No trial came to its end. {self.rows[0]['error']}")
        self.console.say(f"Trial {self.best[1]} did best, with {self.best[0]:,.5g}, on its one seed. Try it on others:")
        self.console.say(f"  distac train --config {quoted(self.folder / BEST)} --seeds 1 2 3")
        return self.folder / BEST

    def _trials(self) -> Iterator[tuple[Trial, Judge]]:
        for number in range(self.options.trials):
            trial = self.study.ask()
            self.tried.append(suggest(trial, self.space) if number else {})
            settings = self.given | self.tried[-1] | {"seed": self.config.seed + number}
            yield functools.partial(_train, settings, self.options.goal), functools.partial(_judge, trial)

    def _record(self, number: int, outcome: float | DistacError | None) -> None:
        from optuna.trial import TrialState

        if isinstance(outcome, InputError) and not number:  # the user's own settings, with nothing searched
            raise outcome
        score = outcome if isinstance(outcome, float) else None
        state = TrialState.COMPLETE if score is not None else TrialState.FAIL if outcome else TrialState.PRUNED
        self.study.tell(number, score, state)
        word = "finished" if score is not None else "failed" if outcome else "stopped early"
        error = str(outcome) if word == "failed" else None
        self.rows.append({"trial": number, "outcome": word, "score": score, **self.tried[number], "error": error})
        write_csv(self.folder / TRIALS, self.rows)
        if score is not None and (not self.best or score > self.best[0]):
            self.best = score, number
            own = {name: value for name, value in self.request.given.items() if name not in _NOT_FOR_THE_FILE}
            write_atomically(self.folder / BEST, format_yaml(own | self.fixed | self.tried[number]).encode())
        detail = f": {score:,.5g}" if score is not None else f": {error.splitlines()[-1]}" if error else ""
        self.console.say(f"Trial {number} {word}{detail}")


def _attempt(trial: Trial, judge: Judge) -> Any:
    try:
        return trial(judge)
    except DistacError as error:
        return error


def _judge(trial: Any, stage: int, score: float) -> bool:
    """The defaults are always played out, as they are what the rest must beat."""
    trial.report(score, stage)
    return not (trial.number and trial.should_prune())


def _train(settings: dict[str, Any], goal: str, judge: Judge) -> float | None:
    """One trial's score; None if it was stopped early."""
    from distac.runs.evaluation import evaluate_in_training

    scores: dict[int, float] = {}

    def look(progress: Progress) -> None:
        spent = max(progress.metrics[name] / progress.config[name] for name in BUDGETS if progress.config[name])
        stage, score = min(_STAGES, math.floor(spent * _STAGES)), progress.metrics.get("return")
        if stage and stage not in scores and score is not None:
            scores[stage] = score
            if stage < _STAGES and not judge(stage, score):
                progress.stop()

    with tempfile.TemporaryDirectory() as out:
        request = Request({}, settings | {"out": out, "resume": False})
        run = Driver(request, look, time.time(), draw=False).run()
        if run.summary["outcome"] == "stopped":
            return None
        if goal == "speed" and scores:
            return statistics.fmean(scores.values())
        job = request.job(read_description(out).spaces)
        with reported_as("The evaluation"):
            return evaluate_in_training(job, request.recipe, read_snapshot(out)).mean_return
