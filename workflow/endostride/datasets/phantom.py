"""The phantom, which is the built-in data set: rendered colonoscopies with a known ground truth.

This module decides what each video shows, and `phantom_render.py` draws it.
"""

from __future__ import annotations

import random
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

from pydantic import Field

from endostride.config.base import Count, Positive, Whole
from endostride.config.parts import Level
from endostride.config.sources import KindOptions
from endostride.datasets.base import YES_OR_NO
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.lesion_sizes import SIZE, WithLesionSizes
from endostride.datasets.markings import MarkedFrame, Marking
from endostride.formats.atomic import replacing
from endostride.formats.dataset import Box, Lesion, Shape, Video

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded, SourceImage
    from endostride.data.images import Packer
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag

FPS = 30
REVISION = 1
"""Raise it when the scene or the rendering changes."""
PHASES = ("caecum", "transverse", "descending", "rectum")
"""The parts of the colon, in the order of a withdrawal."""
_WITHOUT_POLYP = (2, 5, 9)
"""The last digits of the numbers of the patients who have no polyp."""


class Polyp(NamedTuple):
    """One polyp, with the frames in which it is in view."""

    frames: range
    size_mm: int
    adenoma: bool

    @property
    def histology(self) -> str:
        """Returns "adenoma" or "hyperplastic"."""
        return "adenoma" if self.adenoma else "hyperplastic"


class Scene(NamedTuple):
    """The ground truth of one video."""

    seed: tuple[int, int]
    frames: int
    site: int
    """0 or 1. The two sites differ in the colour of the mucosa."""
    polyps: tuple[Polyp, ...]
    phase_starts: tuple[int, ...]
    """The first frame of each phase. Some videos never reach the first phase."""

    def phase(self, frame: int) -> int:
        """Returns the index in PHASES of the frame's phase."""
        return bisect_right(self.phase_starts, frame) - 1


class PhantomOptions(KindOptions):
    """The settings of a data set of the kind phantom."""

    patients: Annotated[Count, Field(ge=3, le=1000)]
    seconds: Annotated[Positive, Field(ge=1, le=3600)]
    seed: Whole = 0


