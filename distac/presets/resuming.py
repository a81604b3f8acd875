"""The options of a run that goes on: its earlier ones, under those that are given now."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from distac.config import BUDGETS, Config, read_options
from distac.errors import InputError
from distac.locate import has_path
from distac.options import Option, flag, options_of
from distac.presets.checks import NETWORK
from distac.runs.folder import CONFIG, read_summary
from distac.runs.saved import DESCRIPTION, Description, read_description

_OF_ONE_SITTING = ("address", "quiet", "verbose")  # a run never joins a cluster that it has not just been told of
_OF_THE_MACHINE = ("device", "server_threads", "env_backend")
_OF_THE_WORKERS = ("envs_per_worker", "rollout", "max_lag", "actor_lr", "critic_lr")
_FIXED = (*NETWORK, "frame_stack", "frame_size", "ignore_keys", "log_info", "optimizer", "seed")
_CODE = ("algorithm", "env", "encoder")


def earlier_run(given: Mapping[str, Any]) -> Description | None:
    """The run that these options go on with, if there is one."""
    if not _parsed(given, "resume"):
        return None
    if not (out := _parsed(given, "out")):
        raise InputError("--resume needs --out, the folder of the run.")
    return read_description(out) if (Path(out).expanduser() / DESCRIPTION).exists() else None


def carried_over(earlier: Description, given: Mapping[str, Any]) -> dict[str, Any]:
    """Its options, less the defaults that must be worked out again. An edit to its config.yaml counts as given."""
    folder = Path(_parsed(given, "out")).expanduser()
    options = earlier.options | (read_options(folder / CONFIG) if (folder / CONFIG).exists() else {})
    chosen = {*earlier.chosen, *(name for name, value in options.items() if value != earlier.options.get(name))}

    def changed(name: str) -> bool:
        return name in given and _parsed(given, name) != _parsed(options, name)

    again = _OF_THE_MACHINE + (_OF_THE_WORKERS if changed("workers") or changed("quorum") else ())
    dropped = {*_OF_ONE_SITTING, *(name for name in again if name not in chosen)}
    if given.get("address"):
        dropped.add("local")
    if changed("workers") and isinstance(options["quorum"], int):
        options["quorum"] = min(options["quorum"], _parsed(given, "workers"))
    if any(map(changed, BUDGETS)):
        options |= dict.fromkeys(BUDGETS)
        if "target_return" not in chosen or (read_summary(folder) or {}).get("solved"):
            options["target_return"] = None
    return {name: value for name, value in options.items() if name not in dropped}


def newer_options(earlier: Description, options: Mapping[str, Option]) -> dict[str, Any]:
    """Those that did not exist when the run began keep their plain defaults, whatever a preset now says."""
    return {name: options[name].default for name in options.keys() - {*earlier.options, *_OF_THE_MACHINE}}


def check_same_run(config: Config, earlier: Config) -> None:
    for name in (*_CODE, *_FIXED):
        now, before = getattr(config, name), getattr(earlier, name)
        if name in _CODE:  # its file may have moved, and what had no import path cannot be compared
            now, before = (path.rpartition(":")[2] for path in (now if has_path(before) else before, before))
        if now != before:
            raise InputError(
                f"The run in {config.out} has {flag(name)} {before}, and cannot go on with {now}. "
                "Leave that out, or choose another --out."
            )


def _parsed(given: Mapping[str, Any], name: str) -> Any:
    option = options_of(Config)[name]
    return option.parse(given.get(name, option.default))
