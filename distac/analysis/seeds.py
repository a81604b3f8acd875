"""`--seeds`: the same run on several seeds, one after another."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distac.errors import InputError
from distac.presets.resolve import Request
from distac.runs.folder import check_free, make_folder
from distac.runtime.console import Console, quoted
from distac.runtime.driver import Driver, Run
from distac.runtime.series import one_ray


def train_seeds(from_file: dict[str, Any], direct: dict[str, Any], seeds: Sequence[int]) -> list[Run]:
    if len(set(seeds)) < len(seeds) or "seed" in direct:
        raise InputError("Give each seed once: --seeds takes different ones, and takes the place of --seed.")

    def request(parent: str | Path, seed: int) -> Request:
        each = Request(from_file, direct | {"seed": seed, "out": Path(parent, f"seed-{seed}")})
        if not each.earlier:
            check_free(each.config.out)
        return each

    if not (out := (from_file | direct).get("out")):
        config = Request(from_file, direct).config
        out = make_folder(None, config.algorithm, config.env)
    requests = [request(str(out), seed) for seed in seeds]  # all are checked before the first one starts
    with one_ray(requests[0].config, max(each.config.workers for each in requests)) as connection:
        runs = [Driver(each, None, time.time(), connection).run() for each in requests]
    Console(requests[0].config.quiet).say(f"See the seeds together: distac report {quoted(Path(str(out)))}")
    return runs
