"""The CPU time of whole commands, and of the jobs of a study."""

import os
import re
import subprocess
import sys
from collections import Counter

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Timed:
    """A Python command that runs in the background, with its output in `folder`."""

    def __init__(self, folder, *arguments, **variables):
        folder.mkdir(parents=True, exist_ok=True)
        self.output = folder / "output.txt"
        environment = os.environ | ONE_THREAD | {"SLURM_CONF": os.devnull} | variables
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        with self.output.open("w") as output:
            self._process = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=folder,
                env=environment,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def seconds(self):
        """Waits for its end, and returns the CPU time of the command and all that it started."""
        _, status, usage = os.wait4(self._process.pid, 0)
        self._process.returncode = os.waitstatus_to_exitcode(status)
        if self._process.returncode:
            raise SystemExit(self.output.read_text()[-3000:])
        return usage.ru_utime + usage.ru_stime


def seconds_by_rule(folder):
    """The CPU time that the logs of the study in `folder` tell of."""
    seconds = Counter()
    for log in (folder / "logs").rglob("*.log"):
        rule = log.relative_to(folder / "logs").parts[0].removesuffix(".log")
        seconds[rule] += sum(map(float, re.findall(r"([\d.]+) s of CPU time", log.read_text())))
    return seconds
