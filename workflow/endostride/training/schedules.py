"""Schedules as functions of the step, so that they need no state to resume."""

import math


def cosine(progress: float, start: float, end: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def warm_cosine(step: int, steps: int, warmup: int, start: float, peak: float, end: float) -> float:
    """Linear from `start` to `peak` over `warmup` steps, then half a cosine towards `end`."""
    if step < warmup:
        return start + (peak - start) * step / max(warmup - 1, 1)
    return cosine((step - warmup) / (steps - warmup), peak, end)
