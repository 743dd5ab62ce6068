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

    def send(self, frames: np.ndarray, clips: np.ndarray) -> tuple[Any, Any]:
        """Returns the frames and the clips, in the form that `embed` takes.

        `frames` is uint8 [U, H, W, 3], and `clips` is [B, T] indices into it. A thread that decodes
        calls this.
        """
        return frames, clips

    def embed(self, frames: Any, clips: Any) -> Any:
        """Returns [B, D], from what `send` returned."""
        raise NotImplementedError

    def fetch(self, batches: Sequence[Any]) -> np.ndarray:
        """Returns float32 [N, D], from what `embed` gave for a video's batches."""
        return np.concatenate(batches)


class VideoClips(NamedTuple):
    """The clips of one video that are to be embedded."""

    store: FrameStore
    positions: np.ndarray
    """[N, T] frames. N is at least 1."""

    def pieces(self, most: int) -> list["VideoClips"]:
        """Returns the same clips, in parts of at most that many."""
        firsts = range(0, len(self.positions), most)
        return [VideoClips(self.store, self.positions[first : first + most]) for first in firsts]


def embed_videos(
    embedder: Embedder,
    videos: Sequence[VideoClips],
    batch_size: int,
    threads: int = 1,
    progress: Progress | None = None,
) -> Iterator[np.ndarray]:
    """Yields the embeddings [N, D] of each video's clips.

    No batch holds two videos, so that a video's result does not depend on where a job resumed.
    """

    def load(batch: tuple[VideoClips, int]) -> tuple[Any, Any, bool]:
        """Decodes and sends one batch, and tells whether it is its video's last."""
        video, first = batch
        clips = video.positions[first : first + batch_size]
        needed = np.unique(clips)
        frames = video.store.decode(needed)
        if embedder.size and embedder.size != video.store.info.size:
            frames = np.stack([resize(frame, embedder.size) for frame in frames])
        is_last = first + batch_size >= len(video.positions)
        return *embedder.send(frames, np.searchsorted(needed, clips)), is_last

    batches = (
        (video, first) for video in videos for first in range(0, len(video.positions), batch_size)
    )
    results = []
    asked_at = time.monotonic()
    for frames, clips, is_last in map_ahead(load, batches, threads):
        if progress:
            progress.advance(len(clips), time.monotonic() - asked_at)
        results.append(embedder.embed(frames, clips))
        if is_last:
            yield embedder.fetch(results)
            results = []
        asked_at = time.monotonic()
