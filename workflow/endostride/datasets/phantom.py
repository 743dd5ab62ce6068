"""The built-in data set: rendered colonoscopy whose ground truth is known."""

from __future__ import annotations

import random
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from endostride.config.sources import PhantomOptions
from endostride.datasets.base import Dataset
from endostride.datasets.fingerprints import Fingerprints
from endostride.formats.dataset import Lesion, Video

if TYPE_CHECKING:
    from endostride.data.decoding import Decoded
    from endostride.data.images import Packer
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import FrameLabels

FPS = 30
RECIPE = 1
"""Raise it when the scene or the rendering changes."""
_WITHOUT_POLYP = (2, 5, 9)
"""Of every ten patients."""


class Polyp(NamedTuple):
    frames: range
    size_mm: int
    adenoma: bool


class Scene(NamedTuple):
    """The ground truth of one video."""

    seed: tuple[int, int]
    frames: int
    site: int
    polyps: tuple[Polyp, ...]


class Phantom(Dataset[PhantomOptions]):
    synthetic = True
    credit = "Rendered by endostride. It shows that the workflow runs, and nothing about patients."

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        return [self._video(number) for number in range(self.options.patients)]

    def _video(self, number: int) -> Video:
        scene = self.scene(number)
        identity = f"phantom-{RECIPE}-{self.options.seed}-{number}-{scene.frames}"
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
        return Scene((self.options.seed, number), frames, number % 2, tuple(polyps))

    def _scene_of(self, video: Video) -> Scene:
        return self.scene(int(video.source.name))

    def can_read(self, path: Path) -> bool:
        return True

    def require_unchanged(self, video: Video, path: Path, fingerprint: str) -> None:
        """There is no file that could have changed."""

    def has_polyp(self, video: Video) -> bool:
        return bool(self._scene_of(video).polyps)

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        from endostride.data.decoding import decode_source
        from endostride.datasets.phantom_render import write_video

        path = scratch / f"{video.name}.mp4"
        write_video(self._scene_of(video), path)
        return decode_source(path, None, packer)

    def labels(self, video: Video, store: FrameStore) -> FrameLabels:
        from endostride.formats.labels import FrameLabels

        labels = FrameLabels.unknown(len(store))
        labels.polyp[:] = 0
        for number, polyp in enumerate(self._scene_of(video).polyps, 1):
            for frame in polyp.frames:
                labels.polyp[frame], labels.polyp_ids[frame] = 1, (str(number),)
        return labels

    def lesions(self, video: Video) -> dict[str, Lesion]:
        return {
            str(number): Lesion(
                size_mm=polyp.size_mm, histology="adenoma" if polyp.adenoma else "hyperplastic"
            )
            for number, polyp in enumerate(self._scene_of(video).polyps, 1)
        }
