"""Draws V-JEPA's masks: blocks that go through all frames are the targets, the rest the context.

A place is one patch of the frame, and its tube is its tokens in all time slices. `rngs` has a
generator for each clip of the batch.
"""

import math
from collections.abc import Sequence

import numpy as np

from endostride.config.architectures import VideoArchitecture
from endostride.objectives.vjepa import MaskKind

Masks = tuple[np.ndarray, np.ndarray]
"""Ascending token indices: the context [B, C], and the targets [B, T]."""
_ASPECT_RATIOS = (0.75, 1.5)
"""The range of a block's height over its width."""


def _block_shape(rng: np.random.Generator, kind: MaskKind, side: int) -> tuple[int, int]:
    """Draws a block's height and width, in patches."""
    places = int(side**2 * kind.area)
    ratio = rng.uniform(*_ASPECT_RATIOS)
    height = round(math.sqrt(places * ratio))
    width = round(math.sqrt(places * (1 / ratio)))
    return min(side, height), min(side, width)


def _hidden(
    rng: np.random.Generator, kind: MaskKind, side: int, shape: tuple[int, int]
) -> np.ndarray:
    """Draws where the blocks of this shape lie. Returns bool [side²], true inside any block."""
    height, width = shape
    hidden = np.zeros((side, side), bool)
    corners = rng.integers(side + 1 - np.array(shape), size=(kind.blocks, 2))
    for top, left in corners:
        hidden[top : top + height, left : left + width] = True
    return hidden.ravel()


def _tokens(places: np.ndarray, grid: VideoArchitecture) -> np.ndarray:
    """Returns the ascending indices of the tokens in the tubes at these places."""
    slice_starts = np.arange(grid.slices)[:, None] * grid.side**2
    return (slice_starts + np.sort(places)).ravel()


def whole_tubes(
    rngs: Sequence[np.random.Generator], kind: MaskKind, grid: VideoArchitecture
) -> Masks:
    """Returns masks with fixed numbers of tubes, picked at random outside and inside the blocks."""
    context_count, target_count = kind.tubes(grid.side)
    contexts = []
    targets = []
    for rng in rngs:
        outside = np.empty(0, int)
        inside = np.empty(0, int)
        # Blocks are drawn until there are enough places of both sorts.
        while len(outside) < context_count or len(inside) < target_count:
            shape = _block_shape(rng, kind, grid.side)
            hidden = _hidden(rng, kind, grid.side, shape)
            outside = np.flatnonzero(~hidden)
            inside = np.flatnonzero(hidden)
        contexts.append(_tokens(rng.permutation(outside)[:context_count], grid))
        targets.append(_tokens(rng.permutation(inside)[:target_count], grid))
    return np.stack(contexts), np.stack(targets)


def official_cut(
    rngs: Sequence[np.random.Generator], kind: MaskKind, grid: VideoArchitecture
) -> Masks:
    """Returns masks as the official code makes them, with one shape of block for the batch.

    Every clip's lists are cut to the batch's shortest, which takes away their late frames.
    """
    shape = _block_shape(rngs[0], kind, grid.side)
    contexts = []
    targets = []
    for rng in rngs:
        hidden = _hidden(rng, kind, grid.side, shape)
        while hidden.all():  # A clip needs some context.
            hidden = _hidden(rng, kind, grid.side, shape)
        contexts.append(_tokens(np.flatnonzero(~hidden), grid))
        targets.append(_tokens(np.flatnonzero(hidden), grid))
    return _cut_to_shortest(contexts), _cut_to_shortest(targets)


def _cut_to_shortest(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Stacks the beginnings of `rows`, as long as the shortest of them."""
    length = min(len(row) for row in rows)
    return np.stack([row[:length] for row in rows])
