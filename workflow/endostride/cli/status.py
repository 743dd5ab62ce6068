"""endostride status: each cell of the grid as waiting, training, done or failed."""

from argparse import Namespace
from pathlib import Path

from tabulate import tabulate

from endostride.cli.study import config_of, enter_study
from endostride.formats.encoder import CARD
from endostride.formats.locks import is_live
from endostride.formats.progress import PROGRESS, TrainingProgress
from endostride.plan import paths
from endostride.plan.build import build_plan
from endostride.plan.jobs import Cell, StudyJob
from endostride.progress import clock


def run(arguments: Namespace) -> int:
    files = enter_study(arguments)
    if paths.STARTED.exists() and not arguments.configfile:
        study = StudyJob.read(paths.job_file("study", paths.STARTED.read_text()))
    else:
        study = build_plan(config_of(files)).study
    rows = [(cell.stride, cell.seed, *_state(cell)) for cell in study.cells if cell.stride]
    print(tabulate(rows, ("Stride", "Seed", "State", ""), disable_numparse=True))
    return 0


def _state(cell: Cell) -> tuple[str, str]:
    if (cell.folder / CARD).exists():
        scored = sum(path.exists() for path in cell.scores.values())
        return "done", f"{scored} of {len(cell.scores)} evaluations finished"
    saved = cell.folder / PROGRESS
    progress = TrainingProgress.read(saved) if saved.exists() else None
    step = f"step {progress.step}/{progress.steps}" if progress else "before its first step"
    if is_live(cell.folder):
        if progress:
            step += f", loss {progress.loss:.4f}, {progress.samples_per_second:.1f} clips/s"
            step += f", {clock(progress.seconds_left)} left"
        return "training", step
    log = Path(paths.log("pretrain", "/".join(cell.folder.parts[-2:])))
    if progress or (log.exists() and " ERROR " in log.read_text(errors="replace")):
        return "failed", f"{step}; a retry resumes; see {log}"
    return "waiting", ""
