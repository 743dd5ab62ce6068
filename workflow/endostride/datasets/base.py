"""Defines what every kind of data set provides.

- A video's *source* is the file, folder or archive that holds its frames.
- Its *store* is the file of resized frames that a study makes from the source.
- A *fingerprint* is a short text that stands for a source's content. See `fingerprints.py`.
- A *flag* is a yes/no label. Any other label has *classes*.
- A label's *level* says what it describes, such as a frame, a box or a whole video.
- A *cell* is a label's value as it is written in a sheet.
- A *marking* says where in a frame a label is, by boxes or by an outline.
"""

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
from endostride.datasets.box_faults import BoxFindings
from endostride.datasets.fingerprints import Fingerprints, holds_content, measure, still_matches
from endostride.datasets.markings import MarkedFrame
from endostride.errors import StudyError
from endostride.formats.dataset import Box, Download, LabelColumns, Lesion, Shape, Video

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded, SourceImage
    from endostride.data.images import Packer
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag

OptionsType = TypeVar("OptionsType")
YES_OR_NO = ("0", "1")
"""The classes of a flag."""
_SHORT_FRAMES = 2000
_SHORT_BYTES = 16_000_000


class Published(NamedTuple):
    """Scores that others have published on a data set's own folds."""

    scores: Mapping[str, Mapping[str, float]]
    """By method, and then by metric."""
    basis: str
    """The videos and frames that they rest on."""


