import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import distac
from distac.nets.threads import use_threads
from distac.runtime.ray_start import connect

ROOT = Path(__file__).parent.parent

settings.register_profile("quick", max_examples=50, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
use_threads(1)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True)
def no_picture(request, monkeypatch):
    """Drawing takes longer than most of these runs do. Tests of the picture have that word in their names."""
    if "picture" not in request.node.name:
        monkeypatch.setattr("distac.runs.picture.draw_run", lambda *_: None)


@pytest.fixture
def train(tmp_path):
    """`distac.train`: seeded, quiet, and on two workers in this process unless told otherwise."""
    numbers = itertools.count()

    def run(algorithm, env, **options):
        usual = {"local": True, "quiet": True, "seed": 0, "workers": 2, "out": tmp_path / f"run{next(numbers)}"}
        return distac.train(algorithm, env, **usual | options)

    return run


@pytest.fixture(scope="session")
def shared_ray():
    with connect(None, cpus=4):
        yield


@pytest.fixture
def train_on_ray(shared_ray, train):
    return lambda algorithm, env, **options: train(algorithm, env, local=False, **options)


def users_environment(**variables):
    """For a new process: without the settings of the tests' shared Ray, and able to import the tests' modules."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    return inherited | {"PYTHONPATH": str(ROOT)} | variables


def python(*arguments, check=True, **variables):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, env=users_environment(**variables))
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
