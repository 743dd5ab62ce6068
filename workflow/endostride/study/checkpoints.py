"""Plans the encoders that are kept at shares of a run's steps, and their scores on val.

Such an encoder is a checkpoint; `jobs.checkpoints` says how it comes about. A run's curve is its
score at each checkpoint, after that of the network that it began as, and before its final one. An
`Entry` is one planned fit of a probe, and a row is an encoder's place in the tables.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from endostride.errors import DamagedFile
from endostride.formats.encoder import CHECKPOINTS, KEPT_WEIGHTS, WEIGHTS
from endostride.formats.training_status import PROGRESS, TrainingStatus
from endostride.formats.weights import unsound_files
from endostride.jobs.checkpoints import CheckpointedJob, step_at
from endostride.jobs.records import PretrainJob
from endostride.study.builder import PlanBuilder
from endostride.study.cells import EncoderCells
from endostride.study.design import Design, FitSpec
from endostride.study.encoders import plan_encoder
from endostride.study.fitting import Fitter
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.record import CurvePoint, Entry
from endostride.study.tasks import TaskPlans

_WITHOUT_A_GPU = {"device": "cpu", "gpus": 0, "wants_gpu": False, "threads": 1}


class CurvePlanner:
    """Plans the curves of a study's own encoders, in one fold."""

    def __init__(
        self, builder: PlanBuilder, fitter: Fitter, design: Design, tasks: TaskPlans, fold: str
    ) -> None:
        self._builder = builder
        self._fitter = fitter
        self._tasks = tasks
        self._fold = fold
        # A checkpoint gets no matrix, no map, no control and no probe on its inner blocks.
        clips = replace(design.clips, matrix_label_rule=None)
        self._design = replace(design, clips=clips, all_layers=False, controls=None, projects=False)

    def points(self, planned: Sequence[EncoderCells]) -> Iterator[CurvePoint]:
        """Yields the points of every curve. `planned` are the study's rows."""
        in_fold = [cells for cells in planned if cells.fold == self._fold]
        for cells in in_fold:
            if not (cells.spec.is_own and cells.encoder):
                continue
            finished = _by_first_probes(cells.entries)
            fits = tuple(dict.fromkeys(FitSpec(e.cell.task, e.cell.protocol) for e in finished))
            encoders = _checkpoints_of(self._builder, cells.encoder, self._design.checkpoints)
            by_share = {0.0: self._of_the_start(cells, finished, fits, in_fold)}
            by_share |= {share: self._scored(cells, kept, fits) for share, kept in encoders.items()}
            by_share[1] = finished
            for share, entries in sorted(by_share.items()):
                for entry in entries:
                    cell = entry.cell.in_row(cells.spec.row)
                    on_val = {"cell": cell, "split": "val", "fold": self._fold}
                    yield CurvePoint(share=share, entry=entry.model_copy(update=on_val))

    def _of_the_start(
        self,
        cells: EncoderCells,
        finished: Sequence[Entry],
        fits: tuple[FitSpec, ...],
        planned: Sequence[EncoderCells],
    ) -> list[Entry]:
        """Returns the fits of the network that a run began as, on the samples of `finished`."""
        assert cells.encoder
        seed = cells.encoder.seed or 0
        if row := self._design.starts.get(cells.spec.row):
            wanted = {entry.cell.in_row(row) for entry in finished}
            entries = (entry for other in planned for entry in other.entries)
            return [e for e in entries if e.scores and e.cell in wanted and e.seed in (None, seed)]
        if not cells.spec.untrained:
            return []
        untrained = plan_encoder(
            self._builder, cells.spec.untrained, seed, self._tasks, cells.size, self._fold
        )
        return self._scored(cells, untrained, fits)

    def _scored(
        self, like: EncoderCells, encoder: PlannedEncoder, fits: tuple[FitSpec, ...]
    ) -> list[Entry]:
        """Plans `fits` of the encoder on val alone, with the frames and the clips of `like`."""
        spec = replace(like.spec, fits=fits, subsets=(), scored_on="val")
        cells = EncoderCells(
            self._builder, self._fitter, self._design, spec, encoder, like.size, self._fold
        )
        for task in dict.fromkeys(fit.task for fit in fits):
            cells.add_task(self._tasks.of(like.size, self._fold)[task])
        return [entry for entry in cells.entries if entry.scores]


