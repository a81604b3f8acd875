"""Options as dataclass fields, and the one check that values from flags, files and keywords all pass."""

import dataclasses
import functools
import math
import numbers
import os
import types
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from distac.errors import InputError, suggest

T = TypeVar("T")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", types.NoneType: "none"}


def option(default: T, help: str, **limits: float) -> T:
    """Declare an option. The limits are `at_least`, `at_most`, `above` and `below`, and hold for each number in it."""
    return dataclasses.field(default_factory=lambda: default, metadata={"help": help, "limits": limits})


class Option(NamedTuple):
    name: str
    kind: Any
    default: Any
    help: str
    limits: Mapping[str, float]

    @property
    def flag(self) -> str:
        return flag(self.name)

    def parse(self, given: Any) -> Any:
        try:
            value = _convert(given, self.kind)
        except (TypeError, ValueError, KeyError, OverflowError):
            hint = suggest(given, choices(self.kind)) if isinstance(given, str) else ""
            raise InputError(f"{self.flag} takes {describe(self.kind)}, not {_shorten(given)}.{hint}") from None
        for number in value if isinstance(value, tuple) else [value]:
            if isinstance(number, int | float) and not self._within_limits(number):
                limits = " and ".join(f"{name.replace('_', ' ')} {limit:,}" for name, limit in self.limits.items())
                raise InputError(f"{self.flag} must be {limits}, not {number}.")
        return value

    def _within_limits(self, number: float) -> bool:
        limit = self.limits.get
        inclusive = limit("at_least", number) <= number <= limit("at_most", number)
        return inclusive and limit("above", -math.inf) < number < limit("below", math.inf)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@functools.cache
def options_of(holder: Any) -> dict[str, Option]:
    """The options that a dataclass declares, by name."""
    kinds = get_type_hints(holder)
    return {
        field.name: Option(
            field.name,
            kinds[field.name],
            field.default_factory() if callable(field.default_factory) else field.default,
            field.metadata.get("help", ""),
            field.metadata.get("limits", {}),
        )
        for field in dataclasses.fields(holder)
    }


def build(holder: type[T], values: Mapping[str, Any]) -> T:
    """Make a dataclass of options from those of `values` that it declares."""
    declared = options_of(holder)  # type: ignore[arg-type]
    return holder(**{name: option.parse(values[name]) for name, option in declared.items() if name in values})


def choices(kind: Any) -> list[str]:
    """The words that an option of this type takes."""
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [word for part in get_args(kind) for word in choices(part)]


def describe(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return " or ".join(parts)
    if origin is tuple:
        return f"a list, each {describe(parts[0])}"
    if origin is dict:
        return "KEY=VALUE pairs" if parts[1] is Any else "NAME=NUMBER pairs"
    return " or ".join(map(describe, parts)) if parts else _WORDS[kind]


def _convert(value: Any, kind: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, types.UnionType):
        if types.NoneType in parts and (value is None or str(value).lower() in ("none", "null")):
            return None
        words = choices(kind)
        return str(value).lower() if str(value).lower() in words else _convert(value, parts[0])
    if origin is Literal:
        return parts[parts.index(str(value).lower())]
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [] if value is None and parts[0] is str else [value]
        if parts[0] is not str:  # people type `64 64` and `64,64` as well as a list
            items = [word for item in items for word in str(item).replace(",", " ").split()]
        return tuple(_convert(item, parts[0]) for item in items)
    if origin is dict:
        pairs = dict({} if value is None else value).items()
        return {_convert(key, str): item if parts[1] is Any else _convert(item, parts[1]) for key, item in pairs}
    return _scalar(value, kind)


def _scalar(value: Any, kind: type) -> Any:
    if kind is bool:
        return _TRUTH[str(value).lower()]
    if isinstance(value, bool):
        raise TypeError
    if kind is str:
        return str(value) if isinstance(value, numbers.Real) else os.fspath(value)
    number = float(value)
    if not math.isfinite(number) or (kind is int and not number.is_integer()):
        raise ValueError
    return int(value) if kind is int and str(value).isdigit() else kind(number)


def _shorten(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
