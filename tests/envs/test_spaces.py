import functools
import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import distac
from distac.envs.actions import ActionLayout
from distac.envs.images import as_image
from distac.envs.observations import ObservationLayout
from distac.envs.spaces import from_json, to_json
from tests import toys

shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)
BOUNDS = [(-1, 1), (100, 200), (-np.inf, np.inf), (0, np.inf), (-np.inf, -5), (0.1, 0.1), (-3.4e38, 3.4e38)]
leaves = st.one_of(
    st.builds(
        lambda b, shape, dtype: spaces.Box(*b, shape, dtype), st.sampled_from(BOUNDS), shapes, st.just(np.float64)
    ),
    st.builds(spaces.Box, st.just(0), st.just(1), shapes, st.sampled_from([np.float32, np.uint8, np.int64, bool])),
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-3, 3), dtype=st.sampled_from([np.int8, np.int64])),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
    st.just(spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[-1, 0], [5, 2]])),
)
nested = st.recursive(
    leaves,
    lambda child: (
        st.lists(child, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zab"), child, min_size=1).map(lambda d: spaces.Dict(list(d.items())))
    ),
    max_leaves=5,
)


@given(nested)
def test_any_space_comes_back_from_json(space):
    assert from_json(json.loads(json.dumps(to_json(space), allow_nan=False))) == space


@given(nested, st.sampled_from([0.5, 1e4]))
def test_every_action_is_inside_its_space(space, spread):
    layout, rng = ActionLayout(space), np.random.default_rng(0)
    choices = rng.integers(layout.sizes or 1, size=(4, len(layout.sizes)))
    actions = np.hstack([choices, spread * rng.normal(size=(4, layout.continuous))]).astype(np.float32)
    assert all(action in space for action in layout.split(actions))


@given(nested)
def test_packing_keeps_every_value(space):
    space.seed(0)
    layout, observation = ObservationLayout(space), space.sample()
    written = layout.empty(2)
    layout.writer(written)(1, observation)
    for field in layout.fields:
        np.testing.assert_array_equal(layout.view(written, field)[1], field.of(observation))
        np.testing.assert_array_equal(layout.view(layout.pack(observation, 1), field)[0], field.of(observation))
    assert layout.batch_size(observation) is None


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (spaces.Box(0, 255, (210, 160, 3), np.uint8), (3, 210, 160)),
        (spaces.Box(0, 255, (3, 64, 48), np.uint8), (3, 64, 48)),
        (spaces.Box(0, 1, (7, 7, 20)), (20, 7, 7)),
        (spaces.Box(0, 1, (20, 7, 7)), (20, 7, 7)),
        (spaces.Box(0, 255, (4, 96, 96, 3), np.uint8), (12, 96, 96)),
        (spaces.Box(0, np.inf, (64, 64)), (1, 64, 64)),
        (spaces.Box(-np.inf, np.inf, (10, 8)), None),
        (spaces.Box(0, 255, (4, 128), np.uint8), None),
    ],
)
def test_images_are_recognised(space, expected):
    image = as_image(space)
    assert (image and image[1:4]) == expected


BOX = spaces.Box(-1, 1, (2,))
OBSERVATIONS = {
    "discrete from -1": spaces.Discrete(3, start=-1),
    "nested": spaces.Dict(a=spaces.Tuple([spaces.Discrete(4), BOX]), b=spaces.Dict(c=spaces.MultiBinary(3))),
    "2-D multidiscrete": spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[1, 1], [-2, 0]]),
    "2-D multibinary": spaces.MultiBinary([2, 3]),
    "scalar": spaces.Box(-1, 1, ()),
    "table": spaces.Box(-50, 50, (9, 8)),
    "float64": spaces.Box(-1, 1, (3,), np.float64),
    "integers": spaces.Box(-100, 100, (3,), np.int32),
    "HWC": spaces.Box(0, 255, (7, 7, 3), np.uint8),
    "CHW float": spaces.Box(0, 1, (3, 12, 9), np.float32),
    "HW": spaces.Box(0, 255, (16, 16), np.uint8),
    "image and vector": spaces.Dict(image=spaces.Box(0, 255, (7, 7, 1), np.uint8), speed=BOX),
}


