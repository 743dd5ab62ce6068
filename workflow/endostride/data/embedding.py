"""Runs an encoder over a video's evaluation clips, decoding shared frames once."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from endostride.data.images import resize
from endostride.data.prefetch import map_ahead
from endostride.formats.frames import FrameStore
from endostride.progress import Progress

Embed = Callable[[np.ndarray, Sequence[np.ndarray]], Sequence[np.ndarray]]
"""From uint8 frames [U, H, W, 3] and sets of indices [B, T] into them, to [B, D] for each set."""


def reorder(positions: np.ndarray, order: str) -> np.ndarray:
    """Clips [N, T]: natural, shuffled (alike for every encoder) or the centre repeated."""
    if order == "repeated":
        return np.repeat(positions[:, [positions.shape[1] // 2]], positions.shape[1], axis=1)
    if order == "shuffled":
        return np.stack([np.random.default_rng(clip[0]).permutation(clip) for clip in positions])
    return positions


def embed_clips(
    embed: Embed,
    store: FrameStore,
    positions: np.ndarray,
    orders: Sequence[str],
    *,
    size: int | None,
    batch_size: int,
    threads: int = 1,
    progress: Progress | None = None,
) -> list[np.ndarray]:
    """[N, D] for each of `orders`, from the clips' frame `positions` [N, T].

    Frames are resized to `size`, unless it is None.
    """

    def load(first: int) -> tuple[np.ndarray, list[np.ndarray]]:
        clips = positions[first : first + batch_size]
        needed = np.unique(clips)
        frames = store.decode(needed)
        if size and size != store.info.size:
            frames = np.stack([resize(frame, size) for frame in frames])
        return frames, [np.searchsorted(needed, reorder(clips, order)) for order in orders]

    results, asked_at = [], time.monotonic()
    for frames, clips in map_ahead(load, range(0, len(positions), batch_size), threads):
        waited = time.monotonic() - asked_at
        results.append(embed(frames, clips))
        if progress:
            progress.advance(len(clips[0]), waited)
        asked_at = time.monotonic()
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]
