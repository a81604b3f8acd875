"""Workers and servers that die, hang or freeze."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
import types
from pathlib import Path

import psutil
import pytest

import distac
from distac.runs.folder import read_failures
from distac.runtime.ray_start import private_folder
from distac.runtime.restarts import Streak
from tests import toys
from tests.envs.test_habits import episodes_of
from tests.runs.test_folder import check_the_files_agree
from tests.runtime.test_links import Staged
from tests.runtime.test_ray_start import posix_only, still_running


def actors(name):
    below = [child for child in psutil.Process().children(True) if child.status() != "zombie"]
    return [child for child in below if "".join(child.cmdline()[:1]).startswith(f"ray::{name}")]


@pytest.fixture
def no_copy_of_the_users_code_left(tmp_path, monkeypatch):
    """Each actor writes the user's modules into a folder of its own, and one that is killed cannot remove it."""
    module = types.ModuleType(f"mine_{secrets.token_hex(8)}")
    (file := tmp_path / f"{module.__name__}.py").touch()
    module.__file__ = str(file)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    yield
    (own := private_folder()).rmdir()
    assert list(own.parent.glob(f"distac*/sources/{file.name}")) == []


class Fragile(Staged):
    """Copy 1 starts a detached child and fails, in its first life only. Each life notes its index and a draw."""

    def __init__(self, index, fault):
        super().__init__()
        self.index, self.fault, self.noted = index, fault, False
        self.replacement = index == 1 and Path("child").exists()
        if self.replacement:
            child = int(Path("child").read_text())
            assert not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie"

    def begin(self):
        if not self.noted:
            self.noted = True
            with Path("lives").open("a") as stream:
                print(self.index, self.np_random.integers(2**60), file=stream)
        if self.index == 1 and self.level == 3 and not self.replacement:
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], start_new_session=True)
            Path("child").write_text(str(child.pid))
            {
                "segfault": lambda: os.kill(os.getpid(), signal.SIGSEGV),
                "raise": lambda: 1 / 0,
                "hang": lambda: time.sleep(600),
                "freeze": lambda: psutil.Process().suspend(),
            }[self.fault]()
        return super().begin()

    def info(self):
        return {"replacement": self.replacement, "level": self.level}


@posix_only
@pytest.mark.parametrize(
    ("algorithm", "fault", "link", "cause"),
    [
        ("a2c", "segfault", "auto", "died"),
        ("a3c", "raise", "ray", "ZeroDivisionError"),
        ("a2c", "hang", "ray", "hung"),
        ("impala", "freeze", "auto", "hung"),
    ],
)
@pytest.mark.usefixtures("no_copy_of_the_users_code_left")
def test_a_failed_worker_is_replaced_while_the_other_goes_on(train_on_ray, algorithm, fault, link, cause):
    """In step, worker 0 waits for the hung one for longer than the timeout, and is not taken for hung itself."""

    def steer(progress):
        if not progress.calls:
            progress.call_envs("set_level", 3.0)
        if progress.metrics.get("info/replacement", 0) > 0:
            progress.stop()

    options = {"env_kwargs": {"fault": fault}, "log_info": ["replacement", "level"], "link": link, "seconds": 60}
    run = train_on_ray(algorithm, Fragile, callback=steer, worker_timeout=1.5, **options)
    assert (run.summary["outcome"], run.summary["worker_restarts"]) == ("stopped", 1)
    (failure,) = read_failures(run.path)
    assert (failure["who"], cause in failure["cause"]) == ("worker 1", True)
    indices, draws = zip(*map(str.split, Path("lives").read_text().splitlines()), strict=True)
    assert (sorted(indices), len(set(draws))) == (["0", "1", "1"], 3)

    episodes = episodes_of(run)
    back = [place for place, row in enumerate(episodes) if row["info/replacement"] == "1.0"]
    assert {row["worker"] for row in episodes[back[0] - 400 : back[0] - 100]} == {"0"}
    assert episodes[back[-1]]["info/level"] == "3.0"


def test_a_rollout_may_last_longer_than_the_timeout_if_no_step_does(train_on_ray):
    options = {"workers": 1, "rollout": 8, "steps": 8, "delay": 0.4, "worker_timeout": 0.6}
    assert train_on_ray("a2c", toys.Walk, **options).summary["worker_restarts"] == 0