class Dataset(ABC, Generic[OptionsType]):
    """Lists the videos of one data set, and reads their frames and labels.

    A subclass must implement `videos` and `frames`. It overrides the other methods where its
    data need that.
    """

    Options: ClassVar[type[KindOptions]]
    """The model of its entries under `datasets` in the settings."""
    synthetic = False
    """Whether the videos are rendered rather than recorded."""
    credit = ""
    """Whose it is, and under which licence. Tables of the data carry this."""
    citation = ""
    """A key of report/templates/references.bib, or a whole BibTeX entry."""
    methods = ""
    """A sentence for a paper's methods, which says what the data are."""
    published_over_time: ClassVar[Published | None] = None
    """Others' scores for its labels over time, such as the sections of the colon."""
    knows_patients = True
    """False if some video counts as a patient only because it is not known whose it is."""
    has_stills: ClassVar[bool] = False
    """Whether each of its videos is one image. `cells_of` then gives all labels but markings."""
    reader: str
    """A name that enters the names of stores. Kinds that store one source differently need two."""
    frame_step = 1
    """One source frame in this many is stored."""
    frame_labels: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Each label of its frames, with its classes in their order; YES_OR_NO for a flag."""
    box_labels: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Each label of its boxes, with its classes in their order."""
    usual_tasks: ClassVar[Mapping[str, Mapping[str, object]]] = {}
    """Entries of `tasks` that come with it. A study's own keys override theirs."""

    def __init__(self, options: OptionsType) -> None:
        self.options = options
        self.problems: list[str] = []
        """What `videos` found wrong. It goes on past them, so that all are shown at once."""
        self.warnings: list[str] = []

    @abstractmethod
    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns all its videos. This runs at every start, so it must decode nothing."""

    @abstractmethod
    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        """Returns a description of the video's store, and its packed frames in order.

        `packer` resizes and compresses them. `scratch` is a folder on the disk of the results.
        """

    def for_labels(self, video: Video, columns: Sequence[str], fingerprints: Fingerprints) -> Video:
        """Returns `video` with the label source that holds these `columns`.

        Only a data set whose labels come from several files has to change it.
        """
        return video

    def published_folds(self) -> dict[str, dict[str, Split]]:
        """Returns the split of each video by its name, for each of the authors' folds."""
        raise StudyError(
            "split.folds is published, and this data set has no published folds. Write a number."
        )

    def _labels_at(self, level: Level) -> Mapping[str, tuple[str, ...]]:
        if level == "box":
            return self.box_labels
        if level == "video":
            return {}
        return self.frame_labels

    def label_columns(self, level: Level) -> list[str]:
        """Returns the names of the labels that it has at this level."""
        return list(self._labels_at(level))

    def label_cells(self, column: str, level: Level) -> dict[str, str]:
        """Returns each different value of a label, with the place where it is first written."""
        return dict.fromkeys(self._labels_at(level)[column], self.reader)

    def cells_of(self, video: Video, column: str, level: Level) -> set[str] | None:
        """Returns a label's values in one video, or None if only decoding would tell."""
        return None

    def subgroup_columns(self) -> list[str]:
        """Returns the columns, such as sex, by which scores can be broken down."""
        return self.label_columns("video")

    def subgroup_cell(self, video: Video, column: str) -> str:
        """Returns a video's value in one of `subgroup_columns`, or "" if it has none."""
        return min(self.cells_of(video, column, "video") or {""})

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        """Returns a yes/no label of each stored frame, all unknown if there is no such label."""
        from endostride.formats.labels import Flag

        return Flag.unknown(len(store))

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        """Returns each stored frame's class, with None where it is unknown."""
        raise NotImplementedError

    def numbers(self, video: Video, store: FrameStore, column: str) -> Flag:
        """Returns each stored frame's number, such as a size, with the id of the lesion in view."""
        raise NotImplementedError

    def marked_labels(self, shape: Shape) -> list[str]:
        """Returns the labels that are marked in that way. One with outlines has boxes too."""
        return []

    def markings(
        self, video: Video, store: FrameStore, columns: Sequence[str], shape: Shape
    ) -> Iterator[MarkedFrame]:
        """Yields each frame in which some of these labels are known, one frame at a time.

        For outlines, a label that is present must have an outline, or else it is unknown. For
        boxes, either will do. A job calls this without having called `videos`.
        """
        raise NotImplementedError

    def markings_fingerprint(self, video: Video, fingerprints: Fingerprints) -> str | None:
        """Returns a fingerprint of the video's markings, if `label_fingerprint` misses some."""
        return None

    def box_findings(self, video: Video, columns: Sequence[str]) -> BoxFindings | None:
        """Returns what is found on checking the boxes that `markings` gives, if they need that."""
        return None

    def label_rows(self, videos: Sequence[Video]) -> Iterator[dict[str, str]]:
        """Yields the labels of the `videos` as they were read, as the rows of a label sheet.

        There is a row for each box, frame or interval. A row may leave out its empty cells.
        """
        raise StudyError(
            "This kind of data set brings its own labels, which cannot be written as a sheet. "
            "Choose one of the kind sheet or images, with --dataset."
        )

    def stills(self, images: Sequence[Video], packer: Packer) -> Decoded:
        """Returns a description of a store of still images, and a row for each, in this order."""
        raise NotImplementedError

    def class_order(self, column: str) -> tuple[str, ...]:
        """Returns a label's classes if they have an order, as the phases of an operation do."""
        return {**self.frame_labels, **self.box_labels}.get(column, ())

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        """Returns the video's boxes in the source's pixels. `task` names their label."""
        raise StudyError("This kind of data set has no boxes to cut out.")

    def images(self, video: Video, wanted: Collection[int], scratch: Path) -> Iterator[SourceImage]:
        """Yields the `wanted` frames at full size, for cutting boxes out."""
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
        """Returns a fingerprint of each video's own labels, by the video's name.

        It is needed only where `Video.label_fingerprint` is that of a file which videos share.
        """
        return {}

    def lesions(self, video: Video) -> dict[str, Lesion]:
        """Returns the size and histology of the video's lesions, by their ids."""
        return {}

    def lesion_fingerprint(self) -> str | None:
        """Returns the fingerprint of the source of `lesions`, unless that is the labels."""
        return None

    def audit(self, videos: Sequence[Video]) -> list[str]:
        """Returns the caveats on the scores that are too slow to work out at every start."""
        return []

    def check_labels(
        self, videos: Sequence[Video], task: str | None = None, of_boxes: bool = False
    ) -> list[str]:
        """Returns the problems in the labels that show without decoding.

        `task` names the label whose classes are wanted, if any. With `of_boxes` it labels boxes.
        """
        # A box has one class, whatever the settings call it.
        if task is None or of_boxes:
            return []
        with_classes = [name for name, cells in self.frame_labels.items() if cells != YES_OR_NO]
        if task in with_classes:
            return []
        if with_classes:
            fix = f"Set msn.phases.label to {' or '.join(with_classes)}."
        else:
            fix = "Set msn.phases to null."
        return [f"This data set's frames have no label '{task}'. {fix}"]

    def label_faults(self, video: Video, wanted: LabelColumns) -> list[str]:
        """Returns the faults in the labels that show from the video's length and times."""
        return []

    def videos_on_later_worksheets(self) -> list[str]:
        """Returns the names of the videos that a workbook lists after its first worksheet."""
        return []

    def unread_worksheets(self) -> list[str]:
        """Returns warnings about the parts of a workbook that are passed over."""
        return []

    def unused_columns(self, used: Collection[str]) -> list[str]:
        """Returns warnings about columns that nothing reads. `used` are the tasks' columns."""
        return []

    def length(self, video: Video) -> tuple[int, float]:
        """Returns the number of frames and the frames a second, estimated without decoding."""
        if video.expected_frames and video.fps:
            return video.expected_frames, video.fps
        from endostride.data.decoding import estimate_length

        return estimate_length(video.source, video.fps)

    def is_short(self, video: Video) -> bool:
        """Tells whether storing the video takes only seconds. The answer must come quickly."""
        if video.expected_frames:
            return video.expected_frames <= _SHORT_FRAMES
        if video.source.is_dir():
            with os.scandir(video.source) as files:
                files_beyond_limit = islice(files, _SHORT_FRAMES, None)
                return next(files_beyond_limit, None) is None
        return video.source.exists() and video.source.stat().st_size <= _SHORT_BYTES

    def download_of(self, path: Path | None) -> Download | None:
        """Returns where to fetch the file at `path`, or None if the study does not fetch it."""
        return None

    def can_read(self, path: Path) -> bool:
        """Tells whether the source at `path` is there, or can be downloaded."""
        return holds_content(path) or self.download_of(path) is not None

    def measure(self, path: Path, expected_frames: int | None) -> str:
        """Returns the fingerprint of a source of frames or labels, from samples of it."""
        return measure(path)

    def require_unchanged(self, video: Video, path: Path, fingerprint: str) -> None:
        """Raises a StudyError if the source at `path` is gone or no longer has `fingerprint`.

        A queued job must not store new content under the old content's name.
        """
        if not path.exists():
            raise StudyError(f"{path} is missing, and video {video.name} needs it. Put it back.")
        measured = self.measure(path, video.expected_frames)
        if not still_matches(path, fingerprint, measured):
            raise StudyError(f"{path} has changed since this run began. Start the workflow again.")
