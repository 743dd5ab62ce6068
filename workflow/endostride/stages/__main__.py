"""Runs one job: python -m endostride.stages JOB_FILE --log FILE ..."""

import argparse
import atexit
import gc
import logging
import os
import signal
import sys
import time
from pathlib import Path

from endostride.errors import StudyError
from endostride.formats.logs import CRASH, ONLY_TO_LOGS, open_log
from endostride.jobs.records import Job
from endostride.stages.launch import (
    Allocation,
    claim_gpus,
    hand_over_to_torchrun,
    limit_threads,
    reuse_freed_memory,
)
from endostride.stages.running import run_job

log = logging.getLogger("endostride")


_RULES_WITH_LARGE_TENSORS = ("pretrain", "embed", "finetune")
_PARTIAL_COLLECTIONS_PER_FULL_ONE = 1000


def main() -> int:
    """Sets the process up, runs the job, and returns the exit status. Errors go to the log."""
    _collect_garbage_less_often()
    arguments = _parser().parse_args()
    _start_logging(arguments.log, leads=not arguments.member or os.environ["RANK"] == "0")
    allocation = Allocation(arguments.threads, arguments.gpus, arguments.nodes)
    limit_threads(allocation.threads_per_process)
    # Unwinding removes a half-written file, which may hold a patient's frames.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        rule = Job.read(arguments.job).rule
        if rule in _RULES_WITH_LARGE_TENSORS:
            reuse_freed_memory()
        if allocation.gpus and not arguments.member:
            claim_gpus(allocation)
        if rule == "pretrain" and allocation.processes > 1 and not arguments.member:
            hand_over_to_torchrun(allocation, arguments.job.parent, sys.argv[1:])
        run_job(arguments.job, allocation)
        log.info("Finished, after %.1f s of CPU time.", time.process_time())
        return 0
    except StudyError as error:
        log.error("%s", error)
    except Exception:
        log.exception(CRASH)
    if arguments.member:  # An orderly exit would wait for the other processes.
        logging.shutdown()
        os._exit(1)
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", type=Path)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, default=0, help="on each node")
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--member", action="store_true", help="started by torchrun")
    return parser


def _collect_garbage_less_often() -> None:
    """Spares the full garbage collections while torch is imported, and those at exit.

    They free next to nothing, and take about 30 % of a short job's time. Young objects, such as the
    tensors of a step, are collected as often as ever.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _PARTIAL_COLLECTIONS_PER_FULL_ONE)
    atexit.register(gc.freeze)


def _start_logging(path: Path, leads: bool) -> None:
    """Logs to the file at `path`, and also to the terminal unless `ONLY_TO_LOGS` is set.

    The process writes to both itself, since a pipe through tee would die first on SIGTERM. Of a
    job's several processes, those that do not lead log only warnings and errors.
    """
    to_file = open_log(path)
    if ONLY_TO_LOGS in os.environ:
        assert to_file.stream
        for stream in (sys.stdout, sys.stderr):
            os.dup2(to_file.stream.fileno(), stream.fileno())  # Also what libraries print.
        logging.basicConfig(handlers=[to_file])
    else:
        job = path.with_suffix("").as_posix().removeprefix("logs/")
        to_terminal = logging.StreamHandler()
        to_terminal.setFormatter(logging.Formatter("%(job)s: %(message)s", defaults={"job": job}))
        logging.basicConfig(handlers=[to_file, to_terminal])
    logging.captureWarnings(True)
    log.setLevel(logging.INFO if leads else logging.WARNING)


if __name__ == "__main__":
    sys.exit(main())
