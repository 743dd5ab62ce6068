"""Defines what each kind of job is told. That is saved in a file, so a job reads no config.

- A rule is one of Snakemake's, and a job is one run of a rule.
- A store is the file of one video's decoded frames. An index lists a data set's videos.
- An encoder's card is the JSON file that describes it. Its start is the encoder that its
  pre-training begins from.
- A probe is the classifier on top of an encoder. A fold is one split of a cross-validation.
- A receipt is what a finished job leaves: a list of what it was made from and what it wrote.
"""

import json
from collections.abc import Hashable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from endostride.config.base import Precision, Record, Split
from endostride.config.schema import ComputeSettings, Device, Unusable
from endostride.config.sources import DatasetOptions, EncoderOptions
from endostride.formats.atomic import update_text
from endostride.formats.damage import reading
from endostride.formats.dataset import Crops, Download, LabelColumns, Video
from endostride.formats.encoder import CARD, WEIGHTS, EncoderCard
from endostride.formats.versions import check_stamp, stamp
from endostride.jobs import paths
from endostride.tasks.task import Sampling, Subset, Task

Stride = int | str
"""A distance between frames: a number of them, a time such as "0.5s", or a mix such as "1+4"."""
Order = Literal["natural", "shuffled", "repeated", "layers"]
"""The order of a clip's frames. The last is the natural one, with every block's embedding."""
TURN = "turn"
"""The name of the inputs that a job only waits for, and does not depend on."""


class Job(Record):
    """One piece of work. Its outputs are named after its `rule` and its `name`."""

    rule: str
    name: str
    inputs: dict[str, tuple[Path, ...]] = Field(default_factory=dict)
    """Its input files, by the name that the rule gives them."""
    made_from: tuple[Path, ...] = ()
    """The inputs that can come back different under the same name, such as weights."""
    brought: Path | None = None
    """The folder of an encoder that the user supplied."""
    code: dict[Path, str] = Field(default_factory=dict)
    """The checksums of the user's own modules that its name stands for."""
    revision: str = ""
    """Anything else that its outputs depend on, and that its name leaves out."""
    threads: int = 1
    gpus: int = 0
    """How many GPUs it takes on this machine."""
    wants_gpu: bool = False
    """Whether it asks for a GPU on a cluster, whose submit host has none."""
    batch: str | None = None
    """Jobs of one rule and one batch share a process. Only rules in `paths.BATCHED` have any."""

    @classmethod
    def read(cls, file: Path) -> Self:
        """Reads a job's file. Fields that this class does not have are left out."""
        with reading(file):
            return cls.model_validate(cls._fields_in(file))

    @classmethod
    def _fields_in(cls, file: Path) -> dict[str, Any]:
        content = json.loads(file.read_bytes())
        if "format" in content:  # Version 1 has no stamp.
            check_stamp(content["format"], "job", file)
        return {name: value for name, value in content.items() if name in cls.model_fields}

    def save(self) -> None:
        """Writes its file, unless that already says the same."""
        content = {"format": stamp("job"), **self.model_dump(mode="json")}
        update_text(self.file, json.dumps(content), durable=False)

    @cached_property
    def outputs(self) -> tuple[Path, ...]:
        """The files that are there once it has finished."""
        first = Path(paths.OUTPUT[self.rule].format(name=self.name))
        return (first, first.with_name(WEIGHTS)) if self.rule == "pretrain" else (first,)

    @property
    def output(self) -> Path:
        """The first of `outputs`, by which the job is known."""
        return self.outputs[0]

    @cached_property
    def marker(self) -> Path | None:
        """The file that its batch writes when it is done. None if its rule has no batches."""
        if self.rule not in paths.BATCHED:
            return None
        return paths.marker(self.rule, self.batch or self.name)

    @property
    def all_inputs(self) -> list[Path]:
        """Its inputs of every name."""
        return [path for files in self.inputs.values() for path in files]

    @property
    def file(self) -> Path:
        """Where it is saved."""
        return paths.job_file(self.rule, self.name)

    @property
    def makes_an_encoder(self) -> bool:
        """Whether its output is an encoder's folder."""
        return self.output.name == CARD

    @property
    def receipt(self) -> Path:
        """Where it leaves its receipt."""
        return self.file.with_suffix(".receipt")


class BatchJob(Job):
    """Runs several short jobs of its rule in one process, and then writes a marker."""

    members: tuple[Path, ...]
    """The files in which its jobs are saved."""

    @cached_property
    def outputs(self) -> tuple[Path, ...]:
        """Its marker."""
        return (paths.marker(self.rule, self.name),)

    @property
    def file(self) -> Path:
        """Where it is saved, beside its marker."""
        return self.output.with_suffix(".json")


