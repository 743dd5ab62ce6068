"""What each job is told. It is saved before the job is queued, and the job reads no config."""

import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from endostride.config.base import Precision, ProbeSettings, Record, Split
from endostride.config.load import load_config
from endostride.config.msn import Crops, FinetuneSettings, MsnSettings, TemporalSettings
from endostride.config.schema import (
    ComputeSettings,
    Config,
    ControlSettings,
    Device,
    EvaluateSettings,
    PretrainSettings,
)
from endostride.config.sources import DatasetOptions, EncoderOptions
from endostride.errors import StudyError
from endostride.formats.atomic import update_text
from endostride.formats.damage import reading
from endostride.formats.dataset import Download, Video
from endostride.formats.encoder import WEIGHTS, EncoderCard
from endostride.formats.versions import check_stamp, stamp
from endostride.plan import paths

Stride = int | str
Order = Literal["natural", "shuffled", "repeated"]


class Job(Record):
    rule: str
    name: str
    inputs: dict[str, tuple[Path, ...]] = Field(default_factory=dict)
    """By the name that the rule gives them."""
    made_from: tuple[Path, ...] = ()
    """The inputs that can come back different under the same name, such as weights."""
    brought: Path | None = None
    """The folder of an encoder that the user supplied."""
    threads: int = 1
    gpus: int = 0

    @classmethod
    def read(cls, file: Path) -> Self:
        with reading(file):
            return cls.model_validate(cls._fields_in(file))

    @classmethod
    def _fields_in(cls, file: Path) -> dict[str, Any]:
        content = json.loads(file.read_bytes())
        if "format" in content:  # The first release's job files have no stamp.
            check_stamp(content["format"], "job", file)
        return {name: value for name, value in content.items() if name in cls.model_fields}

    @staticmethod
    def read_outline(file: Path) -> "Job":
        """As much as all jobs have in common."""
        job = Job.read(file)
        return job if job.rule in paths.OUTPUT else FinalJob.read(file)

    def save(self) -> None:
        content = {"format": stamp("job"), **self.model_dump(mode="json")}
        update_text(self.file, json.dumps(content), durable=False)

    @cached_property
    def outputs(self) -> tuple[Path, ...]:
        first = Path(paths.OUTPUT[self.rule].format(name=self.name))
        return (first, first.with_name(WEIGHTS)) if self.rule == "pretrain" else (first,)

    @property
    def output(self) -> Path:
        return self.outputs[0]

    @property
    def all_inputs(self) -> list[Path]:
        return [path for files in self.inputs.values() for path in files]

    @property
    def file(self) -> Path:
        return paths.job_file(self.rule, self.name)

    @property
    def leaves_receipt(self) -> bool:
        """The others can be checked without one."""
        unchecked = self.rule == "project_umap" or self.rule not in paths.OUTPUT
        return unchecked or self.output.is_relative_to(paths.EVALUATIONS)

    @property
    def receipt(self) -> Path:
        return self.file.with_suffix(".receipt")


class DownloadJob(Job):
    files: dict[Path, Download]


class ExtractJob(Job):
    source: DatasetOptions
    video: Video
    size: int
    quality: int
    crops: Crops | None
    delete_source: bool


class StoredVideo(Record):
    video: Video
    store: Path
    labels: Path


class IndexJob(Job):
    dataset: str
    source: DatasetOptions
    videos: tuple[StoredVideo, ...]
    task: str | None
    crops: Crops | None


class DeviceJob(Job):
    device: Device
    compute: ComputeSettings


class PretrainJob(DeviceJob):
    card: EncoderCard
    stores: tuple[Path, ...]
    settings: PretrainSettings | MsnSettings
    start: Path | None
    plugin: str | None = None
    """The code that the config names for the start, if any."""
    every: Stride = 1
    """For MSN: the spacing of the frames that are used."""


class BaselineJob(Job):
    options: EncoderOptions
    card: EncoderCard | None
    """Given where there are no weights to fetch."""