@pytest.mark.parametrize("space", OBSERVATIONS.values(), ids=OBSERVATIONS)
def test_learns_from_observations(train, space):
    agent = distac.load(train("a3c", functools.partial(toys.Cue, space), steps=2000).path)
    assert [agent.act(cue) for cue in toys.Cue(space).cues] == [0, 1]


ACTIONS = {
    "discrete from -1": (spaces.Discrete(3, start=-1), -1),
    "2-D multidiscrete": (spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 1], [-2, 0]]), np.array([[2, 1], [1, 0]])),
    "2-D multibinary": (spaces.MultiBinary([2, 2]), np.array([[1, 0], [0, 1]])),
    "uneven bounds": (spaces.Box(np.float32([0, -500]), np.float32([0.1, 100])), [0.08, -400]),
    "no bounds": (spaces.Box(-np.inf, np.inf, (1,)), [3.0]),
    "one bound": (spaces.Box(50, np.inf, (1,)), [53.0]),
    "scalar": (spaces.Box(0, 10, ()), 2.0),
    "integers": (spaces.Box(0, 4, (2,), np.int32), [4, 1]),
    "a choice with arguments": (
        spaces.Dict(tool=spaces.Discrete(3), how=spaces.Tuple([BOX, spaces.MultiBinary(1)])),
        {"tool": 2, "how": ([0.5, -0.5], [1])},
    ),
}


@pytest.mark.parametrize(("algorithm", "steps"), [("a3c", 40_000), ("ppo", 20_000)])
@pytest.mark.parametrize(("space", "best"), ACTIONS.values(), ids=ACTIONS)
def test_finds_the_best_action(train, algorithm, steps, space, best):
    run = train(algorithm, functools.partial(toys.Aim, space, best), envs_per_worker=8, steps=steps)
    action = distac.load(run.path).act(toys.ZERO)
    assert action in space
    assert toys.Aim(space, best).miss(action) < 0.15


def test_learns_blackjack(train):
    agent = distac.load(train("a3c", "Blackjack-v1", steps=80_000).path)
    assert (agent.act((20, 10, 0)), agent.act((8, 10, 0))) == (0, 1)


@pytest.mark.parametrize(
    ("space", "words"),
    [
        (spaces.Dict(note=spaces.Text(5), x=BOX), r"observation\['note'\] is Text.*--ignore-keys note"),
        (spaces.Sequence(BOX), "Sequence"),
        (spaces.Graph(BOX, None), "Graph"),
        (spaces.OneOf([BOX, BOX]), "OneOf"),
    ],
)
def test_another_space_is_named(train, space, words):
    with pytest.raises(distac.InputError, match=words):
        train("a3c", lambda: toys.Cue(space, cues=[0, 1]))


def test_ignored_keys_need_no_usable_space(train):
    env = functools.partial(toys.Cue, spaces.Dict(note=spaces.Text(5), x=BOX))
    assert distac.evaluate(train("a3c", env, ignore_keys="note", steps=2000).path, env).mean_return == 1


@pytest.mark.parametrize(
    "mask", [[1, 0, 0, 1, 1], {"a": ([1, 0], np.array([0, 1, 1])), "b": None}, {"a": np.array([1, 0, 0, 1, 1], bool)}]
)
def test_masks_flat_or_nested(mask):
    layout = ActionLayout(spaces.Dict(a=spaces.MultiDiscrete([2, 3]), b=BOX))
    assert layout.mask(mask).tolist() == [[[True, False, False], [False, True, True]]]
    with pytest.raises(distac.InputError, match="5 flags"):
        layout.mask([1, 0, 1])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_value_whose_square_overflows_is_no_fault(dtype):
    layout, largest = ObservationLayout(spaces.Box(-np.inf, np.inf, (2,), dtype)), np.finfo(dtype).max
    assert layout.fault((np.array([[largest, 1]], dtype),)) is None
    assert layout.fault((np.array([[largest, -np.inf]], dtype),)) == "observation[1] is -inf"
