import json
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import distac
from distac.analysis.export import export_onnx
from distac.envs.spaces import leaves
from distac.presets.catalog import names
from tests import toys
from tests.conftest import ROOT, python

NESTED = spaces.Dict(
    {
        "arm": spaces.Tuple([spaces.Box(1e3, 1e4, (2, 2), np.float64), spaces.Discrete(3, start=-1)]),
        "flags": spaces.MultiBinary([2, 2]),
        "grid": spaces.MultiDiscrete([[2, 3]], start=[[1, 0]]),
        "level": spaces.Box(0, 9, (), np.int32),
        "picture": spaces.Box(0, 255, (12, 14, 3), np.uint8),
    }
)
MIXED = spaces.Dict(
    {
        "choice": spaces.Discrete(3, start=-1),
        "dials": spaces.MultiDiscrete([[2, 4]], start=[[5, 0]]),
        "force": spaces.Box(np.array([100, 0, -np.inf]), np.array([200, np.inf, np.inf]), dtype=np.float64),
        "gear": spaces.Box(1, 6, (), np.int32),
        "switches": spaces.MultiBinary(2),
    }
)
BOUNDED = spaces.Box(np.float32([100, -3]), np.float32([200, 1]))


class Anything(toys.Toy):
    def __init__(self, seen, done):
        self.observation_space, self.action_space = seen, done

    def begin(self):
        return self.observation_space.sample()

    def advance(self, action):
        return self.begin(), self.np_random.normal(), self.t == 5, False


def encoder(space):
    return torch.nn.Sequential(torch.nn.Linear(space.shape[0], 6), torch.nn.LayerNorm(6))


CASES = {
    "nested": ("ppo", lambda: Anything(NESTED, MIXED), {"memory": "gru", "rollout": 8}),
    "memory and mask": ("a3c", toys.Recall, {"memory": "lstm"}),
    "mask in the observation": ("q-ac", lambda: toys.Masked("observation"), {"frame_stack": 2}),
    "greedy": ("dqn", toys.Masked, {"encoder": encoder}),
    "squashed": ("sac", lambda: Anything(toys.UNIT, BOUNDED), {"activation": "elu"}),
    "deterministic": ("td3", lambda: Anything(spaces.Box(0, 1, (2, 8, 8)), BOUNDED), {"normalize": False}),
    "shared": ("a2c", lambda: Anything(toys.UNIT, BOUNDED), {"shared": True}),
    "categories": ("impala", lambda: Anything(spaces.Discrete(9), spaces.MultiDiscrete([3, 4])), {}),
    "no critic": ("reinforce", toys.Masked, {}),
    "switches": ("td-ac", lambda: Anything(toys.UNIT, spaces.MultiBinary(3)), {}),
}


def test_the_cases_cover_every_algorithm():
    assert {algorithm for algorithm, _, _ in CASES.values()} == set(names())


def at(value, path):
    return at(value[path[0]], path[1:]) if path else value


@pytest.mark.parametrize("case", CASES)
def test_onnxruntime_picks_the_same_actions(train, case):
    algorithm, env, options = CASES[case]
    agent = distac.load(train(algorithm, env, steps=64, hidden=[8], **options), encoder=options.get("encoder"))
    # A young agent does much the same whatever it sees, which would show nothing.
    agent.model.flat.weights.copy_(torch.randn(agent.model.flat.weights.shape, generator=torch.manual_seed(0)) / 2)
    inputs, outputs = export_onnx(agent, "agent.onnx")
    session, rng = onnxruntime.InferenceSession("agent.onnx"), np.random.default_rng(0)
    assert [each.name for each in session.get_outputs()] == outputs
    assert outputs[0].startswith("action")

    agent.observation_space.seed(0)
    for count in (1, 40):
        ours = theirs = agent.initial_memory(count)
        for _ in range(3):
            seen = [agent.observation_space.sample() for _ in range(count)]
            flags = sum(agent.spaces.actions.sizes)
            mask = rng.permuted(np.tile(np.arange(flags) < 3, (count, 1)), axis=1) if agent.spaces.masked else None
            for row, observation in enumerate(seen if case == "mask in the observation" else ()):
                observation["action_mask"][-1] = mask[row]
            paths = [path for path, _ in leaves(agent.observation_space, "")]
            feed = dict(zip(inputs, (np.array([at(each, path) for each in seen]) for path in paths), strict=False))
            feed |= {name: value for name, value in (("mask", mask), ("memory", theirs)) if name in inputs}
            batch = seen if isinstance(seen[0], dict) else np.array(seen)
            expected, ours = agent.act(batch, mask=feed.get("mask"), memory=ours)
            found = session.run(None, feed)
            theirs = found[-1]
            for (path, leaf), actions in zip(leaves(agent.action_space, ""), found, strict=False):
                np.testing.assert_allclose(actions, at(expected, path), rtol=1e-3, atol=1e-3, strict=True)
                assert all(action in leaf for action in map(np.asarray, actions))
            assert mask is None or mask[np.arange(count), found[0]].all()
    assert len(np.unique(found[0])) > 1


WITHOUT_TORCH = """
import json, sys
sys.modules["torch"] = sys.modules["distac"] = None
import numpy, onnxruntime
observations = numpy.array(json.load(open(sys.argv[1]))["observations"], numpy.float32)
print(onnxruntime.InferenceSession("out/agent.onnx").run(None, {"observation": observations})[0].tolist())
"""


def test_the_command_writes_one_quiet_file_that_needs_no_torch(tmp_path):
    run = ROOT / "tests/runs/format1/a2c"
    assert python("-m", "distac", "export", run, "--onnx", "out/agent.onnx").stderr == ""
    (file,) = (tmp_path / "out").iterdir()
    assert sys.prefix.encode() not in file.read_bytes()
    actions = json.loads(python("-c", WITHOUT_TORCH, run / "expected.json").stdout)
    assert actions == json.loads((run / "expected.json").read_text())["actions"]
    with pytest.raises(distac.InputError, match="is there already"):
        export_onnx(distac.load(run), tmp_path / "out")
