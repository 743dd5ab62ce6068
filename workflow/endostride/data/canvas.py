"""Lets the caller of a sampler choose the memory for a batch, and the threads that fill it."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

Part = TypeVar("Part")


class Canvas:
    """Gives each batch new memory, and fills it on the calling thread.

    The trainer has a subclass that reuses memory and fills it on many threads.
    """

    def pixels(self, *shape: int) -> np.ndarray:
        """Returns an unfilled uint8 array of this shape. A sampler calls this once for a batch."""
        return np.empty(shape, np.uint8)

    def fill(self, paint: Callable[[Part], None], parts: Iterable[Part]) -> None:
        """Calls `paint` on each part of a batch, to write that part's pixels."""
        for part in parts:
            paint(part)


PLAIN = Canvas()