class Phantom(WithLesionSizes[PhantomOptions]):
    """One rendered video for each patient. Its source is no file, but the patient's number."""

    Options = PhantomOptions
    synthetic = True
    reader = "phantom"
    frame_labels: ClassVar = {"polyp": YES_OR_NO, "phase": PHASES}
    box_labels: ClassVar = {"polyp_type": ("adenoma", "hyperplastic")}
    credit = "Rendered by endostride. It shows that the workflow runs, and nothing about patients."
    methods = "They are colonoscopies that were rendered by a computer."

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns one video for each patient."""
        return [self._video(number) for number in range(self.options.patients)]

    def _video(self, number: int) -> Video:
        scene = self.scene(number)
        identity = f"phantom-{REVISION}-{self.options.seed}-{number}-{scene.frames}"
        return Video(
            name=f"phantom{number:02d}",
            patient=f"patient{number:02d}",
            site=f"site{'AB'[scene.site]}",
            fps=FPS,
            expected_frames=scene.frames,
            source=Path(str(number)),
            fingerprint=identity,
            label_fingerprint=identity,
        )

    def scene(self, number: int) -> Scene:
        """Returns the ground truth of the video of the patient with this number, from 0."""
        # Only random() is promised to give the same numbers in every Python version.
        draw = random.Random(f"{self.options.seed}/{number}").random
        frames = round(self.options.seconds * FPS)
        polyps = _random_polyps(number, frames, draw)
        phase_starts = _random_phase_starts(number, frames, draw)
        return Scene(
            seed=(self.options.seed, number),
            frames=frames,
            site=number % 2,
            polyps=polyps,
            phase_starts=phase_starts,
        )

    def _scene_of(self, video: Video) -> Scene:
        return self.scene(int(video.source.name))

    def can_read(self, path: Path) -> bool:
        """Returns True, since a video can always be rendered."""
        return True

    def require_unchanged(self, video: Video, path: Path, fingerprint: str) -> None:
        """Does nothing, since there is no file that could have changed."""

    def label_cells(self, column: str, level: Level) -> dict[str, str]:
        """Returns each different value of a label."""
        if column != SIZE:
            return super().label_cells(column, level)
        videos = map(self._video, range(self.options.patients))
        sizes = {size for video in videos for size in self.sizes_of(video)}
        return dict.fromkeys(sorted(sizes), self.reader)

    def cells_of(self, video: Video, column: str, level: Level) -> set[str]:
        """Returns a label's values in one video, from its ground truth."""
        scene = self._scene_of(video)
        if level == "box":
            return {polyp.histology for polyp in scene.polyps}
        if column == SIZE:
            return self.sizes_of(video)
        if column == "phase":
            return {PHASES[scene.phase(frame)] for frame in scene.phase_starts}
        return set(YES_OR_NO) if scene.polyps else {"0"}

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        """Renders the video to a file in `scratch`, and decodes that like any other video."""
        from endostride.data.decoding import decode_source

        return decode_source(self._video_file(video, scratch), None, packer)

    def images(self, video: Video, wanted: Collection[int], scratch: Path) -> Iterator[SourceImage]:
        """Yields the `wanted` frames at the size at which they are rendered."""
        from endostride.data.decoding import source_images

        return source_images(self._video_file(video, scratch), None, wanted)

    def _video_file(self, video: Video, scratch: Path) -> Path:
        """Returns the video's file in `scratch`, and renders it if it is not there."""
        from endostride.datasets.phantom_render import SIDE, render, write_video

        path = scratch / f"{video.fingerprint}.mp4"
        if not path.exists():
            with replacing(path) as temporary:
                write_video(render(self._scene_of(video)), SIDE, temporary)
        return path

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        """Returns each frame's phase."""
        scene = self._scene_of(video)
        return [PHASES[scene.phase(frame)] for frame in range(len(store))]

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        """Returns a square around each polyp in each of its frames, with its histology."""
        from endostride.datasets.phantom_render import Motion

        scene = self._scene_of(video)
        motion = Motion(scene)
        boxes = []
        for number, polyp in enumerate(scene.polyps):
            for frame in polyp.frames:
                x, y, radius = motion.polyp_circle(number, frame)
                x1, x2 = round(x - radius), round(x + radius)
                y1, y2 = round(y - radius), round(y + radius)
                boxes.append(Box(frame, x1, y1, x2, y2, polyp.histology))
        return boxes

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        """Returns whether each frame shows a polyp, with that polyp's id."""
        from endostride.formats.labels import Flag

        flag = Flag.unknown(len(store))
        flag.values[:] = 0
        for number, polyp in enumerate(self._scene_of(video).polyps, 1):
            for frame in polyp.frames:
                flag.values[frame] = 1
                flag.ids[frame] = (str(number),)
        return flag

    def marked_labels(self, shape: Shape) -> list[str]:
        """Returns the one label that has outlines and boxes."""
        return ["polyp"]

    def markings(
        self, video: Video, store: FrameStore, columns: Sequence[str], shape: Shape
    ) -> Iterator[MarkedFrame]:
        """Yields every frame, with the outline of its polyp if it has one."""
        from endostride.datasets.phantom_render import SIDE, Motion, polyp_outline

        scene = self._scene_of(video)
        motion = Motion(scene)
        for frame in range(len(store)):
            marking = Marking()
            # No two polyps are in view at once.
            for number, polyp in enumerate(scene.polyps):
                if frame in polyp.frames:
                    marking = Marking(outline=polyp_outline(*motion.polyp_circle(number, frame)))
            yield MarkedFrame(frame, SIDE, SIDE, {"polyp": marking})

    def lesions(self, video: Video) -> dict[str, Lesion]:
        """Returns the video's polyps by their ids, which count from 1."""
        return {
            str(number): Lesion(size_mm=polyp.size_mm, histology=polyp.histology)
            for number, polyp in enumerate(self._scene_of(video).polyps, 1)
        }


def _random_polyps(patient: int, frames: int, draw: Callable[[], float]) -> tuple[Polyp, ...]:
    """Returns up to two polyps, of 3 to 12 mm, each in view for 8 to 16% of the video.

    `draw` gives uniform random numbers in [0, 1). Two polyps get a half of the video each.
    """
    if patient % 10 in _WITHOUT_POLYP:
        return ()
    count = 2 if draw() < 0.5 else 1
    polyps = []
    for number in range(count):
        length = max(1, int(frames * (0.08 + 0.08 * draw())))
        start = number * frames // count + int(draw() * (frames // count - length))
        size_mm = 3 + int(10 * draw())
        is_adenoma = draw() < 0.5
        polyps.append(Polyp(range(start, start + length), size_mm, is_adenoma))
    return tuple(polyps)


def _random_phase_starts(patient: int, frames: int, draw: Callable[[], float]) -> tuple[int, ...]:
    """Returns the first frame of each phase. `draw` gives uniform random numbers in [0, 1)."""
    lengths = [0.5 + draw() for _ in PHASES]
    if patient % 7 == 3:  # In one patient of seven, the scope never reaches the caecum.
        lengths[0] = 0.0
    return tuple(int(frames * sum(lengths[:phase]) / sum(lengths)) for phase in range(len(PHASES)))
