"""Distributed actor-critic reinforcement learning on Ray."""

from typing import TYPE_CHECKING, Any

from distac.errors import DistacError, InputError, RunError

if TYPE_CHECKING:
    from distac.api import evaluate, load, make_env, resume, train

__all__ = ["DistacError", "InputError", "RunError", "evaluate", "load", "make_env", "resume", "train"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `distac --help` is quick."""
    if name in __all__:
        from distac import api

        return getattr(api, name)
    raise AttributeError(f"module 'distac' has no attribute {name!r}")
