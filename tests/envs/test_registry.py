import gymnasium
import pytest

import distac

FAMILIES = tuple(f"gymnasium.envs.{family}" for family in ("classic_control", "toy_text", "box2d", "mujoco"))
# The MuJoCo -v2 and -v3 ids are only stubs, which say that they have moved to another package.
IDS = [spec.id for spec in gymnasium.registry.values() if str(spec.entry_point).startswith(FAMILIES)]
IDS.remove("Pusher-v4")  # Gymnasium refuses to make it on MuJoCo 3 and later


@pytest.mark.filterwarnings("ignore:.*out of date", "ignore:.*unfinished")
@pytest.mark.parametrize("name", [*IDS, "ALE/Pong-v5", "ALE/Breakout-v5", "ALE/Seaquest-v5"])
def test_trains_saves_loads_and_evaluates(train, name):
    run = train("a3c", name, workers=1, envs_per_worker=4, rollout=3, steps=36)
    assert run.summary["updates"] >= 3
    agent, env = distac.load(run.path), distac.make_env(run.path)
    observation, info = env.reset(seed=0)
    assert agent.act(observation, mask=info.get("action_mask")) in env.action_space
    result = distac.evaluate(agent, episodes=2, max_steps=3)
    assert len(result.returns) == 2
    assert all(1 <= length <= 3 for length in result.lengths)
    env.close()


def test_taxi_learns_with_its_mask(train):
    run = train("a3c", "Taxi-v4", steps=300_000)
    assert distac.evaluate(run.path, episodes=50, deterministic=False).mean_return > 0
