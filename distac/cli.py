"""The command line. Nothing heavy is imported until a command runs."""

import gc
import importlib
import json
import math
import os
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from distac.analysis.options import CompareOptions, SeedOptions, TuneOptions
from distac.config import EvalOptions
from distac.errors import DistacError, InputError, suggest
from distac.flags import Parser, run_options
from distac.options import build, options_of

_BEGAN = time.time()
_HELP = """usage: distac COMMAND ...

Distributed actor-critic reinforcement learning on Ray.

commands:
  train ALGO ENV   train an agent, as in: distac train a3c CartPole-v1
  resume RUN       go on from a run's newest checkpoint
  eval RUN         score a run's agent, or film it
  report RUN...    make one page of runs' curves, settings and faults
  export RUN       write a run's agent as an ONNX file
  compare ENV      time training in step and asynchronously, over worker counts
  tune ALGO ENV    search for settings
  check ENV        check an environment, and show the network and workers that it would get

`distac COMMAND --help` lists a command's options, and `distac train ALGO --help` that algorithm's too."""

Options = dict[str, Any]


def main(arguments: Sequence[str] | None = None, **defaults: Any) -> NoReturn:
    """`defaults` are a script's own, which a config file and flags override."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    commands: dict[str, Callable[[list[str]], None]] = {
        "train": lambda words: _train(words, defaults),
        "compare": lambda words: _compare(words, defaults),
        **{each.__name__[1:]: each for each in (_resume, _eval, _report, _export, _tune, _check)},
    }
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
    gc.freeze()  # or Python would go over every object on its way out
    sys.exit(status)


def _train(arguments: list[str], defaults: Options) -> None:
    from_file, direct = run_options("train", ["algorithm", "env"], arguments, own=SeedOptions)
    if not {"algorithm", "env"} <= (defaults | from_file | direct).keys():
        raise InputError("Name an algorithm and an environment, as in: distac train a3c CartPole-v1")
    seeds = () if "seed" in direct and "seeds" not in direct else build(SeedOptions, from_file | direct).seeds
    for given in (from_file, direct):
        given.pop("seeds", None)
    if seeds:
        from distac.analysis.seeds import train_seeds

        train_seeds(defaults | from_file, direct, seeds)
    else:
        _drive(defaults | from_file, direct)


def _resume(arguments: list[str]) -> None:
    from distac.runs.saved import read_description

    algorithm = "a3c"
    if arguments and not arguments[0].startswith("-"):
        (earlier := read_description(arguments[0])).make_importable()
        algorithm = earlier.config.algorithm
    from_file, direct = run_options("resume", ["out"], arguments, algorithm)
    if "out" not in direct:
        raise InputError("Name the run's folder, as in: distac resume runs/acrobot")
    read_description(direct["out"])
    _drive(from_file, direct | {"resume": True})


def _drive(from_file: Options, direct: Options) -> None:
    from distac.presets.resolve import Request
    from distac.runtime.driver import Driver

    request = Request(from_file, direct)
    if request.config.local:
        _import_torch()
    Driver(request, None, _BEGAN).run()


def _import_torch() -> None:
    importlib.import_module("distac.runtime.preload")


def _compare(arguments: list[str], defaults: Options) -> None:
    from_file, direct = run_options("compare", ["env"], arguments, own=CompareOptions)
    if "env" not in defaults | from_file | direct:
        raise InputError("Name an environment, as in: distac compare CartPole-v1")
    from distac.analysis.compare import compare, from_config_file

    compare(**defaults | from_config_file(from_file) | direct)


def _tune(arguments: list[str]) -> None:
    from_file, direct = run_options("tune", ["algorithm", "env"], arguments, own=TuneOptions)
    if not {"algorithm", "env"} <= (from_file | direct).keys():
        raise InputError("Name an algorithm and an environment, as in: distac tune ppo Acrobot-v1")
    from distac.analysis.tune import tune

    tune(**from_file | direct)


def _check(arguments: list[str]) -> None:
    from_file, direct = run_options("check", ["env"], arguments)
    if "env" not in from_file | direct:
        raise InputError("Name an environment, as in: distac check CartPole-v1")
    from distac.check import check
    from distac.presets.resolve import Request

    for line in check(Request(from_file, direct | {"local": True, "address": None})):
        print(line)


def _report(arguments: list[str]) -> None:
    parser = Parser("distac report", "Make one page of runs' curves, the settings that differ, and their faults.")
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run's folder, or a folder of runs")
    parser.add_argument("--out", metavar="FILE", help="default: report.html, in the folder if only one is given")
    given = parser.parse(arguments)
    from distac.analysis.report import report

    print(f"The report is in {report(given['runs'], given.get('out'))}")


def _agent_parser(command: str, description: str) -> Parser:
    parser = Parser(f"distac {command}", description)
    parser.add_argument("run", metavar="RUN", help="the run's folder")
    parser.add_argument(
        "--best", action="store_true", help="the agent that did best under --eval-every, not the latest"
    )
    return parser


def _export(arguments: list[str]) -> None:
    parser = _agent_parser("export", "Write a run's agent as one file, which needs neither distac nor torch.")
    parser.add_argument("--onnx", metavar="FILE", required=True, help="the file to write")
    given = parser.parse(arguments)
    from distac import api

    agent = api.load(given["run"], best=given.get("best", False))
    from distac.analysis.export import export_onnx

    inputs, outputs = export_onnx(agent, given["onnx"])
    print(f"Wrote {given['onnx']}. It takes {', '.join(inputs)}, in batches, and gives {', '.join(outputs)}.")


def _eval(arguments: list[str]) -> None:
    parser = _agent_parser("eval", "Score a run's agent, on Gymnasium's own environment.")
    parser.add_argument("--env", help="another environment with the same spaces")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_options(options_of(EvalOptions).values())
    given = parser.parse(arguments)
    as_json = given.pop("json", False)
    build(EvalOptions, given)  # so that a mistake is refused before torch is imported
    _import_torch()
    from distac import api

    agent = api.load(given.pop("run"), best=given.pop("best", False))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ episodes were stopped")
        result = api.evaluate(agent, deterministic=not given.pop("stochastic", False), **given)
    interval = result.interval if math.isfinite(result.interval[0]) else None
    if as_json:
        means = {name: getattr(result, name) for name in ("mean_return", "std_return", "mean_length")}
        print(json.dumps({"episodes": len(result.returns), **means, "interval": interval, **result._asdict()}))
        return
    sure = f" (95% interval {interval[0]:,.2f} to {interval[1]:,.2f})" if interval else ""
    print(
        f"Mean return {result.mean_return:,.2f}{sure} over {len(result.returns):,} episode{'s' * bool(interval)}, "
        f"from {min(result.returns):,.2f} to {max(result.returns):,.2f}. Mean length {result.mean_length:,.1f}."
    )
    if result.unfinished:
        limit = f"{result.step_limit:,} steps"
        print(f"{result.unfinished} were stopped, unfinished, at the limit of {limit} (--max-steps).")
    if given.get("video"):
        print(f"The first episode is in {given['video']}")
