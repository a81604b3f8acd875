"""What each actor asks of Ray, and how many workers a cluster has room for."""

import math
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distac.config import Config


def needs_of_worker(config: Config, own: bool) -> dict[str, float]:
    """A Ray that distac starts is sized to hold the workers, so there only a GPU is worth reserving."""
    if own:
        return {"CPU": 1} | {name: amount for name, amount in config.worker_resources.items() if name == "GPU"}
    return {"CPU": config.cpus_per_worker} | config.worker_resources


def remote(actor: Any, needs: dict[str, float], node: str | None = None, **options: Any) -> Any:
    """A class or function, to run on this node or, with none, wherever spreads the load."""
    custom = dict(needs)
    options |= {
        "num_cpus": custom.pop("CPU", 0),
        "num_gpus": custom.pop("GPU", 0),
        "memory": custom.pop("memory", None),
    }
    strategy = NodeAffinitySchedulingStrategy(node, soft=False) if node else "SPREAD"
    options |= {"resources": custom, "scheduling_strategy": strategy, "enable_task_events": False}
    return ray.remote(**options)(actor)


def room_for(needs: dict[str, float]) -> int:
    """How many such actors the live nodes would hold, if nothing else ran there."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return sum(min(math.floor(node.get(name, 0) / amount + 1e-6) for name, amount in needs.items()) for node in nodes)


def shortfall(needs: dict[str, float]) -> str:
    total, free = ray.cluster_resources(), ray.available_resources()
    return "; ".join(
        f"{amount:g} {name} (the cluster has {total.get(name, 0):g}, with {free.get(name, 0):g} free)"
        for name, amount in needs.items()
    )
