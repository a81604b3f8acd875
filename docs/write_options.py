"""Write docs/options.md from the dataclasses that declare the options:  python docs/write_options.py"""

from pathlib import Path

from distac.analysis.options import CompareOptions, SeedOptions, TuneOptions
from distac.config import Config, EvalOptions
from distac.options import describe, options_of
from distac.presets.catalog import find_method, names

INTRODUCTION = """# Options

In Python and in config files the names have underscores: `--actor-lr` is `actor_lr`. Each true-or-false flag has a
`--no-` form. `--config FILE` reads any of `train`'s options from YAML.

An algorithm's file in `distac/presets/` changes many of the base values below, and a run's `config.yaml` has those
that it used. `python docs/write_options.py` writes this page.
"""
DERIVED = ("workers", "seed", "max_lag", "ship", "rollout", "envs_per_worker", "algorithm", "env", "steps", "spread")
DERIVED += ("lr_decay",)
COMMANDS = {"train, on several seeds": SeedOptions, "eval": EvalOptions, "compare": CompareOptions, "tune": TuneOptions}


def table(title, holder, derived=()):
    lines = [f"## {title}", "", "| flag | meaning | takes | base value |", "| --- | --- | --- | --- |"]
    for option in options_of(holder).values():
        limits = "".join(f", {name.replace('_', ' ')} {limit:,}" for name, limit in option.limits.items())
        value = " ".join(map(str, option.default)) if isinstance(option.default, tuple | dict) else option.default
        value = "" if option.name in derived else str(value).lower()
        lines.append(f"| `{option.flag}` | {option.help} | {describe(option.kind)}{limits} | {value} |")
    return "\n".join(lines) + "\n"


users = {}
for name in names():
    users.setdefault(find_method(name).loss, []).append(name)
tables = [table("Every algorithm", Config, DERIVED), *(table(", ".join(each), loss) for loss, each in users.items())]
page = "\n".join([INTRODUCTION, *tables, *(table(f"distac {name}", each) for name, each in COMMANDS.items())])
Path(__file__).with_name("options.md").write_text(page, encoding="utf-8")
