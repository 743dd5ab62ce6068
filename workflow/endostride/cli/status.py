"""endostride status: shows how far each stage of each study has come, and what has failed.

A roster lists a study's jobs, and says which were due when its last run began. A batch is several
jobs that run in one process.
"""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from endostride.cli.study import config_of, enter_study
from endostride.config.schema import Config
from endostride.formats.encoder import CARD
from endostride.formats.locks import is_live, is_locked
from endostride.formats.logs import failure_in
from endostride.formats.training_status import PROGRESS, TrainingStatus
from endostride.jobs import paths
from endostride.progress import clock
from endostride.running.plans import build_plan, started_studies
from endostride.running.roster import STAGE_OF, Roster, RosterEntry
from endostride.running.schedule import Schedule
from endostride.study.address import Address
from endostride.study.record import StudyRecord

_TITLES = {"stride": "The main study", "msn": "The EndoSSL study"}
_STATES = ("finished", "running", "waiting", "failed")
_MOST_FAILURES_SHOWN = 10


def run(arguments: Namespace) -> int:
    """Prints the state of the studies that were started here, or else of those in the settings."""
    files = enter_study(arguments)
    reports = []
    if not arguments.configfile:
        reports = [_as_started(study, files) for study in started_studies()]
    if not reports:
        config = config_of(files)
        reports = [_as_planned(config, study) for study in config.studies]
    print(*reports, sep="\n\n")
    return 0


def _as_started(study: StudyRecord, config_files: list[Path]) -> str:
    """Returns the report on a study by the roster of its last run, if it has one."""
    roster_file = paths.roster(study.rule, study.name)
    if roster_file.exists():
        return _report(study, Roster.read(roster_file), roster_file.stat().st_mtime)
    # Planning imports the code that settings name, so stored ones are not trusted.
    config = config_of(config_files) if study.file.exists() else study.config
    return _as_planned(config, study.rule)


def _as_planned(config: Config, study: str) -> str:
    """Returns the report on a study as a run that began now would find it."""
    plan = build_plan(config, study)
    roster = Roster.of(plan, Schedule([*plan.jobs, *plan.finals]))
    return _report(plan.study, roster, time.time())


def _report(study: StudyRecord, roster: Roster, since: float) -> str:
    """Returns a headline, the tables of stages and encoders, and the failures.

    `since` is when the roster was made, in seconds since the epoch.
    """
    states = {job: _job_state(job, since) for job in roster.jobs}
    # A download leaves nothing behind once its frames are stored.
    if all(state == "finished" for job, state in states.items() if job.rule == "extract_frames"):
        states |= {job: "finished" for job in states if job.rule == "download"}
    parts = [_headline(_TITLES[study.rule], states), _stages_table(states), _encoders_table(study)]

    # The jobs of a batch share one log, and are shown once.
    failed_by_log = {job.log: job for job, state in states.items() if state == "failed"}
    for job in list(failed_by_log.values())[:_MOST_FAILURES_SHOWN]:
        cause = failure_in(Path(job.log)) or "It was ended from outside."
        parts.append(f"Failed: {job.title}\n{cause}\nLog: {job.log}")
    return "\n\n".join(parts)


def _headline(title: str, states: Mapping[RosterEntry, str]) -> str:
    """Says whether the study is running, how many jobs are left, and how many have failed."""
    counts = Counter(states.values())
    left = len(states) - counts["finished"]
    if counts["running"]:
        headline = f"{title} is running, with {left} of {len(states)} jobs left."
    elif left:
        headline = f"{title} has {left} of {len(states)} jobs left, and none is running."
    else:
        headline = f"{title} is complete."
    if counts["failed"]:
        headline += f" {counts['failed']} failed."
    return headline


def _stages_table(states: Mapping[RosterEntry, str]) -> str:
    """Returns a table of how many jobs of each stage are in each state."""
    counts = Counter((STAGE_OF[job.rule], state) for job, state in states.items())
    rows = []
    for stage in dict.fromkeys(STAGE_OF.values()):
        cells = [counts[stage, state] or "" for state in _STATES]
        if any(cells):
            rows.append([stage, *cells])
    return tabulate(rows, ["Stage", *map(str.capitalize, _STATES)])


