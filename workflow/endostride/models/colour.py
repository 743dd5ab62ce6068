"""The simplest baseline: colour statistics, with no network."""

from collections.abc import Sequence

import cv2
import numpy as np

from endostride.data.embedding import Embedder

_BINS = 8


def _frame_statistics(image: np.ndarray) -> np.ndarray:
    """Returns each channel's mean and SD, from 0 to 1, and the share of pixels in each bin."""
    mean, deviation = cv2.meanStdDev(image)
    counts = [cv2.calcHist([image], [channel], None, [_BINS], [0, 256]) for channel in range(3)]
    shares = np.ravel(counts) / (image.shape[0] * image.shape[1])
    return np.concatenate([np.ravel([mean, deviation]) / 255, shares])


def colour_statistics(frames: np.ndarray, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Returns the mean and SD, over a clip, of its frames' colour means, SDs and histograms.

    `frames` is uint8 [U, H, W, 3]. Each entry of `clips` holds indices [B, T] into it, and gives
    one array [B, 60].
    """
    per_frame = np.stack([_frame_statistics(image) for image in frames])
    features = []
    for index in clips:
        per_clip = per_frame[index]
        features.append(np.hstack([per_clip.mean(axis=1), per_clip.std(axis=1)]))
    return features


class ColourStatistics(Embedder):
    """Embeds clips by their `colour_statistics`."""

    embed = staticmethod(colour_statistics)
