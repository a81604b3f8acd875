"""What `tune` searches. An option that the user gave, or that the algorithm has no use for, is left out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from distac.algorithms.base import ReplayOptions
from distac.config import BUDGETS, Config
from distac.errors import InputError
from distac.options import Option, flag, options_of
from distac.presets.resolve import Request, unknown_option

_LOGARITHMIC_FROM = 10  # the ratio of a range's ends


class Range(NamedTuple):
    low: float
    high: float


Space = dict[str, Range | list[Any]]

_DEFAULT: Space = {
    "actor_lr": Range(1e-4, 1e-2),
    "critic_lr": Range(1e-4, 1e-2),
    "gamma": [0.9, 0.95, 0.98, 0.99, 0.995, 0.999],
    "gae_lambda": [0.8, 0.9, 0.95, 0.98, 1.0],
    "entropy": Range(1e-5, 0.05),
    "rollout": [8, 16, 32, 64],
    "adam_beta1": [0.0, 0.5, 0.9],
    "lr_decay": ["late", "linear"],
    "hidden": [[64, 64], [128, 128], [256, 256]],
    "epochs": [3, 5, 10, 20],
    "batch_size": [64, 128, 256],
    "clip": [0.1, 0.2, 0.3],
    "tau": Range(0.002, 0.05),
    "target_every": [20, 100, 500],
}


def search_space(request: Request, asked: Mapping[str, Any]) -> Space:
    config, loss = request.config, request.method.loss
    options, networks = options_of(Config) | options_of(loss), loss.traits.networks
    useless = {
        "actor_lr": networks.policy == "greedy",
        "critic_lr": networks.critic is None and networks.policy != "greedy",
        "rollout": config.rollout == "episode" or issubclass(loss, ReplayOptions),
        "adam_beta1": config.optimizer != "adam",
        "hidden": bool(config.init_from),
        "gae_lambda": request.method.settings["defaults"].get("gae_lambda") == 0,  # which is what the method is
    }
    fixed = request.chosen | {name for name, is_useless in useless.items() if is_useless}
    space = {name: values for name, values in _DEFAULT.items() if name in options and name not in fixed}
    for written, values in asked.items():
        name = written.replace("-", "_")
        if name not in options:
            raise unknown_option(name, request.method.name, options)
        if name in (*BUDGETS, "algorithm", "env", "seed", "out", "local", "address"):
            raise InputError(f"{flag(name)} cannot be searched: the trials must have it in common.")
        space[name] = _parsed(options[name], values)
    return space


def suggest(trial: Any, space: Space) -> dict[str, Any]:
    settings = {}
    for name, values in space.items():
        if not isinstance(values, Range):  # by place, as Optuna's choices cannot be lists
            settings[name] = values[trial.suggest_categorical(name, range(len(values)))]
        else:
            log = values.low > 0 and values.high >= _LOGARITHMIC_FROM * values.low
            if isinstance(values.low, int):
                settings[name] = trial.suggest_int(name, *values, log=log)
            else:
                rounded = float(f"{trial.suggest_float(name, *values, log=log):.3g}")
                settings[name] = min(max(rounded, values.low), values.high)
    return settings


def _parsed(option: Option, values: Any) -> Range | list[Any]:
    if isinstance(values, list | tuple) and values:
        return [option.parse(value) for value in values]
    ends = [option.parse(end) for end in values.split("..")] if isinstance(values, str) and ".." in values else []
    if len(ends) != 2 or not all(type(end) in (int, float) for end in ends) or ends[0] >= ends[1]:
        raise InputError(f"--space takes {option.name}=LOW..HIGH or {option.name}=[A,B,C], not {values}.")
    return Range(*ends)
