"""Cholec80 (Twinanda et al., 2016) from its videos or from frames."""

from __future__ import annotations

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

VIDEOS, FPS = 80, 25
TOOLS = ("grasper", "bipolar", "hook", "scissors", "clipper", "irrigator", "specimenbag")


def official_split(number: int) -> Split:
    return "train" if number <= 40 else "val" if number <= 48 else "test"


class Cholec80Options(KindOptions):
    root: UserPath
    full_rate: bool = False
    colour_matrix: Matrix | None = None


class Cholec80(Dataset[Cholec80Options]):
    Options = Cholec80Options
    credit = "Cholec80: Twinanda et al., IEEE TMI 36(1) (2016), CAMMA, CC BY-NC-SA 4.0."
    citation = "twinanda2016cholec80"
    methods = "They are recordings of laparoscopic cholecystectomies."
    reader, frame_step = "cholec80", FPS
    frame_labels: ClassVar = {"phase": CHOLEC80_PHASES, **dict.fromkeys(TOOLS, YES_OR_NO)}
    # Tools are labelled once a second, so at the full rate most frames of a clip have no label.
    usual_tasks: ClassVar = {"tools": {"kind": "multilabel", "columns": TOOLS, "level": "frame"}}

    @property
    def _root(self) -> Path:
        """The public archive unpacks into a folder of the same name, once or twice."""
        inner = [self.options.root.joinpath(*["cholec80"] * depth) for depth in range(3)]
        return next((each for each in inner if (each / "phase_annotations").is_dir()), inner[0])

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        videos = []
        root = self._root
        for number in range(1, VIDEOS + 1):
            name = f"video{number:02d}"
            forms = [root / "videos" / f"{name}.mp4", root / "frames" / name]
            if self.options.full_rate and forms.pop().exists() and not fingerprints.of(forms[0]):
                self.problems.append(
                    f"full_rate needs {forms[0]}, since the published frames are one a second. "
                    "Place it there, or remove full_rate."
                )
            forms.sort(key=lambda path: not fingerprints.knows(path))
            found = next(((p, mark) for p in forms if (mark := fingerprints.of(p))), None)
            if found is None:
                continue
            labels = root / "phase_annotations" / f"{name}-phase.txt"
            if (label_fingerprint := fingerprints.of(labels, whole_file)) is None:
                self.problems.append(f"{labels} is missing. Place it there.")
            videos.append(
                Video(
                    name=name,
                    patient=name,
                    split=official_split(number),
                    fps=FPS if self.options.full_rate else None,
                    source=found[0],
                    fingerprint=found[1],
                    label_source=labels,
                    label_fingerprint=label_fingerprint,
                    reading=Reading(
                        times_from="first_picture",
                        colour_matrix=self.options.colour_matrix,
                        bit_depth="each",
                    ),
                )
            )
        if not videos:
            self.problems.append(
                f"{root} holds neither videos/video01.mp4 nor frames/video01. Set root to the "
                "folder of Cholec80, which CAMMA gives out on registration."
            )
        elif len(videos) < VIDEOS:
            self.warnings.append(f"This study has {len(videos)} of Cholec80's {VIDEOS} videos.")
        return videos

    def for_labels(self, video: Video, columns: Sequence[str], fingerprints: Fingerprints) -> Video:
        if set(columns).isdisjoint(TOOLS):
            return video
        source = self._root / "tool_annotations" / f"{video.name}-tool.txt"
        if not (fingerprint := fingerprints.of(source, whole_file)):
            raise StudyError(f"{source} is missing. Place it there.")
        return video.model_copy(update={"label_source": source, "label_fingerprint": fingerprint})

    def measure(self, path: Path, expected_frames: int | None) -> str:
        return whole_file(path) if path.suffix == ".txt" else super().measure(path, expected_frames)

    def length(self, video: Video) -> tuple[int, float]:
        from endostride.data.decoding import estimate_length

        frames, _ = estimate_length(video.source, None)
        if self.options.full_rate:
            return frames, FPS
        return frames if video.source.is_dir() else -(-frames // FPS), 1.0

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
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
        return info, (frame._replace(frame=frame.frame * FPS) for frame in frames)

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        assert video.label_source
        phases = read_phases(video.label_source)
        for name in set(phases.values()) - set(CHOLEC80_PHASES):
            raise StudyError(
                f"{video.label_source}: '{name}' is not a phase. {suggest(name, CHOLEC80_PHASES)}"
            )
        _require_covering(video, store, phases, store.numbers.tolist(), "frame at 25 fps")
        return [phases.get(number) for number in store.numbers.tolist()]

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        flag, numbers = super().flag(video, store, column), store.numbers.tolist()
        if column in TOOLS:
            assert video.label_source
            rows = Sheet(video.label_source, ("frame", column))
            present = {row.whole_number("frame"): row.flag(column) for row in rows}
            _require_covering(video, store, present, [n for n in numbers if not n % FPS], "second")
            flag.values[:] = list(map(present.get, numbers))
        return flag


def _require_covering(
    video: Video, store: FrameStore, labelled: Collection[int], wanted: list[int], each: str
) -> None:
    """Either may end a second early: the published frames do."""
    last = max(labelled, default=0)
    seconds, stored = last // FPS + 1, store.numbers[-1] // FPS + 1
    if abs(seconds - stored) > 1 or any(n not in labelled for n in wanted if n <= last):
        raise StudyError(
            f"{video.label_source} labels {seconds} s, but {video.source} has {stored} s. "
            f"It needs a line for every {each}; get both files again."
        )
