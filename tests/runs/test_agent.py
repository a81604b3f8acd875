import functools
import json
import shutil

import gymnasium
import numpy as np
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces

import distac
from distac.nets.threads import use_torch_threads
from distac.runs.saved import read_snapshot
from tests import toys
from tests.algorithms.test_learning import same_weights
from tests.conftest import python


def test_loading_needs_neither_ray_nor_the_environment(train):
    class Gone(toys.Cue):
        pass

    run = train("a3c", Gone, steps=2000)
    cues = [cue.tolist() for cue in Gone().cues]
    code = f"import distac, sys; agent = distac.load({str(run.path)!r})\n"
    code += f"print([agent.act(cue) for cue in {cues}], 'ray' in sys.modules)"
    assert python("-c", code).stdout == "[0, 1] False\n"
    with pytest.raises(distac.InputError, match="could not record <Gone>"):
        distac.evaluate(run.path)
    assert distac.evaluate(distac.load(run.path, env=Gone)).mean_return == 1


def test_the_users_module_is_found_from_another_folder(train, tmp_path, monkeypatch):
    (tmp_path / "my_world.py").write_text("from tests.toys import Steady\n\ndef make():\n    return Steady()\n")
    run = train("a3c", "my_world:make", steps=100)
    monkeypatch.chdir(run.path)
    assert json.loads(python("-m", "distac", "eval", ".", "--json").stdout)["mean_return"] == 5


def test_the_saved_agent_is_json_and_safetensors(train):
    run = train("a3c", toys.Cue, steps=100)
    assert json.loads((run.path / "agent.json").read_text())["format"] == 1
    content = (run.path / "agent.safetensors").read_bytes()
    assert json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]["format"] == "1"
    suffixes = {file.suffix for file in run.path.rglob("[!.]*.*") if "tfevents" not in file.name}
    assert suffixes == {".json", ".yaml", ".csv", ".safetensors"}
    assert all(safetensors.numpy.load_file(file) for file in run.path.rglob("*.safetensors"))


def test_a_damaged_agent_gives_way_to_the_checkpoints(train):
    run = train("a3c", toys.Cue, steps=100)
    value = distac.load(run).value([0.5])
    (run.path / "agent.safetensors").write_bytes(b"cut off")
    with pytest.warns(UserWarning, match="damaged.*Using the agent in"):
        assert distac.load(run).value([0.5]) == value
    shutil.rmtree(run.path / "checkpoints")
    with pytest.raises(distac.InputError, match="damaged"):
        distac.load(run)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("agent.json", lambda content: content[:50], "damaged"),
        ("agent.json", lambda content: content.replace(b'"format": 1', b'"format": 2'), "format 2"),
    ],
)
def test_a_damaged_or_newer_agent(train, name, change, words):
    file = train("a3c", toys.Cue, steps=100).path / name
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(distac.InputError, match=words):
        distac.load(file.parent)


def test_a_batch_with_its_memory_acts_as_each_alone(train):
    agent = distac.load(train("a3c", toys.Recall, memory="lstm", envs_per_worker=8, steps=12_000).path)
    episodes, mask = np.array([[0, 2, 2, 2], [1, 2, 2, 2]]), [1, 1, 0, 1]
    memory, together = agent.initial_memory(2), []
    for observations in episodes.T:
        actions, memory = agent.act(observations, mask=[mask, mask], memory=memory)
        together.append(actions)
    for copy, episode in enumerate(episodes):
        agent.reset()
        assert [agent.act(observation, mask=mask) for observation in episode] == [each[copy] for each in together]
    assert together[-1].tolist() == [0, 1]
    with pytest.raises(distac.InputError, match=r"initial_memory\(2\)"):
        agent.act(episodes[:, 0], mask=[mask, mask])


def test_a_batch_of_nested_observations(train):
    space = spaces.Dict(kind=spaces.Discrete(9), place=spaces.Box(-1, 1, (2,)))
    agent, cues = distac.load(train("a3c", functools.partial(toys.Cue, space), steps=2000).path), toys.Cue(space).cues
    stacked = {key: np.array([cue[key] for cue in cues]) for key in space}
    assert agent.act(stacked).tolist() == agent.act(cues).tolist() == [0, 1]
    np.testing.assert_allclose(agent.probabilities(stacked), np.eye(2), atol=0.05)
    np.testing.assert_allclose(agent.value(stacked), [agent.value(cue) for cue in cues], rtol=1e-5)


def test_act_takes_a_mask_it_never_learned_with_and_refuses_bad_input(train):
    agent = distac.load(train("a3c", toys.Walk, steps=100).path)
    assert [agent.act([0, 0], mask=mask) for mask in ([1, 0], [0, 1])] == [0, 1]
    for observation, words in (([0, 0, 0], "has shape"), ([0, np.nan], "is NaN"), ({"x": 1}, "other than numbers")):
        with pytest.raises(distac.InputError, match=words):
            agent.act(observation)


def test_evaluation_plays_exactly_the_episodes_asked_for(train):
    """On many copies it gives what one copy gives, episode by episode, so it cannot favour the short ones."""
    agent = distac.load(train("a3c", "CartPole-v1", steps=1500).path)
    result = distac.evaluate(agent, episodes=35, seed=3)
    assert len(set(result.returns)) > 3
    assert result.returns == distac.evaluate(agent, gymnasium.make("CartPole-v1"), 35, seed=3).returns
    assert len(result.returns) == 35


def test_evaluation_on_another_environment(train):
    run = train("a3c", toys.Cue, steps=2000)
    assert distac.evaluate(run.path, "tests.toys:Steady").returns == [5] * 10
    assert distac.evaluate(run.path, env_kwargs={"reward": 3}).mean_return == 3
    with pytest.raises(distac.InputError, match="learned on"):
        distac.evaluate(run.path, "CartPole-v1")


def test_init_from_takes_the_weights_the_statistics_and_the_network(train):
    first = train("a2c", toys.Cue, hidden=[12], steps=2000)
    second = train("ppo", toys.Steady, init_from=first.path, actor_lr=0, critic_lr=0, rollout=5, steps=10)
    assert same_weights(first, second)
    assert read_snapshot(second).statistics.steps == first.summary["steps"] + 10
    for env, options, words in (
        (toys.Walk, {}, "learned on"),
        (toys.Cue, {"hidden": [13]}, "has --hidden"),
    ):
        with pytest.raises(distac.InputError, match=words):
            train("a2c", env, init_from=first.path, **options)


def test_evaluation_takes_one_thread_and_gives_the_others_back(train):
    seen = set()

    class Watched(toys.Cue):
        def step(self, action):
            seen.add(torch.get_num_threads())
            return super().step(action)

    run = train("a2c", toys.Cue, steps=64)
    with use_torch_threads(2):
        distac.evaluate(run.path, Watched(), episodes=1)
        assert (seen, torch.get_num_threads()) == ({1}, 2)
