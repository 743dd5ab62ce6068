"""Draws training clips, each a pure function of (seed, step, position in the global batch).

No generator is carried from one clip to the next, so loader threads, the number of processes and
restarts cannot change what is drawn.

A mixed stride, such as "1+30", has several parts, of which each clip takes one.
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
    """What a random stream is for. Each has its own, so that the stride changes only the clips."""

    START = 1
    CROP = 2
    MASK = 3
    ORDER = 4
    DROPOUT = 5
    STRIDE = 6


def keyed_rng(seed: int, purpose: Purpose, step: int, position: int) -> np.random.Generator:
    """Returns a new generator that depends on nothing but these four numbers."""
    return np.random.default_rng([seed, purpose, step, position])


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return keyed_rng(seed, Purpose.ORDER, epoch, 0).permutation(count)


def shuffled_item(seed: int, draw: int, count: int) -> int:
    """Returns the `draw`-th of `count` items, which come in a fresh order in each epoch."""
    epoch, place = divmod(draw, count)
    return int(_epoch_order(seed, epoch, count)[place])


class ImageSampler:
    """Goes through chosen frames, or chosen clips, epoch by epoch."""

    def __init__(
        self, stores: Sequence[FrameStore], frames: Sequence[np.ndarray], batch_size: int, seed: int
    ) -> None:
        """`frames` holds each store's positions, [N] or [N, T]. Items count through them."""
        self.stores = stores
        self.batch_size = batch_size
        self.seed = seed
        self._video = np.repeat(np.arange(len(stores)), [len(positions) for positions in frames])
        self._position = np.concatenate(frames)

    def __len__(self) -> int:
        return len(self._position)

    def items(self, step: int, positions: range) -> list[int]:
        """Returns the items at these positions of the step's global batch."""
        first_draw = step * self.batch_size
        return [
            shuffled_item(self.seed, first_draw + position, len(self)) for position in positions
        ]

    def images(self, items: Sequence[int], canvas: Canvas = PLAIN) -> np.ndarray:
        """Returns the items as uint8 RGB [B, side, side, 3]; or clips as [B * T, side, side, 3]."""
        side = self.stores[0].info.size
        frames = self._position[0].size
        batch = canvas.pixels(len(items), frames, side, side, 3)
        chunk_size = max(1, _FRAMES_FOR_A_THREAD // frames)

        def decode_chunk(first: int) -> None:
            chunk = slice(first, first + chunk_size)
            for item, out in zip(items[chunk], batch[chunk], strict=True):
                store = self.stores[self._video[item]]
                store.decode(self._position[item].ravel(), out)

        canvas.fill(decode_chunk, range(0, len(items), chunk_size))
        return batch.reshape(-1, side, side, 3)


def budget_windows(lengths: Sequence[int], budget: int | None) -> list[range]:
    """Returns the same share of each video, from its middle: at most `budget` frames in all."""
    total = sum(lengths)
    allowed = min(budget or total, total)
    windows = []
    for length in lengths:
        kept = length * allowed // total
        start = (length - kept) // 2
        windows.append(range(start, start + kept))
    return windows


class _FittingClips:
    """All the clips of one stride that lie within a video's window and have no excluded frame."""

    def __init__(
        self, stores: Sequence[FrameStore], windows: Sequence[range], frames: int, stride: int | str
    ) -> None:
        self._frames = frames
        self._strides = [in_frames(stride, store.fps) for store in stores]
        self._starts = []
        for store, window, own_stride in zip(stores, windows, self._strides, strict=True):
            reach = span(frames, own_stride) - 1
            starts = np.arange(window.start, window.stop - reach)
            grid = ClipGrid.of(store, frames, own_stride, hop=1)
            self._starts.append(starts[grid.fitting(starts, starts + reach)])
        self.counts = [len(starts) for starts in self._starts]
        self._first_clips = np.cumsum([0, *self.counts])

    def at(self, share: float) -> tuple[int, range]:
        """Returns the video and the frames of the clip that is `share` (0 to 1) through them."""
        clip = int(share * self._first_clips[-1])
        video = int(np.searchsorted(self._first_clips, clip, side="right")) - 1
        start = int(self._starts[video][clip - self._first_clips[video]])
        stride = self._strides[video]
        return video, range(start, start + span(self._frames, stride), stride)


class _DrawnClip(NamedTuple):
    """A clip, with each box that is cut from it and the place [T, size, size, 3] of that cut."""

    store: FrameStore
    frames: range
    crops: list[tuple[Box, np.ndarray]]

    def decode(self) -> None:
        """Decodes each frame once, and writes all of its crops."""
        image, decoded_frames = self.store.in_turn(self.frames)
        cuts = [(cropper(image, box, out.shape[1]), list(out)) for box, out in self.crops]
        for time, _ in enumerate(decoded_frames):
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
        """`repeats` neighbours in a batch share one clip, each with a crop of its own.

        `frame_budget` limits how many of the videos' frames the clips are drawn from.
        """
        self.stores = stores
        self.frames = frames
        self.size = size
        self.seed = seed
        self.repeats = repeats
        self.windows = budget_windows([len(store) for store in stores], frame_budget)
        self._parts = [
            _FittingClips(stores, self.windows, frames, part) for part in parts_of(stride)
        ]
        self.clip_counts = self._parts[-1].counts
        """How many clips each video has, at the longest stride."""

    def locate(self, step: int, position: int) -> tuple[int, range]:
        """Returns the index of the video, and the frames within it, for one place in a batch."""
        clip = position // self.repeats
        part = 0
        if len(self._parts) > 1:
            part = int(keyed_rng(self.seed, Purpose.STRIDE, step, clip).integers(len(self._parts)))
        share = keyed_rng(self.seed, Purpose.START, step, clip).random()
        return self._parts[part].at(share)

    def clips(self, step: int, positions: range, canvas: Canvas = PLAIN) -> np.ndarray:
        """Returns the cropped clips at these positions, as uint8 RGB [B, T, size, size, 3]."""
        batch = canvas.pixels(len(positions), self.frames, self.size, self.size, 3)

        def draw(repeated: list[int]) -> _DrawnClip:
            video, frames = self.locate(step, repeated[0])
            store = self.stores[video]
            crops = []
            for position in repeated:
                rng = keyed_rng(self.seed, Purpose.CROP, step, position)
                box = multi_scale_box(rng, store.info.size, self.size)
                crops.append((box, batch[position - positions.start]))
            return _DrawnClip(store, frames, crops)

        # All is drawn first: between two frames' pixels, the same Python runs far slower.
        groups = groupby(positions, lambda position: position // self.repeats)
        drawn = [draw(list(repeated)) for _, repeated in groups]
        canvas.fill(_DrawnClip.decode, drawn)
        return batch
