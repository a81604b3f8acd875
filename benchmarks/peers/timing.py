"""What the peers' scripts share. Each takes its work as one JSON argument, and reports its figures as JSON."""

import json
import sys
import time
from types import SimpleNamespace

WORK = SimpleNamespace(**json.loads(sys.argv[1]))


def report(**figures):
    print(f"\nresult: {json.dumps(figures)}", flush=True)


class Clock:
    """It starts once the peer has been learning for a while, so that neither start-up nor compiling counts."""

    def __init__(self, learning_from=1, warm_up_seconds=1.0):
        self.learning_from, self.warm_up_seconds = learning_from, warm_up_seconds
        self.learning_since = self.start = self.rate = None

    def running(self, steps):
        """Call this between updates. False once the rate has been printed."""
        now = time.perf_counter()
        if self.rate is None and steps >= self.learning_from:
            self.learning_since = self.learning_since or now
            if self.start is None and now >= self.learning_since + self.warm_up_seconds:
                self.start = now, steps
            elif self.start and now >= self.start[0] + WORK.seconds and steps > self.start[1]:
                self.rate = (steps - self.start[1]) / (now - self.start[0])
                report(steps_per_second=self.rate)
        return self.rate is None
