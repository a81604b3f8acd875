"""The command line. Nothing heavy is imported until a command runs."""

import argparse
import json
import os
import re
import sys
import time
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, get_origin

from distac.config import Config, EvalOptions, parse_yaml, read_options
from distac.errors import DistacError, InputError, suggest
from distac.options import Option, choices, options_of
from distac.options import flag as flag_of

_BEGAN = time.time()
_HELP = """usage: distac COMMAND ...

Distributed actor-critic reinforcement learning on Ray.

commands:
  train ALGO ENV   train an agent, as in: distac train a3c CartPole-v1
  resume RUN       go on from a run's newest checkpoint
  eval RUN         score a run's agent
  check ENV        check an environment, and show the network and workers that it would get

`distac COMMAND --help` lists a command's options, and `distac train ALGO --help` that algorithm's too."""


def main(arguments: Sequence[str] | None = None, **defaults: Any) -> NoReturn:
    """`defaults` are a script's own for `train`, which a config file and flags override."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    commands = {"train": lambda words: _train(words, defaults), "resume": _resume, "eval": _eval, "check": _check}
    status = 0
    try:
        if command in ("-h", "--help"):
            print(_HELP)
        elif command in commands:
            commands[command](rest)
        else:
            raise InputError(f"There is no command {command}.{suggest(command, commands)} See distac --help.")
    except DistacError as error:
        print(f"distac: {error}", file=sys.stderr)
        status = error.exit_status
    except BrokenPipeError:
        status = 141
    except OSError as error:
        print(f"distac: {error}", file=sys.stderr)
        status = 1
    except KeyboardInterrupt:
        status = 130
    try:
        sys.stdout.flush()
    except OSError:  # the reader has gone, and Python would say so again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def _train(arguments: list[str], defaults: dict[str, Any]) -> None:
    from_file, direct = _run_options("train", ["algorithm", "env"], arguments)
    if not {"algorithm", "env"} <= (defaults | from_file | direct).keys():
        raise InputError("Name an algorithm and an environment, as in: distac train a3c CartPole-v1")
    from distac.presets.resolve import Request
    from distac.runtime.driver import Driver

    Driver(Request(defaults | from_file, direct), None, _BEGAN).run()


def _resume(arguments: list[str]) -> None:
    from distac.presets.resolve import Request
    from distac.runs.saved import read_description
    from distac.runtime.driver import Driver

    algorithm = "a3c"
    if arguments and not arguments[0].startswith("-"):
        (earlier := read_description(arguments[0])).make_importable()
        algorithm = earlier.config.algorithm
    from_file, direct = _run_options("resume", ["out"], arguments, algorithm)
    if "out" not in direct:
        raise InputError("Name the run's folder, as in: distac resume runs/a3c-CartPole-v1-20270101-120000")
    read_description(direct["out"])
    Driver(Request(from_file, direct | {"resume": True}), None, _BEGAN).run()


def _check(arguments: list[str]) -> None:
    from_file, direct = _run_options("check", ["env"], arguments)
    if "env" not in from_file | direct:
        raise InputError("Name an environment, as in: distac check CartPole-v1")
    from distac.check import check
    from distac.presets.resolve import Request

    for line in check(Request(from_file, direct | {"local": True, "address": None})):
        print(line)


def _eval(arguments: list[str]) -> None:
    parser = _Parser("distac eval", "Score a run's agent, on Gymnasium's own environment.")
    parser.add_argument("run", metavar="RUN", help="the run's folder")
    parser.add_argument("--env", help="another environment with the same spaces")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_options(options_of(EvalOptions).values())
    given = parser.parse(arguments)
    run, as_json = given.pop("run"), given.pop("json", False)
    from distac import api

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ episodes were stopped")
        result = api.evaluate(run, deterministic=not given.pop("stochastic", False), **given)
    if as_json:
        means = {name: getattr(result, name) for name in ("mean_return", "std_return", "mean_length")}
        print(json.dumps({"episodes": len(result.returns), **means, **result._asdict()}))
        return
    print(
        f"Mean return {result.mean_return:,.2f} over {len(result.returns):,} episodes (deviation "
        f"{result.std_return:,.2f}, from {min(result.returns):,.2f} to {max(result.returns):,.2f}; "
        f"mean length {result.mean_length:,.1f})"
    )
    if result.unfinished:
        print(
            f"{result.unfinished} were stopped, unfinished, at the limit of {result.step_limit:,} steps (--max-steps)."
        )


def _run_options(
    command: str, positional: list[str], arguments: list[str], algorithm: str = "a3c"
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options from the config file, and those from the flags."""
    from distac.presets.catalog import find_method, names
    from distac.presets.resolve import unknown_option

    description = f"Algorithms: {', '.join(names())}. Presets change the defaults: a run's config.yaml has those used."
    parser = _Parser(f"distac {command}", description)
    leading = next((place for place, word in enumerate(arguments) if word.startswith("-")), len(arguments))
    named = dict(zip(positional, arguments[:leading], strict=False))
    first = _Parser("", "", add_help=False)
    first.add_argument("--config")
    first.add_argument("--algorithm")
    early = vars(first.parse_known_args(arguments)[0])
    from_file = read_options(early["config"]) if "config" in early else {}

    method = find_method((from_file | named | early).get("algorithm", algorithm))
    options = options_of(Config) | options_of(method.loss)
    parser.usage = f"distac {command} {' '.join(name.upper() for name in positional)} [options]"
    parser.add_argument("words", nargs="*", default=[], help=argparse.SUPPRESS)
    parser.add_argument("--config", metavar="FILE", help="a YAML file of options, which flags override")
    parser.add_options(options.values())
    direct = parser.parse(arguments, lambda name: unknown_option(name, method.name, options))
    words = direct.pop("words")
    if len(words) > len(positional):
        raise InputError(f"{words[len(positional)]} is neither an option nor an option's value.")
    direct.pop("config", None)
    return from_file, dict(zip(positional, words, strict=False)) | direct


