"""What each job is told. It is saved before the job is queued, and the job reads no config."""

from pathlib import Path
from typing import Literal, Self

from endostride.config.architectures import VideoArchitecture
from endostride.config.base import Record
from endostride.config.schema import (
    ComputeSettings,
    Config,
    ControlSettings,
    Device,
    EvaluateSettings,
    Precision,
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
    delete_source: bool


class StoredVideo(Record):
    video: Video
    store: Path
    labels: Path


class IndexJob(Job):
    dataset: str
    source: DatasetOptions
    videos: tuple[StoredVideo, ...]


class DeviceJob(Job):
    device: Device
    compute: ComputeSettings


class PretrainJob(DeviceJob):
    card: EncoderCard
    stores: tuple[Path, ...]
    settings: PretrainSettings


class BaselineJob(Job):
    options: EncoderOptions
    architecture: VideoArchitecture
    seed: int | None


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


class StudyJob(Job):
    """Shared by the rules that make the final tables and figures."""

    config: Config
    index: Path
    cells: tuple[Cell, ...]
    projection: Path
    warnings: tuple[str, ...]
