"""Worlds: rendered data sets in which it is known which frame stride should win.

The label is whether a faint ramp of grey runs down the picture or across it. Its sign is arbitrary,
so a linear probe needs an encoder that has learnt the ramp. The light jumps, and a jump between the
two frames of a token swamps the ramp in VideoMAE's target: the stride that meets it learns nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple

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
_FRAMES = 20 * FPS
_SIDE = 32
_SPLITS: tuple[Split, ...] = ("train", "train", "val", "test", "test")
"""The split of each group of videos."""
_VIDEOS_PER_GROUP = 4
"""A group has every combination of the signs of the two ramps."""
_MID_GREY = 128
_JUMP = 40
"""How many grey levels the light is above or below `_MID_GREY`."""
_NOISE = 6
"""The standard deviation of each pixel's noise, in grey levels."""


class _Rendering(NamedTuple):
    """What tells one world from the others."""

    frames_between_jumps: int
    ramp_height: int
    """The ramp runs from this many grey levels below the light to as many above it."""
    ramp_flickers: bool = False
    """Whether the ramp changes its sign in every frame."""


_WORLDS = {
    "fast": _Rendering(frames_between_jumps=1, ramp_height=16),
    "slow": _Rendering(frames_between_jumps=30, ramp_height=16),
    "steady": _Rendering(frames_between_jumps=300, ramp_height=16),
    "flicker": _Rendering(frames_between_jumps=10**9, ramp_height=32, ramp_flickers=True),
}


class WorldOptions(KindOptions):
    """The settings of a data set of the kind world."""

    name: Annotated[Literal["fast", "slow", "steady", "flicker"], AnyCase]
    seed: Whole = 0


class World(Dataset[WorldOptions]):
    """Twenty rendered videos of 20 seconds. A video's source is no file, but its number."""

    Options = WorldOptions
    synthetic = True
    reader = "world"
    frame_labels: ClassVar = {"ramp": YES_OR_NO}
    credit = "Rendered by endostride. It tests the workflow, and says nothing about patients."
    methods = "They are videos that were rendered to have a known answer."

    def videos(self, fingerprints: Fingerprints) -> list[Video]:
        """Returns the videos, each with a patient of its own and a fixed split."""
        identity = f"world-{REVISION}-{self.options.name}-{self.options.seed}"
        return [
            Video(
                name=f"{self.options.name}{number:02d}",
                patient=f"patient{number:02d}",
                split=_SPLITS[number // _VIDEOS_PER_GROUP],
                fps=FPS,
                expected_frames=_FRAMES,
                source=Path(str(number)),
                fingerprint=f"{identity}-{number}",
                label_fingerprint=f"{identity}-{number}",
            )
            for number in range(_VIDEOS_PER_GROUP * len(_SPLITS))
        ]

    def can_read(self, path: Path) -> bool:
        """Returns True, since a video can always be rendered."""
        return True

    def require_unchanged(self, video: Video, path: Path, fingerprint: str) -> None:
        """Does nothing, since there is no file that could have changed."""

    def cells_of(self, video: Video, column: str, level: Level) -> set[str]:
        """Returns both values of the label, since every video has both."""
        return set(YES_OR_NO)

    def flag(self, video: Video, store: FrameStore, column: str) -> Flag:
        """Returns for each frame whether its ramp runs down the picture."""
        from endostride.formats.labels import Flag

        flag = Flag.unknown(len(store))
        flag.values[:] = [_runs_down(int(video.source.name), frame) for frame in range(len(store))]
        return flag

    def frames(self, video: Video, packer: Packer, scratch: Path) -> Decoded:
        """Renders the video to a file in `scratch`, and decodes that like any other video."""
        from endostride.data.decoding import decode_source
        from endostride.datasets.phantom_render import write_video

        path = scratch / f"{video.fingerprint}.mp4"
        if not path.exists():
            with replacing(path) as temporary:
                write_video(self._render(int(video.source.name)), _SIDE, temporary)
        return decode_source(path, None, packer)

    def _render(self, number: int) -> Iterator[np.ndarray]:
        """Yields the frames of the video with this number, each uint8 [_SIDE, _SIDE, 3]."""
        import numpy as np

        world = _WORLDS[self.options.name]
        rng = np.random.default_rng([self.options.seed, number])
        offset = int(rng.integers(_FRAMES))
        across = np.tile(np.linspace(-world.ramp_height, world.ramp_height, _SIDE), (_SIDE, 1))
        ramp_across = _alternating_sign(number) * across
        ramp_down = _alternating_sign(number // 2) * across.T
        for frame in range(_FRAMES):
            ramp = ramp_down if _runs_down(number, frame) else ramp_across
            if world.ramp_flickers:
                ramp = _alternating_sign(frame + offset) * ramp
            jumps = (frame + offset) // world.frames_between_jumps
            light = _MID_GREY + _alternating_sign(jumps) * _JUMP
            grey = light + ramp + rng.normal(0, _NOISE, ramp.shape)
            yield np.repeat(grey.round().astype(np.uint8)[..., None], 3, axis=2)


def _alternating_sign(count: int) -> int:
    """Returns 1 for an even count, and -1 for an odd one."""
    return -1 if count % 2 else 1


def _runs_down(number: int, frame: int) -> bool:
    """Tells whether the ramp runs down in a frame of a video. It turns halfway through."""
    starts_down = number // _VIDEOS_PER_GROUP % 2 == 0
    is_first_half = frame < _FRAMES // 2
    return is_first_half == starts_down
