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
"""The name of the file that a process locks in the folder that it works in."""
_RETRY_SECONDS = 0.1


def try_lock(path: Path, shared: bool = False) -> int | None:
    """Returns a descriptor that holds the lock until closed, or None if another process has it.

    On a file system without locks, it logs a warning and returns a descriptor all the same.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.lockf(descriptor, mode | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            os.close(descriptor)
            return None
        log.warning("%s cannot be locked on this file system: %s", path, error.strerror)
    return descriptor


def is_locked(path: Path) -> bool:
    """Tells whether another process holds a lock on `path`."""
    if not path.exists():
        return False
    descriptor = try_lock(path)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


def is_live(folder: Path) -> bool:
    """Tells whether another process is working in `folder`."""
    return is_locked(folder / RUN_LOCK)


@contextmanager
def owning(folder: Path, patience: float = 2.0) -> Iterator[None]:
    """Holds the lock of `folder` during the block, or raises an error that names its holder.

    It waits up to `patience` seconds, since a look at the status takes the lock for a moment.
    """
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + patience
    while (descriptor := try_lock(folder / RUN_LOCK)) is None:
        if time.monotonic() > deadline:
            holder = (folder / RUN_LOCK).read_text() or "another process"
            raise StudyError(
                f"{folder} is in use by {holder}. "
                "Let it finish or cancel it, then start again: its work is kept."
            )
        time.sleep(_RETRY_SECONDS)
    owner = f"process {os.getpid()} on {socket.gethostname()}"
    if job := os.environ.get("SLURM_JOB_ID"):
        owner += f" (Slurm job {job})"
    try:
        os.ftruncate(descriptor, 0)
        os.write(descriptor, owner.encode())
        yield
    finally:
        os.close(descriptor)