def _job_state(job: RosterEntry, since: float) -> str:
    """Returns one of `_STATES`. A job that was due at `since` is finished once it writes again."""

    def is_new(path: Path) -> bool:
        return path.exists() and path.stat().st_mtime >= since

    log = Path(job.log)
    is_written = is_new(job.output) or (job.output.exists() and not job.due)
    # A batch's log stays locked while its other members run.
    if is_locked(log) and not (is_written and job.batch):
        return "running"
    if is_written:
        return "finished"
    if is_new(log) or failure_in(log):
        return "failed"
    return "waiting"


class _Encoder(NamedTuple):
    """One encoder of the study, which gets a line of the table."""

    row: Address
    task: str
    seed: int | None
    fold: str
    folder: Path
    share: float = 1
    """Below 1 for a checkpoint: the share of the steps that it has had."""


def _scores_by_encoder(study: StudyRecord) -> dict[_Encoder, set[Path]]:
    """Returns the files of scores of each encoder that the study trains; or if none, of all."""
    trained_rows = set(study.own_rows)
    scores: dict[_Encoder, set[Path]] = {}
    for entry in study.entries:
        row = entry.cell.row
        if not (entry.encoder and entry.scores):
            continue
        if trained_rows and row not in trained_rows:
            continue
        task = entry.cell.task if row.family else ""  # Such a row is trained for each task.
        encoder = _Encoder(row, task, entry.seed, entry.fold, entry.encoder)
        if not trained_rows:
            encoder = encoder._replace(seed=None, fold="")
        scores.setdefault(encoder, set()).add(entry.scores)
    for point in study.checkpoints:
        entry = point.entry
        assert entry.encoder and entry.scores
        encoder = _Encoder(entry.cell.row, "", entry.seed, entry.fold, entry.encoder, point.share)
        scores.setdefault(encoder, set()).add(entry.scores)
    return scores


def _encoders_table(study: StudyRecord) -> str:
    """Returns a table of the encoders' states, without the columns that would be empty."""
    lines = []
    for encoder, scores in _scores_by_encoder(study).items():
        row = encoder.row
        state, detail = _encoder_state(encoder.folder, scores)
        lines.append(
            {
                "MSN": f"{row.panel or encoder.task}: {row.encoder}" if row.family else "",
                "Encoder": "" if row.family or row.stride else row.encoder,
                "Arm": row.arm,
                "Stride": row.stride,
                "Seed": "" if encoder.seed is None else str(encoder.seed),
                "Fold": encoder.fold,
                "Checkpoint": f"{100 * encoder.share:g}%" if encoder.share < 1 else "",
                "State": state,
                "": detail,
            }
        )
    filled = {column for line in lines for column, cell in line.items() if cell}
    shown = [{column: cell for column, cell in line.items() if column in filled} for line in lines]
    return tabulate(shown, "keys", disable_numparse=True)


def _encoder_state(folder: Path, scores: Collection[Path]) -> tuple[str, str]:
    """Returns the state of the encoder in `folder` as one word, and the details."""
    if (folder / CARD).exists():
        finished = sum(path.exists() for path in scores)
        return "done", f"{finished} of {len(scores)} evaluations finished"
    progress_file = folder / PROGRESS
    progress = TrainingStatus.read(progress_file) if progress_file.exists() else None
    detail = f"step {progress.step}/{progress.steps}" if progress else "before its first step"
    if is_live(folder):
        if progress:
            detail += f", loss {progress.loss:.4f}, {progress.samples_per_second:.1f} clips/s"
            detail += f", {clock(progress.seconds_left)} left"
        return "training", detail
    job_name = "/".join(folder.parts[-2:])
    log = Path(paths.log("pretrain", job_name))
    if progress or failure_in(log):
        return "failed", f"{detail}; a retry resumes; see {log}"
    return "waiting", ""
