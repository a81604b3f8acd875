"""`distac compare`: in step or asynchronous, and with how many workers? This file plans and makes the runs."""

import dataclasses
import importlib.metadata
import math
import platform
import tempfile
import time
from pathlib import Path
from typing import Any

from distac.analysis import findings
from distac.analysis.findings import Arm
from distac.analysis.options import CompareOptions
from distac.analysis.output import refuse_to_replace
from distac.config import BUDGETS, Config
from distac.errors import InputError
from distac.machine import on_cluster, processor, usable_cores
from distac.options import build, flag, options_of
from distac.presets.catalog import find_method
from distac.presets.resolve import Request, unknown_option
from distac.runs.folder import make_folder
from distac.runs.saved import read_description
from distac.runtime.console import Console
from distac.runtime.driver import Driver
from distac.runtime.ray_start import Connection
from distac.runtime.series import cores_of, one_ray, room_of

_USUAL = ("a2c", "a3c")  # what is compared if nothing is named
_PACKAGES = ("distac", "ray", "torch", "gymnasium", "numpy")
_VARIED = ("algorithm", "workers", "quorum", "seed", "target_return", *BUDGETS)
_REFUSED = ("algorithm", "local", "resume", "steps", "episodes", "eval_every")


def compare(**given: Any) -> Path:
    """Takes the options of the command as keywords. Returns the folder of the results."""
    options = build(CompareOptions, given)
    refuse_to_replace(options.out, findings.FILES)
    return _Comparison(options, {name: value for name, value in given.items() if name not in vars(options)}).run()


def from_config_file(options: dict[str, Any]) -> dict[str, Any]:
    """A run's config serves here too, without what a comparison varies. One that lists its worker counts is whole."""
    if isinstance(options.get("workers"), list) or "algorithms" in options:
        return options
    kept = {name: value for name, value in options.items() if name not in (*_VARIED, *_REFUSED, "max_lag", "out")}
    family = find_method(options.get("algorithm", "a3c"))
    return kept if family.name in _USUAL else kept | {"algorithms": [family.name], "quorum": [1, "all"]}


