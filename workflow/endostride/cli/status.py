"""endostride status: each cell of the grid as waiting, training, done or failed."""

from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

from tabulate import tabulate

from endostride.cli.study import config_of, enter_study
from endostride.formats.encoder import CARD
from endostride.formats.locks import is_live
from endostride.formats.training_status import PROGRESS, TrainingStatus
from endostride.plan import paths
from endostride.plan.build import build_plan, started_studies
from endostride.plan.study import Study
from endostride.progress import clock


def run(arguments: Namespace) -> int:
    files = enter_study(arguments)
    studies = [] if arguments.configfile else started_studies()
    if not studies:
        config = config_of(files)
        studies = [build_plan(config, study).study for study in config.studies]
    for study in studies:
        print(_grid(study))
    return 0


def _grid(study: Study) -> str:
    """The encoders that the study trains; or all, if it trains none."""
    runs: dict[tuple, set[Path]] = {}
    for entry in study.entries:
        if entry.encoder and entry.scores:
            row, task = entry.cell.row, entry.cell.task if entry.cell.row.family else ""
            seed = entry.seed if row.stride or row.family else None
            fold = entry.fold if row.stride else ""
            runs.setdefault((row, task, seed, fold, entry.encoder), set()).add(entry.scores)
    trained = {run: each for run, each in runs.items() if run[0].stride or run[0].family == "msn"}
    lines = [
        {
            "MSN": row.family and f"{row.panel or task}: {row.encoder}",
            "Encoder": "" if trained else row.encoder,
            "Arm": row.arm,
            "Stride": row.stride,
            "Seed": "" if seed is None else str(seed),
            "Fold": fold,
            **dict(zip(("State", ""), _state(folder, scores), strict=True)),
        }
        for (row, task, seed, fold, folder), scores in (trained or runs).items()
    ]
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
    if progress or (log.exists() and " ERROR " in log.read_text(errors="replace")):
        return "failed", f"{step}; a retry resumes; see {log}"
    return "waiting", ""
