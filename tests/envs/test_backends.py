"""`auto` may pick a backend for an environment only if a test here shows that it agrees with Gymnasium's own."""

import functools

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.envs.box2d.lunar_lander import heuristic

import distac
from distac.envs.backends import AGREED
from distac.experience.batch import Batch
from distac.presets.resolve import Request
from tests.envs.test_habits import episodes_of
from tests.parts import assemble


def angles(x):
    return [np.arctan2(sin, cos) for cos, sin in x.reshape(-1, 2)]


def put_in_state(env, name, x):
    if name == "Acrobot-v1":
        env.state = np.array([*angles(x[:4]), *x[4:]])
    elif hasattr(env, "set_state"):
        env.set_state(np.r_[0, x[: env.model.nq - 1]], x[env.model.nq - 1 :])
    else:
        env.state, env.steps_beyond_terminated = x, None


def opened(name, backend, copies, **options):
    _, _, (worker,) = assemble("a2c", name, env_backend=backend, envs_per_worker=copies, **options)
    return worker


LANDERS = [name for name in AGREED if "Lander" in name]


@pytest.mark.parametrize("name", LANDERS)
@pytest.mark.parametrize("random_share", [0, 0.8])
def test_a_pilot_fares_alike_on_both_landers(name, random_share):
    """Their ground and engines are random, so no two steps match. Landings, and then crashes, must be spread alike."""
    env, outcomes = gymnasium.make(name), []
    env.action_space.seed(0)
    for backend in ("gymnasium", "envpool"):
        envs, rng, count = opened(name, backend, 100).envs, np.random.default_rng(0), 100
        assert envs.spaces.observations.space == env.observation_space
        (seen,), playing, totals = envs.first, np.ones(count, bool), np.zeros((2, count))
        actions = np.array([np.ravel(env.action_space.sample()) for _ in range(count)])
        while playing.sum() > 5:
            for copy in np.flatnonzero(playing):
                actions[copy] = env.action_space.sample() if rng.random() < random_share else heuristic(env, seen[copy])
            step = envs.step(actions)
            totals += playing * np.array([step.rewards, step.valid])
            (seen,), playing = step.observations, playing & ~(step.terminated | step.truncated)
        outcomes.append(np.quantile(totals, [0.3, 0.5, 0.7], axis=1))  # of the returns and the lengths
    np.testing.assert_allclose(*outcomes, rtol=0.03, atol=15)  # about twice the error of so few episodes


@pytest.mark.parametrize("name", [name for name in AGREED if name not in LANDERS])
def test_each_step_agrees_with_gymnasiums(name):
    reference = gymnasium.make(name)
    limit, env = reference.spec.max_episode_steps, reference.unwrapped
    env.reset(seed=0)
    worker = opened(name, AGREED[name][0], 3)
    envs, rng = worker.envs, np.random.default_rng(0)
    assert (envs.spaces.observations.space, envs.spaces.actions.space) == (env.observation_space, env.action_space)
    (before,), lengths, endings = envs.first, np.zeros(3, int), 0
    for _ in range(limit + 5):
        actions = (
            worker.model.policy((torch.from_numpy(before),))
            .sample(worker.model.head.noise(rng, (3,)))
            .numpy(force=True)
        )
        # Random play meets no speed limit, wall or goal. Pushing all the way along the last velocity does.
        least, most = (0, env.action_space.n - 1) if actions.dtype.kind == "i" else (-1, 1)
        actions[0] = most if before[0, -1] > 0 else least
        step = envs.step(actions)
        lengths += step.valid
        for copy in np.flatnonzero(step.valid):
            if name == "Hopper-v5" and np.abs(before[copy, 5:]).max() >= 10:
                continue  # its observation clips the velocities, and so hides the state
            put_in_state(env, name, before[copy].astype(float))
            observation, reward, terminated, _, _ = env.step(envs.spaces.actions.split(actions)[copy])
            np.testing.assert_allclose(step.observations[0][copy], observation, atol=1e-3)
            assert step.rewards[copy] == pytest.approx(reward, abs=1e-3)
            assert (step.terminated[copy], step.truncated[copy]) == (
                terminated,
                lengths[copy] == limit and not terminated,
            )
        ended = step.terminated | step.truncated
        (before,), endings, lengths[ended] = step.observations, endings + ended.sum(), 0
    assert endings >= 2


