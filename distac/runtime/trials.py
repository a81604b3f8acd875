"""Running functions side by side on Ray, each of which asks the driver now and then whether to go on."""

import asyncio
import pickle
import tempfile
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import ray

from distac.config import Config
from distac.errors import DistacError, RunError
from distac.runtime import placement
from distac.runtime.actors import this_node
from distac.runtime.interface import Judge, Trial
from distac.runtime.ray_start import Connection
from distac.runtime.remote import result_of
from distac.runtime.workspace import Workspace, pickle_for_actors

_LOOK_SECONDS = 0.05


class Board:
    """Holds each question until the driver answers it."""

    def __init__(self) -> None:
        self._asked: list[tuple[int, int, float]] = []
        self._answers: dict[int, asyncio.Future[bool]] = {}

    async def ask(self, number: int, stage: int, score: float) -> bool:
        self._asked.append((number, stage, score))
        self._answers[number] = asyncio.get_running_loop().create_future()
        return await self._answers[number]

    async def exchange(self, answers: dict[int, bool]) -> list[tuple[int, int, float]]:
        for number, answer in answers.items():
            self._answers.pop(number).set_result(answer)
        asked, self._asked = self._asked, []
        return asked


def run_trial(workspace: Workspace, pickled: bytes, board: Any, number: int) -> Any:
    workspace.enter()
    with tempfile.TemporaryDirectory(prefix="distac", dir=workspace.connection.scratch) as folder:
        workspace.unpack(Path(folder))
        return pickle.loads(pickled)(lambda stage, score: ray.get(board.ask.remote(number, stage, score)))


def side_by_side(
    trials: Iterator[tuple[Trial, Judge]], parallel: int, config: Config, connection: Connection
) -> Generator[tuple[int, Any], None, None]:
    """Yield each trial's place in the order with its result or error. A trial is taken only when it can start."""
    needs = placement.needs_of_worker(config, connection.own)
    board, task = placement.remote(Board, {}, this_node()).remote(), placement.remote(run_trial, needs, max_retries=0)
    workspace, numbered = ray.put(Workspace.of_driver(connection)), enumerate(trials)
    running: dict[Any, int] = {}
    judges: dict[int, Judge] = {}
    answers: dict[int, bool] = {}
    had_room = time.monotonic()
    try:
        while True:
            while len(running) < parallel and (taken := next(numbered, None)):
                number, (trial, judges[number]) = taken
                running[task.remote(workspace, pickle_for_actors(trial), board, number)] = number
            if not running:
                return
            asked = result_of(board.exchange.remote(answers), "The search")
            answers = {number: judges[number](stage, score) for number, stage, score in asked}
            for ended in ray.wait(list(running), timeout=0 if answers else _LOOK_SECONDS)[0]:
                number = running.pop(ended)
                try:
                    outcome = result_of(ended, f"Trial {number}")
                except DistacError as error:
                    outcome = error
                yield number, outcome
            if connection.own or placement.room_for(needs):
                had_room = time.monotonic()
            elif time.monotonic() > had_room + config.wait_timeout:
                raise RunError(f"After {config.wait_timeout:g} s no trial has its {placement.shortfall(needs)}.")
    finally:
        for reference in running:
            ray.cancel(reference, force=True)
        ray.kill(board)
