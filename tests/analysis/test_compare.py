import csv

import pytest

import distac
from distac.analysis.compare import compare
from distac.analysis.findings import Arm, recommend
from tests import toys


def test_a_straggler_shows_in_the_figures_and_the_advice(shared_ray, capsys):
    slowed = {"delay": 0.01, "slow_worker": 5, "rollout": 8, "link": "ray"}
    folder = compare(env=toys.Cue, workers=[2], repeats=1, seconds=3, **slowed)
    with (folder / "compare.csv").open() as stream:
        in_step, asynchronous = csv.DictReader(stream)
    assert (in_step["algorithm"], in_step["quorum"], asynchronous["quorum"]) == ("a2c", "2", "1")
    assert float(asynchronous["steps_per_second"]) > 1.3 * float(in_step["steps_per_second"])
    for row in (in_step, asynchronous):
        parts = {name: float(value) for name, value in row.items() if name.endswith("_seconds")}
        assert sum(parts.values()) == pytest.approx(float(row["seconds"]), rel=0.25)
        assert (parts["waiting_for_others_seconds"] > 0.2 * float(row["seconds"])) == (row is in_step)
        assert (row["rollout"], row["placement"]) == ("8", "1 node, 2 by Ray calls")
    assert "Use a3c on 2 workers" in capsys.readouterr().out
    assert "Use a3c on 2 workers" in (folder / "compare.html").read_text()
    assert (folder / "compare.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(distac.InputError, match=r"already has a file compare\.csv"):
        compare(env=toys.Cue, out=folder)


def test_every_setting_but_the_quorum_is_the_same_and_repeats_are_interleaved(shared_ray, monkeypatch, train):
    """The runs are made in this process, as what matters here is which are asked for."""

    def train_here(self, request):
        request.change(local=True, quiet=True, out=f"run{len(made)}", seconds=0.05)
        run = Driver(request, None, 0).run()
        made.append(read_description(run).options)
        return run.summary, made[-1]

    from distac.runs.saved import read_description
    from distac.runtime.driver import Driver

    made = []
    monkeypatch.setattr("distac.analysis.compare._Comparison._train", train_here)
    folder = compare(env="Pendulum-v1", workers=[1, 3, 8], repeats=2, same_batch=True, target_return=0, seeds=[7])
    _, *runs = made
    order = [(run["workers"], run["quorum"]) for run in runs]
    assert order[:5] == order[5:10][::-1] == order[10:] == [(1, 1), (3, 3), (3, 1), (8, 8), (8, 1)]
    assert len({run["workers"] * run["envs_per_worker"] for run in runs}) == 1
    varied = {name for run in runs[:5] for name in run if run[name] != runs[0][name]}
    assert varied == {"algorithm", "workers", "quorum", "max_lag", "envs_per_worker"}
    assert {(run["seed"], run["target_return"]) for run in runs[10:]} == {(7, 0)}
    assert "0 of 1" in (folder / "compare.html").read_text()


def test_an_injected_delay_shows_as_the_environments_time(train):
    summary = train("a2c", toys.Cue, delay=0.002, rollout=16, steps=320).summary
    assert sum(summary["time"].values()) == pytest.approx(summary["seconds"], rel=0.2)
    assert summary["time"]["environment"] > 0.002 * (320 - 32)


def arm(label, workers, speeds, seconds=()):
    timings = [{"steps_per_second": speed, "updates": 100} for speed in speeds]
    races = [{"solved": each is not None, "seconds": each or 1} for each in seconds]
    return Arm([label], "", {"workers": workers, "quorum": workers if label == "a2c" else 1}, timings, races)


@pytest.mark.parametrize(
    ("arms", "phrases"),
    [
        ([arm("a2c", 2, [9, 10, 11]), arm("a3c", 2, [19, 20, 21])], ["Use a3c on 2", "2.00 times"]),
        ([arm("a2c", 2, [9, 10, 12]), arm("a3c", 2, [11, 13, 14])], ["Use a2c on 2", "within the noise"]),
        ([arm("a3c", 2, [9, 10, 12]), arm("a3c", 8, [11, 13, 14])], ["Use a3c on 2", "oversubscribed"]),
        ([arm("a2c", 2, [10] * 3, [4, 5, 6]), arm("a3c", 2, [20] * 3, [9, 9, 9])], ["Use a2c", "not learn soonest"]),
        ([arm("a2c", 2, [10] * 3, [8, 8, 9]), arm("a3c", 2, [20] * 3, [2, 3, None])], ["Use a2c"]),
        ([arm("a2c", 2, [10], [None]), arm("a3c", 2, [20], [None])], ["Use a3c", "Raise --cap", "noise is not known"]),
    ],
)
def test_the_advice_follows_from_the_figures(arms, phrases):
    advice = " ".join(recommend(arms, cores=4))
    assert [phrase for phrase in phrases if phrase not in advice] == []
    assert ("oversubscribed" in advice) == ("oversubscribed" in phrases)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"local": True}, "takes no --local"), ({"epochs": 3}, "option of ppo"), ({"workers": [0]}, "at least 1")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(distac.InputError, match=message):
        compare(env="CartPole-v1", **options)