class DownloadJob(Job):
    """Fetches files of a public data set."""

    files: dict[Path, Download]


class ExtractJob(Job):
    """Stores one video's frames, or the boxes that are cut out of them, at `size` pixels."""

    source: DatasetOptions
    video: Video
    size: int
    quality: int
    crops: Crops | None
    delete_source: bool
    stores_of_source: tuple[Path, ...] = ()
    """The source is deleted only once all of these exist."""
    stills: tuple[Video, ...] = ()
    """The still images to store, in the order of their rows. `video` is then the first."""

    @property
    def videos(self) -> tuple[Video, ...]:
        """All that it stores: the video, or the still images."""
        return self.stills or (self.video,)

    @property
    def decoding(self) -> Hashable:
        """A value that is equal for jobs that store the same pictures, at whatever size."""
        pictures = tuple(
            (video.source, video.fingerprint, video.fps, video.picture, video.reading, video.pixels)
            for video in self.videos
        )
        return self.source.model_dump_json(), self.crops, self.quality, pictures


class StoredVideo(Record):
    """A video, with the files of its frames and of its labels."""

    video: Video
    store: Path
    labels: Path
    cells: dict[str, str] = Field(default_factory=dict)
    """Its labels by column, if it is a still image or the task is about whole videos."""
    markings: str | None = None
    """The fingerprint of its boxes and outlines, if the task is about those."""
    row: int | None = None
    """For a still image: its row in `store` and in `labels`, which many images share."""
    fold: str = ""
    """The fold that tests it, under cross-validation."""
    dataset: str = ""
    """The name of its data set, if that is an external one, which is only scored."""

    @property
    def listed(self) -> Video:
        """The video with a name and a patient that no other data set of the study has."""
        names = {key: f"{self.dataset}/{getattr(self.video, key)}" for key in ("name", "patient")}
        return self.video.model_copy(update=names) if self.dataset else self.video

    @property
    def role(self) -> str:
        """Its place in the study, such as "fold 2" or "the val split"."""
        return f"fold {self.fold}" if self.fold else f"the {self.video.split} split"


def by_store(videos: Iterable[StoredVideo]) -> list[list[StoredVideo]]:
    """Returns each video by itself, and the still images that share a store together, in order."""
    groups: dict[tuple[str, str | Path], list[StoredVideo]] = {}
    for stored in videos:
        key = stored.video.name if stored.row is None else stored.store
        groups.setdefault((stored.dataset, key), []).append(stored)
    return list(groups.values())


class OutsideTraining(Record):
    """What encoders have learned from, besides the train split of the data they are scored on."""

    index: Path
    """The index of the data that they are scored on."""
    stores: dict[str, Path]
    """The stores of the videos that are trained on, by what to call each video."""
    cards: tuple[Path, ...]
    """The cards of finished encoders, which list the videos that those have seen."""
    stills: tuple[StoredVideo, ...] = ()
    """The still images that are trained on."""


class IndexJob(Job):
    """Stores a data set's labels, looks for shared footage, and lists its videos."""

    dataset: str
    source: DatasetOptions
    external: dict[str, DatasetOptions]
    videos: tuple[StoredVideo, ...]
    labels: LabelColumns
    crops: Crops | None
    outside: OutsideTraining | None = None
    """If given, `videos` are the held-out ones of another index. They are compared with this, and
    the output lists them as cleared."""

    @property
    def class_column(self) -> str | None:
        """The column of classes that is stored for each frame, if any."""
        return None if self.labels.of_video else self.labels.classes


class DeviceJob(Job):
    """A job that may run on a GPU."""

    device: Device
    compute: ComputeSettings


class PretrainJob(DeviceJob):
    """Pre-trains one encoder under one seed."""

    card: EncoderCard
    """The card of the new encoder. Its `kind` names the objective."""
    stores: tuple[Path, ...]
    """Those of the videos that it trains on."""
    stills: dict[Path, tuple[int, ...]] = Field(default_factory=dict)
    """The rows that it trains on, in each store of still images."""
    skip: tuple[Unusable, ...] = ()
    """The kinds of useless stretch that it leaves out."""
    settings: dict[str, Any]
    start: Path | None
    start_card: Path | None = None
    """Our own card of the start, if it has one, which says what it has seen."""
    plugin: str | None = None
    """The code that the config names for the start, if any."""
    every: Stride = 1
    """For an objective on images: the spacing of the frames that are used."""


class BaselineJob(Job):
    """Fetches or draws the weights of an encoder that is not trained here."""

    options: EncoderOptions
    card: EncoderCard | None
    """The encoder's card, given where there are no weights to fetch."""


