"""What each job is told. It is saved before the job is queued, and the job reads no config."""

from pathlib import Path
from typing import Literal, NamedTuple, Self

from endostride.config.base import Precision, ProbeSettings, Record, Split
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
from endostride.formats.dataset import Download, Video
from endostride.formats.encoder import EncoderCard
from endostride.plan import paths

Stride = int | str
Order = Literal["natural", "shuffled", "repeated"]


class Job(Record):
    rule: str
    name: str
    needs: tuple[Path, ...] = ()
    """Files that the name already stands for."""
    after: tuple[Path, ...] = ()
    """Files to wait for. They vary with the rest of the grid, so a finished job ignores them."""
    threads: int = 1
    gpus: int = 0

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls.model_validate_json(file.read_bytes())

    @property
    def output(self) -> Path:
        return Path(paths.OUTPUT[self.rule].format(name=self.name))

    @property
    def file(self) -> Path:
        return paths.job_file(self.rule, self.name)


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


class StudyJob(Study):
    index: Path
    cells: tuple[Cell, ...]
    projection: Path


class MsnStudyJob(Study):
    indices: dict[str, Path]
    """By task."""
    entries: tuple[Entry, ...]


class ReportJob(Job):
    studies: dict[str, Path]
    page: Path
