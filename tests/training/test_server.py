import numpy as np
import pytest

import distac
from distac.runs.saved import read_snapshot
from distac.training.roster import Member
from tests import toys
from tests.parts import assemble, joined

PLAIN = {"normalize": False, "envs_per_worker": 2, "rollout": 3}


def first_contributions(server, workers):
    return [worker.contribute(joined(server, worker.number)) for worker in workers]


def weights(server):
    return server.learner.model.flat.weights.numpy().copy()


@pytest.mark.parametrize("options", [{"rollout": 9}, {"rollout": "episode"}, {"rollout": 9, "memory": "gru"}])
def test_the_averaged_gradient_is_that_of_the_joined_batch(options):
    gradients = []
    for ship in ("gradients", "rollouts"):
        _, server, workers = assemble("a2c", toys.Walk, workers=3, ship=ship, max_grad_norm=None, **PLAIN | options)
        contributions = first_contributions(server, workers)
        for contribution in contributions:
            server.receive(contribution)
        gradients.append(server.learner.model.flat.gradient.numpy())
    assert options["rollout"] != "episode" or len({each.tally.steps for each in contributions}) > 1
    assert np.abs(gradients[0]).max() > 0.1
    np.testing.assert_allclose(*gradients, atol=1e-5, rtol=1e-4)


def test_a_quorum_leaves_the_straggler_for_the_next_round():
    _, server, workers = assemble("a2c", toys.Walk, workers=3, quorum=2, **PLAIN)
    first, second, late = first_contributions(server, workers)
    assert server.receive(second) == {}
    replies = server.receive(first)
    assert {worker: reply.version for worker, reply in replies.items()} == {0: 1, 1: 1}
    assert server.receive(late) == {}
    assert server.receive(workers[0].contribute(replies[0])).keys() == {0, 2}
    totals = server.report().totals
    assert (totals["updates"], totals["max_lag"], totals["mean_lag"], totals["dropped_steps"]) == (2, 1, 0.25, 0)


def test_the_order_of_arrival_changes_nothing():
    results = []
    for order in ([0, 1, 2], [2, 0, 1]):
        _, server, workers = assemble("a2c", toys.Walk, workers=3, **PLAIN)
        contributions = first_contributions(server, workers)
        for worker in order:
            server.receive(contributions[worker])
        results.append(weights(server))
    np.testing.assert_array_equal(*results)


def test_a_repeated_message_is_applied_once():
    _, server, workers = assemble("a3c", toys.Walk, **PLAIN)
    (contribution,) = first_contributions(server, workers)
    first, second = server.receive(contribution)[0], server.receive(contribution)[0]
    assert (second.version, second.steps) == (1, 6)
    np.testing.assert_array_equal(first.weights, second.weights)


def test_a_round_goes_on_without_a_failed_worker_which_is_never_heard_again():
    _, server, workers = assemble("a2c", toys.Walk, workers=2, **PLAIN)
    alive, replaced = first_contributions(server, workers)
    assert server.receive(alive) == {}
    assert server.leave(1)[0].version == 1
    server.calls.append(b"a call")
    server.join(1, Member(incarnation=1))
    assert server.reply_to(1).calls == (b"a call",)
    assert server.receive(replaced) == server.receive(alive._replace(sequence=2)) == {}
    assert server.receive(replaced._replace(incarnation=1)).keys() == {0, 1}


def test_a_gradient_that_is_not_finite_never_reaches_the_weights():
    _, server, workers = assemble("a3c", toys.Walk, **PLAIN)
    (contribution,) = first_contributions(server, workers)
    contribution.gradient[3], before = np.nan, weights(server)
    server.receive(contribution)
    assert (server.version, server.ledger.bad_gradients) == (0, 1)
    with pytest.raises(distac.RunError, match="not finite"):
        for sequence in range(2, 200):
            server.receive(contribution._replace(sequence=sequence))
    np.testing.assert_array_equal(weights(server), before)


def run_ahead(server, worker, updates, reply=None):
    reply = reply or joined(server, worker.number)
    for _ in range(updates):
        reply = server.receive(worker.contribute(reply))[worker.number]
        server.work()
    return reply


@pytest.mark.parametrize(("env", "keep_endings"), [(toys.Toy, True), (toys.Cue, False)])
def test_a_stale_gradient_is_dropped_but_its_counts_are_kept(env, keep_endings):
    options = {"workers": 2, "max_lag": 2, "rollout": 4, "keep_endings": keep_endings}
    _, server, (quick, slow) = assemble("a3c", env, **options)
    reply = run_ahead(server, quick, 2)
    stale = slow.contribute(joined(server, 1))
    run_ahead(server, quick, 3, reply)
    before, steps = weights(server), server.ledger.steps
    assert not server.receive(stale)[1].again
    np.testing.assert_array_equal(weights(server), before)
    totals = server.report().totals
    assert (totals["dropped_steps"], totals["steps"], totals["max_lag"]) == (4, steps + 4, 0)
    assert server.statistics.steps == steps + 4


