"""Reads Cholec80 (Twinanda et al., 2016) from its videos or from its published frames."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from endostride.config.base import Split, UserPath
from endostride.config.reading import Matrix, Reading
from endostride.config.sources import KindOptions
from endostride.datasets.base import YES_OR_NO, Dataset
from endostride.datasets.fingerprints import Fingerprints, whole_file
from endostride.errors import StudyError, suggest
from endostride.formats.dataset import Video
from endostride.formats.phase_files import CHOLEC80_PHASES, read_phases
from endostride.formats.sheets import Sheet

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded
    from endostride.data.images import Packer
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag

VIDEOS = 80
FPS = 25
TOOLS = ("grasper", "bipolar", "hook", "scissors", "clipper", "irrigator", "specimenbag")
_LAST_TRAIN_VIDEO = 40
_LAST_VAL_VIDEO = 48


def official_split(number: int) -> Split:
    """Returns a video's split by its number: 1-40 train, 41-48 validate and 49-80 test."""
    if number <= _LAST_TRAIN_VIDEO:
        return "train"
    if number <= _LAST_VAL_VIDEO:
        return "val"
    return "test"


class Cholec80Options(KindOptions):
    """The settings of a data set of the kind cholec80."""

    root: UserPath
    full_rate: bool = False
    """Whether all 25 frames of each second are stored, rather than one."""
    colour_matrix: Matrix | None = None


