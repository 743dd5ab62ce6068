"""A study is encoders x tasks x probes, compared in pairs. This is what its tables are told."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from endostride.config.base import Record, Split
from endostride.config.schema import Config
from endostride.formats.encoder import read_card
from endostride.jobs.records import FinalJob, Job
from endostride.tasks.task import Sampling, Subset, Task


class Row(NamedTuple):
    """An encoder, over its seeds. Parts that do not apply are empty."""

    encoder: str
    stride: str = ""
    """That of its pre-training."""
    arm: str = ""
    family: str = ""
    panel: str = ""

    @property
    def own_stride(self) -> str:
        """Empty for a baseline and for a mixed stride, which are scored at every stride."""
        return "" if "+" in self.stride else self.stride


class Cell(NamedTuple):
    row: Row
    at: str
    """The stride of the evaluation clips. Empty unless `Task.cells_have_stride`."""
    task: str
    protocol: str
    """The probe, or a variant of it."""
    on: str = ""
    """The data set whose external videos are scored. Empty for the study's own test."""
    fraction: float = 1
    """Of the training videos."""


MEAN, INTERACTION, DIAGONAL = "mean", "interaction", "diagonal"
"""Values of `Cell.at` that combine the matrix's columns of the two compared strides: their mean,
their difference, and each encoder's own."""


def matrix_protocol(probe: str) -> str:
    """Returns the `Cell.protocol` of a probe in the stride matrix."""
    return "matrix" if probe == "linear" else f"matrix_{probe}"


def combined(cell: Cell, strides: Sequence[int | str]) -> dict[Cell, float]:
    """The cells that make up `cell`, with their weights. `strides` are the two compared."""
    first, second = map(str, strides)
    weights: dict[str, dict[str, float]] = {
        MEAN: {first: 0.5, second: 0.5},
        INTERACTION: {first: -1, second: 1},
        DIAGONAL: {cell.row.stride: 1},
    }
    return {cell._replace(at=at): w for at, w in weights.get(cell.at, {cell.at: 1}).items()}


class Comparison(NamedTuple):
    cell: Cell
    against: Cell


class Entry(Record):
    """One cell under one seed, in one fold."""

    cell: Cell
    task: Task
    seed: int | None
    seeded: bool
    """Whether another seed would give another result."""
    encoder_has_one_seed: bool = False
    """Whether the encoder was trained or drawn from a single seed. Its row then counts as one
    seed, however many a probe on top of it has."""
    fold: str = ""
    encoder: Path | None = None
    scores: Path | None = None
    part: str = ""
    layer: str = ""
    sampling: Sampling | None = None
    features: Path | None = None
    """The frozen encoder's embeddings of its samples, whether or not the probe reads them."""
    subset: Subset = Subset()
    split: Split = "test"
    decides: bool = True
    decides_at_half: bool = True
    """Whether it says yes above a probability of 0.5, as its paper does. Any other yes/no decision
    takes its threshold from val."""
    diagnostic: bool = False
    in_matrix: bool = False
    note: str = ""
    """Why it is not run."""

    def trailing_stride(self) -> str | None:
        """Returns the stride of the clip that the encoder really saw for each frame of a frame
        task. None if it takes images, or for any other task. The encoder must have been made."""
        if not (self.encoder and self.sampling and self.sampling.trailing):
            return None
        card = read_card(self.encoder)
        if (card.frames or 1) == 1:
            return None
        return str(self.sampling.trailing_stride or card.own_stride or self.sampling.stride)


class StudyRecord(Job):
    """Shared by the rules that make a study's final tables and figures."""

    config: Config
    tasks: dict[str, Task]
    entries: tuple[Entry, ...]
    by_layer: tuple[Entry, ...] = ()
    """Each stands for a fit on every block, of which there may be any number."""
    comparisons: tuple[Comparison, ...]
    primary: tuple[Comparison, str] | None = None
    """The one that is not exploratory, with its metric."""
    family: tuple[tuple[Comparison, str], ...] = ()
    """The others that can earn a verdict, after Holm's correction for their number."""
    earlier_primaries: tuple[str, ...] = ()
    """What the primary comparison has been in this folder, if it was changed."""
    follows_the_paper: bool = False
    """Whether it has the stride paper's objective, tasks and probes, and varies only the stride."""
    without_patients: tuple[str, ...] = ()
    """The data sets that do not say whose each video is, so that a video stands for a patient."""
    folds: tuple[str, ...] = ()
    titles: dict[str, str] = Field(default_factory=dict)
    """What to call the objectives."""
    probes: dict[str, str] = Field(default_factory=dict)
    """What to call the probes."""
    projection: Path | None = None
    warnings: tuple[str, ...]
    caveats: dict[str, str]
    """What a table of scores has to say, each with the encoder that it is about."""
    splits_by_settings: bool
    """Whether `config.split` is what split the patients."""

    @property
    def indices(self) -> list[Path]:
        tasks = (*self.tasks.values(), *(entry.task for entry in self.entries))
        return list(dict.fromkeys(task.index for task in tasks))

    @property
    def rows(self) -> list[Row]:
        return list(dict.fromkeys(entry.cell.row for entry in self.entries))

    def encoders(self) -> dict[Row, dict[Path, Entry]]:
        """Each row's folders, each with one of its entries."""
        found: dict[Row, dict[Path, Entry]] = {}
        for entry in self.entries:
            if entry.encoder:
                found.setdefault(entry.cell.row, {}).setdefault(entry.encoder, entry)
        return found


def study_of(file: Path, name: str) -> StudyRecord:
    """From the file of a final job."""
    return StudyRecord.read(FinalJob.read(file).studies[name])


def paired(entries: Iterable[Entry], pairs: Iterable[tuple[Row, Row]]) -> Iterator[Comparison]:
    """Each cell of the first row of a pair, against the second's on the same clips; or if there is
    none, against the one at that row's own stride."""
    cells: dict[Row, dict[Cell, None]] = {}
    for entry in entries:
        if entry.scores and not entry.diagnostic and entry.cell.fraction == 1:
            cells.setdefault(entry.cell.row, {})[entry.cell] = None
    for row, other in pairs:
        for cell in cells.get(row, ()):
            ats = cell.at, other.stride if row.own_stride else cell.at
            candidates = (cell._replace(row=other, at=at) for at in ats)
            if against := next((c for c in candidates if c in cells.get(other, ())), None):
                yield Comparison(cell, against)