def _by_first_probes(entries: Sequence[Entry]) -> list[Entry]:
    """Returns those entries of the main table that are by the first probe to suit their task."""
    first_probes: dict[str, str] = {}
    found = []
    for entry in entries:
        cell = entry.cell
        is_apart = entry.diagnostic or entry.in_matrix or cell.external or not entry.subset.is_whole
        if not entry.scores or is_apart:
            continue
        if first_probes.setdefault(cell.task, cell.protocol) == cell.protocol:
            found.append(entry)
    return found


def _checkpoints_of(
    builder: PlanBuilder, encoder: PlannedEncoder, shares: Sequence[float]
) -> dict[float, PlannedEncoder]:
    """Plans the checkpoints of a run, and tells the run to keep those that are still ahead of it.

    Of those that it has passed, the latest replays it, and keeps the earlier ones on its way.
    """
    run = encoder.jobs[-1]
    assert isinstance(run, PretrainJob)
    fields = {name: getattr(run, name) for name in PretrainJob.model_fields}
    writer = CheckpointedJob(**fields)
    jobs: dict[float, CheckpointedJob] = {}
    for share in sorted(shares, reverse=True):
        job = CheckpointedJob(**fields | {"name": _name_at(run.name, share), "share": share})
        folder = job.output.parent
        is_finished = (folder / WEIGHTS).exists() and folder / WEIGHTS not in unsound_files(folder)
        if not (is_finished or _has_passed(writer.output.parent, share)):
            writer = writer.model_copy(update={"keeps": writer.keeps | {folder: share}})
            jobs[writer.share] = writer
            inputs = job.inputs | {"start": (*job.inputs["start"], writer.output)}
            job = job.model_copy(update={"inputs": inputs, "trains": False, **_WITHOUT_A_GPU})
        elif is_finished or (folder / KEPT_WEIGHTS).exists():
            job = job.model_copy(update={"trains": False, **_WITHOUT_A_GPU})
        else:
            writer = job
            builder.names.notices.append(
                f"evaluate.checkpoints: {encoder.label} was trained beyond {100 * share:g}% of its "
                "steps without keeping that checkpoint. The steps up to there are run again for "
                "it. The finished encoder and its scores stay as they are."
            )
        jobs[share] = job
    if keeping := jobs.pop(1, None):
        builder.jobs.append(keeping)  # Of two jobs with one name, the later counts.
    return {
        share: replace(encoder, name=job.name, folder=job.output.parent, jobs=(job,))
        for share, job in jobs.items()
    }


def _name_at(run: str, share: float) -> str:
    """Returns the name of a run's checkpoint, such as msn-at0.25-3fa9c1/seed0."""
    objective, _, hash_and_seed = run.rpartition("-")
    return f"{objective}-at{share}-{hash_and_seed}"


def _has_passed(folder: Path, share: float) -> bool:
    """Tells whether the run in `folder` would go on from beyond that share of its steps."""
    if (folder / WEIGHTS).exists() or (folder / KEPT_WEIGHTS).exists():
        return True
    saved = folder.glob(f"{CHECKPOINTS}/step*.safetensors")
    done = max((int(file.stem.removeprefix("step")) for file in saved), default=0)
    if not (done and (folder / PROGRESS).exists()):
        return bool(done)
    try:
        return done >= step_at(share, TrainingStatus.read(folder / PROGRESS).steps)
    except DamagedFile:
        return True
