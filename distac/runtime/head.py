"""The process that owns a Ray which distac starts:  python head.py FOLDER CPUS KEEP_LOGS

It starts Ray, writes its address to standard output, and waits for standard input to close. That happens however the
driver ends, `kill -9` included. It then ends every process below it, by id.
"""

import contextlib
import os
import shutil
import sys

import psutil
import ray
from ray._private.node import Node


def main(folder: str, cpus: str, keep_logs: str) -> None:
    driver = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Ray's processes must not write to the driver's pipe
    # The autoscaler, the dashboard's head and the log relay have nothing to do here, and each would import Ray again.
    for helper in ("monitor", "api_server", *([] if keep_logs else ["log_monitor"])):
        setattr(Node, f"start_{helper}", lambda *_, **__: None)
    try:
        ray.init(address="local", num_cpus=int(cpus), include_dashboard=False, log_to_driver=False, _temp_dir=folder)
        print(ray.get_runtime_context().gcs_address, file=driver, flush=True)
        sys.stdin.read()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        end_descendants()
        if not keep_logs:
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # Ray's own shutdown would wait for processes that are gone


def end_descendants() -> None:
    """Freeze them all first: a process whose parent dies can no longer be found, and a live one may start more."""
    found: set[psutil.Process] = set()
    while new := set(psutil.Process().children(recursive=True)) - found:
        found |= new
        for process in new:
            with contextlib.suppress(psutil.Error):
                process.suspend()
    for process in found:
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(psutil.Process().children(), timeout=5)


if __name__ == "__main__":
    main(*sys.argv[1:])
