"""endostride status: how far each stage of each study has come, and what has failed."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Collection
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
from endostride.running.roster import STAGE_OF, Listed, Roster
from endostride.running.schedule import Schedule
from endostride.study.address import Address
from endostride.study.record import StudyRecord

_TITLES = {"stride": "The main study", "msn": "The EndoSSL study"}
_STATES = ("finished", "running", "waiting", "failed")
_MOST_FAILURES_SHOWN = 10


def run(arguments: Namespace) -> int:
    files, reports = enter_study(arguments), []
    for study in [] if arguments.configfile else started_studies():
        if (file := paths.roster(study.rule, study.name)).exists():
            reports.append(_report(study, Roster.read(file), file.stat().st_mtime))
        else:  # Planning imports the code that settings name, so stored ones are not trusted.
            config = config_of(files) if study.file.exists() else study.config
            reports.append(_as_planned(config, study.rule))
    if not reports:
        config = config_of(files)
        reports = [_as_planned(config, study) for study in config.studies]
    print(*reports, sep="\n\n")
    return 0


def _as_planned(config: Config, study: str) -> str:
    plan = build_plan(config, study)
    roster = Roster.of(plan, Schedule([*plan.jobs, *plan.finals]))
    return _report(plan.study, roster, time.time())


def _report(study: StudyRecord, roster: Roster, since: float) -> str:
    states = {job: _job_state(job, since) for job in roster.jobs}
    # A download leaves nothing behind once its frames are stored.
    if all(state == "finished" for job, state in states.items() if job.rule == "extract_frames"):
        states |= {job: "finished" for job in states if job.rule == "download"}
    counts = Counter((STAGE_OF[job.rule], state) for job, state in states.items())
    stages = [
        [stage, *cells]
        for stage in dict.fromkeys(STAGE_OF.values())
        if any(cells := [counts[stage, state] or "" for state in _STATES])
    ]
    failed = [job for job, state in states.items() if state == "failed"]
    left = sum(state != "finished" for state in states.values())
    overall = (
        f"has {left} of {len(states)} jobs left, and none is running" if left else "is complete"
    )
    if "running" in states.values():
        overall = f"is running, with {left} of {len(states)} jobs left"
    parts = [
        f"{_TITLES[study.rule]} {overall}." + (f" {len(failed)} failed." if failed else ""),
        tabulate(stages, ["Stage", *map(str.capitalize, _STATES)]),
        _grid(study),
    ]
    by_log = {job.log: job for job in failed}  # The jobs of a batch share one.
    for job in list(by_log.values())[:_MOST_FAILURES_SHOWN]:
        cause = failure_in(Path(job.log)) or "It was ended from outside."
        parts.append(f"Failed: {job.title}\n{cause}\nLog: {job.log}")
    return "\n\n".join(parts)


def _job_state(job: Listed, since: float) -> str:
    """What was due at the time `since` is finished once it has been written again."""

    def is_new(path: Path) -> bool:
        return path.exists() and path.stat().st_mtime >= since

    log = Path(job.log)
    is_written = is_new(job.output) or (job.output.exists() and not job.due)
    if is_locked(log) and not (is_written and job.batch):
        return "running"
    if is_written:
        return "finished"
    return "failed" if is_new(log) or failure_in(log) else "waiting"


class _Run(NamedTuple):
    """One encoder of the study."""

    row: Address
    task: str
    seed: int | None
    fold: str
    folder: Path


def _grid(study: StudyRecord) -> str:
    """Returns a table of the encoders that the study trains; or of all, if it trains none."""
    own = set(study.own_rows)
    runs: dict[_Run, set[Path]] = {}
    for entry in study.entries:
        row = entry.cell.row
        if not (entry.encoder and entry.scores) or (own and row not in own):
            continue
        task = entry.cell.task if row.family else ""  # Such a row is trained for each task.
        run = _Run(row, task, entry.seed, entry.fold, entry.encoder)
        if not own:
            run = run._replace(seed=None, fold="")
        runs.setdefault(run, set()).add(entry.scores)
    lines = []
    for run, scores in runs.items():
        row = run.row
        state, detail = _state(run.folder, scores)
        lines.append(
            {
                "MSN": f"{row.panel or run.task}: {row.encoder}" if row.family else "",
                "Encoder": "" if row.family or row.stride else row.encoder,
                "Arm": row.arm,
                "Stride": row.stride,
                "Seed": "" if run.seed is None else str(run.seed),
                "Fold": run.fold,
                "State": state,
                "": detail,
            }
        )
    shown = [
        {key: cell for key, cell in line.items() if any(each[key] for each in lines)}
        for line in lines
    ]
    return tabulate(shown, "keys", disable_numparse=True)


def _state(folder: Path, scores: Collection[Path]) -> tuple[str, str]:
    if (folder / CARD).exists():
        return (
            "done",
            f"{sum(path.exists() for path in scores)} of {len(scores)} evaluations finished",
        )
    saved = folder / PROGRESS
    progress = TrainingStatus.read(saved) if saved.exists() else None
    step = f"step {progress.step}/{progress.steps}" if progress else "before its first step"
    if is_live(folder):
        if progress:
            step += f", loss {progress.loss:.4f}, {progress.samples_per_second:.1f} clips/s"
            step += f", {clock(progress.seconds_left)} left"
        return "training", step
    log = Path(paths.log("pretrain", "/".join(folder.parts[-2:])))
    if progress or failure_in(log):
        return "failed", f"{step}; a retry resumes; see {log}"
    return "waiting", ""
