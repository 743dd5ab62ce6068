"""Variants of the phantom in which it is known which stride should win.

The label is whether a faint ramp of grey runs down the picture or across it. Its sign is arbitrary,
so a linear probe needs an encoder that has learnt the ramp. The light jumps, and a jump between the
two frames of a token swamps the ramp in VideoMAE's target: the stride that meets it learns nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from endostride.config.base import AnyCase, Split, Whole
from endostride.config.parts import Level
from endostride.config.sources import KindOptions
from endostride.datasets.base import YES_OR_NO, Dataset
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.phantom import FPS
from endostride.formats.atomic import replacing
from endostride.formats.dataset import Video

if TYPE_CHECKING:
    import numpy as np

    from endostride.data.decoding import Decoded
    from endostride.data.images import Packer
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag

REVISION = 1
"""Raise it when the rendering changes."""
_FRAMES, _SIDE = 20 * FPS, 32
_SPLITS: tuple[Split, ...] = ("train", "train", "val", "test", "test")
_JUMP, _NOISE = 40, 6
"""Grey levels."""
# The frames between jumps of the light, and the ramp's height in grey levels.
_WORLDS = {"fast": (1, 16), "slow": (30, 16), "steady": (300, 16), "flicker": (10**9, 32)}


class WorldOptions(KindOptions):
    name: Annotated[Literal["fast", "slow", "steady", "flicker"], AnyCase]
    seed: Whole = 0


class World(Dataset[WorldOptions]):
    Options = WorldOptions
    synthetic, reader = True, "world"
    frame_labels: ClassVar = {"ramp": YES_OR_NO}
    credit = "Rendered by endostride. It tests the workflow, and says nothing about patients."
    methods = "They are videos that were rendered to have a known answer."

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        identity = f"world-{REVISION}-{self.options.name}-{self.options.seed}"
        return [
            Video(
                name=f"{self.options.name}{number:02d}",
                patient=f"patient{number:02d}",
                split=_SPLITS[number // 4],
                fps=FPS,
                expected_frames=_FRAMES,
                source=Path(str(number)),
                fingerprint=f"{identity}-{number}",
                label_fingerprint=f"{identity}-{number}",
            )
            for number in range(4 * len(_SPLITS))
        ]

    def can_read(self, path: Path) -> bool:
        return True

    def require_unchanged(self, video: Video, path: Path, fingerprint: str) -> None:
        """There is no file that could have changed."""

    def cells_of(self, video: Video, column: str, level: Level) -> set[str]:
        return set(YES_OR_NO)

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        from endostride.formats.labels import Flag

        flag = Flag.unknown(len(store))
        flag.values[:] = [_runs_down(int(video.source.name), frame) for frame in range(len(store))]
        return flag

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        from endostride.data.decoding import decode_source
        from endostride.datasets.phantom_render import write_video

        if not (path := scratch / f"{video.fingerprint}.mp4").exists():
            with replacing(path) as temporary:
                write_video(self._render(int(video.source.name)), _SIDE, temporary)
        return decode_source(path, None, packer)

    def _render(self, number: int) -> Iterator[np.ndarray]:
        import numpy as np

        rng, (period, height) = (
            np.random.default_rng([self.options.seed, number]),
            _WORLDS[self.options.name],
        )
        across, offset = np.tile(np.linspace(-height, height, _SIDE), (_SIDE, 1)), rng.integers(600)
        signs = (1, -1)[number % 2], (1, -1)[number // 2 % 2]
        for frame in range(_FRAMES):
            down = _runs_down(number, frame)
            sign = signs[down] * (
                -1 if self.options.name == "flicker" and (frame + offset) % 2 else 1
            )
            light = 128 + (_JUMP, -_JUMP)[(frame + offset) // period % 2]
            grey = (
                light + sign * (across.T if down else across) + rng.normal(0, _NOISE, across.shape)
            )
            yield np.repeat(grey.round().astype(np.uint8)[..., None], 3, axis=2)


def _runs_down(number: int, frame: int) -> bool:
    """It changes halfway."""
    return (frame < _FRAMES // 2) == (number // 4 % 2 == 0)
