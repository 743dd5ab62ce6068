"""Puts the embeddings of one video's clips together, from passes that serve several of them.

A pass is one run of an encoder: a video encoder's on a clip, and an image encoder's on a frame. Its
input is the T frames that the encoder is given, as rows of the video's store. A clip's embedding is
the mean of its K passes. So either K or T is 1.
"""

from collections.abc import Sequence

import numpy as np


class PooledClips:
    """Several sets of clips, whose embeddings are summed up as the results of passes come in."""

    def __init__(self, clip_sets: Sequence[np.ndarray], pools_frames: bool) -> None:
        """Each of `clip_sets` is [N, frames]. With `pools_frames`, each frame is a pass."""
        length = 1 if pools_frames else clip_sets[0].shape[1]
        inputs = np.concatenate([clips.reshape(-1, length) for clips in clip_sets])
        self._keys, firsts, numbers = np.unique(
            _as_keys(inputs), return_index=True, return_inverse=True
        )
        self._inputs = inputs[firsts]
        """[distinct passes, T]."""
        self._is_missing = np.ones(len(firsts), bool)
        ends = np.cumsum([clips.size // length for clips in clip_sets])
        self._passes = [
            own.reshape(len(clips), -1)
            for clips, own in zip(clip_sets, np.split(numbers, ends[:-1]), strict=True)
        ]
        """For each set, [N, K] rows of `_inputs`."""
        self._sums: list[np.ndarray] = []

    @property
    def missing(self) -> np.ndarray:
        """Returns the inputs [M, T] of the passes that are still to come.

        Those of one stride follow one another in time, so that a batch of them shares its frames.
        """
        inputs = self._inputs[self._is_missing]
        return inputs[np.lexsort((inputs.min(axis=1), np.ptp(inputs, axis=1)))]

    @property
    def is_complete(self) -> bool:
        """Tells whether every pass has come."""
        return not self._is_missing.any()

    def tick_off(self, inputs: np.ndarray) -> np.ndarray:
        """Counts the passes with these `inputs` [M, T] as done.

        Returns for each distinct pass its row in `inputs`, or -1 if it is not new.
        """
        rows = np.full(len(self._keys), -1)
        if inputs.shape[1] == self._inputs.shape[1]:
            keys = _as_keys(inputs)
            places = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
            is_new = (self._keys[places] == keys) & self._is_missing[places]
            rows[places[is_new]] = np.flatnonzero(is_new)
            self._is_missing[places[is_new]] = False
        return rows

    def add(self, inputs: np.ndarray, vectors: np.ndarray) -> None:
        """Adds the `vectors` [M, D] of those passes among `inputs` [M, T] that are missing."""
        rows = self.tick_off(inputs)
        if (rows < 0).all():
            return
        if not self._sums:
            # In float64, a sum does not depend on the order in which its passes come.
            dtype = np.float64 if self._passes[0].shape[1] > 1 else np.float32
            self._sums = [np.zeros((len(own), vectors.shape[1]), dtype) for own in self._passes]
        for sums, passes in zip(self._sums, self._passes, strict=True):
            for row_of_clip in rows[passes].T:
                has_come = row_of_clip >= 0
                sums[has_come] += vectors[row_of_clip[has_come]]

    def embeddings(self) -> list[np.ndarray]:
        """Returns [N, D] for each set of clips. Every pass must have been added."""
        assert self.is_complete
        pairs = zip(self._sums, self._passes, strict=True)
        return [sums / passes.shape[1] for sums, passes in pairs]


def _as_keys(inputs: np.ndarray) -> np.ndarray:
    """Returns each row of `inputs` [M, T] as one value, so that rows can be sorted and found."""
    rows = np.ascontiguousarray(inputs, np.int32)
    return rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
