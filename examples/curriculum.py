"""A curriculum: the callback moves the goal further away whenever the agent has learned to reach it."""

from custom_environment import Corridor

import distac

LENGTH = 12


class GrowingCorridor(Corridor):
    def __init__(self):
        super().__init__(LENGTH)
        self.reach = 1

    def set_reach(self, reach):
        self.reach = reach

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.position + self.np_random.choice([-self.reach, self.reach])
        if not 0 <= self.goal < LENGTH:
            self.goal = 2 * self.position - self.goal
        return self.observe(), {}

    def step(self, action):
        observation, reward, arrived, truncated, _ = super().step(action)
        return observation, reward, arrived, truncated, {"reach": self.reach, "detour": self.steps - self.reach}


class Teacher:
    reach = 1

    def __call__(self, progress):
        metrics = progress.metrics
        if metrics.get("info/reach") == self.reach and metrics["info/detour"] < 0.5:
            if self.reach == LENGTH // 2:
                progress.stop()
            else:
                self.reach += 1
                progress.call_envs("set_reach", self.reach)


if __name__ == "__main__":
    teacher = Teacher()
    distac.train("a3c", GrowingCorridor, callback=teacher, log_info=["reach", "detour"], steps=200_000)
    print("score:", teacher.reach)