class Cholec80(Dataset[Cholec80Options]):
    """Laparoscopic cholecystectomies, labelled with their phases and the tools in view."""

    Options = Cholec80Options
    credit = "Cholec80: Twinanda et al., IEEE TMI 36(1) (2016), CAMMA, CC BY-NC-SA 4.0."
    citation = "twinanda2016cholec80"
    methods = "They are recordings of laparoscopic cholecystectomies."
    reader = "cholec80"
    frame_step = FPS
    frame_labels: ClassVar = {"phase": CHOLEC80_PHASES, **dict.fromkeys(TOOLS, YES_OR_NO)}
    # Tools are labelled once a second, so at the full rate most frames of a clip have no label.
    usual_tasks: ClassVar = {"tools": {"kind": "multilabel", "columns": TOOLS, "level": "frame"}}

    @property
    def _root(self) -> Path:
        """Returns the folder that holds the data.

        The public archive unpacks into a folder of the same name, once or twice.
        """
        given = self.options.root
        for folder in (given, given / "cholec80", given / "cholec80" / "cholec80"):
            if (folder / "phase_annotations").is_dir():
                return folder
        return given

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns those of the 80 videos that the user has."""
        videos = []
        root = self._root
        for number in range(1, VIDEOS + 1):
            if video := self._video(root, number, fingerprints):
                videos.append(video)
        if not videos:
            self.problems.append(
                f"{root} holds neither videos/video01.mp4 nor frames/video01. Set root to the "
                "folder of Cholec80, which CAMMA gives out on registration: "
                "https://camma.unistra.fr/datasets/"
            )
        elif len(videos) < VIDEOS:
            self.warnings.append(f"This study has {len(videos)} of Cholec80's {VIDEOS} videos.")
        return videos

    def _video(self, root: Path, number: int, fingerprints: Fingerprints) -> Video | None:
        """Returns the video with this number, or None if the user does not have it."""
        name = f"video{number:02d}"
        found = self._find_source(root, name, fingerprints)
        if found is None:
            return None
        source, fingerprint = found
        labels = root / "phase_annotations" / f"{name}-phase.txt"
        label_fingerprint = fingerprints.of(labels, whole_file)
        if label_fingerprint is None:
            self.problems.append(f"{labels} is missing. Place it there.")
        return Video(
            name=name,
            patient=name,
            split=official_split(number),
            fps=FPS if self.options.full_rate else None,
            source=source,
            fingerprint=fingerprint,
            label_source=labels,
            label_fingerprint=label_fingerprint,
            reading=Reading(
                times_from="first_picture",
                colour_matrix=self.options.colour_matrix,
                bit_depth="each",
            ),
        )

    def _find_source(
        self, root: Path, name: str, fingerprints: Fingerprints
    ) -> tuple[Path, str] | None:
        """Returns the video's file or its folder of frames, with the fingerprint of that."""
        video_file = root / "videos" / f"{name}.mp4"
        frame_folder = root / "frames" / name
        candidates = [video_file]
        if not self.options.full_rate:
            candidates.append(frame_folder)
        elif frame_folder.exists() and not fingerprints.of(video_file):
            self.problems.append(
                f"full_rate needs {video_file}, since the published frames are one a second. "
                "Place it there, or remove full_rate."
            )
        # The form that the study has met comes first, so that adding the other reruns nothing.
        candidates.sort(key=lambda path: not fingerprints.knows(path))
        for path in candidates:
            if fingerprint := fingerprints.of(path):
                return path, fingerprint
        return None

    def for_labels(self, video: Video, columns: Sequence[str], fingerprints: Fingerprints) -> Video:
        """Returns `video` with its file of tools as the label source, if a column is a tool."""
        if set(columns).isdisjoint(TOOLS):
            return video
        source = self._root / "tool_annotations" / f"{video.name}-tool.txt"
        fingerprint = fingerprints.of(source, whole_file)
        if not fingerprint:
            raise StudyError(f"{source} is missing. Place it there.")
        return video.model_copy(update={"label_source": source, "label_fingerprint": fingerprint})

    def measure(self, path: Path, expected_frames: int | None) -> str:
        """Returns the fingerprint of a source. A file of labels is read in full."""
        if path.suffix == ".txt":
            return whole_file(path)
        return super().measure(path, expected_frames)

    def length(self, video: Video) -> tuple[int, float]:
        """Returns the number of frames that are stored, and their rate: 1 or 25 a second."""
        from endostride.data.decoding import estimate_length

        frames, _ = estimate_length(video.source, None)
        if self.options.full_rate:
            return frames, FPS
        if video.source.is_dir():
            return frames, 1.0
        return math.ceil(frames / FPS), 1.0

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        """Returns one frame a second, or all with `full_rate`, numbered at 25 a second."""
        from endostride.data.decoding import decode_source
        from endostride.data.folders import image_names, in_frame_order

        if not video.source.is_dir():
            every = 1 if self.options.full_rate else FPS
            return decode_source(video.source, FPS, packer, every=every, reading=video.reading)
        for expected, name in enumerate(in_frame_order(image_names(video.source)), 1):
            if not re.fullmatch(rf"{video.name}_0*{expected}\.\w+", name, re.IGNORECASE):
                raise StudyError(
                    f"{video.source} has {name} where {video.name}_{expected:06d}.png should be. "
                    "Frames count from 1 with no gaps, one a second."
                )
        info, frames = decode_source(video.source, 1, packer, reading=video.reading)
        # The labels count frames at 25 a second.
        return info, (frame._replace(frame=frame.frame * FPS) for frame in frames)

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        """Returns each stored frame's phase."""
        assert video.label_source
        phases = read_phases(video.label_source)
        if unknown := set(phases.values()) - set(CHOLEC80_PHASES):
            name = next(iter(unknown))
            raise StudyError(
                f"{video.label_source}: '{name}' is not a phase. {suggest(name, CHOLEC80_PHASES)}"
            )
        numbers = store.numbers.tolist()
        _require_covering(video, store, phases, numbers, "frame at 25 fps")
        return [phases.get(number) for number in numbers]

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        """Returns whether the tool `column` is in view. That is known on whole seconds only."""
        flag = super().flag(video, store, column)
        if column not in TOOLS:
            return flag
        assert video.label_source
        rows = Sheet(video.label_source, ("frame", column))
        present = {row.whole_number("frame"): row.flag(column) for row in rows}
        numbers = store.numbers.tolist()
        on_whole_seconds = [number for number in numbers if number % FPS == 0]
        _require_covering(video, store, present, on_whole_seconds, "second")
        flag.values[:] = [present.get(number) for number in numbers]
        return flag


def _require_covering(
    video: Video, store: FrameStore, labelled: Collection[int], wanted: list[int], unit: str
) -> None:
    """Raises a StudyError unless the `labelled` frames cover the `wanted` ones.

    The labels or the video may end a second early, as the published frames do. `unit` says, for
    the message, what needs a line of its own.
    """
    last_labelled = max(labelled, default=0)
    labelled_seconds = last_labelled // FPS + 1
    stored_seconds = store.numbers[-1] // FPS + 1
    has_gap = any(number not in labelled for number in wanted if number <= last_labelled)
    if abs(labelled_seconds - stored_seconds) > 1 or has_gap:
        raise StudyError(
            f"{video.label_source} labels {labelled_seconds} s, but {video.source} has "
            f"{stored_seconds} s. It needs a line for every {unit}; get both files again."
        )
