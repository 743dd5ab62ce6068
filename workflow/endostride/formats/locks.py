"""Locks that the system frees when their process dies, however it dies.

They are POSIX record locks: these work over NFS, and forked loader workers do not inherit them.
"""

import errno
import fcntl
import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from endostride.errors import StudyError

log = logging.getLogger(__name__)
RUN_LOCK = "lock"


def try_lock(path: Path, shared: bool = False) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if another process has it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.lockf(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            os.close(descriptor)
            return None
        log.warning("%s cannot be locked on this file system: %s", path, error.strerror)
    return descriptor


def is_locked(path: Path) -> bool:
    """By another process."""
    if not path.exists():
        return False
    descriptor = try_lock(path)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


def is_live(folder: Path) -> bool:
    """Whether another process is working in `folder`."""
    return is_locked(folder / RUN_LOCK)


@contextmanager
def owning(folder: Path, patience: float = 2.0) -> Iterator[None]:
    """Waits `patience` seconds, since a look at the status takes the lock for a moment."""
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + patience
    while (descriptor := try_lock(folder / RUN_LOCK)) is None:
        if time.monotonic() > deadline:
            raise StudyError(
                f"{folder} is in use by {(folder / RUN_LOCK).read_text() or 'another process'}. "
                "Let it finish or cancel it, then start again: its work is kept."
            )
        time.sleep(0.1)
    owner = f"process {os.getpid()} on {socket.gethostname()}"
    if job := os.environ.get("SLURM_JOB_ID"):
        owner += f" (Slurm job {job})"
    try:
        os.ftruncate(descriptor, 0)
        os.write(descriptor, owner.encode())
        yield
    finally:
        os.close(descriptor)
