"""Draws VideoMAE v2's two masks, and finds the token indices that follow from them.

A clip's N tokens run over time slice, row and column. A place is a row and a column.
"""

import numpy as np

from endostride.config.architectures import VideoArchitecture

CELL_PLACES = 4
"""The places in a 2 x 2 cell, and so the number of phases of the decoder's mask."""


def tube_mask(rng: np.random.Generator, grid: VideoArchitecture, ratio: float) -> np.ndarray:
    """Returns bool [N], true where hidden from the encoder: the same places in every time slice."""
    places = grid.side**2
    hidden_places = rng.permutation(places) < int(ratio * places)
    return np.tile(hidden_places, grid.slices)


def running_cell_mask(phase: int, grid: VideoArchitecture, ratio: float) -> np.ndarray:
    """Returns bool [N], true where the decoder skips a token.

    In each 2 x 2 cell, the pattern moves on by one place with every time slice. `phase` says where
    it begins.
    """
    time, row, column = np.ogrid[: grid.slices, : grid.side, : grid.side]
    place_in_cell = 2 * (row % 2) + column % 2
    shifted_place = (place_in_cell + phase + time + 1) % CELL_PLACES
    return (shifted_place < int(CELL_PLACES * ratio)).ravel()


def token_indices(hidden: np.ndarray, skipped: np.ndarray, slices: int) -> dict[str, np.ndarray]:
    """Turns the two masks, bool [B, N] each, into three arrays whose shapes never vary.

    `visible` [B, V] goes through the encoder. `queries` [B, Q] get a mask token in the decoder,
    with those in the loss first. `in_loss` [B, L] says which of the first L queries count.
    """
    tokens = hidden.shape[1]
    # Without a mask of its own, the decoder is asked for just the hidden tokens.
    decoded = ~skipped if skipped.any() else hidden
    # Side by side, so that each clip's hidden queries come before its visible ones.
    columns = _true_columns(np.hstack([decoded & hidden, decoded & ~hidden]))
    in_loss = columns < tokens
    queries = np.where(in_loss, columns, columns - tokens)
    if slices % CELL_PLACES == 0:
        # Each place is then decoded equally often, so every clip has as many queries in the loss.
        count = in_loss[0].sum()
        in_loss = in_loss[:, :count]
    return {"visible": _true_columns(~hidden), "queries": queries, "in_loss": in_loss}


def _true_columns(mask: np.ndarray) -> np.ndarray:
    """Returns the columns [B, K] where `mask` [B, N] is true. Each row must have K of them."""
    row_starts = np.arange(0, mask.size, mask.shape[1])[:, None]
    return np.flatnonzero(mask).reshape(len(mask), -1) - row_starts
