"""Runs an encoder over videos' evaluation clips as one stream, decoding shared frames once."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from endostride.data.images import resize
from endostride.data.prefetch import map_ahead
from endostride.formats.frames import FrameStore
from endostride.progress import Progress


class Embedder:
    """Three steps, so that a device is never waited for between batches."""

    size: int | None = None
    """Frames are resized to this, unless it is None."""

    def send(self, frames: np.ndarray, clips: Sequence[np.ndarray]) -> Sequence[Any]:
        """uint8 frames [U, H, W, 3], then sets of indices [B, T] into them. A thread that decodes
        calls this."""
        return frames, *clips

    def embed(self, frames: Any, clips: Sequence[Any]) -> Sequence[Any]:
        """From what was sent, to [B, D] for each set."""
        raise NotImplementedError

    def fetch(self, batches: Sequence[Any]) -> np.ndarray:
        """One set's results for a whole video, as float32 [N, D]."""
        return np.concatenate(batches)


class VideoClips(NamedTuple):
    store: FrameStore
    positions: np.ndarray
    """[N, T] frames. N is at least 1."""
    orders: Sequence[str] = ("natural",)


def reorder(positions: np.ndarray, order: str) -> np.ndarray:
    """Clips [N, T]: natural, shuffled (alike for every encoder) or the centre repeated."""
    if order == "repeated":
        return np.repeat(positions[:, [positions.shape[1] // 2]], positions.shape[1], axis=1)
    if order == "shuffled":
        return np.stack([np.random.default_rng(clip[0]).permutation(clip) for clip in positions])
    return positions


def embed_videos(
    embedder: Embedder,
    videos: Sequence[VideoClips],
    batch_size: int,
    threads: int = 1,
    progress: Progress | None = None,
) -> Iterator[list[np.ndarray]]:
    """For each video, [N, D] for each of its orders.

    No batch holds two videos, so that a video's result does not depend on where a job resumed.
    """

    def load(batch: tuple[VideoClips, int]) -> tuple[Sequence[Any], bool]:
        (store, positions, orders), first = batch
        clips = positions[first : first + batch_size]
        frames = store.decode(needed := np.unique(clips))
        if embedder.size and embedder.size != store.info.size:
            frames = np.stack([resize(frame, embedder.size) for frame in frames])
        indices = [np.searchsorted(needed, reorder(clips, order)) for order in orders]
        return embedder.send(frames, indices), first + batch_size >= len(positions)

    batches = ((each, n) for each in videos for n in range(0, len(each.positions), batch_size))
    results, asked_at = [], time.monotonic()
    for (frames, *clips), is_last in map_ahead(load, batches, threads):
        if progress:
            progress.advance(len(clips[0]), time.monotonic() - asked_at)
        results.append(embedder.embed(frames, clips))
        if is_last:
            yield list(map(embedder.fetch, zip(*results, strict=True)))
            results = []
        asked_at = time.monotonic()
