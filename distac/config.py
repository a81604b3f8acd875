"""The options that every algorithm shares. Flags, config files and docs/options.md all come from this class."""

import io
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from distac.errors import InputError
from distac.options import option

BUDGETS = ("steps", "episodes", "seconds")
MAX_FILE_BYTES = 2**18
MAX_DEPTH = 20
MAX_VALUES = 200_000


@dataclass(frozen=True, kw_only=True)
class Config:
    algorithm: str = option("a3c", "a name such as a3c, or the import path of your own algorithm")
    env: str = option("CartPole-v1", "a Gymnasium id, module:Id, module:factory or file.py:factory")

    # The environment
    env_kwargs: dict[str, Any] = option({}, "arguments for the environment")
    wrappers: tuple[str, ...] = option((), "import paths of wrappers, innermost first")
    frame_stack: int = option(1, "observations that the agent sees at once", at_least=1, at_most=1024)
    frame_size: int = option(84, "the side of an Atari frame, in pixels", at_least=8, at_most=210)
    ignore_keys: tuple[str, ...] = option((), "keys of a Dict observation that the agent does not see")
    log_info: tuple[str, ...] = option((), "keys of `info` whose numbers are logged at an episode's end")
    delay: float = option(0.0, "seconds added to each step, to stand for a slower simulator", at_least=0)
    jitter: float = option(0.0, "the mean of a random (exponential) number of seconds added to each step", at_least=0)
    slow_worker: float = option(1.0, "worker 0's steps take this many times as long", at_least=1)
    spread: bool = option(False, "cut each copy short once, if all end together (default: on where there is no replay)")
    env_backend: Literal["auto", "gymnasium", "vector", "ale", "envpool"] = option("auto", "what steps the copies")

    # The pipeline
    workers: int = option(1, "worker actors (default: the usable cores)", at_least=1, at_most=10_000)
    envs_per_worker: int = option(16, "environment copies in each worker", at_least=1, at_most=100_000)
    rollout: int | Literal["episode"] = option(16, "steps per copy between updates", at_least=1)
    quorum: int | Literal["all"] = option("all", "contributions that an update waits for", at_least=1)
    ship: Literal["gradients", "rollouts"] = option("gradients", "what workers send to the server")
    overlap: bool = option(False, "collect the next rollouts while the server learns from the last")
    max_lag: int = option(8, "drop contributions older than this many updates (default: 8 per round)", at_least=0)
    keep_endings: bool = option(True, "learn from a dropped rollout after all, if an episode ended in it")
    local: bool = option(False, "run in this process, with no Ray")
    address: str | None = option(None, "an existing Ray cluster")
    link: Literal["auto", "ray"] = option("auto", "auto uses a Unix socket for workers on the server's node")
    device: Literal["auto", "cpu", "cuda"] = option("auto", "where the server learns from rollouts")
    server_threads: int = option(
        1, "threads that it learns with (default: the cores, where that pays)", at_least=1, at_most=1024
    )
    precision: Literal["float32", "bfloat16"] = option("float32", "of large products and convolutions, in training")

    # Clusters and faults
    cpus_per_worker: float = option(1.0, "the CPUs that Ray reserves for each worker", at_least=0.001)
    worker_resources: dict[str, float] = option({}, "what else each worker reserves on a cluster, such as GPU=0.5")
    stagger: float = option(0.0, "seconds between one worker's making its copies and the next one's", at_least=0)
    worker_timeout: float = option(300.0, "replace a worker whose step or reset takes this many seconds", above=0)
    wait_timeout: float = option(300.0, "give up after this many seconds with no place for any worker", above=0)
    checkpoint_every: float = option(30.0, "seconds between checkpoints", above=0)

    # The budget
    steps: int | None = option(None, "stop after this many steps", at_least=1)
    episodes: int | None = option(None, "stop after this many episodes", at_least=1)
    seconds: float | None = option(None, "stop this long after the first update", above=0)
    target_return: float | None = option(None, "stop once the last 100 episodes average this")

    # The network
    hidden: tuple[int, ...] = option((64, 64), "widths of the hidden layers", at_least=1, at_most=65_536)
    activation: Literal["tanh", "relu", "elu"] = option("tanh", "the hidden layers' activation")
    shared: bool = option(False, "actor and critic share every layer but the last")
    encoder: str = option("auto", "auto, mlp, nature, a3c, small, or the import path of your own torch module")
    memory: Literal["lstm", "gru"] | None = option(None, "a recurrent layer")
    memory_size: int = option(64, "its width", at_least=1, at_most=65_536)
    # At 1, so many samples are clipped that the best mean lies at a bound even if the best action does not.
    initial_std: float = option(0.5, "a Gaussian policy's first deviation, on actions in [-1, 1]; not SAC's", above=0)

    # Learning
    gamma: float = option(0.99, "the discount", at_least=0, at_most=1)
    actor_lr: float = option(0.001, "the actor's learning rate, and that of shared layers", at_least=0)
    critic_lr: float = option(0.001, "the critic's learning rate", at_least=0)
    lr_decay: Literal["none", "linear", "late"] = option(
        "none", "take the rates to zero over the budget, or late, over its last quarter (default: late with no replay)"
    )
    optimizer: Literal["adam", "rmsprop"] = option("adam", "the optimiser, which the server keeps")
    adam_beta1: float = option(0.9, "Adam's momentum", at_least=0, below=1)
    max_grad_norm: float | None = option(0.5, "scale longer gradients down to this norm", above=0)
    normalize: bool = option(True, "normalise observations and rewards by running statistics")
    clip_rewards: bool = option(False, "learn from rewards clipped to [-1, 1]; reported returns stay raw")

    # The run
    seed: int = option(0, "the seed (default: a random one, written in the run's config)", at_least=0)
    eval_every: int | None = option(None, "evaluate every this many steps, and keep the best agent", at_least=1)
    eval_episodes: int = option(10, "episodes in each of those evaluations", at_least=1)
    out: str | None = option(None, "the run's folder (default: a new one under runs/)")
    resume: bool = option(False, "go on with the run in --out if it holds one, and otherwise start it")
    init_from: str | None = option(None, "start from the weights and statistics of this run")
    preset: bool = option(True, "use the settings tuned for this algorithm and environment, if there are any")
    quiet: bool = option(False, "print nothing but errors and the environment's own output")
    verbose: bool = option(False, "show Ray's own messages, and keep its logs")

    @property
    def quorum_size(self) -> int:
        return self.workers if self.quorum == "all" else self.quorum

    @property
    def updates_per_round(self) -> int:
        """The updates that pass while every worker contributes once: 1 in step, `workers` when asynchronous."""
        return math.ceil(self.workers / self.quorum_size)


