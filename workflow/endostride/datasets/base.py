"""What every kind of data set provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from endostride.config.picture import Picture
from endostride.datasets.fingerprints import Fingerprints, holds_content, measure, still_matches
from endostride.errors import StudyError
from endostride.formats.dataset import Box, Download, Lesion, Video

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded, SourceImage
    from endostride.data.images import Packer
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import FrameLabels

Options = TypeVar("Options")


class Dataset(ABC, Generic[Options]):
    synthetic = False
    credit = ""
    reader: str
    """Kinds that would store one source differently must differ in this. It enters stored names."""
    frame_step = 1
    """One source frame in this many is stored."""
    frame_labels: tuple[str, ...] = ()
    """The multi-class labels that its frames have."""

    def __init__(self, options: Options) -> None:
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

    def labels(self, video: Video, store: FrameStore) -> FrameLabels:
        """Whether each stored frame shows a polyp."""
        from endostride.formats.labels import FrameLabels

        return FrameLabels.unknown(len(store))

    def has_polyp(self, video: Video) -> bool | None:
        """Known without decoding, to stratify a split. None if there are no labels."""
        return None

    def classes(self, video: Video, store: FrameStore, task: str) -> list[str | None]:
        """Each stored frame's class in one of `frame_labels`; None where it is unknown."""
        raise NotImplementedError

    def class_order(self, task: str) -> tuple[str, ...]:
        """Where classes have an order of their own, such as that of an operation."""
        return ()

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        raise StudyError("This kind of data set has no boxes to cut out.")

    def images(self, video: Video, wanted: Collection[int], scratch: Path) -> Iterator[SourceImage]:
        """The `wanted` frames at full size, for cutting boxes out."""
        from endostride.data.decoding import source_images

        return source_images(video.source, video.fps, wanted, video.picture or Picture())

    def has_healthy_frames(self, video: Video) -> bool:
        return True

    def lesions(self, video: Video) -> dict[str, Lesion]:
        return {}

    def lesion_fingerprint(self) -> str | None:
        """Of the source of `lesions`, if that is not the labels themselves."""
        return None

    def audit(self, videos: Sequence[Video]) -> list[str]:
        """Warnings that are too slow to work out at every start."""
        return []

    def check_labels(
        self, videos: Sequence[Video], task: str | None = None, of_boxes: bool = False
    ) -> list[str]:
        """Problems in the labels that show without decoding."""
        # A box has one class, whatever the settings call it.
        if task is None or of_boxes or task in self.frame_labels:
            return []
        known = " or ".join(self.frame_labels)
        fix = f"Set msn.phases.label to {known}." if known else "Set msn.phases to null."
        return [f"This data set's frames have no label '{task}'. {fix}"]

    def length(self, video: Video) -> tuple[int, float]:
        """Frames and frames a second, as far as they are known without decoding."""
        assert video.expected_frames and video.fps
        return video.expected_frames, video.fps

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
