"""Test hosts: network namespaces on a switch of their own, with no way out. Each command is like a container."""

import contextlib
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distac.config import parse_yaml

ROOT = Path(__file__).parent.parent
QUICK_TO_NOTICE = {  # a node that is cut off, in about 10 s and not 60
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "3",
}


def obstacle():
    """Why this user cannot make hosts here, or None."""
    if missing := [tool for tool in ("ip", "unshare") if not shutil.which(tool)]:
        return f"test hosts need Linux's {' and '.join(missing)}"
    try:
        with Hosts(["probe"]) as hosts:
            return "this user may not make process namespaces" if hosts.start("probe", ["true"]).wait() else None
    except subprocess.CalledProcessError as error:
        return f"this user may not make network namespaces: {error.stderr.strip()}"


def compose_command(service, **variables):
    """The very command of docker/compose.yaml, with its variables filled in."""
    command = parse_yaml((ROOT / "docker/compose.yaml").read_bytes(), "compose.yaml")["services"][service]["command"]
    return shlex.split(re.sub(r"\$\{(\w+):-(.*?)\}", lambda found: str(variables.get(found[1], found[2])), command))


def wait_until(condition, seconds=90, explain=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited for {seconds} s\n{explain()}"
        time.sleep(0.1)
    return result


class Hosts(contextlib.ExitStack):
    def __init__(self, names):
        super().__init__()
        self.names, self.prefix, self.token = names, f"distac{secrets.token_hex(3)}", secrets.token_hex(32)

    def __enter__(self):
        with contextlib.ExitStack() as made:
            self.folder = Path(made.enter_context(tempfile.TemporaryDirectory(prefix="h", dir="/tmp")))
            for name in ("switch", *self.names):
                self._ip(None, f"netns add {self.prefix}{name}")
                made.callback(self._ip, None, f"netns delete {self.prefix}{name}")
            self._ip("switch", "link add name hub up type bridge")
            lines = ["127.0.0.1 localhost"]
            for number, name in enumerate(self.names, 1):
                self._ip(
                    "switch", f"link add name to{name} up master hub type veth peer eth0 netns {self.prefix}{name}"
                )
                for command in (f"address add 10.77.0.{number}/24 dev eth0", "link set eth0 up", "link set lo up"):
                    self._ip(name, command)
                lines.append(f"10.77.0.{number} {name}")
                (self.folder / name).mkdir()
            (self.folder / "tmp").mkdir()
            (self.folder / "hosts").write_text("\n".join(lines) + "\n")
            self.push(made.pop_all())
        return self

    def start(self, name, command, hide=None, cwd=None, **variables):
        """Killing the process that this returns ends all that the command started. `hide` is a folder that it lacks."""
        own = self.folder / name
        prepare = f"hostname {name} && mount --bind {self.folder}/hosts /etc/hosts && mount -t tmpfs none /dev/shm"
        prepare += f" && mount --bind {own} {self.folder}/tmp"  # every node uses the path that the head chose
        prepare += f" && mount -t tmpfs none {shlex.quote(str(hide))}" if hide else ""
        isolate = ["unshare", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c"]
        path = os.pathsep.join([str(ROOT / "docker"), str(Path(sys.executable).parent), os.environ["PATH"]])
        usual = {"PATH": path, "HOME": str(own), "TMPDIR": str(own), "PYTHONPATH": str(ROOT)}
        with (own / "output").open("a") as output:
            process = subprocess.Popen(
                ["ip", "netns", "exec", self.prefix + name, *isolate, f'{prepare} && "$@"', "sh", *map(str, command)],
                env=usual | {"RAY_AUTH_TOKEN": self.token, "RAY_TMPDIR": f"{self.folder}/tmp"} | variables,
                cwd=cwd or own,
                stdout=output,
                stderr=output,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def output(self, name):
        return (self.folder / name / "output").read_text()

    def plug(self, name, connected):
        self._ip("switch", f"link set to{name} {'master hub' if connected else 'nomaster'}")

    def _ip(self, name, command):
        inside = ["-netns", self.prefix + name] if name else []
        subprocess.run(["ip", *inside, *command.split()], check=True, capture_output=True, text=True)