@dataclass(frozen=True, kw_only=True)
class EvalOptions:
    episodes: int = option(10, "episodes to play", at_least=1)
    seed: int = option(0, "episode i starts from this seed plus i", at_least=0)
    stochastic: bool = option(False, "sample actions, in place of taking the likeliest")
    max_steps: int | None = option(None, "stop an episode here (default: its time limit, or 30,000)", at_least=1)
    env_kwargs: dict[str, Any] = option({}, "arguments for the environment")
    video: str | None = option(None, "film the first episode, in this .mp4 or .gif file")
    render: bool = option(False, "show the episodes in a window")


def read_options(file: str | Path) -> dict[str, Any]:
    """Read a YAML file of options. Keys may be spelt as flags are, with dashes."""
    try:
        with Path(file).expanduser().open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Could not read {file}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{file} is larger than the limit for a config file, {MAX_FILE_BYTES // 1024} KiB.")
    # Text pasted from a page has non-breaking spaces, and some editors indent with tabs. YAML takes neither.
    spacing = rb"(?m)^(?: |\t|\xc2\xa0)+|:\xc2\xa0"
    content = re.sub(spacing, lambda found: found[0].replace(b"\xc2\xa0", b" ").expandtabs(4), content)
    written = parse_yaml(content, str(file)) or {}
    if not isinstance(written, dict):
        raise InputError(f"{file} must hold options, one `name: value` on each line.")
    options = {str(key).lstrip("-").replace("-", "_"): value for key, value in written.items()}
    if len(options) < len(written):
        raise InputError(f"{file} gives an option twice, once with dashes and once with underscores.")
    return options


class _Constructor(SafeConstructor):
    """Keeps a date as the text that was typed."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse_yaml(content: bytes | str, source: str) -> Any:
    try:
        _check_size(content, source)
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _Constructor
        return yaml.load(content)
    except (YAMLError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        raise InputError(f"{source}{where} is not valid YAML: {problem}.") from None


def format_yaml(options: Mapping[str, Any]) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.default_flow_style = None
    yaml.dump(dict(options), text)
    return text.getvalue()


def _check_size(content: bytes | str, source: str) -> None:
    """Refuse deep nesting, and aliases that would expand without bound, before anything is built."""
    values, open_nodes, sizes = 0, [], {}
    for event in YAML(typ="safe", pure=True).parse(content):
        if isinstance(event, events.CollectionStartEvent):
            open_nodes.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # until it ends: an alias inside its own anchor is endless
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        if len(open_nodes) > MAX_DEPTH or values > MAX_VALUES:
            raise InputError(f"{source} is past the limit of {MAX_DEPTH} levels of nesting or {MAX_VALUES:,} values.")
