"""Runs an encoder over videos' evaluation clips as one stream.

A frame that several clips of a batch share is decoded once.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from endostride.data.images import resize
from endostride.data.prefetch import map_ahead
from endostride.formats.frames import FrameStore
from endostride.progress import Progress


class Embedder:
    """Embeds clips in three steps, so that a device is never waited for between batches."""

    size: int | None = None
    """Frames are resized to this, unless it is None."""

    def send(self, frames: np.ndarray, clips: Sequence[np.ndarray]) -> Sequence[Any]:
        """Returns the frames and then each set of clips, in the form that `embed` takes.

        `frames` is uint8 [U, H, W, 3], and each set of `clips` is [B, T] indices into it. A thread
        that decodes calls this.
        """
        return frames, *clips

    def embed(self, frames: Any, clips: Sequence[Any]) -> Sequence[Any]:
        """Returns [B, D] for each set of clips, from what `send` returned."""
        raise NotImplementedError

    def fetch(self, batches: Sequence[Any]) -> np.ndarray:
        """Returns float32 [N, D], from what `embed` gave for one set in a video's batches."""
        return np.concatenate(batches)


class VideoClips(NamedTuple):
    """The clips of one video that are to be embedded."""

    store: FrameStore
    positions: np.ndarray
    """[N, T] frames. N is at least 1."""
    orders: Sequence[str] = ("natural",)
    """The orders of frames that each clip is embedded in. See `reorder`."""


def reorder(positions: np.ndarray, order: str) -> np.ndarray:
    """Returns the clips [N, T] with their frames in this order.

    "natural" leaves them alone, "repeated" repeats the centre frame, and "shuffled" is seeded by
    the clip's first position, so that it is alike for every encoder.
    """
    if order == "repeated":
        frames = positions.shape[1]
        return np.repeat(positions[:, [frames // 2]], frames, axis=1)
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
    """Yields for each video a list with the embeddings [N, D] in each of its orders.

    No batch holds two videos, so that a video's result does not depend on where a job resumed.
    """

    def load(batch: tuple[VideoClips, int]) -> tuple[Sequence[Any], bool]:
        """Decodes and sends one batch, and tells whether it is its video's last."""
        video, first = batch
        clips = video.positions[first : first + batch_size]
        needed = np.unique(clips)
        frames = video.store.decode(needed)
        if embedder.size and embedder.size != video.store.info.size:
            frames = np.stack([resize(frame, embedder.size) for frame in frames])
        indices = [np.searchsorted(needed, reorder(clips, order)) for order in video.orders]
        is_last = first + batch_size >= len(video.positions)
        return embedder.send(frames, indices), is_last

    batches = (
        (video, first) for video in videos for first in range(0, len(video.positions), batch_size)
    )
    results = []
    asked_at = time.monotonic()
    for sent, is_last in map_ahead(load, batches, threads):
        frames, *clips = sent
        if progress:
            progress.advance(len(clips[0]), time.monotonic() - asked_at)
        results.append(embedder.embed(frames, clips))
        if is_last:
            yield [embedder.fetch(of_one_order) for of_one_order in zip(*results, strict=True)]
            results = []
        asked_at = time.monotonic()
