"""Schedules as functions of the step, so that they need no state to resume."""

import math


def cosine(progress: float, start: float, end: float) -> float:
    """Returns half a cosine, which goes from `start` to `end` as `progress` goes from 0 to 1."""
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def warm_cosine(step: int, steps: int, warmup: int, start: float, peak: float, end: float) -> float:
    """Returns the value at `step` of a linear warm-up that is followed by a cosine decay.

    It goes from `start` to `peak` over `warmup` steps, and then towards `end` at `steps`.
    """
    if step < warmup:
        return start + (peak - start) * step / max(warmup - 1, 1)
    return cosine((step - warmup) / (steps - warmup), peak, end)
