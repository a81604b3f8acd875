"""Going through nested tuples, lists, dicts and dataclasses. With torch's pytrees, recording takes twice as long."""

import dataclasses
from collections.abc import Callable
from typing import Any


def mapped(kind: Any, function: Callable[[Any], Any], tree: Any) -> Any:
    """The same tree, with `function` applied to each thing of this kind."""
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))([mapped(kind, function, child) for child in tree])
    if isinstance(tree, dict):
        return {key: mapped(kind, function, child) for key, child in tree.items()}
    if isinstance(tree, kind):
        return function(tree)
    if fields := getattr(type(tree), "__dataclass_fields__", None):
        return dataclasses.replace(tree, **{name: mapped(kind, function, getattr(tree, name)) for name in fields})
    return tree


def leaves(kind: Any, tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(kind, found.append, tree)
    return found
