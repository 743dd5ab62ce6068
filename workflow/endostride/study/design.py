"""Describes a study as plain data: encoders x tasks x probes, and what is compared with what.

A preset makes a `Design` from the settings, and `planner.plan_study` turns any `Design` into jobs.
Nothing here has looked at a video or a label yet.

- A probe is the classifier on top of an encoder. A row is an encoder's place in the tables, and a
  cell is one encoder on one task by one probe. An `Address` names either.
- An encoder's start is the network that its pre-training begins from.
- A `Stride` is a distance between frames. The matrix scores every encoder at every stride of its
  clips, on the same samples.
- A verdict says whether a difference is more than chance. The primary comparison, which the study
  sets out to test, gets one, and so do the secondary ones.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from endostride.config.architectures import VideoArchitecture
from endostride.config.base import Precision, Split
from endostride.config.schema import ClipSettings, ControlSettings, TaskSettings, Unusable
from endostride.formats.dataset import LabelColumns
from endostride.formats.encoder import EncoderCard
from endostride.jobs.records import Stride
from endostride.study.address import Address, Comparison
from endostride.tasks.task import Subset


@dataclass(frozen=True)
class TaskSpec:
    """A label to predict."""

    name: str
    dataset: str
    settings: TaskSettings
    every: Stride
    """The distance between its samples."""
    title: str = ""
    labels: LabelColumns | None = None
    """How its labels are stored, if that is fixed. `settings.kind` must then be given. Otherwise
    both are read off the labels."""
    metrics: tuple[str, ...] | None = None
    """All its metrics, if they are not the usual ones of its kind."""
    clock_by_second: bool = False
    """For the baseline that guesses a sample's class from its time in the video alone: whether that
    time is rounded to the second. If not, it is grouped into spans of ten seconds."""
    cross_validates: bool = True
    """Whether a probe may choose its settings by cross-validation where val lacks a class."""


@dataclass(frozen=True)
class ProbeSpec:
    """A probe with its settings."""

    title: str
    options: Mapping[str, Any]
    """Its `kind`, and that kind's settings."""
    rule: str | None = None
    """The Snakemake rule that runs it, if not its kind's usual one."""
    gets_verdicts: bool = True
    decides_at_half: bool = False
    """Whether it says yes above a probability of 0.5, and not at a threshold from val."""
    with_rank: bool = False
    """Whether its job also measures the effective rank of the embeddings."""
    has_short_names: bool = False
    """Whether the names of its stored results leave out all that its rule and its data tell."""

    @property
    def kind(self) -> str:
        """The kind of probe, such as "linear"."""
        return self.options["kind"]


class FitSpec(NamedTuple):
    """One task by one probe, for one encoder."""

    task: str
    probe: str
    features_from: str = ""
    """A probe that fine-tunes the encoder, if this one reads its features. It must come first."""
    keeps_features: bool = False
    """Whether it stores the features of the encoder that it has fine-tuned."""
    on_subsets: bool = True
    """Whether it is fitted on the encoder's `subsets` too."""


@dataclass(frozen=True)
class ReadyMade:
    """An encoder that this study does not make. `label` is its key in the setting `encoders`."""

    label: str


@dataclass(frozen=True)
class Untrained:
    """A network with the random weights that pre-training under each seed starts from."""

    label: str
    card: EncoderCard
    """The description of the network, with its architecture."""
    is_light: bool
    """Whether it is small enough to run on one core."""


class Frames(NamedTuple):
    """The whole frames of a data set, stored at `size` pixels."""

    dataset: str
    size: int


@dataclass(frozen=True)
class Corpus:
    """The videos that pre-training sees. By default: the whole frames of the training patients."""

    datasets: tuple[str, ...] = ()
    """The data sets, if not the study's `dataset`. All of one that no task uses is trained on."""
    skip: tuple[Unusable, ...] = ()
    """The kinds of useless stretch that are left out."""
    task: str = ""
    """A task whose own samples are trained on instead, such as its boxes."""
    frames: Frames | None = None
    """Other frames whose training patients are trained on instead."""
    unlabelled: Frames | None = None
    """A further data set, of which every video is trained on."""
    only_unlabelled: bool = False


@dataclass(frozen=True)
class Clips:
    """The input of an objective on clips."""

    shape: ClipSettings
    stride: Stride
    architecture: VideoArchitecture


@dataclass(frozen=True)
class Images:
    """The input of an objective on single images."""

    size: int
    every: Stride
    """The distance between the frames that it trains on."""
    has_size_of_start: bool = False
    """Whether the size of the encoder that it goes on from, if there is one, replaces `size`."""


