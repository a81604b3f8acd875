"""Going through nested tuples, lists and dicts. With torch's own pytrees, recording takes twice as long."""

from collections.abc import Callable
from typing import Any


def mapped(kind: Any, function: Callable[[Any], Any], tree: Any) -> Any:
    """The same tree, with `function` applied to each thing of this kind."""
    if isinstance(tree, (tuple, list)):
        return getattr(tree, "_make", type(tree))([mapped(kind, function, child) for child in tree])
    if isinstance(tree, dict):
        return {key: mapped(kind, function, child) for key, child in tree.items()}
    return function(tree) if isinstance(tree, kind) else tree


def leaves(kind: Any, tree: Any) -> list[Any]:
    found: list[Any] = []
    mapped(kind, found.append, tree)
    return found
