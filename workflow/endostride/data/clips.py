"""Which frames make up the evaluation clips of a video. A clip is never padded."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from endostride.config.base import in_frames
from endostride.formats.encoder import EncoderCard


class Timeline(Protocol):
    """A frame store, or a video of the index."""

    @property
    def frames(self) -> int: ...
    @property
    def fps(self) -> float: ...
    @property
    def gaps(self) -> tuple[tuple[int, int], ...]: ...


def single_frames(video: Timeline, every: int | str) -> np.ndarray:
    return ClipGrid.of(video, 1, 1, every).centres


def span(frames: int, stride: int) -> int:
    """How many frames of the video a clip covers, from its first to its last."""
    return (frames - 1) * stride + 1


@dataclass(frozen=True)
class ClipGrid:
    """Clips whose centre (their frame `frames // 2`) is a multiple of `hop`.

    The centres do not depend on the stride, so different strides can share them.
    """

    length: int
    frames: int
    stride: int
    hop: int
    gaps: tuple[tuple[int, int], ...] = ()
    """Excluded stretches, which no clip enters or jumps."""

    @classmethod
    def of(cls, video: Timeline, frames: int, stride: int | str, hop: int | str) -> Self:
        spacings = in_frames(stride, video.fps), in_frames(hop, video.fps)
        return cls(video.frames, frames, *spacings, video.gaps)

    def fitting(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """bool [N]: whether all frames from each `first` to its `last` are there."""
        fits = (first >= 0) & (last < self.length)
        for start, stop in self.gaps:
            fits &= (last < start) | (first >= stop)
        return fits

    @property
    def offsets(self) -> np.ndarray:
        """[T]: each frame's distance from the centre."""
        return (np.arange(self.frames) - self.frames // 2) * self.stride

    @property
    def centres(self) -> np.ndarray:
        """[N]: every centre at which a whole clip fits."""
        grid = np.arange(0, self.length, self.hop)
        return grid[self.fitting(grid + self.offsets[0], grid + self.offsets[-1])]

    def positions(self, centres: np.ndarray) -> np.ndarray:
        """[N, T]: the frames of the clips at `centres`."""
        return centres[:, None] + self.offsets

    @property
    def keys(self) -> np.ndarray:
        """[N]: the frame that each clip is stored under, its first."""
        return self.centres + self.offsets[0]


class TrailingGrid(ClipGrid):
    """A clip that ends at every `hop`-th frame, for tasks that label single frames.

    It holds nothing of the future. So that no frame goes unscored, the clips at the very start of
    a video repeat its first frame; they are the only padded clips anywhere.
    """

    @property
    def centres(self) -> np.ndarray:
        grid = np.arange(0, self.length, self.hop)
        return grid[self.fitting(grid, grid)]

    def positions(self, centres: np.ndarray) -> np.ndarray:
        beginnings = np.array([0, *(stop for _, stop in self.gaps)])
        earliest = beginnings[np.searchsorted(beginnings, centres, "right") - 1]
        return np.maximum(centres[:, None] + self.offsets - self.offsets[-1], earliest[:, None])

    @property
    def keys(self) -> np.ndarray:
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


def clip_labels(flag: np.ndarray, rule: str, fraction: float) -> np.ndarray:
    """From frame labels [N, T] to clip labels [N]; both are 1, 0 or NaN for unknown.

    A clip is known if its unknown frames could not change the outcome.
    """
    frames = flag.shape[1]
    if rule == "centre":
        return flag[:, frames // 2]
    needed = 1 if rule == "any" else fraction * frames - 1e-9
    at_least, at_most = (flag == 1).sum(axis=1), (flag != 0).sum(axis=1)
    return np.where(at_least >= needed, 1.0, np.where(at_most < needed, 0.0, np.nan))