@dataclass(frozen=True)
class Pretraining:
    """An encoder that this study trains."""

    label: str
    objective: str
    settings: Mapping[str, Any]
    takes: Clips | Images
    corpus: Corpus = Corpus()
    only_seed: int | None = None
    """If given, it is trained once with this seed, whatever the study's are."""


EncoderSource = ReadyMade | Untrained | Pretraining


@dataclass(frozen=True)
class EncoderSpec:
    """An encoder, and what is done with it."""

    row: Address
    source: EncoderSource
    seeds: tuple[int, ...]
    fits: tuple[FitSpec, ...]
    frame_size: int | None
    """The side of the stored frames, in pixels. None: that which `frames_of` takes; or without
    that, the largest that any encoder takes."""
    frames_of: str = ""
    """The start, if the frames are stored for an objective that trains at the start's size."""
    clip: ClipSettings | None = None
    """The clips that it is scored on. None if the study has only frames and boxes."""
    eval_strides: tuple[Stride, ...] = ()
    """The strides that it is scored at, outside the matrix."""
    precision: Precision = "auto"
    is_own: bool = False
    """Whether it is one of the pre-trained encoders that the study is about."""
    is_embedded: bool = True
    """False if it is only fine-tuned, so that its frozen features are not needed."""
    subsets: tuple[tuple[Subset, ...], ...] = ()
    """The shares of the labels that it is also fitted on. Each group is one job."""
    scored_on: Split = "test"
    """The split that it is scored on. An ablation takes val; under folds, the first fold's."""
    not_run: str = ""
    """Why it cannot be run at all. Empty if it can."""
    is_implied: bool = False
    """Whether it is a row only for being a start. It is left out if it cannot take the clips."""
    untrained: Untrained | None = None
    """For an own encoder that is trained from scratch: the network that it begins as."""


class Pairing(NamedTuple):
    """Two rows that are compared in every cell that both have; or two single cells."""

    first: Address
    second: Address
    verdicts: Literal["all", "first", "none"]
    """Which of those comparisons are secondary ones. "first" is the first task's by its first
    probe."""


@dataclass(frozen=True)
class ClipScoring:
    """How clips are cut and labelled."""

    strides: tuple[Stride, ...] = ()
    lengths: tuple[int, ...] = ()
    """The numbers of frames that the encoders' clips have. Clips of several share their centres."""
    label_rule: str = "centre"
    matrix_label_rule: str | None = None
    """None if the study has no matrix."""
    label_fraction: float = 1
    guard_seconds: float = 0


@dataclass(frozen=True)
class Controls:
    """The diagnostics of the first task."""

    switches: ControlSettings
    linear: ProbeSpec
    """The probe that most of them fit."""


@dataclass(frozen=True)
class Design:
    """All that a study is to do."""

    name: str
    """Its entry in the setting `studies`."""
    tasks: tuple[TaskSpec, ...]
    probes: Mapping[str, ProbeSpec]
    encoders: tuple[EncoderSpec, ...]
    seeds: tuple[int, ...]
    pairings: tuple[Pairing, ...]
    primary: tuple[Comparison, ...]
    """The first of these that can be run is the primary comparison. A second side may be a row."""
    primary_key: str
    """What the record of its primary comparisons is kept under."""
    sections: tuple[str, ...]
    """The sections of the settings that its tables and its text depend on."""
    presentation: str = ""
    """The name of its set of tables and figures, if that is not its preset's usual one."""
    primary_metric: str | None = None
    """The metric of the primary comparison, if the user has named one."""
    starts: Mapping[Address, Address | None] = field(default_factory=dict)
    """The start's row for each pre-trained row that is to be checked against its start.

    It is None where the start is not scored.
    """
    checkpoints: tuple[float, ...] = ()
    """The shares of the steps at which each own encoder is kept, and scored on val."""
    clips: ClipScoring = ClipScoring()
    more_metrics: tuple[str, ...] = ()
    external: tuple[str, ...] = ()
    """Data sets that are only scored."""
    all_layers: bool = False
    controls: Controls | None = None
    projects: bool = False
    """Whether the embeddings of the first task are mapped by UMAP."""
    may_default_to_folds: bool = False
    keeps_val_predictions: bool = True
    names_every_seed: bool = False
    """Whether a result that no seed changes still carries one in the CSV files."""

    @cached_property
    def pretrains(self) -> bool:
        """Whether it has pre-trained encoders of its own. If not, it is about all its encoders."""
        return any(spec.is_own for spec in self.encoders)