class _Parser(argparse.ArgumentParser):
    """Gives only the options that were typed, as text. Their values are checked with those from files and Python."""

    def __init__(self, name: str, description: str, add_help: bool = True) -> None:
        super().__init__(
            name, description=description, add_help=add_help, allow_abbrev=False, argument_default=argparse.SUPPRESS
        )
        self._negative_number_matcher = re.compile(r"^-\.?\d")  # argparse's own takes -1e3 for a flag

    def add_options(self, options: Iterable[Option]) -> None:
        for option in options:
            how: dict[str, Any] = {"metavar": "|".join(choices(option.kind)) or option.name.split("_")[-1].upper()}
            if option.kind is bool:
                how = {"action": argparse.BooleanOptionalAction}
            elif get_origin(option.kind) is tuple:
                how["nargs"] = "*"
            elif get_origin(option.kind) is dict:
                how = {"nargs": "+", "action": "extend", "metavar": "KEY=VALUE"}
            elif int in getattr(option.kind, "__args__", ()) and choices(option.kind):
                how["metavar"] = f"N|{how['metavar']}"
            self.add_argument(option.flag, help=option.help.replace("%", "%%"), **how)

    def parse(self, arguments: list[str], unknown: Any = None) -> dict[str, Any]:
        spelt = [re.sub(r"^--[\w-]+", lambda match: match[0].replace("_", "-"), word) for word in arguments]
        namespace, rest = self.parse_known_intermixed_args(spelt)
        if rest:
            flag = next((word for word in rest if word.startswith("-")), rest[0]).partition("=")[0]
            if unknown and flag.startswith("-"):
                raise unknown(flag.lstrip("-").replace("-", "_"))
            raise InputError(f"There is no option {flag}.{suggest(flag, self._option_string_actions)}")
        given = vars(namespace)
        for name in given.keys() & {"env_kwargs", "worker_resources"}:
            given[name] = dict(_key_and_value(flag_of(name), pair) for pair in given[name])
        return given

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog or 'distac'} --help.")


def _key_and_value(flag: str, pair: str) -> tuple[str, Any]:
    """The value is YAML if it is a number, a truth value, a list or a mapping. Any other is the text as typed."""
    key, equals, text = pair.partition("=")
    if not equals or not key:
        raise InputError(f"{flag} takes KEY=VALUE, not {pair}.")
    if re.fullmatch(r"[\[{\"'].*|[-+]?\.?\d[\d_.eE+-]*|(?i:true|false|null)", text, re.DOTALL):
        return key, parse_yaml(text, f"{flag} {key}")
    return key, None if text == "None" else text
