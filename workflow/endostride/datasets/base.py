"""What every kind of data set provides."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar

from endostride.config.base import Split
from endostride.config.parts import Level
from endostride.config.picture import Picture
from endostride.config.sources import KindOptions
from endostride.datasets.fingerprints import Fingerprints, holds_content, measure, still_matches
from endostride.errors import StudyError
from endostride.formats.dataset import Box, Download, LabelColumns, Lesion, Video

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded, SourceImage
    from endostride.data.images import Packer
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag

Given = TypeVar("Given")
YES_OR_NO = ("0", "1")
_SHORT_FRAMES, _SHORT_BYTES = 2000, 16_000_000


class Published(NamedTuple):
    """Scores that others have published on a data set's own folds."""

    scores: Mapping[str, Mapping[str, float]]
    """By method, and then by metric."""
    basis: str
    """The videos and frames that they rest on."""


class Dataset(ABC, Generic[Given]):
    Options: ClassVar[type[KindOptions]]
    """Of its entries under `datasets`."""
    synthetic = False
    credit = ""
    """Whose it is, and under which licence. Tables of the data carry this."""
    citation = ""
    """A key of report/templates/references.bib, or a whole BibTeX entry."""
    methods = ""
    """A sentence for a paper's methods, which says what the data are."""
    published_over_time: ClassVar[Published | None] = None
    """For its labels over time, such as the sections of the colon."""
    knows_patients = True
    """False if some video counts as a patient only because it is not known whose it is."""
    reader: str
    """Kinds that would store one source differently must differ in this. It enters stored names."""
    frame_step = 1
    """One source frame in this many is stored."""
    frame_labels: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Each label of its frames, with its classes in their order; YES_OR_NO for a flag."""
    box_labels: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    usual_tasks: ClassVar[Mapping[str, Mapping[str, object]]] = {}
    """Entries of `tasks` that come with it. A study's own keys go over them."""

    def __init__(self, options: Given) -> None:
        self.options = options
        self.problems: list[str] = []
        """What `videos` found wrong. It goes on past them, so that all are shown at once."""
        self.warnings: list[str] = []

    @abstractmethod
    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """The listing. It must be quick, and so decodes nothing."""

    @abstractmethod
    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        """Every frame in order. `scratch` is a folder on the disk of the results."""

    def for_labels(self, video: Video, columns: Sequence[str], fingerprints: Fingerprints) -> Video:
        """With the source of these labels, where labels come from several."""
        return video

    def published_folds(self) -> dict[str, dict[str, Split]]:
        """Each fold's split, by video."""
        raise StudyError(
            "split.folds is published, and this data set has no published folds. Write a number."
        )

    def _labels_at(self, level: Level) -> Mapping[str, tuple[str, ...]]:
        return {"box": self.box_labels, "video": {}}.get(level, self.frame_labels)

    def label_columns(self, level: Level) -> list[str]:
        return list(self._labels_at(level))

    def label_cells(self, column: str, level: Level) -> dict[str, str]:
        """Each different value of one of `label_columns`, and where it is first written."""
        return dict.fromkeys(self._labels_at(level)[column], self.reader)

    def cells_of(self, video: Video, column: str, level: Level) -> set[str] | None:
        """The values that occur in one video, if that is known without decoding."""
        return None

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        """A yes/no label of each stored frame. It is unknown if there is no such label."""
        from endostride.formats.labels import Flag

        return Flag.unknown(len(store))

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        """Each stored frame's class; None where it is unknown."""
        raise NotImplementedError

    def class_order(self, column: str) -> tuple[str, ...]:
        """Where classes have an order of their own, such as that of an operation."""
        return {**self.frame_labels, **self.box_labels}.get(column, ())

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        raise StudyError("This kind of data set has no boxes to cut out.")

    def images(self, video: Video, wanted: Collection[int], scratch: Path) -> Iterator[SourceImage]:
        """The `wanted` frames at full size, for cutting boxes out."""
        from endostride.data.decoding import source_images

        picture = video.picture or Picture()
        return source_images(video.source, video.fps, wanted, picture, video.reading)

    def frame_sizes(self, video: Video, boxes: Sequence[Box]) -> dict[int, tuple[int, int]]:
        """Returns the width and height of each frame that has one of the `boxes`, and exists."""
        from endostride.data.frame_sizes import frame_sizes
        from endostride.data.images import image_size

        if video.files:
            return {box.frame: image_size(video.source / video.files[box.frame]) for box in boxes}
        return frame_sizes(video.source, {box.frame: (box.x2, box.y2) for box in boxes})

    def labelled_frames(self, video: Video) -> set[int]:
        """Returns the frame numbers that a user has written in the video's labels."""
        return set()

    def without_label_rows(self, videos: Sequence[Video]) -> list[str]:
        """Returns the names of those `videos` that a sheet of labels does not mention."""
        return []

    def respelled_classes(self, column: str, level: Level) -> dict[str, list[str]]:
        """Returns, by video, its classes that the data set also writes with other spaces."""
        return {}

    def own_label_fingerprints(self, videos: Sequence[Video]) -> dict[str, str]:
        """By video, where `label_fingerprint` is that of a file which they share."""
        return {}

    def lesions(self, video: Video) -> dict[str, Lesion]:
        return {}

    def lesion_fingerprint(self) -> str | None:
        """Of the source of `lesions`, if that is not the labels themselves."""
        return None

    def audit(self, videos: Sequence[Video]) -> list[str]:
        """Caveats on the scores that are too slow to work out at every start."""
        return []

    def check_labels(
        self, videos: Sequence[Video], task: str | None = None, of_boxes: bool = False
    ) -> list[str]:
        """Problems in the labels that show without decoding."""
        # A box has one class, whatever the settings call it.
        if task is None or of_boxes or self.frame_labels.get(task, YES_OR_NO) != YES_OR_NO:
            return []
        known = " or ".join(n for n, cells in self.frame_labels.items() if cells != YES_OR_NO)
        fix = f"Set msn.phases.label to {known}." if known else "Set msn.phases to null."
        return [f"This data set's frames have no label '{task}'. {fix}"]

    def misreading(self, video: Video, store: FrameStore) -> str | None:
        """What is wrong with a store that release 0.1.0 made, if anything is."""
        return None

    def label_faults(self, video: Video, wanted: LabelColumns) -> list[str]:
        """Those that show from the video's length and times, without decoding it."""
        return []

    def videos_on_later_worksheets(self) -> list[str]:
        """Returns the names of the videos that a workbook lists after its first worksheet."""
        return []

    def unread_worksheets(self) -> list[str]:
        """Returns warnings about the parts of a workbook that are passed over."""
        return []

    def unused_columns(self, used: Collection[str]) -> list[str]:
        """Warnings about what the user wrote, and nothing reads. `used` are the tasks' columns."""
        return []

    def length(self, video: Video) -> tuple[int, float]:
        """Frames and frames a second, as far as they are known without decoding."""
        if video.expected_frames and video.fps:
            return video.expected_frames, video.fps
        from endostride.data.decoding import estimate_length

        return estimate_length(video.source, video.fps)

    def is_short(self, video: Video) -> bool:
        """Whether storing it takes only seconds. It must be quick to tell."""
        if video.expected_frames:
            return video.expected_frames <= _SHORT_FRAMES
        if video.source.is_dir():
            with os.scandir(video.source) as files:
                return next(islice(files, _SHORT_FRAMES, None), None) is None
        return video.source.exists() and video.source.stat().st_size <= _SHORT_BYTES

    def download_of(self, path: Path | None) -> Download | None:
        """Where to fetch the file at `path`, if the study is to fetch it."""
        return None

    def can_read(self, path: Path) -> bool:
        return holds_content(path) or self.download_of(path) is not None

    def measure(self, path: Path, expected_frames: int | None) -> str:
        return measure(path)

    def require_unchanged(self, video: Video, path: Path, fingerprint: str) -> None:
        """A queued job must not store new content under the old content's name."""
        if not path.exists():
            raise StudyError(f"{path} is missing, and video {video.name} needs it. Put it back.")
        if not still_matches(path, fingerprint, self.measure(path, video.expected_frames)):
            raise StudyError(f"{path} has changed since this run began. Start the workflow again.")
