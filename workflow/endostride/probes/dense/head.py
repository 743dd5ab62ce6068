"""Holds a fitted linear head, which turns a grid of tokens into a map for each of C labels."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors.numpy import load_file, save_file

from endostride.formats.atomic import replacing
from endostride.formats.damage import reading

HEAD = "head.safetensors"
"""Its file, in the folder of a fit."""


class Head(NamedTuple):
    """A yes/no classifier of tokens for each label. The standardisation is folded into it."""

    weight: np.ndarray
    """float32 [C, D]."""
    bias: np.ndarray
    """float32 [C]."""
    is_exclusive: bool
    """Whether no two labels overlap in training, so that a place goes to the likeliest alone."""

    def maps(self, grids: np.ndarray) -> np.ndarray:
        """Returns float16 logits [B, C, rows, columns] for `grids` [B, rows, columns, D]."""
        logits = np.moveaxis(grids @ self.weight.T + self.bias, -1, 1)
        if self.is_exclusive and len(self.bias) > 1:
            second, first = np.sort(logits, axis=1)[:, -2:, None].swapaxes(0, 1)
            best_rival = np.where(logits == first, second, first)
            logits = np.minimum(logits, logits - best_rival)
        limit = np.finfo(np.float16).max
        return logits.clip(-limit, limit).astype(np.float16)

    def write(self, path: Path) -> None:
        """Stores the head as safetensors."""
        with replacing(path) as temporary:
            save_file({name: np.array(part) for name, part in self._asdict().items()}, temporary)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Undoes `write`."""
        with reading(path, KeyError):
            stored = load_file(path)
            return cls(stored["weight"], stored["bias"], bool(stored["is_exclusive"]))
