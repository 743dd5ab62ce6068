"""Describes where a network's tokens lie in the frame, and chooses the stage that gives its grid.

A grid is a network's features [B, rows, columns, D] of a frame: one token for each cell of the
frame. A feature map is the same with the features first, [B, D, rows, columns].
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

LAST_BLOCK = "the last block"
_WIDEST_CELL = 16
"""In pixels. It is the usual patch, so that networks with stages and ViTs get like grids."""
_WIDEST_CELL_OF_A_STEM = 3


class TokenLayout(NamedTuple):
    """Where the last frame's patches are in a sequence of tokens.

    They come row by row, and end the sequence. Class tokens and registers come before them.
    """

    rows: int
    columns: int
    step: int = 1
    """The distance between neighbours. It is over 1 if a patch's frames follow one another."""

    def last_frame(self, tokens: Tensor) -> Tensor:
        """Returns the last frame's grid [B, rows, columns, D] of `tokens` [B, N, D]."""
        patches = tokens[:, -self.rows * self.columns * self.step :]
        return patches.unflatten(1, (self.rows, self.columns, self.step))[:, :, :, -1]


class GridSource(NamedTuple):
    """Where a network's grid is taken from."""

    origin: str
    """The place in words, such as "stage 3 of 4"."""
    layout: TokenLayout | None
    """The layout of the network's last tokens. None if their order is not known."""
    map_index: int | None = None
    """Which of the network's feature maps is the grid. None if its last tokens are."""


def choose_map(maps: Sequence[Tensor], size: int) -> tuple[int, str]:
    """Returns the index of the feature map that serves as the grid, and its place in words.

    That is the deepest whose cells are at most 16 pixels wide in a frame of `size` pixels, or else
    the deepest of the finest. Maps of one resolution count as one stage, and the stem as none.
    """
    cell_widths = [size / feature_map.shape[-1] for feature_map in maps]
    limit = max(_WIDEST_CELL, min(cell_widths))
    chosen = max(index for index, width in enumerate(cell_widths) if width <= limit)
    if len(set(cell_widths)) == 1:
        return chosen, LAST_BLOCK
    stages = sorted({width for width in cell_widths if width > _WIDEST_CELL_OF_A_STEM})
    if cell_widths[chosen] not in stages:
        return chosen, "the stem"
    return chosen, f"stage {stages.index(cell_widths[chosen]) + 1} of {len(stages)}"
