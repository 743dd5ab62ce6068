"""Training jobs as processes of their own."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def running(job, *flags):
    log = f"logs/pretrain/{job.name}.log"
    command = [
        sys.executable,
        "-m",
        "endostride.stages",
        job.file,
        "--log",
        log,
        *flags,
    ]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def saved_step(job):
    return max((int(p.stem[4:]) for p in job.output.parent.glob("checkpoints/step*")), default=0)


def at_work_under(pid):
    """The descendants of a process that have not ended. A stopped parent collects none of them."""
    alive = []
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if child.status() != psutil.STATUS_ZOMBIE:
                alive.append(child)
    return alive
