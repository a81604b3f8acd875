"""From the words of a command line to options."""

import argparse
import re
from collections.abc import Iterable
from typing import Any, NoReturn, get_origin

from distac.config import Config, parse_yaml, read_options
from distac.errors import InputError, suggest
from distac.options import Option, choices, options_of
from distac.options import flag as flag_of

_PLACEHOLDERS = {"algorithm": "ALGO", "env": "ENV", "out": "RUN"}


def run_options(
    command: str, positional: list[str], arguments: list[str], algorithm: str = "a3c", own: Any = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options from the config file, and those from the flags. `own` is a dataclass of the command's own."""
    from distac.presets.catalog import find_method, names
    from distac.presets.resolve import unknown_option

    description = f"Algorithms: {', '.join(names())}. Presets change the defaults: a run's config.yaml has those used."
    parser = Parser(f"distac {command}", description)
    leading = next((place for place, word in enumerate(arguments) if word.startswith("-")), len(arguments))
    named = dict(zip(positional, arguments[:leading], strict=False))
    first = Parser("", "", add_help=False)
    first.add_argument("--config")
    first.add_argument("--algorithm")
    first.add_argument("--algorithms", nargs="*")
    early = vars(first.parse_known_args(arguments)[0])
    from_file = read_options(early["config"]) if "config" in early else {}

    method = find_method((from_file | named | early).get("algorithm", algorithm))
    options = options_of(Config) | options_of(method.loss)
    if own:  # first in the help, and in the place of a run's options of the same names
        options = options_of(own) | options | options_of(own)
    for other in early.get("algorithms") or (from_file.get("algorithms") if "algorithms" in options else None) or ():
        options = options | options_of(find_method(other).loss) | options
    parser.usage = f"distac {command} {' '.join(_PLACEHOLDERS[name] for name in positional)} [options]"
    parser.add_argument("words", nargs="*", default=[], help=argparse.SUPPRESS)
    parser.add_argument("--config", metavar="FILE", help="a YAML file of options, which flags override")
    parser.add_options(options.values())
    direct = parser.parse(arguments, lambda name: unknown_option(name, method.name, options))
    words = direct.pop("words")
    if len(words) > len(positional):
        raise InputError(f"{words[len(positional)]} is neither an option nor an option's value.")
    direct.pop("config", None)
    return from_file, dict(zip(positional, words, strict=False)) | direct


class Parser(argparse.ArgumentParser):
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
        for name in given.keys() & {"env_kwargs", "worker_resources", "space"}:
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
