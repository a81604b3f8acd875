"""Each example, run as a user would run it, learns."""

import csv
from pathlib import Path

import pytest

import distac
from tests.conftest import ROOT, python

EXAMPLES = ROOT / "examples"
LEAST_SCORES = {  # a random policy scores 22 on CartPole
    "custom_environment.py": 0.7,
    "custom_network.py": 150,
    "curriculum.py": 6,
    "mlflow_logging.py": 60,
    "own_algorithm.py": 100,
}


@pytest.mark.parametrize("name", sorted(file.name for file in EXAMPLES.glob("*.py")))
def test_example(name, tmp_path):
    mlflow = {
        "MLFLOW_TRACKING_URI": (tmp_path / "mlruns").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    assert float(python(EXAMPLES / name, **mlflow).stdout.rpartition("score:")[2]) >= LEAST_SCORES[name]


def test_an_outside_algorithm_has_its_flags_on_the_command_line():
    algorithm = f"{EXAMPLES / 'own_algorithm.py'}:WeightedRegression"
    python("-m", "distac", "train", algorithm, "CartPole-v1", "--beta=0.5", "--steps=500", "--local", "--out=run")
    assert "beta: 0.5" in Path("run/config.yaml").read_text()


def test_the_tutorial_makes_one_update_an_episode_and_learns():
    run = distac.train(config=EXAMPLES / "tutorial.yaml", episodes=120, seed=0, local=True, quiet=True)
    assert run.summary["updates"] == 120
    with (run.path / "episodes.csv").open() as stream:
        returns = [float(row["return"]) for row in csv.DictReader(stream)]
    assert sum(returns[-20:]) > 3 * sum(returns[:20])
