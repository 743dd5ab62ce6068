"""Shows a run as progress that a person can follow, and then its results."""

import os
import sys
import time
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from threading import RLock

from rich.console import Console, Group
from rich.live import Live
from rich.markdown import Markdown
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from endostride.cli.pace import Pace
from endostride.errors import StudyError
from endostride.formats.logs import failure_in, warnings_in
from endostride.formats.training_status import PROGRESS, TrainingStatus
from endostride.jobs import paths
from endostride.jobs.records import FinalJob
from endostride.progress import clock, duration
from endostride.running.roster import STAGE_OF, Roster, RosterEntry

_MOST_SHOWN = 10


def _show_markdown(text: str, console: Console) -> None:
    """Prints Markdown. On a terminal its tables are drawn, so that cells fold and lines do not."""
    for is_table, lines in groupby(text.splitlines(), lambda line: line.startswith("|")):
        part = "\n".join(lines)
        if is_table and console.is_terminal:
            console.print(Markdown(part))
        else:
            print(part, file=console.file, flush=True)


class Display:
    """On a terminal, shows the running jobs and a line for each stage. Else a line for each job.

    It is a `Listener` of `running.adapter.events`. A job is known by its log file.
    """

    def __init__(self, folder: Path, user_folder: Path) -> None:
        """`folder` is the study's, and `user_folder` the one that paths are shown from."""
        self._folder = folder
        self._user_folder = user_folder
        self._console = Console(stderr=True, soft_wrap=True)
        self._results = Console(file=sys.stdout)  # While Snakemake runs, it is redirected.
        self._lock = RLock()  # The live picture is drawn by another thread.
        self._pace = Pace(())
        self._said: set[str] = set()
        self._failed: set[RosterEntry] = set()
        self._live: Live | None = None
        self._tables: list[str] = []
        """Each Table 1 that was printed while the run went on."""

    def run_began(self) -> None:
        """Reads the list of the jobs that this process is about to run."""
        rosters = []
        for started in (self._folder / paths.JOBS).glob("*.started"):
            file = self._folder / paths.roster(started.stem, started.read_text())
            if file.exists() and (roster := Roster.read(file)).process == os.getpid():
                rosters.append(roster)
        self._said |= {f"Warning: {warning}" for roster in rosters for warning in roster.warnings}
        self._pace = Pace(job for roster in rosters for job in roster.jobs if job.together)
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

    def job_started(self, log: str, now: float) -> None:
        """Starts the job's clock."""
        if job := self._pace.open.get(log):
            with self._lock:
                self._pace.start(job, now)

    def job_finished(self, log: str, now: float) -> None:
        """Counts the job, and passes on the warnings in its log."""
        job = self._pace.open.get(log)
        if not job:
            return
        with self._lock:
            took = self._pace.finish(job, now)
            self._failed.discard(job)
        stage = STAGE_OF[job.rule]
        if not self._live:
            self._say(f"{self._count()} {job.title}, {clock(took)}{self._time_left(now)}")
        elif all(STAGE_OF[other.rule] != stage for other in self._pace.open.values()):
            self._say(f"{self._count()} {stage}: done")
        for warning in warnings_in(self._folder / log):
            self._say_once(f"Warning: {warning}", "yellow")
        if stage == "Tables":
            self._show_table_1(job)

    def _show_table_1(self, job: RosterEntry) -> None:
        """Prints Table 1 if the job has written it, since the figures may take a while yet."""
        outputs = FinalJob.read(self._folder / paths.job_file(job.rule, job.name)).outputs
        for table in (path for path in outputs if path.name == paths.TABLE_1):
            text = f"\n{(self._folder / table).read_text(encoding='utf-8')}\n"
            self._tables.append(text)
            if self._live:
                self._live.stop()
            _show_markdown(text, self._results)
            if self._live:
                self._live.start()

    def show_results(self, text: str) -> None:
        """Prints what the run has said of its results, but for the tables that were shown."""
        for table in self._tables:
            text = text.replace(table, "")
        _show_markdown(text, self._results)

    def job_failed(self, log: str, reason: str | None) -> None:
        """Says why the job failed. A cause that several jobs share is given once."""
        job = self._pace.open.get(log)
        if not job:  # It is one of the user's own rules.
            self._say_once(f"A job has failed. Log: {self._shown(log)}", "red")
            return
        with self._lock:
            self._pace.running.pop(job, None)
            self._failed.add(job)
        cause = failure_in(self._folder / log)
        if not cause and (self._folder / job.output).exists():
            return  # Another job of its group has failed.
        cause = cause or reason or "It was ended from outside, perhaps for lack of memory or time."
        briefly = f"Failed alike: {job.title}\nLog: {self._shown(log)}"
        if cause in self._said:
            self._say_once(briefly, "red")
        else:
            self._said |= {cause, briefly}
            self._say(f"Failed: {job.title}\n{cause}\nLog: {self._shown(log)}", "red")

    def message(self, text: str) -> None:
        """Passes on what Snakemake says."""
        self._say_once(text)

    def run_ended(self) -> None:
        """Takes the live picture down, and says how to go on if jobs are left."""
        if self._live:
            self._live.stop()
        if self._pace.open:
            self._say_once(
                f"Stopped with {len(self._pace.open)} of {self._pace.total} job(s) still to do. "
                "Finished work is kept, and the same command goes on from here."
            )

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(Text(text, style))

    def _say_once(self, text: str, style: str = "") -> None:
        if text and text not in self._said:
            self._said.add(text)
            self._say(text, style)

    def _shown(self, path: str) -> str:
        return os.path.relpath(self._folder / path, self._user_folder)

    def _count(self) -> str:
        """Returns such as "[ 3/40]"."""
        digits = len(str(self._pace.total))
        return f"[{self._pace.done:{digits}}/{self._pace.total}]"

    def _training(self) -> dict[RosterEntry, TrainingStatus]:
        """Returns how far each running pre-training has come, if it has said so since its start."""
        found = {}
        for job, start in self._pace.running.items():
            file = self._folder / job.output.with_name(PROGRESS)
            with suppress(OSError, StudyError):
                if job.rule == "pretrain" and file.stat().st_mtime > start:
                    found[job] = TrainingStatus.read(file)
        return found

    def _time_left(self, now: float) -> str:
        if self._failed or not self._pace.open:
            return ""
        with self._lock:
            told = {job: status.seconds_left for job, status in self._training().items()}
            return f"; about {duration(self._pace.seconds_left(now, told))} left"

    def _picture(self) -> Group:
        """Returns the bar of the whole run, and under it a line for each running job."""
        now = time.time()
        overall = Table.grid(padding=(0, 1))
        jobs = Table.grid(padding=(0, 2))
        with self._lock:
            pace = self._pace
            training = self._training()
            for job, start in list(pace.running.items())[:_MOST_SHOWN]:
                status = training.get(job)
                step = f"step {status.step:,} of {status.steps:,}" if status else ""
                jobs.add_row(Text(f"  {job.title}"), clock(now - start), step)
            if len(pace.running) > _MOST_SHOWN:
                jobs.add_row(f"  and {len(pace.running) - _MOST_SHOWN} more")
            counted = f"{pace.done} of {pace.total} jobs{self._time_left(now)}"
            overall.add_row(ProgressBar(pace.total, pace.done, width=30), counted)
        return Group(overall, jobs)
