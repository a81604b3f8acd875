import codecs
import sys

import pytest
from gymnasium import spaces

import distac
from distac import machine
from distac.config import read_options
from distac.envs.interface import Spaces
from distac.presets import catalog
from distac.presets.resolve import Request
from tests import toys

CLEAN = (
    "algorithm: a2c\nenv: CartPole-v1\nactor_lr: 0.001\nsteps: 1000000\nhidden: [32, 16]\nnormalize: false\nseed: 1\n"
)


def from_file(tmp_path, content, **direct):
    (tmp_path / "options.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Request(read_options(tmp_path / "options.yaml"), direct).config


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", '"1000000"'),
        CLEAN.replace("actor_lr", "actor-lr"),
        CLEAN.replace("[32, 16]", "32 16"),
        CLEAN.replace("false", "no"),
        CLEAN.replace("normalize: false", "no-normalize: true"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(": ", ":\xa0"),
        CLEAN.replace(" [32, 16]", "\n\t- 32\n\t- 16"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
    ],
)
def test_a_config_file_as_people_type_it(tmp_path, content):
    config = from_file(tmp_path, content)
    assert config == from_file(tmp_path, CLEAN)
    assert (config.actor_lr, config.steps, config.hidden, config.normalize) == (0.001, 1_000_000, (32, 16), False)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("gama: 0.9", "no option --gama. Did you mean --gamma"),
        ("steps: 1.5", "--steps takes a whole number"),
        ("workers: true", "--workers takes a whole number"),
        ("gamma: .nan", "--gamma takes a number"),
        ("gamma: 0.9\ngamma: 0.8", "line 2.*duplicate key"),
        ("steps: 5\n  gamma: 1", "line 2"),
        ("hidden:", "--hidden takes a list"),
        ("- gamma", "must hold options"),
        ("gamma: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("env_kwargs: " + "[" * 5000, "limit"),
        ("a: &a [*a]", "limit"),
        ("k0: &k0 [1, 1]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)), "limit"),
        ("#" * 300_000, "limit"),
    ],
    ids=lambda each: each[:20],
)
def test_a_bad_config_file(tmp_path, content, words):
    with pytest.raises(distac.InputError, match=words):
        from_file(tmp_path, content)


def test_where_an_option_comes_from(tmp_path):
    tuned, plain = (Request({}, {"workers": 2, "preset": each}).config for each in (True, False))
    assert (tuned.target_return, plain.target_return) == (475, None)
    assert tuned.critic_lr != plain.critic_lr
    assert from_file(tmp_path, "critic_lr: 0.5").critic_lr == 0.5
    assert from_file(tmp_path, "critic_lr: 0.5", critic_lr=0.25).critic_lr == 0.25


def test_a_budget_drops_the_presets_budget_and_target():
    config = Request({}, {"episodes": 5}).config
    assert (config.steps, config.episodes, config.target_return) == (None, 5, None)


def test_defaults_follow_the_workers():
    few, many = (Request({}, {"workers": workers}).config for workers in (2, 16))
    assert many.max_lag == 8 * few.max_lag
    assert many.actor_lr < few.actor_lr
    assert many.workers * many.envs_per_worker == few.workers * few.envs_per_worker
    assert Request({}, {"workers": 16, "actor_lr": 0.01}).config.actor_lr == 0.01


@pytest.mark.parametrize("algorithm", ["a3c", "a2c", "ppo", "impala"])
def test_with_no_preset_more_workers_share_the_copies(algorithm):
    given = {"algorithm": algorithm, "env": "Pendulum-v1", "preset": False}
    copies = [Request({}, given | {"workers": workers}).config.envs_per_worker for workers in (1, 2, 4, 8, 16)]
    assert copies == [16, 16, 8, 4, 4]


def test_on_16_workers_a_round_of_continuous_actions_holds_no_more_steps_than_on_two():
    pendulum = Spaces.of(spaces.Box(-8, 8, (3,)), toys.UNIT)
    for workers in (2, 8, 16):
        config, _ = Request({}, {"env": "Pendulum-v1", "preset": False, "workers": workers}).resolve(pendulum)
        assert workers * config.envs_per_worker * config.rollout == 512


@pytest.mark.parametrize(
    ("algorithm", "env", "given", "share"),
    [
        ("a3c", "CartPole-v1", {"workers": 1, "envs_per_worker": 1}, 0.5),  # 32 steps an update, for 128
        ("a3c", "CartPole-v1", {"workers": 1}, 1),
        ("a3c", "CartPole-v1", {"workers": 16, "envs_per_worker": 1}, 0.125),  # the lag asks for more
        ("a3c", "CartPole-v1", {"workers": 8, "ship": "rollouts"}, 0.5),
        ("impala", "Pendulum-v1", {"workers": 32}, 0.25),
        ("a2c", "CartPole-v1", {"workers": 16}, 1),
        ("a2c", "LunarLander-v3", {"workers": 1, "envs_per_worker": 1}, 0.25),
        ("a2c", "LunarLander-v3", {"workers": 2, "rollout": 4}, 0.5),
        ("ppo", "LunarLander-v3", {"workers": 2, "envs_per_worker": 1}, 1),  # its minibatches are the same
    ],
)
def test_a_presets_rates_fall_with_lag_or_a_smaller_batch(algorithm, env, given, share):
    tuned, config = (
        Request({}, {"algorithm": algorithm, "env": env} | each).config for each in ({"workers": 2}, given)
    )
    assert (config.actor_lr, config.critic_lr) == pytest.approx((tuned.actor_lr * share, tuned.critic_lr * share))


def test_a_users_environment_gets_one_copy_and_a_longer_rollout():
    own, known = (Request({}, {"env": env, "workers": 2}).config for env in (toys.Walk, "Acrobot-v1"))
    assert (own.envs_per_worker, known.envs_per_worker) == (1, 16)
    assert own.rollout > known.rollout


@pytest.mark.parametrize("name", catalog.names())
def test_every_setting_of_a_preset_is_an_option(name):
    settings = catalog.find_method(name).settings
    groups = [settings.get(kind, {}) for kind in ("defaults", "discrete", "continuous", "images", "memory")]
    groups += [settings.get("many_workers", {})]
    for group in (*groups, *settings["environments"].values(), *catalog.packages().values()):
        options = {key: value for key, value in group.items() if key != "copies"}
        assert Request({}, {"algorithm": name, **options}).config.algorithm == name


@pytest.mark.parametrize("env", catalog.find_method("a2c").settings["environments"])
def test_a_preset_of_a2c_leaves_the_methods_like_it_what_they_are(env):
    assert Request({}, {"algorithm": "td-ac", "env": env}).resolve(None)[1].gae_lambda == 0
    assert Request({}, {"algorithm": "a3c", "env": env}).config.quorum == 1


@pytest.mark.parametrize(
    ("algorithm", "env", "options", "words"),
    [
        ("sac", toys.Walk, {}, "needs continuous actions.*Discrete.*can take it: a2c, a3c, dqn, impala, ppo,"),
        ("td3", lambda: toys.Aim(spaces.Box(0, float("inf"), (1,))), {}, "finite bounds"),
        ("dqn", toys.Aim, {}, "one discrete choice.*sac"),
        ("dqn", toys.Walk, {"memory": "lstm"}, "no --memory.*a2c, a3c, impala, ppo, reinforce, td-ac"),
        ("ppo", toys.Walk, {"ship": "gradients"}, "can ship gradients: a2c"),
        ("a2c", toys.Walk, {"overlap": True}, "can overlap: dqn, impala, ppo"),
        ("reinforce", toys.Walk, {"rollout": 5}, "--rollout episode"),
        ("a3c", toys.Walk, {"epochs": 3}, "option of ppo, but not of a3c"),
        ("a3c", toys.Walk, {"quorum": 3}, "more than the 2 workers"),
        ("a3c", toys.Walk, {"encoder": "nature"}, "is for images"),
        ("a3c", toys.Walk, {"env_kwargs": {"inplace": 1}}, "no argument inplace. Did you mean in_place"),
        ("a3c", toys.Faulty, {}, "needs the argument fault"),
        ("a3c", toys.Walk, {"rollout": 10**12}, r"Rollouts of .* need about [\d,.]+ GiB .* has [\d,.]+ GiB"),
        ("dqn", toys.Walk, {"replay_size": 10**13}, r"Replay of .* need about [\d,.]+ GiB"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(train, tmp_path, algorithm, env, options, words):
    with pytest.raises(distac.InputError, match=words):
        train(algorithm, env, **options)
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium.envs.box2d.lunar_lander", None)
    with pytest.raises(distac.InputError, match=r'pip install "\.\[box2d\]"'):
        Request({}, {"env": "LunarLander-v3"})


def test_auto_takes_a_gpu_only_for_large_networks_on_the_server():
    def device(algorithm, **options):
        return Request({}, {"algorithm": algorithm, **options}).config.device

    assert [device("ppo"), device("a2c", hidden=[512]), device("ppo", hidden=[512])] == ["cpu", "cpu", "auto"]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/jobs/one", {"jobs/cpu.max": "150000 100000", "jobs/one/cpu.max": "max 100000"}),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}),
    ],
)
def test_workers_default_to_the_cpu_quota(tmp_path, monkeypatch, membership, files):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert Request({}, {}).config.workers == 1
