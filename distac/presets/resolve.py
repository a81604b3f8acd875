"""From what the user gave to every option of a run.

An option comes from the flag or keyword, else from the config file, else from the run that this one starts from, else
from the preset for this algorithm and environment, else from the defaults for its kind of spaces.
"""

import dataclasses
import math
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec

from distac.algorithms.base import Algorithm, ReplayOptions
from distac.config import BUDGETS, Config
from distac.envs.backends import choose_backend
from distac.envs.interface import Spaces
from distac.envs.recipe import Recipe, find_env
from distac.errors import InputError, suggest
from distac.locate import has_path, import_path, locate
from distac.machine import usable_cores, workers_that_fit
from distac.nets.architecture import ENCODERS
from distac.options import build, flag, options_of
from distac.presets import checks, resuming
from distac.presets.catalog import find_method, names, packages
from distac.runs.environment import UNRECORDED, find_own, recordable
from distac.runs.saved import checkpoint_files, read_description, read_snapshot
from distac.training.messages import Job

DEFAULT_STEPS = 1_000_000
_LAG_PER_ROUND = 8
_TUNED_WORKERS = 2  # on which the settings were tuned
_FEWEST_COPIES = 4  # to which a worker is cut without a preset; fewer cost too much for each step
_MIXING_WIDTH = 128
_WIDE = 512  # the layer width from which a GPU is taken to pay
_THREADS_FROM, _MOST_THREADS = 256, 4  # a width; products of that size have no work for more threads
_INHERITED = (*checks.NETWORK, "frame_stack", "frame_size", "ignore_keys")