@pytest.mark.parametrize("name", AGREED)
def test_first_states_agree_with_gymnasiums(name):
    env = gymnasium.make(name)
    (found,), expected = opened(name, AGREED[name][0], 300).envs.first, [env.reset(seed=n)[0] for n in range(3000)]
    spread = np.std(expected, 0)
    assert np.all(np.abs(found.mean(0) - np.mean(expected, 0)) <= 0.25 * spread + 1e-6)
    assert np.all(np.abs(found.std(0) - spread) <= 0.2 * spread + 1e-6)


def test_a_balanced_pole_is_truncated_at_500():
    envs = opened("CartPole-v1", "vector", 1).envs
    (x,) = envs.first
    for number in range(1, 501):
        step = envs.step((x @ [[0.1], [0.5], [3], [1]] > 0).astype(int))
        (x,) = step.observations
        assert (step.terminated[0], step.truncated[0]) == (False, number == 500)
    np.testing.assert_array_equal(step.finals[0], x)


@pytest.mark.parametrize("game", ["Breakout", "SpaceInvaders"])
def test_ale_agrees_with_gymnasium_through_a_whole_game(game, monkeypatch):
    """With no random start and no sticky actions, the frames and the raw score are equal, over all the lives."""
    import ale_py

    monkeypatch.setattr(ale_py, "AtariVectorEnv", functools.partial(ale_py.AtariVectorEnv, noop_max=0))
    preprocessing = functools.partial(gymnasium.wrappers.AtariPreprocessing, noop_max=0)
    monkeypatch.setattr(gymnasium.wrappers, "AtariPreprocessing", preprocessing)
    unsticky = {"env_kwargs": {"repeat_action_probability": 0.0}}
    fast, plain = (opened(f"ALE/{game}-v5", backend, 1, **unsticky).envs for backend in ("ale", "gymnasium"))
    np.testing.assert_array_equal(fast.first, plain.first)
    rng, rewards = np.random.default_rng(0), []
    while True:
        actions = rng.integers(4, size=(1, 1))
        one, other = fast.step(actions), plain.step(actions)
        assert (one.rewards, one.terminated) == (other.rewards, other.terminated)
        rewards.append(one.rewards[0])
        if one.terminated[0]:
            break
        np.testing.assert_array_equal(one.observations, other.observations)
    assert other.infos[0]["lives"] == 0
    assert game == "Breakout" or max(rewards) > 1


@pytest.mark.parametrize("backend", ["vector", "envpool"])
def test_a_filler_step_is_in_no_count(train, backend):
    run = train("a2c", "CartPole-v1", env_backend=backend, envs_per_worker=2, rollout=1, actor_lr=0, steps=600)
    episodes = episodes_of(run)
    assert len(episodes) > 5
    assert all(float(row["return"]) == int(row["length"]) for row in episodes)
    assert run.summary["reward_per_step"] == 1


def test_a_filler_step_is_in_no_loss():
    worker = opened("CartPole-v1", "vector", 3, rollout=60)
    rollout, _ = worker.collector.collect(1.0)
    filler, losses = ~rollout.valid, []
    assert filler.any()
    for _ in range(2):
        (phase,) = worker.algorithm.losses(worker.model, Batch.of(rollout, 0.99, 1.0), None)
        losses.append(phase.loss.item())
        rollout.observations[0][filler], rollout.rewards[filler] = 3, 100
        rollout.actions[filler] = 1 - rollout.actions[filler]
    assert losses[0] == losses[1]


@pytest.mark.parametrize(
    ("env", "options", "backend"),
    [
        ("CartPole-v1", {"envs_per_worker": 16}, "vector"),
        ("CartPole-v1", {"envs_per_worker": 2}, "gymnasium"),
        ("CartPole-v1", {"envs_per_worker": 16, "env_kwargs": {"sutton_barto_reward": True}}, "gymnasium"),
        ("CartPole-v1", {"envs_per_worker": 16, "rollout": "episode"}, "gymnasium"),
        ("Hopper-v5", {}, "envpool"),
        ("BipedalWalker-v3", {}, "gymnasium"),
        ("Pendulum-v1", {}, "gymnasium"),
        ("ALE/Pong-v5", {}, "ale"),
        ("ALE/Pong-v5", {"wrappers": ["gymnasium.wrappers:RecordEpisodeStatistics"]}, "gymnasium"),
    ],
)
def test_auto(env, options, backend):
    assert Request({}, {"env": env, **options}).config.env_backend == backend


def test_a_backend_that_cannot_do_what_is_asked(train):
    with pytest.raises(distac.InputError, match="has no version of Acrobot-v1"):
        train("a3c", "Acrobot-v1", env_backend="vector")
