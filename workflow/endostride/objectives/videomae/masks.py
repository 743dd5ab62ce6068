"""VideoMAE v2's two masks, and the token indices that follow from them."""

import numpy as np

from endostride.config.architectures import VideoArchitecture


def tube_mask(rng: np.random.Generator, grid: VideoArchitecture, ratio: float) -> np.ndarray:
    """bool [N], true where hidden from the encoder: the same places in every time slice."""
    places = grid.side**2
    return np.tile(rng.permutation(places) < int(ratio * places), grid.slices)


def running_cell_mask(phase: int, grid: VideoArchitecture, ratio: float) -> np.ndarray:
    """bool [N], true where the decoder skips a token. The pattern circles each 2 x 2 cell."""
    time, row, column = np.ogrid[: grid.slices, : grid.side, : grid.side]
    return ((2 * (row % 2) + column % 2 + phase + time + 1) % 4 < int(4 * ratio)).ravel()


def token_indices(hidden: np.ndarray, skipped: np.ndarray, slices: int) -> dict[str, np.ndarray]:
    """From the two masks, bool [B, N] each, to arrays whose shapes never vary.

    `visible` [B, V] goes through the encoder. `queries` [B, Q] get a mask token in the decoder,
    with those in the loss first. `in_loss` [B, L] says which of the first L queries count.
    """

    def where(mask: np.ndarray) -> np.ndarray:
        row_starts = np.arange(0, mask.size, mask.shape[1])[:, None]
        return np.flatnonzero(mask).reshape(len(mask), -1) - row_starts

    decoded, tokens = ~skipped if skipped.any() else hidden, hidden.shape[1]
    found = where(np.hstack([decoded & hidden, decoded & ~hidden]))
    in_loss = found < tokens
    queries = np.where(in_loss, found, found - tokens)
    if slices % 4 == 0:  # Each place is then decoded equally often, so every clip counts alike.
        in_loss = in_loss[:, : in_loss[0].sum()]
    return {"visible": where(~hidden), "queries": queries, "in_loss": in_loss}
