"""Defines the record of a planned study, which the tables, the figures and the commands read.

A row is an encoder's place in the tables, and a cell is one encoder on one task by one probe. An
`Address` names either. A fold is one split of a cross-validation. An index is the file that lists a
data set's videos. The matrix scores every encoder at every stride, on the same samples. A verdict
says whether a difference is more than chance.
"""

from pathlib import Path
from typing import Any

from pydantic import Field

from endostride.config.base import Record, Split
from endostride.config.schema import Config
from endostride.formats.encoder import read_card
from endostride.jobs.records import Job
from endostride.study.address import Address, Comparison
from endostride.study.groups import Grouping
from endostride.tasks.task import Sampling, Subset, Task
from endostride.upgrade.study_records import with_addresses


class Entry(Record):
    """One planned fit: a cell of the study under one seed, in one fold."""

    cell: Address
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
    """The output of its job. None if it is not run."""
    part: str = ""
    """Which of that job's fits it is."""
    layer: str = ""
    sampling: Sampling | None = None
    features: Path | None = None
    """The frozen encoder's embeddings of its samples, whether or not the probe reads them."""
    subset: Subset = Subset()
    split: Split = "test"
    """The split that it is scored on."""
    decides: bool = True
    """False if its probe only ranks the samples."""
    decides_at_half: bool = True
    """Whether it says yes above a probability of 0.5, as its paper does. Any other yes/no decision
    takes its threshold from val."""
    diagnostic: bool = False
    in_matrix: bool = False
    note: str = ""
    """Why it is not run."""

    def trailing_stride(self) -> str | None:
        """Returns the stride of the clip that the encoder saw for each frame of a frame task.

        It is None if the encoder takes images, and for any other task. The encoder must exist.
        """
        if not (self.encoder and self.sampling and self.sampling.trailing):
            return None
        card = read_card(self.encoder)
        if (card.frames or 1) == 1:
            return None
        return str(self.sampling.trailing_stride or card.own_stride or self.sampling.stride)


class CurvePoint(Record):
    """A score on val, at one moment of a run of pre-training."""

    share: float
    """The share of the steps that are done: 0 for the network that the run began as, and 1 for the
    finished encoder. Any other is a checkpoint."""
    entry: Entry
    """Its fit. The `cell` is that of the finished encoder."""


class StudyRecord(Job):
    """A planned study. It is saved beside the jobs, and `rule` is its entry in `studies`."""

    config: Config
    presentation: str = ""
    """The name of its set of tables and figures, if that is not the usual one."""
    sections: tuple[str, ...] = ()
    """The sections of `config` that its results depend on."""
    tasks: dict[str, Task]
    probes: dict[str, str] = Field(default_factory=dict)
    """What to call each probe."""
    probe_options: dict[str, dict[str, Any]] = Field(default_factory=dict)
    entries: tuple[Entry, ...]
    by_layer: tuple[Entry, ...] = ()
    """The entries that each stand for a fit on every block of the network."""
    curves: tuple[CurvePoint, ...] = ()
    """The scores along each run, if checkpoints are kept. No table has them."""
    own_rows: tuple[Address, ...] = ()
    """The pre-trained encoders that it is about."""
    starts: tuple[tuple[Address, Address | None], ...] = ()
    """Own rows, each with the row of the network that it started from, if that is scored."""
    titles: dict[str, str] = Field(default_factory=dict)
    """What to call the rows that are named after their objective."""
    strides: tuple[str, ...] = ()
    """The strides of the evaluation clips. A study of frames and boxes may have none."""
    seeds: tuple[int, ...] = ()
    folds: tuple[str, ...] = ()
    comparisons: tuple[Comparison, ...]
    """The pairs of cells whose difference is reported."""
    primary: Comparison | None = None
    """The one comparison that is not exploratory, with its metric."""
    family: tuple[Comparison, ...] = ()
    """The others that can earn a verdict, after Holm's correction for their number."""
    primary_key: str = ""
    earlier_primaries: tuple[str, ...] = ()
    """What the primary comparison has been in this folder, if it was changed."""
    without_patients: tuple[str, ...] = ()
    """The data sets that do not say whose each video is, so that a video stands for a patient."""
    subgroups: tuple[Grouping, ...] = ()
    only_pretrained: dict[str, int] = Field(default_factory=dict)
    """By data set, how many of its videos are marked pretrain, and so are in no index."""
    projection: Path | None = None
    """The output of UMAP."""
    warnings: tuple[str, ...]
    caveats: dict[str, str]
    """Notes that a table of scores must carry. Each maps to the encoder that it is about."""
    splits_by_settings: bool
    """Whether `config.split` is what split the patients."""

    @classmethod
    def _fields_in(cls, file: Path) -> dict[str, Any]:
        return with_addresses(super()._fields_in(file))

    @property
    def indices(self) -> list[Path]:
        """The index of each data set, at each size of frame and in each fold."""
        tasks = (*self.tasks.values(), *(entry.task for entry in self.entries))
        return list(dict.fromkeys(task.index for task in tasks))

    @property
    def rows(self) -> list[Address]:
        """Its encoders, in the order of the tables."""
        return list(dict.fromkeys(entry.cell.row for entry in self.entries))

    @property
    def checkpoints(self) -> list[CurvePoint]:
        """The points of `curves` that lie within a run."""
        return [point for point in self.curves if 0 < point.share < 1]

    @property
    def first_task(self) -> Task:
        """The task of the primary comparison and of the diagnostics."""
        return next(iter(self.tasks.values()))

    @property
    def labelled_task(self) -> Task:
        """The task whose labels are shown on whole frames."""

        def unsuited(task: Task) -> tuple[bool, bool]:
            return task.level == "box", not task.labels.columns

        return min(self.tasks.values(), key=unsuited)

    @property
    def alarm_tasks(self) -> list[Task]:
        """The yes/no tasks on clips or frames, whose answers can be read as alarms."""
        return [task for task in self.tasks.values() if task.is_a_finding and task.is_over_time]

    def encoders(self) -> dict[Address, dict[Path, Entry]]:
        """Returns the folders of each row's encoders, each with the first entry that uses it."""
        found: dict[Address, dict[Path, Entry]] = {}
        for entry in self.entries:
            if entry.encoder:
                found.setdefault(entry.cell.row, {}).setdefault(entry.encoder, entry)
        return found

    def own_encoders(self) -> dict[Address, dict[Path, Entry]]:
        """Returns the part of `encoders` that is about `own_rows`."""
        own = set(self.own_rows)
        return {row: folders for row, folders in self.encoders().items() if row in own}
