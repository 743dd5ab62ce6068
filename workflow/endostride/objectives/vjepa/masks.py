"""V-JEPA's masks: blocks that go through all frames are the targets, and the rest the context."""

import math
from collections.abc import Sequence

import numpy as np

from endostride.config.architectures import VideoArchitecture
from endostride.objectives.vjepa import MaskKind

Masks = tuple[np.ndarray, np.ndarray]
"""Ascending token indices: the context [B, C], and the targets [B, T]."""


def _block_shape(rng: np.random.Generator, kind: MaskKind, side: int) -> tuple[int, int]:
    places, ratio = int(side**2 * kind.area), rng.uniform(0.75, 1.5)
    height, width = (min(side, round(math.sqrt(places * r))) for r in (ratio, 1 / ratio))
    return height, width


def _hidden(
    rng: np.random.Generator, kind: MaskKind, side: int, shape: tuple[int, int]
) -> np.ndarray:
    """bool [side²]."""
    hidden = np.zeros((side, side), bool)
    for top, left in rng.integers(side + 1 - np.array(shape), size=(kind.blocks, 2)):
        hidden[top : top + shape[0], left : left + shape[1]] = True
    return hidden.ravel()


def _tokens(places: np.ndarray, grid: VideoArchitecture) -> np.ndarray:
    return (np.arange(grid.slices)[:, None] * grid.side**2 + np.sort(places)).ravel()


def whole_tubes(
    rngs: Sequence[np.random.Generator], kind: MaskKind, grid: VideoArchitecture
) -> Masks:
    """Fixed counts of tubes, picked at random from the context and from the targets."""
    counts, clips = kind.tubes(grid.side), []
    for rng in rngs:
        sets = [np.empty(0, int)] * 2
        while any(len(each) < count for each, count in zip(sets, counts, strict=True)):
            hidden = _hidden(rng, kind, grid.side, _block_shape(rng, kind, grid.side))
            sets = [np.flatnonzero(~hidden), np.flatnonzero(hidden)]
        picked = zip(map(rng.permutation, sets), counts, strict=True)
        clips.append([_tokens(each[:count], grid) for each, count in picked])
    context, targets = map(np.stack, zip(*clips, strict=True))
    return context, targets


def official_cut(
    rngs: Sequence[np.random.Generator], kind: MaskKind, grid: VideoArchitecture
) -> Masks:
    """Every clip's lists are cut to the batch's shortest, which takes away their late frames."""
    shape, clips = _block_shape(rngs[0], kind, grid.side), []
    for rng in rngs:
        while (hidden := _hidden(rng, kind, grid.side, shape)).all():
            pass  # A clip needs some context.
        clips.append([_tokens(np.flatnonzero(each), grid) for each in (~hidden, hidden)])
    context, targets = (
        np.stack([each[: min(map(len, lists))] for each in lists])
        for lists in zip(*clips, strict=True)
    )
    return context, targets
