"""How to make a copy of the user's environment, found and checked without making one."""

import dataclasses
import importlib.util
import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from distac.envs.loop import Env
from distac.errors import InputError, suggest
from distac.locate import import_path, load_module, locate

_EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}
ATARI_FRAME_SKIP = 4


@dataclass(frozen=True)
class Recipe:
    name: str
    source: EnvSpec | Callable[..., Env]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: Sequence[Callable[[Env], Env]] = ()
    frame_stack: int = 1
    frame_size: int = 84

    @property
    def creator(self) -> Any:
        return self.source.entry_point if isinstance(self.source, EnvSpec) else self.source

    @property
    def package(self) -> str:
        """The package that a registered environment comes from; "" for a factory."""
        module = getattr(self.creator, "__module__", "") if isinstance(self.source, EnvSpec) else ""
        return module.partition(".")[0]

    @property
    def arguments(self) -> dict[str, Any]:
        return {**(self.source.kwargs if isinstance(self.source, EnvSpec) else {}), **self.kwargs}

    @property
    def atari_frames(self) -> bool:
        return self.package == "ale_py" and self.arguments.get("obs_type") != "ram"

    def make(self, index: int = 0) -> Env:
        """Make the copy with this number, with every wrapper of the run."""
        kwargs = dict(self.kwargs)
        if "index" in inspect.signature(self.creator).parameters and "index" not in self.arguments:
            kwargs["index"] = index
        if not isinstance(self.source, EnvSpec):
            env = self.source(**kwargs)
        elif self.atari_frames:
            env = self._make_atari(self.source, kwargs)
        else:
            env = gymnasium.make(self.source, **{"disable_env_checker": True, **kwargs})
        for wrapper in self.wrappers:
            env = wrapper(env)
        if self.frame_stack == 1:
            return env
        padding = "zero" if self.atari_frames else "reset"  # ALE's vector environment starts from black frames
        return gymnasium.wrappers.FrameStackObservation(env, self.frame_stack, padding_type=padding)

    def _make_atari(self, spec: EnvSpec, kwargs: dict[str, Any]) -> Env:
        import ale_py

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        skip = kwargs.get("frameskip", ATARI_FRAME_SKIP)
        env = gymnasium.make(spec, disable_env_checker=True, **{**kwargs, "frameskip": 1, "obs_type": "grayscale"})
        return gymnasium.wrappers.AtariPreprocessing(env, frame_skip=skip, screen_size=self.frame_size)

    def check(self) -> None:
        """Refuse arguments that the environment does not take, and an Atari game without its extra."""
        if self.atari_frames and importlib.util.find_spec("cv2") is None:
            raise missing_extra(self.name, "atari")
        parameters = inspect.signature(self.creator).parameters
        given = self.arguments
        if isinstance(self.source, EnvSpec):
            given.pop("max_episode_steps", None)  # gymnasium.make takes this one itself
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            for key in given.keys() - parameters.keys():
                raise InputError(f"{self.name} takes no argument {key}.{suggest(key, parameters)}")
        for name, parameter in parameters.items():
            named = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if named and parameter.default is parameter.empty and name not in (*given, "index"):
                raise InputError(f"{self.name} needs the argument {name}: add --env-kwargs {name}=VALUE")


def find_env(env: Any) -> Recipe:
    """Take an id, `module:Id`, `module:factory`, `file.py:factory` or a callable."""
    if isinstance(env, gymnasium.Env):
        raise InputError("Give the environment's class or a function that makes it, not a made one: each copy is new.")
    if not isinstance(env, str):
        if not callable(env):
            raise InputError(f"The environment must be an id or a callable, not {env!r}.")
        return Recipe(import_path(env), env)
    source, _, name = env.rpartition(":")
    if source:
        module = load_module(source)
        if name not in gymnasium.registry and (name.replace(".", "_").isidentifier() or hasattr(module, name)):
            if not callable(factory := locate(env)):
                raise InputError(f"{env} must be a class or a function that makes the environment.")
            return Recipe(import_path(env), factory)
    elif name.endswith(".py"):
        raise InputError(f"Name the class or function in the file too, as {name}:make_env")
    spec = _find_spec(name)
    return Recipe(import_path(env) if source else spec.id, dataclasses.replace(spec, entry_point=_creator(spec)))


def missing_extra(name: str, extra: str) -> InputError:
    return InputError(f'{name} needs the {extra} extra. In the distac checkout, run: pip install ".[{extra}]"')


def _find_spec(name: str) -> EnvSpec:
    if name not in gymnasium.registry:
        if importlib.util.find_spec("ale_py"):
            importlib.import_module("ale_py")  # which registers the Atari games
        elif name.startswith("ALE/") or "NoFrameskip" in name:
            raise missing_extra(name, "atari")
    versions = [spec for spec in gymnasium.registry.values() if name in (spec.id, spec.id.rpartition("-v")[0])]
    if not versions:
        older = [spec.id for spec in gymnasium.registry.values() if spec.name == name.rpartition("-v")[0]]
        hint = suggest(name, older[-1:] or gymnasium.registry)
        raise InputError(f"There is no environment {name}.{hint} For one that a package registers, write module:Id.")
    return max(versions, key=lambda spec: (spec.id == name, spec.version or 0))


def _creator(spec: EnvSpec) -> Any:
    """Import the entry point now, to find a missing extra early, and so that one in `__main__` reaches the workers."""
    if not isinstance(spec.entry_point, str):
        if spec.entry_point is None:
            raise InputError(f"{spec.id} has only a vector version, and distac needs a single one to evaluate on.")
        return spec.entry_point
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return gymnasium.envs.registration.load_env_creator(spec.entry_point)
    except (ImportError, AttributeError, gymnasium.error.DependencyNotInstalled) as error:
        for prefix, extra in _EXTRAS.items():
            if spec.entry_point.startswith(prefix):
                raise missing_extra(spec.id, extra) from None
        raise InputError(f"{spec.id} could not be imported: {error}") from None
