"""Filming an episode."""

import importlib.util
import math
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from distac.envs.loop import Env
from distac.envs.recipe import missing_extra
from distac.errors import InputError

_GIF_RATE = 25  # frames a second at most: browsers slow down a GIF that asks for much more
_GIF_FRAMES = 1500  # a GIF is put together in memory


def check_video(name: str) -> Path:
    file = Path(name).expanduser()
    if file.suffix.lower() not in (".mp4", ".gif"):
        raise InputError(f"--video takes a file that ends in .mp4 or .gif, not {name}.")
    if not all(map(importlib.util.find_spec, ("imageio", "imageio_ffmpeg"))):
        raise missing_extra("--video", "video")
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


class Filmed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Writes a frame at each step of its first episode, until it is closed."""

    def __init__(self, env: Env, file: Path, steps_per_frame: int = 1) -> None:
        """`steps_per_frame` are the simulator's, for a wrapper that skips frames and leaves `render_fps` as it was."""
        super().__init__(env)
        self._file, self._episodes, self._steps = file, 0, 0
        self._writer: Any = None
        self._gif = file.suffix.lower() == ".gif"
        self._rate = (env.metadata.get("render_fps") or 30) / steps_per_frame
        self._stride = math.ceil(self._rate / _GIF_RATE) if self._gif else 1

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self._episodes += 1
        self._shoot()
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._steps += 1
        self._shoot()
        return result

    def close(self) -> None:
        try:
            if self._writer:
                self._writer.close()
        finally:
            self.env.close()

    def _shoot(self) -> None:
        if (
            self._episodes > 1
            or self._steps % self._stride
            or (self._gif and self._steps >= _GIF_FRAMES * self._stride)
        ):
            return
        frame: Any = self.env.render()
        if not isinstance(frame, np.ndarray):
            raise InputError('--video needs an environment whose `render` gives an image, in render_mode="rgb_array".')
        if not self._writer:
            import imageio.v2 as imageio

            gif: dict[str, Any] = {"duration": 1000 * self._stride / self._rate, "loop": 0}
            self._writer = imageio.get_writer(
                self._file, **gif if self._gif else {"fps": self._rate, "macro_block_size": 1}
            )
        # H.264 takes only even sides.
        self._writer.append_data(
            np.pad(frame, [(0, side % 2) for side in frame.shape[:2]] + [(0, 0)] * (frame.ndim - 2), "edge")
        )
