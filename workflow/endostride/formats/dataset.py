"""Records what is known of a data set: its videos before extraction, and its index after.

Extraction decodes each video into a frame store, which is one file of JPEGs. A fingerprint is a
short hash that stands for the content of a video or of its labels.

A still image counts as a video of one frame, so that it is split and guarded like any other. Many
stills share one store and one file of labels, in which each has a row.
"""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import AliasChoices, Field, model_validator

from endostride.config.base import Record, Split
from endostride.config.picture import Picture
from endostride.config.reading import Reading
from endostride.formats.versions import Document


class Download(Record):
    """A published file, with its size in bytes and the address to fetch it from."""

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
    """The crop, the masks and the excluded ranges of time."""
    pixels: str | None = None
    """A hash of the boxes that are cut out, if any are."""
    reading: Reading | None = None
    """Its clock, colour matrix and bit depth, where the data set lets them be stated."""
    file_numbers: tuple[tuple[int, int, int], ...] = ()
    """The numbers in its images' names, as ranges (start, stop, step), if labels go by those."""
    is_still: bool = False
    """Whether it is a single image, the one in `files`."""
    is_archived: bool = False
    """Whether its split is written as pretrain: it is trained on, but never labelled or scored."""

    @property
    def own_source(self) -> Path:
        """Returns a path that is gone if the video is: its first image if it shares a folder."""
        return self.source / self.files[0] if self.files else self.source


class Box(NamedTuple):
    """A bounding box in one frame, in the source's pixels."""

    frame: int
    x1: float
    y1: float
    x2: float
    y2: float
    label: str | None = None


class Crops(Record):
    """How a data set's boxes become images of their own."""

    margin: float
    """What is added on each side of a box, as a share of its width or height."""
    every: int
    """Only the boxes in frames whose number is a multiple of this are used."""


Shape = Literal["outlines", "boxes"]
"""How the place of a finding is marked: pixel by pixel, or by rectangles."""


class LabelColumns(Record):
    """Which of a data set's labels a task reads."""

    flags: tuple[str, ...] = ()
    """Columns of yes or no."""
    classes: str | None = None
    """Or one column of class names."""
    order: tuple[str, ...] = ()
    """Its classes, if the settings or their numbers give them an order."""
    of_video: bool = False
    """Whether the columns are in the video sheet, and so label whole videos."""
    number: str | None = None
    """Or one column of numbers."""
    regions: Shape | None = None
    """If given, each of the `flags` is stored with its place in the frame, marked in this way."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Returns the names of the columns that the task reads."""
        single = self.classes or self.number
        return (single,) if single else self.flags

    @property
    def id_columns(self) -> tuple[str, ...]:
        """Returns the columns that may tell whose `number` a sample has, the likeliest first."""
        return (f"{self.number}_id", "polyp_id") if self.number else ()


class Lesion(Record):
    """What the data set says about one lesion."""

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
    """How many frames are positive for any yes/no label of the task."""
    lesions: dict[str, Lesion]
    gaps: tuple[tuple[int, int], ...] = ()
    """The first frame of each excluded stretch, and the frame after its last."""
    fold: str = ""
    """Under cross-validation, the fold that tests it. `split` is its split in the index's fold."""
    dataset: str = ""
    """The data set that it comes from, if the index is named after another."""
    row: int | None = None
    """For a still image: its row in `store` and in `labels`."""
    copy_of: str = ""
    """For a still image: an image of an earlier split that it nearly equals. It is not scored."""

    @property
    def is_still(self) -> bool:
        """Tells whether it is a single image."""
        return self.row is not None

    @property
    def is_tested(self) -> bool:
        """Tells whether the video is in the test split, or is tested in some fold."""
        return self.split == "test" or bool(self.fold)

    @property
    def role(self) -> str:
        """Returns the video's fold, such as "fold 2", or its split if it has no fold."""
        return f"fold {self.fold}" if self.fold else self.split


class DatasetIndex(Document):
    """A data set after extraction: its videos, their splits, and where they are stored."""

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
    """The classes of the task that the labels were stored for, if it has any."""

    def by_store(self) -> list[list[IndexedVideo]]:
        """Returns each video by itself, and then the still images that share each store."""
        groups = [[video] for video in self.videos if not video.is_still]
        stills: dict[Path, list[IndexedVideo]] = {}
        for video in self.videos:
            if video.is_still:
                # Two data sets with the same images have one store, but each has its own labels.
                stills.setdefault(video.labels, []).append(video)
        return [*groups, *stills.values()]

    def tested(self, external_dataset: str = "", fold: str = "") -> list[IndexedVideo]:
        """Returns the test videos of `fold`, or of all folds if it is empty.

        If `external_dataset` names a data set, it returns that data set's external videos instead.
        """
        if external_dataset:
            external = [video for video in self.videos if video.split == "external"]
            return [video for video in external if (video.dataset or self.name) == external_dataset]
        tested = [video for video in self.videos if video.is_tested]
        if fold:
            return [video for video in tested if video.fold == fold]
        return tested

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, raw: Any) -> Any:
        """Fills in `caveats`, which version 1 of the format lacks.

        In that version only PolypsSet has an audit, so only its warnings are caveats.
        """
        caveats = raw.get("warnings") if raw.get("kind") == "polypsset" else ()
        return {"caveats": caveats, **raw}