class Request:
    """What the user gave, with everything that it names found and imported."""

    def __init__(self, from_file: dict[str, Any], direct: dict[str, Any]) -> None:
        self.earlier = resuming.earlier_run(from_file | direct)
        self.chosen = {name.removeprefix("no_") for name in from_file | direct}
        if self.earlier:
            self.earlier.make_importable()
            self.chosen.update(self.earlier.chosen)
            from_file = resuming.carried_over(self.earlier, from_file | direct) | from_file
        self.method = find_method((from_file | direct).get("algorithm", "a3c"))
        self._options = options_of(Config) | options_of(self.method.loss)
        self.given = self._spelt_out(from_file) | self._spelt_out(direct)
        if self.earlier:
            self.given = resuming.newer_options(self.earlier, self._options) | self.given
        self.given.pop("algorithm", None)
        env, wrappers = self.given.pop("env", "CartPole-v1"), self.given.pop("wrappers", None) or ()
        wrappers = wrappers if isinstance(wrappers, list | tuple) else [wrappers]
        encoder = self.given.pop("encoder", None)
        self.given = {name: self._options[name].parse(value) for name, value in self.given.items()}
        self.given.setdefault("seed", secrets.randbelow(1_000_000))

        self.inherited: dict[str, Any] = {}
        self.source = self.start = None
        under_way = self.earlier and checkpoint_files(Path(self.given["out"]).expanduser())
        if (run := self.given.get("init_from")) and not under_way:
            self.source, self.start = read_description(run), read_snapshot(run)
            self.inherited = {name: getattr(self.source.config, name) for name in _INHERITED}
            self.source.make_importable()
            encoder = self.source.config.encoder if encoder is None else encoder

        kwargs = self.given.get("env_kwargs", {})
        for part in (env, encoder, *wrappers, *kwargs.values()):
            if isinstance(part, str) and (part == UNRECORDED or (not has_path(part) and part not in kwargs.values())):
                raise InputError(f"{part} stands for something that its run could not record: give it again.")
        self.encoder = None if encoder is None or encoder in ENCODERS else self._find_encoder(encoder)
        found = find_own(self.earlier) if self.earlier and env == self.earlier.config.env else find_env(env)
        self._recipe = dataclasses.replace(found, kwargs=kwargs, wrappers=tuple(map(locate, wrappers)))
        self._recipe.check()
        self.known = self._recipe.package in packages()
        self.given |= {
            "algorithm": self.method.name,
            "env": self._recipe.name,
            "env_kwargs": {key: recordable(value) for key, value in kwargs.items()},
            "wrappers": tuple(map(import_path, wrappers)),
        }
        if encoder is not None:
            self.given["encoder"] = import_path(encoder)

        # The driver makes no environment, so the spaces are not known yet. All but the network's settings are.
        self.config, _ = self.resolve(None)
        self.recipe = self._recipe_for(self.config)

    def change(self, **options: Any) -> None:
        """For options on which nothing else depends, such as where the run goes."""
        self.given |= options
        self.config, _ = self.resolve(None)

    def job(self, spaces: Spaces) -> Job:
        return Job(*self.resolve(spaces), spaces, self.encoder, self.start)

    def resolve(self, spaces: Spaces | None) -> tuple[Config, Algorithm]:
        values = self._suggested(spaces) | self.inherited
        if any(self.given.get(budget) for budget in BUDGETS):
            values |= dict.fromkeys((*BUDGETS, "target_return"))
        config = build(Config, values | self.given)
        derived = self._derived(config, values)
        config = dataclasses.replace(config, **{name: derived[name] for name in derived.keys() - self.given.keys()})
        if "server_threads" not in self.given and _threads_pay(config, spaces, self.method.loss):
            config = dataclasses.replace(config, server_threads=min(usable_cores(), _MOST_THREADS))
        if config.device == "auto" and not _gpu_pays(config, spaces):
            config = dataclasses.replace(config, device="cpu")
        config = dataclasses.replace(config, env_backend=choose_backend(self._recipe_for(config), config))  # type: ignore[arg-type]
        algorithm: Algorithm = build(self.method.loss, values | self.given)

        if self.earlier:
            resuming.check_same_run(config, self.earlier.config)
            if spaces and not self.earlier.spaces.fit(spaces):
                raise InputError(f"The run learned on {self.earlier.spaces}, but {config.env} now has {spaces}.")
        checks.check_options(config, algorithm)
        if self.source:
            checks.check_source(config, algorithm, spaces, self.source)
        if spaces:
            checks.check_spaces(config, algorithm, spaces)
        return config, algorithm

    def _suggested(self, spaces: Spaces | None) -> dict[str, Any]:
        settings, traits = self.method.settings, self.method.loss.traits
        values: dict[str, Any] = {"workers": workers_that_fit(self.given.get("cpus_per_worker", 1))}
        values |= {"steps": DEFAULT_STEPS, "envs_per_worker": self._options["envs_per_worker"].default}
        values |= {"ship": "gradients" if traits.one_pass else "rollouts"}
        values |= {"rollout": "episode"} if traits.whole_episodes else {}
        # With no replay to mix its steps, an update sees only the newest, and a bad last one would be the saved agent.
        values |= {} if issubclass(self.method.loss, ReplayOptions) else {"spread": True, "lr_decay": "late"}
        values |= settings.get("defaults", {})
        # More workers share the copies of two. With as many each, a budget would hold too few rounds to learn in.
        workers, each = (values | self.given)["workers"], values["envs_per_worker"]
        share = each * _TUNED_WORKERS / workers
        values["envs_per_worker"] = min(each, max(_FEWEST_COPIES, math.ceil(share)))
        kinds = []
        if spaces:
            kinds += ["continuous" if spaces.actions.continuous else "discrete"]
            kinds += ["images"] if spaces.observations.images else []
        kinds += ["many_workers"] if share < _FEWEST_COPIES else []
        kinds += ["memory"] if (self.inherited | self.given).get("memory") else []
        for kind in kinds:
            values |= settings.get(kind, {})
        # The image encoders end in a dense layer of their own, but nothing else would mix several inputs.
        if spaces and not values.get("hidden", True) and (len(spaces.observations.parts) > 1 or self._flattens):
            values["hidden"] = [_MIXING_WIDTH]
        values |= packages().get(self._recipe.package, {"envs_per_worker": 1})
        if self.given.get("preset", True) and isinstance(self._recipe.source, EnvSpec):
            values |= settings.get("environments", {}).get(self._recipe.source.id, {})
        if "copies" in values:
            values["envs_per_worker"] = math.ceil(values["copies"] / workers)
        return values

    @property
    def _flattens(self) -> bool:
        return self.given.get("encoder") == "mlp"

    def _derived(self, config: Config, suggested: dict[str, Any]) -> dict[str, Any]:
        """The defaults that follow from other options."""
        derived: dict[str, Any] = {"max_lag": _LAG_PER_ROUND * config.updates_per_round}
        if config.memory:
            derived["shared"] = True
        if config.rollout != "episode":
            copies = config.envs_per_worker * config.quorum_size
            derived["rollout"] = max(config.rollout, math.ceil(self.method.settings.get("least_batch", 0) / copies))
        rollout = self.given.get("rollout", derived.get("rollout", config.rollout))
        if (share := self._rate_share(config, suggested, rollout)) < 1:
            derived |= {name: float(f"{getattr(config, name) * share:.3g}") for name in ("actor_lr", "critic_lr")}
        return derived

    def _rate_share(self, config: Config, suggested: dict[str, Any], rollout: Any) -> float:
        """How much of the suggested learning rates this run can bear."""
        if issubclass(self.method.loss, ReplayOptions):
            return 1
        # Stale gradients go on pushing the way that the weights have already gone, so more lag needs smaller steps.
        share = _TUNED_WORKERS / config.updates_per_round
        if config.ship == "rollouts":  # only the steps are stale, as the gradient is taken on the newest weights
            share = math.sqrt(share)
        # A batch below one worker's part of the preset's is noisier, by the square root of the ratio.
        tuned = suggested.get("rollout")
        if "copies" in suggested and "batch_size" not in self._options and "episode" not in (rollout, tuned):
            part = suggested["copies"] * (tuned or rollout) / _TUNED_WORKERS
            share = min(share, math.sqrt(config.envs_per_worker * config.quorum_size * rollout / part))
        return share

    def _recipe_for(self, config: Config) -> Recipe:
        return dataclasses.replace(self._recipe, frame_stack=config.frame_stack, frame_size=config.frame_size)

    def _spelt_out(self, given: dict[str, Any]) -> dict[str, Any]:
        """Turn `no_normalize=True` into `normalize=False`, and refuse a name that is no option."""
        options = {}
        for name, value in given.items():
            if name.startswith("no_") and (option := self._options.get(name[3:])) and option.kind is bool:
                name, value = option.name, not option.parse(value)
            if name not in self._options:
                raise unknown_option(name, self.method.name, self._options)
            options[name] = value
        return options

    @staticmethod
    def _find_encoder(encoder: Any) -> Any:
        if isinstance(encoder, str) and ":" not in encoder:
            hint = suggest(encoder, ENCODERS)
            raise InputError(f"--encoder takes {', '.join(ENCODERS)} or an import path, not {encoder}.{hint}")
        factory = locate(encoder)
        if not callable(factory) or (hasattr(factory, "state_dict") and not isinstance(factory, type)):
            raise InputError("The encoder must be a class or a function that takes a space and makes a torch module.")
        return factory


def unknown_option(name: str, algorithm: str, options: Mapping[str, Any]) -> InputError:
    if owners := [other for other in names() if name in options_of(find_method(other).loss)]:
        return InputError(f"{flag(name)} is an option of {', '.join(owners)}, but not of {algorithm}.")
    spellings = [flag(each) for each in (*options, "config", "no_normalize", "no_preset")]
    return InputError(f"There is no option {flag(name)}.{suggest(flag(name), spellings)}")


def _gpu_pays(config: Config, spaces: Spaces | None) -> bool:
    return _learns_at_width(config, spaces, _WIDE)


def _threads_pay(config: Config, spaces: Spaces | None, loss: type) -> bool:
    """Only where the workers mostly wait meanwhile: a thread that has no core holds up the others."""
    return _learns_at_width(config, spaces, _THREADS_FROM) and (issubclass(loss, ReplayOptions) or not config.overlap)


def _learns_at_width(config: Config, spaces: Spaces | None, width: int) -> bool:
    large = (spaces is not None and spaces.observations.images) or max(config.hidden, default=0) >= width
    return config.ship == "rollouts" and bool(large)
