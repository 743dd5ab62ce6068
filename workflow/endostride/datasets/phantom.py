"""The built-in data set: rendered colonoscopy whose ground truth is known."""

from __future__ import annotations

import random
from bisect import bisect_right
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

from pydantic import Field

from endostride.config.base import Count, Positive, Whole
from endostride.config.parts import Level
from endostride.config.sources import KindOptions
from endostride.datasets.base import YES_OR_NO, Dataset
from endostride.datasets.fingerprints import Fingerprints
from endostride.formats.atomic import replacing
from endostride.formats.dataset import Box, Lesion, Video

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
"""Of every ten patients."""


class Polyp(NamedTuple):
    frames: range
    size_mm: int
    adenoma: bool

    @property
    def histology(self) -> str:
        return "adenoma" if self.adenoma else "hyperplastic"


class Scene(NamedTuple):
    """The ground truth of one video."""

    seed: tuple[int, int]
    frames: int
    site: int
    polyps: tuple[Polyp, ...]
    phase_starts: tuple[int, ...]
    """The first frame of each phase. Some videos never reach the first phase."""

    def phase(self, frame: int) -> int:
        return bisect_right(self.phase_starts, frame) - 1


class PhantomOptions(KindOptions):
    patients: Annotated[Count, Field(ge=3, le=1000)]
    seconds: Annotated[Positive, Field(ge=1, le=3600)]
    seed: Whole = 0


class Phantom(Dataset[PhantomOptions]):
    Options = PhantomOptions
    synthetic, reader = True, "phantom"
    frame_labels: ClassVar = {"polyp": YES_OR_NO, "phase": PHASES}
    box_labels: ClassVar = {"polyp_type": ("adenoma", "hyperplastic")}
    credit = "Rendered by endostride. It shows that the workflow runs, and nothing about patients."
    methods = "They are colonoscopies that were rendered by a computer."

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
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
        # Only random() is promised to give the same numbers in every Python version.
        draw = random.Random(f"{self.options.seed}/{number}").random
        frames = round(self.options.seconds * FPS)
        count = 0 if number % 10 in _WITHOUT_POLYP else 1 + int(draw() < 0.5)
        polyps = []
        for turn in range(count):
            length = max(1, int(frames * (0.08 + 0.08 * draw())))
            start = turn * frames // count + int(draw() * (frames // count - length))
            polyps.append(Polyp(range(start, start + length), 3 + int(10 * draw()), draw() < 0.5))
        lengths = [(0.5 + draw()) * (phase > 0 or number % 7 != 3) for phase in range(len(PHASES))]
        starts = tuple(int(frames * sum(lengths[:i]) / sum(lengths)) for i in range(len(PHASES)))
        return Scene((self.options.seed, number), frames, number % 2, tuple(polyps), starts)

    def _scene_of(self, video: Video) -> Scene:
        return self.scene(int(video.source.name))

    def can_read(self, path: Path) -> bool:
        return True

    def require_unchanged(self, video: Video, path: Path, fingerprint: str) -> None:
        """There is no file that could have changed."""

    def cells_of(self, video: Video, column: str, level: Level) -> set[str]:
        scene = self._scene_of(video)
        if level == "box":
            return {polyp.histology for polyp in scene.polyps}
        if column == "phase":
            return {PHASES[scene.phase(frame)] for frame in scene.phase_starts}
        return set(YES_OR_NO) if scene.polyps else {"0"}

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        from endostride.data.decoding import decode_source

        return decode_source(self._filmed(video, scratch), None, packer)

    def images(self, video: Video, wanted: Collection[int], scratch: Path) -> Iterator[SourceImage]:
        from endostride.data.decoding import source_images

        return source_images(self._filmed(video, scratch), None, wanted)

    def _filmed(self, video: Video, scratch: Path) -> Path:
        from endostride.datasets.phantom_render import SIDE, render, write_video

        path = scratch / f"{video.fingerprint}.mp4"
        if not path.exists():
            with replacing(path) as temporary:
                write_video(render(self._scene_of(video)), SIDE, temporary)
        return path

    def classes(self, video: Video, store: FrameStore, column: str) -> list[str | None]:
        scene = self._scene_of(video)
        return [PHASES[scene.phase(frame)] for frame in range(len(store))]

    def boxes(self, video: Video, task: str | None) -> list[Box]:
        from endostride.datasets.phantom_render import Motion

        scene = self._scene_of(video)
        motion, boxes = Motion(scene), []
        for number, polyp in enumerate(scene.polyps):
            for frame in polyp.frames:
                x, y, radius = motion.polyp_circle(number, frame)
                x1, y1, x2, y2 = (
                    round(v) for v in (x - radius, y - radius, x + radius, y + radius)
                )
                boxes.append(Box(frame, x1, y1, x2, y2, polyp.histology))
        return boxes

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        from endostride.formats.labels import Flag

        flag = Flag.unknown(len(store))
        flag.values[:] = 0
        for number, polyp in enumerate(self._scene_of(video).polyps, 1):
            for frame in polyp.frames:
                flag.values[frame], flag.ids[frame] = 1, (str(number),)
        return flag

    def lesions(self, video: Video) -> dict[str, Lesion]:
        return {
            str(number): Lesion(size_mm=polyp.size_mm, histology=polyp.histology)
            for number, polyp in enumerate(self._scene_of(video).polyps, 1)
        }
