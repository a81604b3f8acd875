"""The algorithms by name. Each is a YAML file in this folder, which names its loss and holds its settings.

loss: the import path of the algorithm's class
like: another file, whose contents this one changes
least_batch: the default rollout grows until an update has this many steps
defaults: options for any environment
discrete, continuous, images, many_workers, memory: options for runs of that kind, applied in that order
environments: options tuned for single environments, by id; --no-preset skips these

Workers are many if, at the fewest copies each, they have more than two workers would. Among options, `copies` stands
for the environment copies of all workers together.
"""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

from distac.algorithms.base import ReplayOptions, Traits
from distac.config import parse_yaml
from distac.errors import InputError, suggest
from distac.locate import import_path, locate

_FOLDER = Path(__file__).parent
_PACKAGES = "_packages"


class Method(NamedTuple):
    name: str
    loss: Any  # the algorithm's class
    settings: dict[str, Any]


def names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.yaml") if file.stem != _PACKAGES)


def find_method(algorithm: Any) -> Method:
    """Take a name, or the user's own class or its import path."""
    if isinstance(algorithm, str) and ":" not in algorithm:
        name = algorithm.lower().replace("_", "-")
        if name not in names():
            hint = suggest(name, names())
            raise InputError(f"There is no algorithm {algorithm}.{hint} The choices are {', '.join(names())}.")
        return Method(name, locate(_read(name)["loss"]), _read(name))
    loss = locate(algorithm)
    if not (
        isinstance(loss, type) and dataclasses.is_dataclass(loss) and isinstance(getattr(loss, "traits", 0), Traits)
    ):
        raise InputError(f"{algorithm} is not an algorithm: that is a dataclass with `traits` and `losses`.")
    defaults = {"envs_per_worker": 1, "rollout": 16, "overlap": True} if issubclass(loss, ReplayOptions) else {}
    return Method(import_path(algorithm), loss, {"defaults": defaults | getattr(loss, "defaults", {})})


def packages() -> dict[str, Any]:
    """The packages whose environments distac knows, each with its options."""
    return _read(_PACKAGES)


@functools.cache
def _read(name: str) -> dict[str, Any]:
    file = _FOLDER / f"{name}.yaml"
    settings: dict[str, Any] = parse_yaml(file.read_bytes(), str(file))
    return _merged(_read(settings["like"]), settings) if "like" in settings else settings


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    nested = {key for key in base.keys() & changes.keys() if isinstance(changes[key], dict)}
    return base | changes | {key: _merged(base[key], changes[key]) for key in nested}
