"""Where the time goes, from the first update on."""

from dataclasses import dataclass

from distac.config import Config
from distac.training.messages import Times

PARTS = ("environment", "acting", "gradients", "waiting_for_server", "waiting_for_others")


@dataclass
class Timesheet:
    """Seconds, summed over the workers."""

    environment: float = 0.0
    acting: float = 0.0
    gradients: float = 0.0
    waiting: float = 0.0
    others: float = 0.0  # the part of `waiting` that contributions spent at the server, short of a quorum
    server: float = 0.0  # the server's own work

    def add(self, times: Times) -> None:
        self.environment += times.environment
        self.acting += times.acting
        self.gradients += times.gradients
        self.waiting += times.waiting

    def breakdown(self, config: Config) -> dict[str, float]:
        """A worker's mean seconds in each part, which add up to the run's. With --local, those of the one process."""
        waits = (self.server, 0.0) if config.local else (max(0.0, self.waiting - self.others), self.others)
        parts = self.environment, self.acting, self.gradients, *waits
        return {name: part / (1 if config.local else config.workers) for name, part in zip(PARTS, parts, strict=True)}
