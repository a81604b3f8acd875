"""Gymnasium's spaces as trees: their leaves, and their form in JSON."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from distac.errors import InputError
from distac.experience.rollout import Array

Space = spaces.Space[Any]
Leaf = spaces.Box | spaces.Discrete[Any] | spaces.MultiDiscrete | spaces.MultiBinary
Path = tuple[Any, ...]  # the keys and indices that lead to a leaf
_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def leaves(space: Space, role: str, path: Path = ()) -> Iterator[tuple[Path, Leaf]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(child, role, (*path, key))
    elif isinstance(space, _LEAVES):
        yield path, space
    else:
        raise InputError(_unsupported(space, role, path))


def assemble(space: Space, values: Iterator[Any], mapping: Callable[[Any], Any] = dict, sequence: Any = tuple) -> Any:
    """Nest `values`, one for each leaf, as `space` nests its leaves."""
    if isinstance(space, spaces.Dict):
        return mapping([(key, assemble(child, values, mapping, sequence)) for key, child in space.items()])
    if isinstance(space, spaces.Tuple):
        return sequence([assemble(child, values, mapping, sequence) for child in space])
    return next(values)


def field_name(role: str, path: Path) -> str:
    return role + "".join(f"[{key!r}]" for key in path)


def categories(leaf: Leaf) -> tuple[Array, Array]:
    """The first value, and the number of values, of each choice that a leaf other than a Box holds."""
    if isinstance(leaf, spaces.Discrete):
        return np.array([leaf.start], np.int64), np.array([leaf.n], np.int64)
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.start.ravel().astype(np.int64), leaf.nvec.ravel().astype(np.int64)
    return np.zeros(leaf.shape, np.int64).ravel(), np.full(leaf.shape, 2).ravel()


def without(space: Space, keys: tuple[str, ...]) -> Space:
    """The space less these keys, in any Dict that has them."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, without(child, keys)) for key, child in space.items() if key not in keys])
    return spaces.Tuple(without(child, keys) for child in space) if isinstance(space, spaces.Tuple) else space


def to_json(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[key, to_json(child)] for key, child in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [to_json(child) for child in space]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.array(space.n).tolist()}
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        return {"type": "Box", "dtype": str(space.dtype), "shape": list(map(int, space.shape)), **bounds}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "dtype": str(space.dtype), "n": int(space.n), "start": int(space.start)}
    assert isinstance(space, spaces.MultiDiscrete)
    return {"type": "MultiDiscrete", "dtype": str(space.dtype), "n": space.nvec.tolist(), "start": space.start.tolist()}


def from_json(record: dict[str, Any]) -> Space:
    match record["type"]:
        case "Dict":
            return spaces.Dict([(key, from_json(child)) for key, child in record["spaces"]])
        case "Tuple":
            return spaces.Tuple(map(from_json, record["spaces"]))
        case "MultiBinary":
            return spaces.MultiBinary(record["n"])
        case "Discrete":
            return spaces.Discrete(record["n"], start=record["start"], dtype=record["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(record["n"], start=record["start"], dtype=record["dtype"])
    shape, dtype = tuple(record["shape"]), record["dtype"]
    low, high = (np.resize(np.array(record[bound], dtype), shape) for bound in ("low", "high"))
    return spaces.Box(low, high, shape, dtype)


def _bound(bound: Array) -> list[Any]:
    """A flat list, of one number if all are equal. JSON has no infinity, so that is text."""
    flat = bound.ravel()
    numbers = (flat[:1] if (flat == flat[:1]).all() else flat).tolist()
    return [str(number) if abs(number) == np.inf else number for number in numbers]


def _unsupported(space: Any, role: str, path: Path) -> str:
    if type(space).__module__.startswith("gym."):
        return f"The {role} space is from the old Gym API. Build it from gymnasium.spaces in place of gym.spaces."
    keys = [key for key in path if isinstance(key, str)]
    remedy = f" To train without it, add --ignore-keys {keys[-1]}" if keys and role == "observation" else ""
    return (
        f"The space of {field_name(role, path)} is {type(space).__name__}, which distac cannot use. "
        f"It takes Box, Discrete, MultiDiscrete and MultiBinary, and any Dict or Tuple of those.{remedy}"
    )
