"""The server's counters: how far the run has come, whether its budget is spent, and the rows of its curves."""

import dataclasses
import math
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

from distac.config import Config
from distac.training.messages import Report, Tally
from distac.training.timing import Timesheet

WINDOW = 100  # episodes in the mean return
_ROW_GROWTH = 1.05  # a row is due once the steps have grown by this factor, so that short runs have curves too
_ROW_SECONDS = 1.0  # or after this long
_COUNTS = ("steps", "updates", "episodes", "dropped_steps", "late_endings", "bad_gradients", "_untimed_steps")
_SAVED = (*_COUNTS, "_lags", "_lag_sum", "_max_lag", "_reward", "_seconds", "_last_row")


class Ledger:
    def __init__(self, config: Config, state: Mapping[str, Any] | None = None) -> None:
        self.config = config
        self.steps = self.updates = self.episodes = 0
        self.dropped_steps = self.late_endings = self.bad_gradients = 0
        self.solved = self.stopped = False
        self.spent_at_update = 0.0  # the latest one
        self._returns: deque[float] = deque(maxlen=WINDOW)
        self._lengths: deque[int] = deque(maxlen=WINDOW)
        self._lags = self._lag_sum = self._max_lag = 0
        self._reward = 0.0
        self.time = Timesheet()
        self._started: float | None = None  # the time of this server's first update
        self._untimed_steps = 0  # collected before it
        self._seconds = 0.0  # from then to the latest round, and those of the servers before
        self._last_row = (0, 0.0, 0.0)  # its steps, seconds and reward
        self._sums: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0])  # since then: total and count
        self.rows: list[dict[str, float]] = []
        self._episode_rows: list[tuple[Any, ...]] = []
        if state:
            self._restore(state)
        self._inherited = self.steps, self._seconds, dataclasses.replace(self.time)

    @property
    def mean_return(self) -> float | None:
        return sum(self._returns) / len(self._returns) if self._returns else None

    @property
    def spent(self) -> float:
        """The share spent of whichever budget is nearest its end."""
        config = self.config
        pairs = (self.steps, config.steps), (self.episodes, config.episodes), (self._elapsed(), config.seconds)
        return min(1.0, max([used / budget for used, budget in pairs if budget], default=0.0))

    def add(self, worker: int, tally: Tally) -> None:
        self.steps += tally.steps
        self._reward += tally.reward
        returns, lengths, infos = tally.episodes
        if not returns:
            return
        seconds = round(self._elapsed(), 3)
        for number, outcome in enumerate(zip(returns, lengths, *infos, strict=True), self.episodes + 1):
            self._episode_rows.append((number, self.steps, seconds, worker, *outcome))
        for key, values in zip(self.config.log_info, infos, strict=True):
            for value in values:
                self.note({f"info/{key}": value})
        self.episodes += len(returns)
        self._returns.extend(returns)
        self._lengths.extend(lengths)

    def add_lag(self, lag: int) -> None:
        self._lags, self._lag_sum, self._max_lag = self._lags + 1, self._lag_sum + lag, max(self._max_lag, lag)
        self.note({"lag": lag})

    def note(self, values: Mapping[str, float]) -> None:
        """Add to the means that the next row shows."""
        for name, value in values.items():
            if math.isfinite(value):
                entry = self._sums[name]
                entry[0] += value
                entry[1] += 1

    def end_round(self, updated: bool) -> None:
        self.updates += updated
        if self._started is None and updated:
            steps, _, self.time = self._inherited
            self._started, self._untimed_steps = time.monotonic(), self._untimed_steps + self.steps - steps
        self._seconds = self._elapsed()
        if updated:
            self.spent_at_update = self.spent
            steps, seconds, _ = self._last_row
            if self.steps > steps * _ROW_GROWTH or self._seconds >= seconds + _ROW_SECONDS:
                self._end_row()

    def check_budget(self) -> None:
        target = self.config.target_return
        if target is not None and len(self._returns) == WINDOW and sum(self._returns) >= target * WINDOW:
            self.solved = True
        if self.solved or self.spent >= 1:
            self.stop()

    def stop(self) -> None:
        self.stopped = True

    def report(self, gradient_steps: int) -> Report:
        if self.stopped and self.steps > self._last_row[0]:
            self._end_row()
        totals = {
            "steps": self.steps,
            "dropped_steps": self.dropped_steps,
            "late_endings": self.late_endings,
            "bad_gradients": self.bad_gradients,
            "updates": self.updates,
            "gradient_steps": gradient_steps,
            "episodes": self.episodes,
            "mean_return": self.mean_return,
            "reward_per_step": self._reward / self.steps if self.steps else None,
            "solved": self.solved,
            "seconds": self._seconds,
            "time": self.time.breakdown(self.config),
            "server_busy": min(1.0, self.time.server / self._seconds) if self._seconds else 0.0,
            "steps_per_second": (self.steps - self._untimed_steps) / self._seconds if self._seconds else 0.0,
            "mean_lag": self._lag_sum / self._lags if self._lags else 0.0,
            "max_lag": self._max_lag,
        }
        age = None if self._started is None else time.monotonic() - self._started
        report = Report(self.rows, self._episode_rows, totals, self.spent, age, self.stopped)
        self.rows, self._episode_rows = [], []
        return report

    def state(self) -> dict[str, Any]:
        windows = {"returns": list(self._returns), "lengths": list(self._lengths)}
        sums = {
            "sums": {name: list(entry) for name, entry in self._sums.items()},
            "time": dataclasses.asdict(self.time),
        }
        return {name.lstrip("_"): getattr(self, name) for name in _SAVED} | windows | sums

    def _restore(self, state: Mapping[str, Any]) -> None:
        for name in _SAVED:
            setattr(self, name, state[name.lstrip("_")])
        self._returns.extend(state["returns"])
        self._lengths.extend(state["lengths"])
        self._sums |= {name: list(entry) for name, entry in state["sums"].items()}
        self.time, self.spent_at_update = Timesheet(**state["time"]), self.spent
        self.check_budget()

    def _elapsed(self) -> float:
        return self._seconds if self._started is None else self._inherited[1] + time.monotonic() - self._started

    def _end_row(self) -> None:
        steps, seconds, reward = self._last_row
        row = {"steps": self.steps, "seconds": self._seconds, "updates": self.updates, "episodes": self.episodes}
        if self.mean_return is not None:
            row |= {"return": self.mean_return, "episode_length": sum(self._lengths) / len(self._lengths)}
        if self.steps > steps:
            row["reward_per_step"] = (self._reward - reward) / (self.steps - steps)
        if steps and self._seconds > seconds:
            row["steps_per_second"] = (self.steps - steps) / (self._seconds - seconds)
        self.rows.append(row | {name: total / count for name, (total, count) in self._sums.items()})
        self._sums.clear()
        self._last_row = self.steps, self._seconds, self._reward
