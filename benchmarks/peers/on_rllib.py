"""RLlib's IMPALA."""

import ray
from ray.rllib.algorithms.impala import IMPALAConfig
from timing import WORK, Clock

ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)
runners = {"num_env_runners": 2, "num_envs_per_env_runner": WORK.copies // 2, "rollout_fragment_length": WORK.rollout}
impala = (
    IMPALAConfig()
    .environment(WORK.env)
    .env_runners(**runners, gym_env_vectorize_mode="vector_entry_point")
    .rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": False})
    .training(train_batch_size_per_learner=WORK.copies * WORK.rollout)
    .reporting(min_time_s_per_iteration=0.5)
    .build_algo()
)
clock, steps = Clock(), 0
while clock.running(steps):
    steps = impala.train().get("env_runners", {}).get("num_env_steps_sampled_lifetime", steps)