@pytest.mark.parametrize("algorithm", ["a3c", "impala"])
def test_an_ending_behind_a_slow_reset_is_still_learned(algorithm):
    """Worker 1 alone sees rewards, at its episodes' ends, and while it resets worker 0 runs past the bound."""

    def make(index):
        return toys.Cue() if index else toys.Cue(reward=0.0, cues=[toys.ZERO, toys.ZERO])

    _, server, (quick, slow) = assemble(algorithm, make, workers=2, max_lag=1, rollout=8)
    quick_reply, slow_reply = joined(server, 0), joined(server, 1)
    for _ in range(80):
        stale = slow.contribute(slow_reply)
        quick_reply = run_ahead(server, quick, 4, quick_reply)
        slow_reply = server.receive(stale)[1]
        server.work()
        if slow_reply.again:
            slow_reply = run_ahead(server, slow, 1, slow_reply)
    totals = server.report().totals
    assert totals["late_endings"] >= 79  # all but the first, which had no statistics
    assert totals["dropped_steps"] == 0
    assert totals["max_lag"] <= 1
    assert np.mean(slow.contribute(slow_reply).tally.episodes.returns) > 0.85


def test_the_statistics_count_every_observation_once(train):
    run = train("a3c", toys.Walk, workers=8, steps=2000)
    assert read_snapshot(run.path).statistics.steps == run.summary["steps"]
    assert run.summary["max_lag"] == 7


@pytest.mark.parametrize(("algorithm", "workers", "per_update"), [("a3c", 7, 6), ("a2c", 7, 42), ("impala", 3, 6)])
def test_a_step_budget_stops_within_one_update(train, algorithm, workers, per_update):
    summary = train(algorithm, toys.Walk, workers=workers, envs_per_worker=2, rollout=3, steps=1000).summary
    assert 1000 <= summary["steps"] < 1000 + per_update


def test_many_workers_first_rollouts_do_not_overrun_the_budget(train):
    assert train("a3c", toys.Walk, workers=12, rollout=300, steps=1000).summary["steps"] == 1200


def test_one_round_of_budget_makes_one_update(train):
    summary = train("a2c", toys.Walk, rollout=5, steps=10).summary
    assert (summary["steps"], summary["updates"], summary["gradient_steps"]) == (10, 1, 1)


def test_episode_rollouts_make_one_update_an_episode(train):
    summary = train("a2c", toys.Walk, workers=1, rollout="episode", episodes=30).summary
    assert (summary["episodes"], summary["updates"]) == (30, 30)


def test_linear_decay_shrinks_the_steps():
    _, server, (worker,) = assemble("a2c", toys.Walk, steps=600, lr_decay="linear", optimizer="rmsprop", **PLAIN)
    reply = run_ahead(server, worker, 99)
    before = weights(server)
    assert run_ahead(server, worker, 1, reply).stop
    assert 0 < np.abs(weights(server) - before).max() < 0.01 * 10 * server.config.critic_lr  # RMSprop's most is 10


@pytest.mark.parametrize(
    ("given", "shares"),
    [({}, [1, 1, 1, 0.4]), ({"lr_decay": "linear"}, [1, 0.5, 0.25, 0.1]), ({"lr_decay": "none"}, [1, 1, 1, 1])],
)
def test_the_rates_follow_the_budget(monkeypatch, given, shares):
    _, server, (worker,) = assemble("a2c", toys.Walk, steps=600, **PLAIN | given)
    optimizer, used = server.learner.optimizer, []
    step = optimizer.step
    monkeypatch.setattr(optimizer, "step", lambda groups, share: used.append(share) or step(groups, share))
    run_ahead(server, worker, 100)
    assert [used[percent] for percent in (0, 50, 75, 90)] == pytest.approx(shares)


@pytest.mark.parametrize(("workers", "quorum", "copies"), [(1, "all", 1), (3, "all", 2), (3, 1, 5)])
def test_updates_per_step_holds_whatever_the_workers(train, workers, quorum, copies):
    options = {"workers": workers, "quorum": quorum, "envs_per_worker": copies, "hidden": [8], "batch_size": 4}
    summary = train("dqn", toys.Walk, steps=500, learning_starts=100, updates_per_step=0.3, **options).summary
    assert summary["gradient_steps"] == int(0.3 * (summary["steps"] - 100))


def test_workers_that_ship_rollouts_get_only_the_actor():
    _, server, _ = assemble("sac", lambda: toys.Walk(continuous=True), hidden=[8])
    assert len(joined(server, 0).weights) == (2 * 8 + 8) + (8 * 2 + 2)


def test_overlap_is_exactly_one_round(train):
    assert train("ppo", toys.Walk, rollout=8, epochs=1, steps=200, overlap=True).summary["max_lag"] == 1
    assert train("ppo", toys.Walk, rollout=8, epochs=1, steps=200).summary["max_lag"] == 0