class _Comparison:
    def __init__(self, options: CompareOptions, given: dict[str, Any]) -> None:
        self.options, self.given = options, given
        for name in given.keys() & set(_REFUSED):
            raise InputError(f"compare takes no {flag(name)}: it times runs of --seconds each, on Ray.")
        algorithms = options.algorithms or (_USUAL[:1] if options.quorum else _USUAL)
        self.methods = {method.name: method for method in map(find_method, algorithms)}
        known = [options_of(Config) | options_of(method.loss) for method in self.methods.values()]
        for name in given:
            if not any(name in each or name.removeprefix("no_") in each for each in known):
                raise unknown_option(name, algorithms[0], known[0])
        self.requests = {name: self._request(name, workers=2, quorum=1) for name in self.methods}
        self.config = next(iter(self.requests.values())).config
        self.console = Console(self.config.quiet)
        for name in self.methods:  # so that a count which cannot work is refused before Ray starts
            self._request(name, workers=max(options.workers, default=1))

    def run(self) -> Path:
        options = self.options
        with one_ray(self.config, max(options.workers or [usable_cores()])) as connection:
            assert connection is not None
            self.connection: Connection = connection._replace(whole_crew=True)
            cores, room = cores_of(connection), room_of(connection, self.config)
            arms = self._plan(sorted(set(options.workers or (1, max(1, room // 2), room))))
            folder = make_folder(options.out, "compare", self.config.env)
            conditions = self._conditions(arms, cores)
            rounds: list[dict[str, Any]] = [{"seconds": options.seconds}] * options.repeats
            if options.target_return is not None:
                goal = {"seconds": options.cap, "target_return": options.target_return}
                rounds += [goal | {"seed": seed} for seed in dict.fromkeys(options.seeds)]
            for number, changes in enumerate(rounds):
                self.console.say(f"Round {number + 1} of {len(rounds)}, of {len(arms)} runs.")
                for arm in arms[:: -1 if number % 2 else 1]:  # to and fro, so that a drift in speed favours none
                    seed = changes.get("seed", self.config.seed + number)
                    summary, _ = self._train(Request({}, self._settled(arm.settings) | changes | {"seed": seed}))
                    (arm.races if "target_return" in changes else arm.timings).append(summary | {"seed": seed})
                    findings.write_runs(folder, arms, conditions)
        self.console.say(findings.present(folder, arms, options, conditions, cores))
        return folder

    def _plan(self, counts: list[int]) -> list[Arm]:
        """Algorithms that differ only in their quorum share every other setting, and share a row where they agree."""
        arms: dict[tuple[str, int, int], Arm] = {}
        families: dict[str, dict[str, Any]] = {}
        for name, request in self.requests.items():
            config, algorithm = request.resolve(None)
            family = repr((dataclasses.replace(config, algorithm="", seed=0), algorithm))
            if family not in families:
                families[family] = self._probe(name, min(2, counts[-1]))
            for quorum in self.options.quorum or [self._request(name, workers=counts[-1]).config.quorum]:
                label = f"{name}, quorum {quorum}" if self.options.quorum else name
                for workers in counts:
                    size = workers if quorum == "all" else quorum
                    if size <= workers:
                        settings = families[family] | {"algorithm": name, "workers": workers, "quorum": size}
                        settings |= self._share_of_batch(families[family], workers, counts)
                        arms.setdefault((family, workers, size), Arm([], family, settings)).labels.append(label)
        if not arms:
            raise InputError(f"Every --quorum is more than the most workers, {counts[-1]}.")
        return sorted(arms.values(), key=lambda arm: arm.workers)

    def _probe(self, name: str, workers: int) -> dict[str, Any]:
        """One short run, which warms the machine up and settles the defaults that depend on the spaces."""
        _, settings = self._train(self._request(name, workers=workers, quorum=1, steps=1))
        follow_the_quorum = () if "max_lag" in self.given else ("max_lag",)
        return {key: value for key, value in settings.items() if key not in (*_VARIED, *follow_the_quorum)}

    def _share_of_batch(self, settings: dict[str, Any], workers: int, counts: list[int]) -> dict[str, int]:
        """Fewer workers each get more copies; or longer rollouts, where the environment may allow only one copy."""
        if not self.options.same_batch:
            return {}
        name = "envs_per_worker" if settings["envs_per_worker"] > 1 or settings["rollout"] == "episode" else "rollout"
        unit = math.lcm(*counts)
        return {name: math.ceil(settings[name] * counts[-1] / unit) * unit // workers}

    def _request(self, algorithm: str, **changes: Any) -> Request:
        own = options_of(Config) | options_of(self.methods[algorithm].loss)
        given = {name: value for name, value in self.given.items() if name in own or name.removeprefix("no_") in own}
        return Request({}, given | {"algorithm": algorithm} | changes)

    def _settled(self, settings: dict[str, Any]) -> dict[str, Any]:
        """With the user's own objects back in the place of their recorded names."""
        objects = ("env", "encoder", "wrappers", "env_kwargs")
        return settings | {name: self.given[name] for name in objects if name in self.given}

    def _train(self, request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
        with tempfile.TemporaryDirectory() as out:
            request.change(out=out, quiet=True)
            run = Driver(request, None, time.time(), self.connection, draw=False).run()
            return run.summary, read_description(run.path).options

    def _conditions(self, arms: list[Arm], cores: int) -> dict[str, str]:
        config, first = self.config, arms[0].settings
        slowed = {name: getattr(config, name) for name in ("delay", "jitter", "slow_worker")}
        added = [f"{flag(name)} {value:g}" for name, value in slowed.items() if value != getattr(Config(), name)]
        where = "the cluster" if on_cluster(config.address) or not self.connection.own else "this machine"
        return {
            "environment": " ".join([config.env, *added]),
            "backend": first["env_backend"],
            "hardware": f"{cores} cores on {where}; the driver has {processor()}, on {platform.system()}",
            "versions": ", ".join(
                [f"Python {platform.python_version()}", *(f"{name} {_version(name)}" for name in _PACKAGES)]
            ),
            "date": time.strftime("%Y-%m-%d"),
        }


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"
