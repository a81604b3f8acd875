"""Whether memory and the run folder stay flat: two runs side by side, looked at each 10 s.

python benchmarks/soak.py [MINUTES]
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil
from common import DISTAC, print_row

RUNS = {
    "a3c on Ray calls": "a3c CartPole-v1 --link ray --delay 0.0001 --eval-every 50000",
    "dqn on the socket": "dqn CartPole-v1 --replay-size 10000 --delay 0.0005",
}
SETTLING_SECONDS = 120


def sizes(process, folder):
    found = {"the run folder, logs aside": 0}
    with contextlib.suppress(FileNotFoundError):
        files = [file for file in folder.rglob("*") if file.suffix in (".safetensors", ".json", ".yaml")]
        found["the run folder, logs aside"] = sum(file.stat().st_size for file in files)
    for each in (process, *process.children(True)):
        with contextlib.suppress(psutil.Error, IndexError):
            words = each.cmdline()
            name = (
                next((word for word in words if word.endswith(".py")), words[0]) if "python" in words[0] else words[0]
            )
            name = "driver" if each == process else Path(name).name
            memory = each.memory_info()  # less what is mapped from files, which the system takes back as it likes
            found[name.partition(".")[0], each.pid] = memory.rss - getattr(memory, "shared", 0)
    return found


seconds = 60 * float(sys.argv[1] if sys.argv[1:] else 20)
with tempfile.TemporaryDirectory() as top:
    common = ["--workers", "2", "--seconds", str(seconds), "--quiet", "--out"]
    runs = {
        name: psutil.Popen([*DISTAC, "train", *words.split(), *common, Path(top, name)]) for name, words in RUNS.items()
    }
    began, seen = time.monotonic(), defaultdict(lambda: defaultdict(list))
    time.sleep(SETTLING_SECONDS)
    while time.monotonic() < began + seconds:
        for name, process in runs.items():
            for what, size in sizes(process, Path(top, name)).items():
                seen[name][what].append(size / 2**20)
        time.sleep(10)

    print_row("run", "process", "MiB at 2 minutes", "MiB at the end", "growth")
    for name, process in runs.items():
        if status := process.wait():
            raise subprocess.CalledProcessError(status, name)
        for what, series in seen[name].items():
            label = what if isinstance(what, str) else what[0]
            print_row(name, label, f"{series[0]:.2f}", f"{series[-1]:.2f}", f"{series[-1] / series[0] - 1:+.1%}")
        summary = json.loads(Path(top, name, "summary.json").read_text())
        print(f"{name}: {summary['steps']:,} steps, {summary['updates']:,} updates")
