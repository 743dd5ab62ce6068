"""Where a batch's pixels go, and who puts them there."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

Part = TypeVar("Part")


class Canvas:
    """New memory, and the calling thread. The trainer's own has reused memory and many threads."""

    def pixels(self, *shape: int) -> np.ndarray:
        """uint8, not yet filled. A batch asks once."""
        return np.empty(shape, np.uint8)

    def fill(self, paint: Callable[[Part], None], parts: Iterable[Part]) -> None:
        for part in parts:
            paint(part)


PLAIN = Canvas()
