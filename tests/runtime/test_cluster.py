"""Real Ray nodes on hosts of their own, started by the commands of docker/compose.yaml."""

import json
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import distac
from distac.runs.curves import read_table
from distac.runs.folder import read_failures
from distac.runtime import ray_start
from tests.conftest import ROOT, python
from tests.hosts import QUICK_TO_NOTICE, Hosts, compose_command, obstacle, wait_until

ONLY_ON_THE_DRIVER = """
import socket
from tests.toys import Cue

class Far(Cue):
    def info(self):
        return {"host": int(socket.gethostname()[-1])}
"""


def test_a_run_takes_in_a_late_node_outlives_a_cut_off_one_and_is_resumed(tmp_path):
    if reason := obstacle():
        pytest.skip(reason)
    code, run = tmp_path / "code", tmp_path / "run"
    code.mkdir()
    (code / "far.py").write_text(ONLY_ON_THE_DRIVER)
    options = f"--out {run} --log-info host --delay 0.002 --rollout 4 --checkpoint-every 1"

    def hosts_of_latest_episodes():
        return set(read_table(run / "episodes.csv").get("info/host", [])[-40:])

    def until(condition):
        wait_until(condition, explain=lambda: "\n".join(hosts.output(name) for name in ("head", "node1", "train")))

    def job(budget):
        command = compose_command("train", ALGO="a2c", ENV_ID="far:Far", WORKERS=2, OPTIONS=f"{options} {budget}")
        return hosts.start("train", command, cwd=code)

    with Hosts(["head", "train", "node1", "node2"]) as hosts:
        hosts.start("head", compose_command("head"), **QUICK_TO_NOTICE)
        hosts.start("node1", compose_command("worker"), hide=tmp_path)
        first = job("--steps 1e9")
        until(lambda: hosts_of_latest_episodes() == {1})
        until(lambda: "Waiting for room for 1 of 2 workers" in hosts.output("train"))

        hosts.start("node2", compose_command("worker"), hide=tmp_path)
        until(lambda: hosts_of_latest_episodes() == {1, 2})
        hosts.plug("node2", False)
        until(lambda: read_failures(run) and hosts_of_latest_episodes() == {1})
        assert [failure["cause"][-16:] for failure in read_failures(run)] == ["s node was lost."]

        first.kill()
        first.wait()
        steps = len(read_table(run / "episodes.csv")["episode"]) + 200
        assert job(f"--steps {steps}").wait(120) == 0, hosts.output("train")

    summary = json.loads((run / "summary.json").read_text())
    assert (summary["outcome"], summary["worker_restarts"], summary["mean_return"] > 0.9) == ("finished", 1, True)
    assert read_table(run / "episodes.csv")["episode"].tolist() == list(range(1, summary["steps"] + 1))


def test_workers_spread_over_the_nodes_that_have_their_resources_and_move_when_one_is_lost(tmp_path):
    """This needs no right to make hosts. Where there is one, it is put on a host all the same."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    safe = {"HOME": str(tmp_path), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    safe |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32), **QUICK_TO_NOTICE}
    script = ROOT / "tests/runtime/several_nodes.py"
    if obstacle():
        with tempfile.TemporaryDirectory() as own:  # or Ray would leave a note that makes other programs join it
            python(script, RAY_TMPDIR=own, **safe)
        return
    with Hosts(["alone"]) as hosts:
        assert hosts.start("alone", [sys.executable, script], **safe).wait(180) == 0, hosts.output("alone")


@pytest.mark.skipif(not Path("/bin/sh").exists(), reason="needs a POSIX shell")
def test_no_node_starts_without_a_token():
    done = subprocess.run([ROOT / "docker/node.sh", "head", "head"], env={"PATH": ""}, capture_output=True, text=True)
    assert done.returncode
    assert "RAY_AUTH_TOKEN: is not set" in done.stderr


def test_an_address_with_no_cluster_is_refused_in_the_stated_time(monkeypatch):
    monkeypatch.setattr(ray_start, "HEAD_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(distac.InputError, match="No Ray cluster answered"):
            ray_start._await_head(f"127.0.0.1:{deaf.getsockname()[1]}")