@posix_only
@pytest.mark.parametrize(
    ("algorithm", "link", "fault"), [("a2c", "auto", "kill"), ("a3c", "ray", "kill"), ("dqn", "auto", "suspend")]
)
@pytest.mark.usefixtures("no_copy_of_the_users_code_left")
def test_a_lost_server_comes_back_from_the_checkpoint(train_on_ray, monkeypatch, algorithm, link, fault):
    def strike(progress):
        if not progress.calls:
            progress.call_envs("set_level", 3.0)
        if not struck and (progress.path / "agent.safetensors").exists():
            struck.extend(actors("Worker"))
            (server,) = actors("ParameterServer")
            getattr(server, fault)()
        failures = read_failures(progress.path)
        if failures and progress.metrics["steps"] > int(failures[0]["steps"]) + 2000:
            assert actors("Worker") == struck
            progress.stop()

    monkeypatch.setattr("distac.runtime.server_handle._LEAST_PATIENCE_SECONDS", 2)
    struck, options = [], {"link": link, "checkpoint_every": 1, "worker_timeout": 2, "seconds": 60}
    run = train_on_ray(algorithm, Staged, callback=strike, **options)
    assert [run.summary[key] for key in ("outcome", "server_restarts", "worker_restarts")] == ["stopped", 1, 0]
    # Each episode is one step, so a gap or a double in the logs would show here.
    episodes = episodes_of(run)
    assert [int(row["episode"]) for row in episodes] == list(range(1, run.summary["steps"] + 1))
    assert {row["worker"] for row in episodes[-1000:] if row["return"] == "3.0"} == {"0", "1"}
    if algorithm == "dqn":
        assert run.summary["gradient_steps"] == int(0.25 * (run.summary["steps"] - 1000))
    else:
        check_the_files_agree(run)


def test_a_server_lost_at_the_very_end_with_no_checkpoint_starts_over(train_on_ray):
    def strike(progress):
        if progress.metrics["steps"] >= 640 and not read_failures(progress.path):
            actors("ParameterServer")[0].kill()

    run = train_on_ray("a2c", toys.Walk, workers=1, steps=640, callback=strike)
    assert [run.summary[key] for key in ("outcome", "steps", "server_restarts")] == ["finished", 640, 1]
    check_the_files_agree(run)


def test_a_server_that_cannot_stay_up_ends_the_run(train_on_ray):
    def encoder(space):
        import torch

        class Fatal(torch.nn.Flatten):
            def forward(self, inputs):
                if len(inputs) > 16:  # a batch, which only the server sees
                    os._exit(1)
                return super().forward(inputs)

        return Fatal()

    with pytest.raises(distac.RunError, match=r"3 failures in a row. The parameter server"):
        train_on_ray("a2c", toys.Walk, ship="rollouts", encoder=encoder, workers=1, out="run")
    assert json.loads(Path("run/summary.json").read_text())["server_restarts"] == 2


def test_a_first_start_that_fails_is_tried_again_and_starts_are_staggered(train_on_ray):
    def make(index):
        with Path("starts").open("a") as stream:
            print(time.time(), file=stream)
        if index == 1 and not Path("refused").exists():
            Path("refused").touch()
            raise ConnectionError("no licence")
        Path(f"child{index}").write_text(str(subprocess.Popen(["sleep", "60"], start_new_session=True).pid))
        return toys.Walk()

    run = train_on_ray("a2c", make, stagger=3, steps=100)
    assert run.summary["worker_restarts"] == 1
    first, second, _ = map(float, Path("starts").read_text().split())
    assert second - first > 1.5
    children = [int(file.read_text()) for file in Path().glob("child*")]
    assert len(children) == 2
    assert not still_running([each for each in psutil.process_iter() if each.pid in children])


def test_pauses_grow_and_progress_clears_the_count():
    streak = Streak()
    lives = False, False, True, False, False
    assert [streak.add("why", progressed) for progressed in lives] == [0, 0.5, 0, 0, 0.5]
    with pytest.raises(distac.RunError, match=r"3 failures in a row. why"):
        streak.add("why", False)


def test_a_cluster_that_is_too_small_trains_on_what_is_there(train_on_ray, capsys):
    run = train_on_ray("a2c", toys.Walk, workers=3, cpus_per_worker=2, seconds=0.5, quiet=False)
    assert len({row["worker"] for row in episodes_of(run)}) == 2
    assert "Waiting for room for 1 of 3 workers, which each need 2 CPU (the cluster has 4" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda"}, r"the server still needs 1 GPU \(the cluster has 0"),
        ({"worker_resources": {"licence": 1}}, r"After \d s .* no room .* 1 licence \(the cluster has 0"),
    ],
)
def test_a_run_that_cannot_start_gives_up_in_the_stated_time(train_on_ray, options, message):
    with pytest.raises(distac.RunError, match=message):
        train_on_ray("ppo", toys.Walk, workers=1, wait_timeout=1, **options)
