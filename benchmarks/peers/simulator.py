"""The limit: EnvPool alone, on random actions, with half of the copies in each of two processes."""

import multiprocessing
import time

import envpool
import numpy as np
from timing import WORK, report


def rate(count):
    pool = envpool.make_gymnasium(WORK.env, num_envs=count, num_threads=1)
    actions = np.array([[pool.action_space.sample() for _ in range(count)] for _ in range(500)])
    pool.reset()
    began, steps, ended = time.perf_counter(), 0, 0
    for call in range(10**9):
        steps += count - ended  # the call after an episode's end only resets that copy
        _, _, terminated, truncated, _ = pool.step(actions[call % len(actions)])
        ended = int(np.count_nonzero(terminated | truncated))
        if (seconds := time.perf_counter() - began) > WORK.seconds:
            return steps / seconds


if __name__ == "__main__":
    with multiprocessing.Pool(2) as processes:
        report(steps_per_second=sum(processes.map(rate, [WORK.copies // 2] * 2, 1)))
