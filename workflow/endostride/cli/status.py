"""endostride status: each cell of the grid as waiting, training, done or failed."""

from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

from tabulate import tabulate

from endostride.cli.study import config_of, enter_study
from endostride.formats.encoder import CARD
from endostride.formats.locks import is_live
from endostride.formats.progress import PROGRESS, TrainingProgress
from endostride.plan import paths
from endostride.plan.build import build_plan
from endostride.plan.jobs import MsnStudyJob, StudyJob, started_studies
from endostride.progress import clock


def run(arguments: Namespace) -> int:
    files = enter_study(arguments)
    studies = [] if arguments.configfile else started_studies()
    if not studies:
        config = config_of(files)
        studies = [build_plan(config, study).study for study in config.studies]
    for study in studies:
        if isinstance(study, StudyJob):
            rows = [
                (c.stride, c.seed, *_state(c.folder, c.scores.values()))
                for c in study.cells
                if c.stride
            ]
            print(tabulate(rows, ("Stride", "Seed", "State", ""), disable_numparse=True))
        if isinstance(study, MsnStudyJob):
            entries = [
                (f"{e.panel or e.task}: {e.encoder}", e.seed, *_state(e.folder, e.scores))
                for e in study.entries
                if e.family == "msn" and e.folder
            ]
            print(tabulate(entries, ("MSN", "Seed", "State", ""), disable_numparse=True))
    return 0


def _state(folder: Path, scores: Collection[Path]) -> tuple[str, str]:
    if (folder / CARD).exists():
        return (
            "done",
            f"{sum(path.exists() for path in scores)} of {len(scores)} evaluations finished",
        )
    saved = folder / PROGRESS
    progress = TrainingProgress.read(saved) if saved.exists() else None
    step = f"step {progress.step}/{progress.steps}" if progress else "before its first step"
    if is_live(folder):
        if progress:
            step += f", loss {progress.loss:.4f}, {progress.samples_per_second:.1f} clips/s"
            step += f", {clock(progress.seconds_left)} left"
        return "training", step
    log = Path(paths.log("pretrain", "/".join(folder.parts[-2:])))
    if progress or (log.exists() and " ERROR " in log.read_text(errors="replace")):
        return "failed", f"{step}; a retry resumes; see {log}"
    return "waiting", ""
