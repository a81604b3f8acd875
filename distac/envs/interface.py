"""What every backend offers: a batch of copies that restart by themselves."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from distac.envs.actions import ActionLayout
from distac.envs.observations import ObservationLayout
from distac.envs.pulse import Pulse
from distac.envs.spaces import Space, to_json, without
from distac.experience.rollout import Array, Observations

MASK_KEY = "action_mask"


@dataclass(frozen=True)
class Spaces:
    observations: ObservationLayout
    actions: ActionLayout
    masked: bool = False  # if so, the action mask is one more part of every observation, the last

    @classmethod
    def of(cls, observation: Space, action: Space, ignore_keys: tuple[str, ...] = ()) -> "Spaces":
        return cls(ObservationLayout(without(observation, ignore_keys)), ActionLayout(action))

    def mask_in(self, observation: Any) -> Any:
        """The action mask that an observation holds, or None. Of stacked frames, the newest one's."""
        if not isinstance(observation, Mapping) or MASK_KEY not in observation or not self.actions.sizes:
            return None
        mask, flags = observation[MASK_KEY], sum(self.actions.sizes)
        space = getattr(self.observations.space, "spaces", {}).get(MASK_KEY)
        stacked = space is not None and len(space.shape or ()) == 2 and space.shape[1] == flags
        return mask[..., -1, :] if stacked else mask

    def fit(self, other: "Spaces") -> bool:
        """Whether a network made for these spaces means the same on the others. Observation bounds may differ."""

        def form(spaces: Spaces) -> Any:
            layout = spaces.observations
            fields = [(field.path, field.shape, field.part, field.image is None) for field in layout.fields]
            return fields, layout.starts.tolist(), layout.sizes.tolist(), to_json(spaces.actions.space)

        return bool(form(self) == form(other))

    def __str__(self) -> str:
        return f"observations {self.observations.space} and actions {self.actions.space}"


class Step(NamedTuple):
    """One step of B copies. The caller may keep the arrays, but not change them."""

    observations: Observations  # each [B, ...]: what to act on next
    rewards: Array  # [B]
    terminated: Array  # [B]
    truncated: Array  # [B] never True together with `terminated`
    valid: Array  # [B] False for a copy that took no step, as it is between episodes
    finals: Observations | None  # the last observations of the truncated copies, in order
    infos: Mapping[int, Mapping[str, Any]]  # the last `info` of each copy whose episode ended, where there is one
    cut: Collection[int] = ()  # the truncated copies whose episodes distac itself cut short, and so does not count


class EnvCall(NamedTuple):
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Envs(Protocol):
    spaces: Spaces
    first: Observations  # what to act on after the latest reset
    pulse: Pulse

    def step(self, actions: Array) -> Step:
        """Take the network's actions [B, A]."""

    def close(self) -> None: ...


@runtime_checkable
class Restartable(Protocol):
    time_limit: int | None

    def restart(self, copies: Array) -> Observations:
        """Abandon these copies' episodes, and return the first observations of their next ones."""
