"""Chooses the frames that make up the evaluation clips of a video.

The stride is the distance between a clip's frames, and the hop the distance between clips. Both are
given in frames, or in seconds as text such as "0.5s". Only `TrailingGrid` ever pads a clip. Every
still image is a clip of its own, in which it is repeated.
"""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from endostride.config.base import in_frames
from endostride.formats.encoder import EncoderCard

_ROUNDING_ERROR = 1e-9


class Timeline(Protocol):
    """What a grid needs to know of a video. A frame store and an indexed video both have it."""

    @property
    def frames(self) -> int:
        """Returns the number of frames, with the excluded ones."""

    @property
    def fps(self) -> float:
        """Returns the number of frames a second."""

    @property
    def gaps(self) -> tuple[tuple[int, int], ...]:
        """Returns the first frame of each excluded stretch, and the frame after its last."""

    @property
    def is_still(self) -> bool:
        """Tells whether its frames are separate images."""


def single_frames(video: Timeline, every: int | str) -> np.ndarray:
    """Returns [N]: the frames at multiples of `every` that are not excluded."""
    return ClipGrid.of(video, frames=1, stride=1, hop=every).centres


def span(frames: int, stride: int) -> int:
    """Returns how many frames of the video a clip covers, from its first to its last."""
    return (frames - 1) * stride + 1


@dataclass(frozen=True)
class ClipGrid:
    """Clips whose centre (their frame `frames // 2`) is a multiple of `hop`.

    The centres do not depend on the stride, so different strides can share them.
    """

    length: int
    """The number of frames in the video."""
    frames: int
    """The number of frames in a clip, T."""
    stride: int
    hop: int
    gaps: tuple[tuple[int, int], ...] = ()
    """Excluded stretches, which no clip enters or jumps."""

    @classmethod
    def of(cls, video: Timeline, frames: int, stride: int | str, hop: int | str) -> Self:
        """Returns the grid of a video, with seconds turned into frames at the video's rate."""
        if video.is_still:
            return cls(video.frames, frames, stride=0, hop=1, gaps=video.gaps)
        return cls(
            length=video.frames,
            frames=frames,
            stride=in_frames(stride, video.fps),
            hop=in_frames(hop, video.fps),
            gaps=video.gaps,
        )

    def fitting(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Returns bool [N]: whether the frames from `first` to `last` exist, with none excluded."""
        starts, stops = np.array(self.gaps, int).reshape(-1, 2).T
        gaps_begun = np.searchsorted(starts, last, "right")
        gaps_over = np.searchsorted(stops, first, "right")
        return (first >= 0) & (last < self.length) & (gaps_begun == gaps_over)

    @property
    def offsets(self) -> np.ndarray:
        """Returns [T]: each frame's signed distance from the clip's centre."""
        return (np.arange(self.frames) - self.frames // 2) * self.stride

    @property
    def centres(self) -> np.ndarray:
        """Returns [N]: every centre at which a whole clip fits."""
        grid = np.arange(0, self.length, self.hop)
        return grid[self.fitting(grid + self.offsets[0], grid + self.offsets[-1])]

    def positions(self, centres: np.ndarray) -> np.ndarray:
        """Returns [N, T]: the frames of the clips at `centres` [N]."""
        return centres[:, None] + self.offsets

    @property
    def keys(self) -> np.ndarray:
        """Returns [N]: the frame that each clip is stored under, which is its first."""
        return self.centres + self.offsets[0]


class TrailingGrid(ClipGrid):
    """Clips that end at every `hop`-th frame, for tasks that label single frames.

    A clip holds nothing of the future. So that no frame goes unscored, the clips at the start of a
    video, or just after an excluded stretch, repeat the first frame that there is.
    """

    @property
    def centres(self) -> np.ndarray:
        """Returns [N]: the frames that are scored. Each is the last frame of its clip."""
        grid = np.arange(0, self.length, self.hop)
        return grid[self.fitting(grid, grid)]

    def positions(self, centres: np.ndarray) -> np.ndarray:
        """Returns [N, T]: the frames of the clips that end at `centres` [N]."""
        beginnings = np.array([0, *(stop for _, stop in self.gaps)])
        earliest = beginnings[np.searchsorted(beginnings, centres, "right") - 1]
        unpadded = centres[:, None] + self.offsets - self.offsets[-1]
        return np.maximum(unpadded, earliest[:, None])

    @property
    def keys(self) -> np.ndarray:
        """Returns [N]: the frame that each clip is stored under, which is its last."""
        return self.centres


def encoder_grid(
    card: EncoderCard,
    video: Timeline,
    frames: int,
    stride: int | str,
    hop: int | str,
    trailing: bool,
    trailing_stride: int | str | None = None,
) -> ClipGrid:
    """Returns the clips to embed.

    Where a frame is scored (`trailing`), a video encoder takes its own number of frames. They are
    `trailing_stride` apart, or without one, as far apart as in its pre-training.
    """
    if not trailing:
        return ClipGrid.of(video, frames, stride, hop)
    stride = trailing_stride or card.own_stride or stride
    return TrailingGrid.of(video, card.frames or frames, stride, hop)


def reorder(positions: np.ndarray, order: str) -> np.ndarray:
    """Returns the clips [N, T] with their frames in this order.

    "repeated" repeats the centre frame, and "shuffled" is seeded by the clip's first position, so
    that it is alike for every encoder. Any other order leaves them alone.
    """
    if order == "repeated":
        frames = positions.shape[1]
        return np.repeat(positions[:, [frames // 2]], frames, axis=1)
    if order == "shuffled":
        return np.stack([np.random.default_rng(clip[0]).permutation(clip) for clip in positions])
    return positions


def clip_labels(flag: np.ndarray, rule: str, fraction: float) -> np.ndarray:
    """Returns clip labels [N] from frame labels [N, T]. Both are 1, 0, or NaN for unknown.

    The `rule` "centre" takes the centre frame's label, "any" needs one positive frame, and
    otherwise that `fraction` of the frames must be positive. A clip is known if its unknown frames
    could not change the outcome.
    """
    frames = flag.shape[1]
    if rule == "centre":
        return flag[:, frames // 2]
    needed = 1 if rule == "any" else fraction * frames - _ROUNDING_ERROR
    surely_positive = (flag == 1).sum(axis=1)
    possibly_positive = (flag != 0).sum(axis=1)
    return np.select([surely_positive >= needed, possibly_positive < needed], [1.0, 0.0], np.nan)