class EmbeddingSet(Record):
    """One encoder's embeddings at one stride: a file per video in each order's folder."""

    stride: Stride
    folders: dict[Order, Path]


class EmbedJob(DeviceJob):
    encoder: Path
    plugin: str | None = None
    """The code that the config names for this encoder, if any."""
    stores: dict[str, Path]
    frames: int
    hop: Stride
    precision: Precision
    trailing: bool = False
    """A clip that ends at each chosen frame, rather than every whole clip."""
    sets: tuple[EmbeddingSet, ...]


class ClipsJob(Job):
    index: Path
    frames: int
    settings: EvaluateSettings
    sets: tuple[EmbeddingSet, ...]


class EvaluateJob(ClipsJob):
    encoder: Path
    controls: ControlSettings


class ProjectJob(ClipsJob):
    max_clips: int


class Cell(Record):
    """One encoder of the study."""

    encoder: str
    stride: Stride | None
    seed: int | None
    folder: Path
    scores: dict[str, Path]
    """By the rule that makes them."""


class Subset(NamedTuple):
    """A share of the training videos."""

    fraction: float = 1
    draw: int = 0

    def __str__(self) -> str:
        return f"{self.fraction:g}-{self.draw}"


class ClassifyJob(DeviceJob):
    """One protocol of a multi-class task, for one encoder."""

    index: Path
    task: str
    every: Stride
    encoder: Path
    features: tuple[Path, ...]
    """The folder of embeddings for each subset. Fine-tuning writes them; the others read them."""
    subsets: tuple[Subset, ...]
    split: Split
    seed: int
    settings: ProbeSettings | FinetuneSettings | TemporalSettings


class Entry(Record):
    """One encoder on one task of the EndoSSL study."""

    family: Literal["supervised", "frozen", "msn"]
    encoder: str
    panel: str
    """Empty for the rows of Table 1."""
    task: str
    seed: int
    corpus: str = ""
    folder: Path | None = None
    scores: tuple[Path, ...] = ()
    note: str = ""
    """Why it is not run."""


class Study(Job):
    """Shared by the rules that make a study's final tables and figures."""

    config: Config
    warnings: tuple[str, ...]
    splits_by_settings: bool = False
    """Whether `config.split` is what split the patients."""

    @classmethod
    def _fields_in(cls, file: Path) -> dict[str, Any]:
        """Settings that a later release added get their defaults."""
        fields = super()._fields_in(file)
        return fields | {"config": load_config(fields["config"], [file])}

    @property
    def all_indices(self) -> list[Path]:
        raise NotImplementedError


class StudyJob(Study):
    index: Path
    cells: tuple[Cell, ...]
    projection: Path

    @property
    def all_indices(self) -> list[Path]:
        return [self.index]


class MsnStudyJob(Study):
    indices: dict[str, Path]
    """By task."""
    entries: tuple[Entry, ...]

    @property
    def all_indices(self) -> list[Path]:
        return list(self.indices.values())


def started_studies() -> list[Study]:
    """Those that were run here last. The record is a convenience, so a lost one is passed over."""
    studies: list[Study] = []
    for study, kind in (("stride", StudyJob), ("msn", MsnStudyJob)):
        with suppress(StudyError, OSError, ValueError):
            studies.append(kind.read(paths.job_file(study, paths.started(study).read_text())))
    return studies


class FinalJob(Job):
    """Writes files whose names stay the same when the settings change."""

    files: tuple[Path, ...]
    studies: dict[str, Path]
    """Their job files."""

    @cached_property
    def outputs(self) -> tuple[Path, ...]:
        return self.files

    @property
    def writes_tables(self) -> bool:
        return any(path.suffix == ".tex" for path in self.files)


def stride_study_of(file: Path) -> StudyJob:
    return StudyJob.read(FinalJob.read(file).studies["stride"])


def msn_study_of(file: Path) -> MsnStudyJob:
    return MsnStudyJob.read(FinalJob.read(file).studies["msn"])
