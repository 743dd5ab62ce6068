"""A planned task, and which clips or frames stand for it."""

from pathlib import Path
from typing import NamedTuple

from endostride.config.base import Record
from endostride.config.parts import Level
from endostride.formats.dataset import LabelColumns

BRIGHTNESS = "brightness"
"""The task whose label comes from the pixels: brighter than the median training clip, or not."""


class Task(Record):
    name: str
    kind: str
    """One of `config.parts.LABEL_KINDS`; or continuous, which only a diagnostic is."""
    level: Level
    labels: LabelColumns
    """Without columns for BRIGHTNESS."""
    index: Path
    metric: str
    """The one that tables show."""
    metrics: tuple[str, ...]
    chosen_by: str | None = None
    """The metric of the primary comparison, if it is about this task."""
    clock_by_second: bool = False
    """Whether the elapsed time alone is told by the second, and not in parts of ten."""
    cross_validates: bool = True
    """Whether a probe may choose its settings by cross-validation where val lacks a class."""
    at_each_stride: bool = False
    """For a frame task: whether video encoders see the clip that ends at a frame at each of
    several strides."""
    external_classes: tuple[str, ...] = ()
    """The classes that only external videos have, as their labels write them."""

    @property
    def is_over_time(self) -> bool:
        return self.level in ("clip", "frame") and bool(self.labels.columns)

    @property
    def merit(self) -> str:
        """The metric that the validation split chooses by."""
        return self.chosen_by or self.metric

    @property
    def has_strides(self) -> bool:
        """Whether its samples and labels depend on the stride. A frame or a box does not."""
        return self.level in ("clip", "video")

    @property
    def cells_have_stride(self) -> bool:
        """Whether it is scored at each stride, so that `Cell.at` is filled."""
        return self.has_strides or self.at_each_stride


class Sampling(Record):
    frames: int = 1
    stride: int | str = 1
    hop: int | str
    trailing: bool = False
    """A sample is one frame, and a video encoder sees the clip that ends there."""
    trailing_stride: int | str | None = None
    """The stride of that clip. None: the one that the encoder was pre-trained at, or else 1."""
    shared_with: tuple[tuple[int, int | str], ...] = ()
    """Frames and strides. If there are any, only centres at which all of them fit are kept."""
    label_rule: str = "centre"
    label_fraction: float = 1
    guard_seconds: float = 0


class Subset(NamedTuple):
    """A share of the training videos."""

    fraction: float = 1
    draw: int = 0

    def __str__(self) -> str:
        return f"{self.fraction:g}-{self.draw}"
