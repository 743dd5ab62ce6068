"""Training clips, each a pure function of (seed, step, position in the global batch).

No generator is carried from one clip to the next, so loader threads, the number of processes
and restarts cannot change what is drawn.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from endostride.config.base import in_frames, parts_of
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.clips import ClipGrid, span
from endostride.data.random_crop import Box, cropper, multi_scale_box
from endostride.formats.frames import FrameStore

_FRAMES_FOR_A_THREAD = 16


class Purpose(IntEnum):
    """Separate streams, so that the stride changes the clips and nothing else."""

    START = 1
    CROP = 2
    MASK = 3
    ORDER = 4
    DROPOUT = 5
    STRIDE = 6


def keyed_rng(seed: int, purpose: Purpose, step: int, position: int) -> np.random.Generator:
    return np.random.default_rng([seed, purpose, step, position])


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return keyed_rng(seed, Purpose.ORDER, epoch, 0).permutation(count)


def shuffled_item(seed: int, draw: int, count: int) -> int:
    """The `draw`-th of `count` items, which come in a fresh order in each epoch."""
    return int(_epoch_order(seed, draw // count, count)[draw % count])


class ImageSampler:
    """Goes through chosen frames, or chosen clips, epoch by epoch."""

    def __init__(
        self, stores: Sequence[FrameStore], frames: Sequence[np.ndarray], batch_size: int, seed: int
    ) -> None:
        """`frames` holds each store's positions, [N] or [N, T]. Items count through them."""
        self.stores, self.batch_size, self.seed = stores, batch_size, seed
        self._video = np.repeat(np.arange(len(stores)), [len(each) for each in frames])
        self._position = np.concatenate(frames)

    def __len__(self) -> int:
        return len(self._position)

    def items(self, step: int, positions: range) -> list[int]:
        return [shuffled_item(self.seed, step * self.batch_size + p, len(self)) for p in positions]

    def images(self, items: Sequence[int], canvas: Canvas = PLAIN) -> np.ndarray:
        """uint8 RGB [B, side, side, 3]; or for clips, [B * T, side, side, 3]."""
        side, frames = self.stores[0].info.size, self._position[0].size
        batch = canvas.pixels(len(items), frames, side, side, 3)

        def paint(first: int) -> None:
            for item, out in zip(items[first:], batch[first : first + together], strict=False):
                self.stores[self._video[item]].decode(self._position[item].ravel(), out)

        together = max(1, _FRAMES_FOR_A_THREAD // frames)
        canvas.fill(paint, range(0, len(items), together))
        return batch.reshape(-1, side, side, 3)


def budget_windows(lengths: Sequence[int], budget: int | None) -> list[range]:
    """The same share of each video, from its middle, adding up to at most `budget` frames."""
    total = sum(lengths)
    kept = [length * min(budget or total, total) // total for length in lengths]
    return [range((n - k) // 2, (n - k) // 2 + k) for n, k in zip(lengths, kept, strict=True)]


class _FittingClips:
    """All the clips of one stride that fit inside one video."""

    def __init__(
        self, stores: Sequence[FrameStore], windows: Sequence[range], frames: int, stride: int | str
    ) -> None:
        self._frames, self._starts = frames, []
        self._strides = [in_frames(stride, store.fps) for store in stores]
        for store, window, step in zip(stores, windows, self._strides, strict=True):
            reach = span(frames, step) - 1
            starts = np.arange(window.start, window.stop - reach)
            self._starts.append(
                starts[ClipGrid.of(store, frames, step, 1).fitting(starts, starts + reach)]
            )
        self.counts = [len(starts) for starts in self._starts]
        self._first_clips = np.cumsum([0, *self.counts])

    def at(self, share: float) -> tuple[int, range]:
        clip = int(share * self._first_clips[-1])
        video = int(np.searchsorted(self._first_clips, clip, side="right")) - 1
        start, stride = (
            int(self._starts[video][clip - self._first_clips[video]]),
            self._strides[video],
        )
        return video, range(start, start + span(self._frames, stride), stride)


class _Drawn(NamedTuple):
    """A clip, with each box that is cut from it and the place [T, size, size, 3] of that cut."""

    store: FrameStore
    frames: range
    crops: list[tuple[Box, np.ndarray]]

    def paint(self) -> None:
        image, turns = self.store.in_turn(self.frames)
        cuts = [(cropper(image, box, out.shape[1]), list(out)) for box, out in self.crops]
        for time, _ in enumerate(turns):
            for crop, out in cuts:
                crop(out[time])


class ClipSampler:
    """Draws uniformly from all clips. The parts of a mixed stride are equally likely."""

    def __init__(
        self,
        stores: Sequence[FrameStore],
        *,
        frames: int,
        size: int,
        stride: int | str,
        seed: int,
        repeats: int = 1,
        frame_budget: int | None = None,
    ) -> None:
        self.stores, self.frames, self.size = stores, frames, size
        self.seed, self.repeats = seed, repeats
        self.windows = budget_windows([len(store) for store in stores], frame_budget)
        self._parts = [_FittingClips(stores, self.windows, frames, s) for s in parts_of(stride)]
        self.clip_counts = self._parts[-1].counts
        """By video, at the longest stride."""

    def locate(self, step: int, position: int) -> tuple[int, range]:
        """The index of the video, and the frames within it."""
        key, part = (step, position // self.repeats), 0
        if self._parts[1:]:
            part = int(keyed_rng(self.seed, Purpose.STRIDE, *key).integers(len(self._parts)))
        return self._parts[part].at(keyed_rng(self.seed, Purpose.START, *key).random())

    def clips(self, step: int, positions: range, canvas: Canvas = PLAIN) -> np.ndarray:
        """Cropped uint8 RGB clips [B, T, size, size, 3]."""
        batch = canvas.pixels(len(positions), self.frames, self.size, self.size, 3)

        def draw(repeated: list[int]) -> _Drawn:
            video, frames = self.locate(step, repeated[0])
            store, crops = self.stores[video], []
            for position in repeated:
                rng = keyed_rng(self.seed, Purpose.CROP, step, position)
                box = multi_scale_box(rng, store.info.size, self.size)
                crops.append((box, batch[position - positions.start]))
            return _Drawn(store, frames, crops)

        # All is drawn first: between two frames' pixels, the same Python runs far slower.
        groups = groupby(positions, lambda position: position // self.repeats)
        canvas.fill(_Drawn.paint, [draw(list(repeated)) for _, repeated in groups])
        return batch
