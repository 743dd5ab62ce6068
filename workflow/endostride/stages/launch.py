"""Sets a job up before any numerical library is imported: threads, GPUs and processes."""

import ctypes
import logging
import os
import platform
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from uuid import uuid4

from endostride.formats.locks import try_lock
from endostride.jobs.gpus import visible_gpus

log = logging.getLogger(__name__)
# glibc's numbers for two options of mallopt.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_MIB = 1 << 20
_GIB = 1 << 30


@dataclass(frozen=True)
class Allocation:
    """The threads and GPUs that a job was given on each of its nodes, and the number of nodes."""

    threads: int = 1
    gpus: int = 0
    nodes: int = 1

    @property
    def processes(self) -> int:
        """Returns the number of processes on all nodes: one for each GPU, or else for each node."""
        return max(self.gpus, 1) * self.nodes

    @property
    def threads_per_process(self) -> int:
        """Returns each process's share of its node's threads, which is at least one."""
        return max(1, self.threads // max(self.gpus, 1))


def limit_threads(threads: int) -> None:
    """Limits the threads of the numerical libraries, which read this when they are imported."""
    for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = str(threads)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(threads)


def reuse_freed_memory() -> None:
    """Has glibc keep freed memory for reuse. With another C library it does nothing.

    By default glibc gives each large tensor back to the system, and every step then pays for the
    page faults of getting it again.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_TRIM_THRESHOLD, _GIB)
    # Up to glibc 2.34, more than 32 MB is refused. The threshold would then stay at 128 KB, since
    # the call above has stopped it from growing by itself.
    if not mallopt(_MMAP_THRESHOLD, _GIB):
        mallopt(_MMAP_THRESHOLD, 32 * _MIB)


def claim_gpus(allocation: Allocation) -> None:
    """Waits until enough GPUs are free of other jobs, and hides the rest from this one.

    The claim lasts as long as the process. Under Slurm the job's GPUs are already its own.
    """
    gpus = visible_gpus()
    if len(gpus) < allocation.gpus:
        return  # The stage says so, or runs on the CPU if it was told to.
    scope = f"endostride-gpus-{os.getuid()}-{os.environ.get('SLURM_JOB_ID', 'local')}"
    folder = Path(tempfile.gettempdir()) / scope
    folder.mkdir(exist_ok=True)
    held = _lock_gpus(folder, gpus, allocation.gpus)
    if held is None:
        log.info("Waiting for %d free GPU(s).", allocation.gpus)
    while held is None:
        time.sleep(1 + os.getpid() % 7 / 10)  # Uneven, so that two waiting jobs fall out of step.
        held = _lock_gpus(folder, gpus, allocation.gpus)
    for lock in held.values():
        os.set_inheritable(lock, True)  # So that the claim outlasts the handover to torchrun.
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(held)


def _lock_gpus(folder: Path, gpus: Sequence[str], count: int) -> dict[str, int] | None:
    """Locks `count` of the `gpus` by files in `folder`, and returns the file descriptors by GPU.

    If too few are free, it keeps none and returns None.
    """
    held: dict[str, int] = {}
    for gpu in gpus:
        if len(held) == count:
            break
        lock = try_lock(folder / gpu.replace("/", "-"))
        if lock:
            held[gpu] = lock
    if len(held) == count:
        return held
    for lock in held.values():
        os.close(lock)
    return None


def hand_over_to_torchrun(allocation: Allocation, folder: Path, arguments: list[str]) -> NoReturn:
    """Replaces this process with torchrun, which starts the job's processes with `arguments`.

    Signals then reach torchrun itself. The processes meet through files in `folder`, which needs no
    port and no head node's name.
    """
    meeting = folder.resolve() / f".rendezvous-{uuid4().hex}"
    os.environ["ENDOSTRIDE_RENDEZVOUS"] = f"file://{meeting}-workers"
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    # By default a process has 30 s after SIGTERM, too little to save a large model.
    # torch 2.11 has no setting for this, and the last regular checkpoint then counts.
    os.environ.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "110")
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        f"--nnodes={allocation.nodes}",
        f"--nproc-per-node={max(allocation.gpus, 1)}",
        "--rdzv-backend=c10d",
        "--rdzv-conf=store_type=file",
        f"--rdzv-endpoint={meeting}",
        "--module",
        "--",
        "endostride.stages",
        *arguments,
        "--member",
    ]
    if allocation.nodes == 1:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    else:
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)  # srun sets it for each node.
        on_every_node = [
            "srun",
            f"--nodes={allocation.nodes}",
            f"--ntasks={allocation.nodes}",
            "--ntasks-per-node=1",
            f"--cpus-per-task={allocation.threads}",
            "--kill-on-bad-exit",
        ]
        command = on_every_node + command
    os.execvp(command[0], command)
