"""The simplest baseline: colour statistics, with no network."""

from collections.abc import Sequence

import cv2
import numpy as np

from endostride.data.embedding import Embedder

_BINS = 8


def _frame_statistics(image: np.ndarray) -> np.ndarray:
    mean, deviation = cv2.meanStdDev(image)
    counts = [cv2.calcHist([image], [channel], None, [_BINS], [0, 256]) for channel in range(3)]
    shares = np.ravel(counts) / (image.shape[0] * image.shape[1])
    return np.concatenate([np.ravel([mean, deviation]) / 255, shares])


def colour_statistics(frames: np.ndarray, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each channel's mean, SD and histogram in a frame; then their mean and SD over a clip.

    `frames` is uint8 [U, H, W, 3] and each of `clips` holds indices [B, T]. Gives [B, 60] each.
    """
    per_frame = np.stack([_frame_statistics(image) for image in frames])
    return [np.hstack([per_frame[i].mean(axis=1), per_frame[i].std(axis=1)]) for i in clips]


class ColourStatistics(Embedder):
    embed = staticmethod(colour_statistics)
