"""Snakemake's events, as progress that a person can follow. It is a logger plug-in of Snakemake."""

import os
import re
import time
from contextlib import suppress
from itertools import groupby
from logging import WARNING, LogRecord
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.markdown import Markdown
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from endostride.cli.pace import Pace
from endostride.errors import StudyError
from endostride.formats.logs import failure_in, warnings_in
from endostride.formats.training_status import PROGRESS, TrainingStatus
from endostride.jobs import paths
from endostride.progress import clock, duration
from endostride.running.roster import STAGE_OF, Listed, Roster

_MOST_SHOWN = 10
_ECHOES_OF_A_FAILURE = re.compile(
    "Exiting because a job|At least one job did not|CalledProcessError|Error in (rule|group)"
)
_WORTH_SHOWING = re.compile("Terminating|Will exit after")


def register(folder: Path) -> str:
    """Returns the name to give to --logger. `folder` is the study's."""
    plugin: Any = ModuleType(name := "endostride")
    place = {"folder": folder.resolve(), "origin": Path.cwd()}
    plugin.LogHandler = type("LogHandler", (Display,), place)
    LoggerPluginRegistry().register_plugin(name, plugin)
    return name


def show_results(text: str) -> None:
    """On a terminal, Markdown's tables are drawn, so that their cells fold and not their lines."""
    console = Console()
    for is_table, lines in groupby(text.splitlines(), lambda line: line.startswith("|")):
        part = "\n".join(lines)
        if is_table and console.is_terminal:
            console.print(Markdown(part))
        else:
            print(part)


class Display(LogHandlerBase):
    """On a terminal: the running jobs, and a line for each stage. Else a line for each job."""

    writes_to_stream = has_filter = True
    writes_to_file = has_formatter = needs_rulegraph = False
    folder: Path
    origin: Path
    """The working directory of the user, which Snakemake leaves."""

    def __post_init__(self) -> None:
        self._console, self._guard = Console(stderr=True, soft_wrap=True), RLock()
        self._pace, self._by_id, self._said = Pace(()), dict[int, Listed](), set[str]()
        self._failed: set[Listed] = set()
        self._live: Live | None = None

    def emit(self, record: LogRecord) -> None:
        event, more = getattr(record, "event", None), vars(record)
        if event == LogEvent.RUN_INFO:
            self._begin()
        elif event == LogEvent.JOB_INFO:
            if job := self._pace.open.get(next(iter(more["log"]), "")):
                with self._guard:
                    self._by_id[more["jobid"]] = job
                    self._pace.start(job, record.created)
        elif event == LogEvent.JOB_FINISHED:
            if job := self._by_id.get(more["job_id"]):
                self._finish(job, record.created)
        elif event == LogEvent.JOB_ERROR and (job := self._by_id.get(more["jobid"])):
            self._fail(job, more.get("rule_msg"))
        elif record.levelno >= WARNING or _WORTH_SHOWING.match(record.getMessage()):
            text = self.format(record)
            if not (_ECHOES_OF_A_FAILURE.search(text) and self._by_id):
                self._say_once(text.strip())

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(Text(text, style))

    def _say_once(self, text: str, style: str = "") -> None:
        if text and text not in self._said:
            self._said.add(text)
            self._say(text, style)

    def _begin(self) -> None:
        started = (self.folder / paths.JOBS).glob("*.started")
        files = [self.folder / paths.roster(each.stem, each.read_text()) for each in started]
        rosters = [Roster.read(file) for file in files if file.exists()]
        ours = [roster for roster in rosters if roster.process == os.getpid()]
        self._said |= {f"Warning: {each}" for roster in ours for each in roster.warnings}
        self._pace = Pace(job for roster in ours for job in roster.jobs if job.together)
        self._say(f"{self._pace.total} job(s) to run. Each has a log in {self._shown('logs')}.")
        if self._console.is_terminal:
            self._live = Live(
                get_renderable=self._picture,
                console=self._console,
                refresh_per_second=1,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()

    def _shown(self, path: str) -> str:
        return os.path.relpath(self.folder / path, self.origin)

    def _finish(self, job: Listed, now: float) -> None:
        with self._guard:
            took, stage = self._pace.finish(job, now), STAGE_OF[job.rule]
            self._failed.discard(job)
        if not self._live:
            self._say(f"{self._count()} {job.title}, {clock(took)}{self._left(now)}")
        elif all(STAGE_OF[each.rule] != stage for each in self._pace.open.values()):
            self._say(f"{self._count()} {stage}: done")
        for warning in warnings_in(self.folder / job.log):
            self._say_once(f"Warning: {warning}", "yellow")

    def _fail(self, job: Listed, told: str | None) -> None:
        with self._guard:
            self._pace.running.pop(job, None)
            self._failed.add(job)
        if (self.folder / job.output).exists() and not failure_in(self.folder / job.log):
            return  # Another job of its group has failed.
        cause = failure_in(self.folder / job.log) or told
        cause = cause or "It was ended from outside, perhaps for lack of memory or time."
        if cause in self._said:
            self._say_once(f"Failed alike: {job.title}\nLog: {self._shown(job.log)}", "red")
        else:
            self._said |= {cause, f"Failed alike: {job.title}\nLog: {self._shown(job.log)}"}
            self._say(f"Failed: {job.title}\n{cause}\nLog: {self._shown(job.log)}", "red")

    def _count(self) -> str:
        return f"[{self._pace.done:{len(str(self._pace.total))}}/{self._pace.total}]"

    def _training(self) -> dict[Listed, TrainingStatus]:
        found = {}
        for job, start in self._pace.running.items():
            file = self.folder / job.output.with_name(PROGRESS)
            with suppress(OSError, StudyError):
                if job.rule == "pretrain" and file.stat().st_mtime > start:
                    found[job] = TrainingStatus.read(file)
        return found

    def _left(self, now: float) -> str:
        with self._guard:
            told = {job: each.seconds_left for job, each in self._training().items()}
            left = self._pace.seconds_left(now, told)
        return f"; about {duration(left)} left" if self._pace.open and not self._failed else ""

    def _picture(self) -> Group:
        now, overall, jobs = time.time(), Table.grid(padding=(0, 1)), Table.grid(padding=(0, 2))
        with self._guard:
            pace, training = self._pace, self._training()
            for job, start in list(pace.running.items())[:_MOST_SHOWN]:
                step = f"step {at.step:,} of {at.steps:,}" if (at := training.get(job)) else ""
                jobs.add_row(Text(f"  {job.title}"), clock(now - start), step)
            if (more := len(pace.running) - _MOST_SHOWN) > 0:
                jobs.add_row(f"  and {more} more")
            counted = f"{pace.done} of {pace.total} jobs{self._left(now)}"
            overall.add_row(ProgressBar(pace.total, pace.done, width=30), counted)
        return Group(overall, jobs)

    def close(self) -> None:
        if self._live:
            self._live.stop()
        if self._pace.open:
            self._say_once(
                f"Stopped with {len(self._pace.open)} of {self._pace.total} job(s) still to do. "
                "Finished work is kept, and the same command goes on from here."
            )
        super().close()
