"""The simplest baseline: colour statistics, with no network."""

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


def colour_statistics(frames: np.ndarray, clips: np.ndarray) -> np.ndarray:
    """Returns [B, 60]: the mean and SD, over a clip, of its frames' means, SDs and histograms.

    `frames` is uint8 [U, H, W, 3], and `clips` holds indices [B, T] into it.
    """
    per_clip = np.stack([_frame_statistics(image) for image in frames])[clips]
    return np.hstack([per_clip.mean(axis=1), per_clip.std(axis=1)])


class ColourStatistics(Embedder):
    """Embeds clips by their `colour_statistics`."""

    embed = staticmethod(colour_statistics)
