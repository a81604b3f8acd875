"""Sample Factory's APPO, making one pass over each batch, which is its nearest method to IMPALA."""

import tempfile

import gymnasium
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.train import make_runner
from timing import WORK, Clock


def make(name, *_, **__):
    return gymnasium.make(name)


class Timed(AlgoObserver):
    clock = Clock()

    def on_training_step(self, runner, _):
        if not self.clock.running(sum(runner.env_steps.values())):
            runner.cfg.train_for_env_steps = 0


if __name__ == "__main__":
    register_env(WORK.env, make)
    with tempfile.TemporaryDirectory() as folder:
        flags = f"""--env {WORK.env} --device cpu --num_workers 2 --worker_num_splits 1 --batched_sampling True
            --num_envs_per_worker {WORK.copies // 2} --rollout {WORK.rollout} --batch_size {WORK.copies * WORK.rollout}
            --use_rnn False --encoder_mlp_layers 64 64 --nonlinearity tanh --actor_critic_share_weights False
            --normalize_input False --normalize_returns False --decorrelate_envs_on_one_worker False"""
        flags = [*flags.split(), "--train_dir", folder]
        runner = make_runner(parse_full_cfg(parse_sf_args(flags)[0], flags))[1]
        runner.register_observer(Timed())
        runner.init()
        runner.run()
