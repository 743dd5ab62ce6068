"""Describes a planned task, and which clips or frames are its samples.

The stride is the distance between the frames of a clip, and the hop that between one sample and the
next. Both are a number of frames, or seconds as text such as "1s".
"""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from endostride.config.base import Record
from endostride.config.parts import Level, Probe, kind_named, probe_named
from endostride.formats.dataset import LabelColumns

if TYPE_CHECKING:
    from endostride.tasks.kinds.base import TargetKind

BRIGHTNESS = "brightness"
"""The task whose label comes from the pixels: brighter than the median training clip, or not."""


class Task(Record):
    """A label to predict, on one data set in one fold."""

    name: str
    title: str = ""
    """What tables call it, if not by its name."""
    kind: str
    """The name of its kind of target."""
    level: Level
    """What one sample is: a clip, a frame, a box or a video."""
    labels: LabelColumns
    """The columns that its labels come from. BRIGHTNESS has none."""
    index: Path
    """The file that lists the data set's videos with their splits."""
    every: int | str = 1
    """The distance between its samples, in frames or as seconds such as "1s"."""
    metric: str
    """The metric that tables show."""
    metrics: tuple[str, ...]
    """All the metrics that are computed for it."""
    chosen_by: str | None = None
    """The metric by which val chooses a probe's settings, in place of `metric`. It is that of the
    study's primary comparison, if that is about this task."""
    clock_by_second: bool = False
    """For the baseline that guesses a sample's class from its time in the video alone: whether that
    time is rounded to the second. If not, it is grouped into spans of ten seconds."""
    cross_validates: bool = True
    """Whether a probe may choose its settings by cross-validation where val lacks a class."""
    at_each_stride: bool = False
    """For a frame task: whether video encoders see the clip that ends at a frame at each of
    several strides."""
    external_classes: tuple[str, ...] = ()
    """The classes that only external videos have, as their labels write them."""
    of_stills: bool = False
    """Whether its data set has still images, and no videos."""

    @property
    def target_kind(self) -> "TargetKind":
        """Returns the kind of target that `kind` names."""
        return kind_named(self.kind)

    def probe(self, name: str) -> Probe:
        """Returns the probe of that kind, such as "linear", as it is for this task's targets."""
        return self.target_kind.own_probes.get(name) or probe_named(name)

    @property
    def is_over_time(self) -> bool:
        """Tells whether it has a label that can change during a video."""
        is_within_videos = self.level in ("clip", "frame") and not self.of_stills
        return is_within_videos and bool(self.labels.columns)

    @property
    def is_a_finding(self) -> bool:
        """Tells whether it asks if something is there, so that samples without it are normal."""
        return self.target_kind.is_yes_or_no and bool(self.labels.columns)

    @property
    def merit(self) -> str:
        """Returns the name of the metric that the validation split chooses by."""
        return self.chosen_by or self.metric

    @property
    def ranking_metric(self) -> str:
        """Returns a metric that needs no threshold, if its kind has one; and else `metric`."""
        return self.target_kind.ranking_metric or self.metric

    @property
    def has_strides(self) -> bool:
        """Tells whether its samples and labels depend on the stride. Frames and boxes do not."""
        return self.level in ("clip", "video")

    @property
    def cells_have_stride(self) -> bool:
        """Tells whether it is scored at each stride, so that its scores have an `eval_stride`."""
        return self.has_strides or self.at_each_stride


class Sampling(Record):
    """How a video is cut into samples, and how a clip gets its label."""

    frames: int = 1
    stride: int | str = 1
    hop: int | str
    trailing: bool = False
    """True if a sample is one frame, and a video encoder sees the clip that ends there."""
    trailing_stride: int | str | None = None
    """The stride of that clip. None: the one that the encoder was pre-trained at, or else 1."""
    shared_with: tuple[tuple[int, int | str], ...] = ()
    """Other clips' frames and strides. Only centres at which all of them fit are kept."""
    label_rule: str = "centre"
    label_fraction: float = 1
    """For the rule "fraction": the least share of positive frames in a positive clip."""
    guard_seconds: float = 0
    """Negative frames this close to a positive one count as unlabelled."""


class Subset(NamedTuple):
    """A share of the labelled training videos, or of the labelled training patients."""

    fraction: float = 1
    draw: int = 0
    """Each number stands for another random choice."""
    unit: Literal["video", "patient"] = "video"

    @property
    def is_whole(self) -> bool:
        """Tells whether it keeps all the training data."""
        return self.fraction == 1

    @property
    def is_shared(self) -> bool:
        """Tells whether it is one of the draws of patients that all of a study's encoders get."""
        return self.unit == "patient"

    @property
    def identity(self) -> tuple[float | str, ...]:
        """Returns what stands for it in the hash of a stored name."""
        return (self.fraction, self.draw) if self.unit == "video" else tuple(self)

    def __str__(self) -> str:
        return f"{self.fraction:g}-{self.draw}"
