import json
import re
import sys
from pathlib import Path

import pytest

import distac
from distac.cli import main
from distac.config import Config, EvalOptions, read_options
from distac.options import options_of
from distac.presets import catalog
from tests.conftest import ROOT, python


@pytest.fixture
def distac_(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as caught:
            main(list(map(str, arguments)))
        return caught.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("words", [["--help"], ["train", "sac", "--help"], ["train", "a3c", "CartPol-v1"]])
def test_help_and_mistakes_import_neither_torch_nor_ray(words):
    code = (
        f"import sys, distac.cli\ntry: distac.cli.main({words})\nfinally: print({{'torch', 'ray'}} & set(sys.modules))"
    )
    assert python("-c", code, check=False).stdout.endswith("set()\n")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trian", "Did you mean train"),
        ("train a3c", "Name an algorithm and an environment"),
        ("train impla CartPole-v1", "Did you mean impala"),
        ("train a3c Cartpole-v1", "Did you mean CartPole-v1"),
        ("train a3c LunarLander-v2", "Did you mean LunarLander-v3"),
        ("train a3c tests.toys:Wlak", "Did you mean Walk"),
        ("train a3c nowhere:make", "No module named 'nowhere'"),
        ("train a3c nowhere.py:make", "no file"),
        ("train a3c CartPole-v1 --wrokers 2", "Did you mean --workers"),
        ("train a3c CartPole-v1 --workers 0", "--workers must be at least 1"),
        ("train a3c CartPole-v1 --workers", "expected one argument"),
        ("train a3c CartPole-v1 --gamma 1.5", "at most 1, not 1.5"),
        ("train a3c CartPole-v1 --actor-lr -1e-3", "at least 0"),
        ("train a3c CartPole-v1 --optimizer adan", "Did you mean adam"),
        ("train a3c CartPole-v1 --rollout epsiode", "Did you mean episode"),
        ("train a3c CartPole-v1 --env-kwargs gravity", "KEY=VALUE"),
        ("train a3c CartPole-v1 --config absent.yaml", "Could not read absent.yaml"),
        ("train a3c CartPole-v1 extra", "extra is neither"),
        ("eval absent", "not a run's folder"),
        ("eval absent --episdoes 3", "Did you mean --episodes"),
        ("eval absent --episodes 0", "at least 1"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(distac_, monkeypatch, line, words):
    monkeypatch.setattr("distac.runtime.driver.connect", None)  # so that starting Ray fails the test
    status, out, errors = distac_(*line.split())
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert re.search(words, errors)


def test_train_then_eval_on_a_file_with_arguments(distac_):
    Path("my envs").mkdir()
    Path("my envs/random.py").write_text(  # its name is taken, by one of Python's own modules
        "from tests.toys import Steady\n\n"
        "def make(reward, label, sizes, day):\n"
        "    assert (label, sizes, day) == ('a: b # c', [1, 2], '2020-01-02')\n"
        "    return Steady(reward=reward)\n"
    )
    arguments = ["reward=2e0", "label=a: b # c", "sizes=[1,2]", "day=2020-01-02"]
    words = ["train", "a2c", "my envs/random.py:make", "--local", "--steps", "2e3", "--out", "my run"]
    status, out, _ = distac_(*words, "--env-kwargs", *arguments)
    assert status == 0
    assert "\x1b" not in out
    assert "--envs-per-worker 16 would be faster" in out
    assert "distac eval 'my run'" in out or sys.platform == "win32"
    status, out, _ = distac_("eval", "my run", "--episodes", "3", "--json")
    assert (status, json.loads(out)["returns"]) == (0, [10] * 3)


def test_a_failed_run_has_status_1(distac_):
    status, _, errors = distac_("train", "a3c", "tests.toys:Faulty", "--local", "--env-kwargs", "fault=reward")
    assert (status, errors.count("\n")) == (1, 1)


@pytest.mark.parametrize(("script", "quorum"), [("run_a3c.py", 1), ("run_a2c.py", "all")])
def test_a_script_solves_cartpole_on_ray(script, quorum):
    done = python(ROOT / "scripts" / script, "--seed", "0", "--workers", "2")
    (run,) = Path("runs").iterdir()
    assert re.search(r"^Solved after", done.stdout, re.MULTILINE)
    assert done.stderr == ""
    assert read_options(run / "config.yaml")["quorum"] == quorum
    assert distac.evaluate(run).mean_return > 200  # an asynchronous run does not repeat; benchmarks/ holds the 475
    for file in re.findall(r"distac/\S+\.py", (ROOT / "scripts" / script).read_text()):
        assert (ROOT / file).is_file()


def test_check(distac_):
    status, out, _ = distac_("check", "ALE/Pong-v5")
    assert status == 0
    for words in ("Checker        passed", "4x84x84 image through the nature encoder", "ale backend", "--workers"):
        assert words in out
    assert "with masks" in distac_("check", "Taxi-v4")[1]


def test_check_reports_what_gymnasiums_checker_finds(distac_):
    Path("unseeded.py").write_text(
        "import random, numpy\nfrom tests.toys import Toy\n\n"
        "class Unseeded(Toy):\n    def begin(self):\n        return numpy.float32([random.random()])\n"
    )
    status, out, _ = distac_("check", "unseeded:Unseeded")
    assert (status, "Checker        failed" in out) == (1, True)


def test_the_reference_has_every_option_with_its_help():
    reference = (ROOT / "docs/options.md").read_text()
    for holder in (Config, EvalOptions, *(catalog.find_method(name).loss for name in catalog.names())):
        for option in options_of(holder).values():
            assert f"| `{option.flag}` | {option.help} |" in reference
