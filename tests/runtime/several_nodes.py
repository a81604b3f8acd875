"""A script for test_cluster.py: runs on Ray's in-process cluster, which any user may start."""

import ray
from ray.cluster_utils import Cluster

import distac
from distac.runs.folder import read_failures
from tests.toys import Cue


class Placed(Cue):
    def __init__(self, licensed):
        super().__init__()
        assert ray.get_runtime_context().get_node_id() in licensed


def lose_a_node(progress):
    if len(nodes) == 2 and not read_failures(progress.path):
        assert progress._runtime.placement() == {"nodes": 2, "socket": 0, "ray": 2}
        cluster.remove_node(nodes.pop(), allow_graceful=False)
    elif progress._runtime.placement() == {"nodes": 1, "socket": 0, "ray": 2}:
        progress.stop()


if __name__ == "__main__":
    small = {"num_cpus": 2, "object_store_memory": 10**8}
    cluster = Cluster(initialize_head=True, head_node_args=small | {"include_dashboard": False})
    try:
        nodes = [cluster.add_node(resources={"licence": 2}, **small) for _ in range(2)]
        options = {"env_kwargs": {"licensed": [node.node_id for node in nodes]}, "worker_resources": {"licence": 1}}
        options |= {"workers": 2, "seconds": 90, "delay": 0.001, "address": cluster.address}
        summary = distac.train("a2c", Placed, callback=lose_a_node, **options).summary
        assert (summary["outcome"], summary["worker_restarts"]) == ("stopped", 1), summary
    finally:
        cluster.shutdown()
