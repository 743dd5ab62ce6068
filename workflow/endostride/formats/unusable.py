"""Records the stretches of a video that show nothing to learn from.

A store is the file of one video's decoded frames, and a position is a row in it.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, get_args

import numpy as np

from endostride.config.schema import Unusable
from endostride.formats.versions import Document

REASONS: tuple[Unusable, ...] = get_args(Unusable)
"""A stretch has the first of these that applies."""
DETECTOR_VERSION = 1
"""Raise it by hand when other stretches are found. Encoders that skip any are then trained anew."""


class Stretch(NamedTuple):
    """An unbroken run of frames that are unusable for one reason."""

    reason: Unusable
    first: int
    stop: int
    """The position of its first frame, and the one after its last."""
    start: float
    end: float
    """Seconds, as a player counts them. It ends when the next frame appears."""


class FoundStretches(Document):
    """The unusable stretches of one store."""

    KIND = "unusable"

    detector: int
    store_bytes: int
    """The size of the store, by which one that was made anew is noticed."""
    seconds: float
    """How long the video is."""
    stretches: tuple[Stretch, ...]

    def share(self, stretch: Stretch) -> float:
        """Returns how much of the video's time a stretch takes, from 0 to 1."""
        return (stretch.end - stretch.start) / self.seconds


def shares_in_words(shares: Mapping[str, float]) -> str:
    """Returns the shares of a video by reason, such as "12 % blank, under 1 % blurred"."""
    words = []
    for reason in REASONS:
        if share := shares.get(reason):
            amount = "under 1" if share < 0.01 else f"{100 * share:.0f}"
            words.append(f"{amount} % {reason}")
    return ", ".join(words)


def reasons_at(stretches: Iterable[Stretch], times: np.ndarray) -> np.ndarray:
    """Returns str [N]: why the frames at the rising `times` [N] are unusable, or else empty."""
    reasons = np.full(len(times), "", object)
    for stretch in stretches:
        first, stop = np.searchsorted(times, [stretch.start, stretch.end])
        reasons[first:stop] = stretch.reason
    return reasons


def frames_in(stretches: Iterable[Stretch], reasons: Collection[str], frames: int) -> np.ndarray:
    """Returns bool [frames]: which frames lie in a stretch that has one of these `reasons`."""
    inside = np.zeros(frames, bool)
    for stretch in stretches:
        if stretch.reason in reasons:
            inside[stretch.first : stretch.stop] = True
    return inside
