"""Runs that start a Ray of their own, each in a new process."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import matplotlib
import psutil
import pytest

import distac
from tests.conftest import ROOT, python, users_environment

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

# Every Python process of the run imports this. It logs any attempt to reach beyond loopback, and stops it.
GUARD = """
import os, sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", "localhost", "::1"):
        log(f"outside {host}")
        raise OSError("refused by the test")

def log(line):
    with open(os.environ["GUARD_LOG"], "a") as stream:
        print(line, file=stream)

log("watching " + " ".join(sys.orig_argv))
sys.addaudithook(guard)
"""

SCRIPT = """
import json, os, sys
import ray  # first, with its defaults
import gymnasium, psutil
import distac
from tests import toys
from beside import Beside

class Registered(Beside):
    pass

gymnasium.register("Registered-v0", "__main__:Registered", max_episode_steps=3)

def look(progress):
    for process in (psutil.Process(), *psutil.Process().children(True)):
        try:
            listening.update(each.laddr.ip for each in process.net_connections() if each.status == "LISTEN")
        except psutil.Error:
            pass
    progress.stop()

if __name__ == "__main__":
    listening, before = set(), dict(os.environ)
    runs = [distac.train("a3c", "Registered-v0", workers=1, callback=look, quiet=True) for _ in range(2)]
    changed = [name for name in ("HOME", "RAY_AUTH_TOKEN", "RAY_ADDRESS") if os.environ.get(name) != before.get(name)]
    print(json.dumps([list(listening), changed, len(psutil.Process().children(True)), str(runs[1].path)]))
    try:
        sys.audit("socket.getaddrinfo", "the guard works")
    except OSError:
        pass
"""


def test_ray_stays_on_this_machine_even_if_it_was_imported_first(tmp_path):
    long = tmp_path / ("a long path with spaces " * 3).strip()
    long.mkdir()
    (long / "sitecustomize.py").write_text(GUARD)
    (tmp_path / "beside.py").write_text("from tests.toys import Toy\n\nclass Beside(Toy):\n    pass\n")
    (tmp_path / "script.py").write_text(SCRIPT)
    done = python(
        "script.py",
        PYTHONPATH=os.pathsep.join([str(long), str(ROOT)]),
        GUARD_LOG=str(tmp_path / "guard.log"),
        TMPDIR=str(long),
        HOME=str(long),
        MPLCONFIGDIR=matplotlib.get_cachedir(),
        RAY_ADDRESS="127.0.0.1:1",  # another cluster, which must not be joined
    )
    listening, changed, children, run = json.loads(done.stdout)
    addresses = [ipaddress.ip_address(each.removeprefix("::ffff:")) for each in listening]
    assert addresses
    assert all(address.is_loopback for address in addresses)
    log = (tmp_path / "guard.log").read_text().splitlines()
    assert all(any(script in line for line in log) for script in ("head.py", "agent.py", "default_worker.py"))
    assert [line for line in log if line.startswith("outside")] == ["outside the guard works"]
    assert (changed, children, done.stderr) == ([], 0, "")
    assert {file.name for file in long.iterdir()} <= {"sitecustomize.py", "__pycache__"}
    assert json.loads(python("-m", "distac", "eval", run, "--json").stdout)["returns"] == [3] * 10


def started(tmp_path, name, *options):
    """A run on simulators that start children, once it has trained for a moment."""
    folder = tmp_path / f"{name} copies"
    folder.mkdir()
    command = [sys.executable, "-m", "distac", "train", "a3c", "tests.toys:Simulator", "--out", name, "--workers", "2"]
    command += ["--envs-per-worker", "2", "--rollout", "4", "--env-kwargs", f"folder={folder}", "pause=0.002", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=users_environment(), start_new_session=True, **pipes), folder


def descendants_once_training(process, run):
    metrics, deadline = Path(run, "metrics.csv"), time.monotonic() + 90
    while not (metrics.exists() and len(metrics.read_text().splitlines()) > 5):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return psutil.Process(process.pid).children(True)


def still_running(processes):
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline and (left := [each for each in processes if alive(each)]):
        time.sleep(0.1)
    return left


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@posix_only
def test_signals_save_the_agent_and_leave_nothing_behind(tmp_path):
    """Two runs at once: one gets Ctrl-C, which a terminal sends to its whole group, and the other SIGTERM."""
    runs = {number: started(tmp_path, number.name) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        below = {number: descendants_once_training(process, number.name) for number, (process, _) in runs.items()}
        for number, (process, copies) in runs.items():
            os.killpg(process.pid, number)
            out, errors = process.communicate(timeout=60)
            assert process.returncode == 128 + number
            assert still_running(below[number]) == []
            summary = json.loads(Path(number.name, "summary.json").read_text())
            assert (summary["outcome"], summary["updates"] > 4) == ("interrupted", True)
            assert distac.load(number.name).act([0]) in (0, 1)

            assert sorted(file.stem for file in copies.glob("*.closed")) == [f"copy{index}" for index in range(4)]
            _, child, home = (copies / "copy0").read_text().strip().split(" ", 2)
            assert int(child) in [each.pid for each in below[number]]
            assert home == str(Path.home())
            # The environment's own output shows, and nothing of Ray's.
            assert sorted(errors.splitlines()) == [f"native code of {index}" for index in range(4)]
            own = [line for line in out.splitlines() if line.startswith(("licence", "copy"))]
            assert len(own) == 8
            assert out.splitlines()[-2] == f"  go on with it:    distac resume {number.name}"
    finally:
        for process, _ in runs.values():
            process.kill()


@posix_only
def test_a_killed_driver_leaves_nothing_behind(tmp_path):
    process, _ = started(tmp_path, "run")
    with process:
        try:
            below = descendants_once_training(process, "run")
        finally:
            process.kill()
    assert len(below) > 10
    assert still_running(below) == []


@posix_only
def test_ctrl_c_while_ray_starts_leaves_nothing_behind(tmp_path):
    process, _ = started(tmp_path, "run")
    with process:
        while len(below := psutil.Process(process.pid).children(True)) < 2:
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60) == ("", "")
    assert (process.returncode, [each for each in below if alive(each)]) == (130, [])
    assert not Path("run").exists()


@pytest.mark.parametrize("as_a_job", [False, True])
def test_an_existing_cluster_is_joined_when_asked_and_left_running(shared_ray, as_a_job):
    import ray

    address, jobs = ray.get_runtime_context().gcs_address, len(ray._private.state.jobs())
    variables = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
    if as_a_job:
        variables |= {"RAY_ADDRESS": address, "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps({"runtime_env": {}})}
    options = ["--workers=1", "--steps=100", *([] if as_a_job else ["--address", address])]
    assert python("-m", "distac", "train", "a3c", "tests.toys:Steady", *options, **variables).stderr == ""
    assert len(ray._private.state.jobs()) == jobs + 1


def test_the_users_modules_reach_a_machine_that_lacks_them(tmp_path, train_on_ray):
    """The actors' machine has none of the driver's folders, as far as they can tell."""
    package = tmp_path / "code" / "far_away"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("def make():\n    from far_away.late import Late\n    return Late()\n")
    (package / "late.py").write_text("from tests.toys import Steady\n\nclass Late(Steady):\n    pass\n")
    sys.path.append(str(package.parent))
    from far_away import make

    sys.path.pop()
    try:
        assert train_on_ray("a3c", make, workers=1, steps=100).summary["mean_return"] == 5
    finally:
        del sys.modules["far_away"]