class EmbeddingSet(Record):
    """One encoder's embeddings at one stride: a file per video in each order's folder."""

    stride: Stride
    folders: dict[Order, Path]
    trailing_stride: Stride | None = None
    """The stride of the clip that ends at each frame. None: the encoder's own, or else 1."""


class EmbedJob(DeviceJob):
    """Stores one encoder's vectors for the clips of each video."""

    encoder: Path
    plugin: str | None = None
    """The code that the config names for this encoder, if any."""
    stores: dict[str, Path]
    frames: int
    hop: Stride
    """The distance between one clip and the next."""
    precision: Precision
    trailing: bool = False
    """Whether it embeds a clip that ends at each chosen frame, rather than every whole clip."""
    sets: tuple[EmbeddingSet, ...]
    afresh: bool = False
    """Whether it is forced, and so takes over nothing that earlier runs have embedded."""

    @property
    def root(self) -> Path:
        """The folder that holds all of its encoder's folders of embeddings."""
        return self.output.parent

    @property
    def folders(self) -> list[Path]:
        """Every folder that it fills."""
        return [folder for embeddings in self.sets for folder in embeddings.folders.values()]


class Part(NamedTuple):
    """One fit within a `FitJob`: its samples, their embeddings and its share of the labels."""

    name: str
    sampling: Sampling
    features: Path | None
    """The folder of embeddings. A probe that reads pixels writes them there; others read them."""
    subset: Subset = Subset()
    natural: Path | None = None
    """If `features` are of reordered clips, those of the clips as they are."""


class FitJob(DeviceJob):
    """Fits one probe for one task on one encoder, once for each of its `parts`."""

    encoder: Path
    plugin: str | None
    """The code that the config names for this encoder, if any."""
    task: Task
    probe: str
    settings: dict[str, Any]
    seed: int
    parts: tuple[Part, ...]
    fold: str = ""
    splits: tuple[Split, ...]
    """The splits whose predictions are kept. The last is scored."""
    control: str | None
    """A function of `probes.controls`, which changes the samples first."""
    with_rank: bool
    """Whether it also measures the effective rank of the embeddings."""
    by_layer: bool = False
    """Whether its features are every block's, so that each block is fitted on its own."""
    trains: bool
    """Whether it leaves checkpoints."""
    shares_grids: bool = False
    """Whether it keeps the encoder's grids of tokens, since other fits read them too."""
    shares_embeddings: bool = False
    """Whether it keeps its frames' usual embeddings on the way, since other tasks need those."""

    @property
    def reads_grids(self) -> bool:
        """Whether it is the linear probe of outlines or boxes."""
        return self.probe in self.task.target_kind.own_probes and bool(self.task.target_kind.shape)

    @property
    def root(self) -> Path:
        """The folder that holds all of its encoder's folders of embeddings."""
        return paths.EMBEDDINGS / Path(self.name).parent


class Panel(NamedTuple):
    """One map of the embeddings."""

    name: str
    task: Task
    sampling: Sampling
    features: Path


class ProjectJob(Job):
    """Maps embeddings onto a plane, by UMAP."""

    panels: tuple[Panel, ...]
    max_clips: int


class FinalJob(Job):
    """Writes results such as tables and figures, whose names stay when the settings change."""

    files: tuple[Path, ...]
    studies: dict[str, Path]
    """The file of each study's record, by the study's name."""
    steps: tuple[str, ...] = ()
    """The modules of `stages` that it runs, in order."""
    tables: tuple[str, ...] = ()
    """The names of the tables that it makes."""
    figures: tuple[str, ...] = ()
    """The names of the figures that it makes."""

    @cached_property
    def outputs(self) -> tuple[Path, ...]:
        """Its `files`."""
        return self.files

    @property
    def writes_tables(self) -> bool:
        """Whether it writes any LaTeX."""
        return any(path.suffix == ".tex" for path in self.files)


_CLASS_OF_RULE: dict[str, type[Job]] = {
    "download": DownloadJob,
    "extract_frames": ExtractJob,
    "index_dataset": IndexJob,
    "embed": EmbedJob,
    "embed_colour": EmbedJob,
}
"""The jobs whose receipts list more than their outputs."""


def read_job(file: Path) -> Job:
    """Reads any job's file, with as many of its fields as its receipt needs."""
    if file.is_relative_to(paths.BATCHES):
        return BatchJob.read(file)
    job = Job.read(file)
    if job.rule not in paths.OUTPUT:
        return FinalJob.read(file)
    return _CLASS_OF_RULE[job.rule].read(file) if job.rule in _CLASS_OF_RULE else job
