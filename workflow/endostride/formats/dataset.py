"""What is known of a data set: its videos before extraction, and its index after."""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, Field, model_validator

from endostride.config.base import Record, Split
from endostride.config.picture import Picture
from endostride.config.reading import Reading
from endostride.formats.versions import Document


class Download(Record):
    """A published file."""

    name: str
    size: int
    md5: str
    url: str
    other_url: str | None = None
    """Tried in turn with `url`."""


class Video(Record):
    """A video as its data set lists it."""

    name: str
    patient: str
    site: str | None = None
    split: Split | None = None
    fps: float | None = None
    """Overrides the times in the source."""
    expected_frames: int | None = None
    source: Path
    fingerprint: str
    label_source: Path | None = None
    label_fingerprint: str | None = None
    files: tuple[str, ...] = ()
    """The video's images within `source`, where several videos share that folder."""
    picture: Picture | None = None
    pixels: str | None = None
    """Stands for the boxes that are cut out, if any are."""
    reading: Reading | None = None
    """Its clock, colour matrix and bit depth, where the data set lets them be stated."""
    file_numbers: tuple[tuple[int, int, int], ...] = ()
    """The numbers in its images' names, as ranges (start, stop, step), if labels go by those."""

    @property
    def own_source(self) -> Path:
        """A path that is gone if the video is."""
        return self.source / self.files[0] if self.files else self.source


class Box(NamedTuple):
    """In the source's pixels."""

    frame: int
    x1: float
    y1: float
    x2: float
    y2: float
    label: str | None = None


class Crops(Record):
    """How a data set's boxes become images of their own."""

    margin: float
    every: int


class LabelColumns(Record):
    """Which of a data set's labels a task reads."""

    flags: tuple[str, ...] = ()
    """Columns of yes or no."""
    classes: str | None = None
    """Or one column of class names."""
    order: tuple[str, ...] = ()
    """Its classes, if the settings or their numbers give them an order."""
    of_video: bool = False
    """They are in the video sheet."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.classes,) if self.classes else self.flags


class Lesion(Record):
    size_mm: float | None = None
    histology: str | None = None


class IndexedVideo(Record):
    """A video whose frames and labels are stored."""

    name: str
    patient: str
    site: str | None
    split: Split
    fingerprint: str
    store: Path
    labels: Path
    frames: int
    fps: float
    labelled_frames: int
    positive_frames: int = Field(validation_alias=AliasChoices("positive_frames", "polyp_frames"))
    """With any yes/no label of the task."""
    lesions: dict[str, Lesion]
    gaps: tuple[tuple[int, int], ...] = ()
    """Excluded stretches of frames."""
    fold: str = ""
    """Under cross-validation, the one that tests it. `split` is that in the index's fold."""
    dataset: str = ""
    """If it comes from another data set than the index is named after."""

    @property
    def is_tested(self) -> bool:
        return self.split == "test" or bool(self.fold)

    @property
    def role(self) -> str:
        return f"fold {self.fold}" if self.fold else self.split


class DatasetIndex(Document):
    KIND = "dataset"

    name: str
    kind: str
    synthetic: bool
    credit: str
    videos: tuple[IndexedVideo, ...]
    warnings: tuple[str, ...]
    caveats: tuple[str, ...]
    """Those of the warnings that a table of scores has to repeat."""
    classes: tuple[str, ...] = ()
    """Of the task that the labels were stored for, if it has any."""

    def tested(self, on: str = "", fold: str = "") -> list[IndexedVideo]:
        """The external videos of the data set `on`; or else the test's, in `fold` or in any."""
        if on:
            return [v for v in self.videos if (v.split, v.dataset or self.name) == ("external", on)]
        return [video for video in self.videos if video.is_tested and fold in ("", video.fold)]

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, raw: Any) -> Any:
        """Only PolypsSet was audited then."""
        return {"caveats": raw.get("warnings") if raw.get("kind") == "polypsset" else (), **raw}
