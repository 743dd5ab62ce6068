"""Reads a frozen encoder's grids of tokens, and on the way its usual embeddings."""

import math

import numpy as np
import torch
from torch import Tensor

from endostride.models.encoders import ClipEncoder, ImageClipEncoder, ReadOut


class GridReadOut(ReadOut):
    """Gives each clip's grid as one vector, which `parts` takes apart again."""

    def __init__(self, encoder: ClipEncoder, with_embeddings: bool) -> None:
        """`with_embeddings` asks for those too. Only an encoder of images can give them."""
        super().__init__(encoder, self._read_out)
        self._with_embeddings = (
            with_embeddings
            and isinstance(encoder, ImageClipEncoder)
            and encoder.gives_features_with_grid
        )
        self._shape: tuple[int, ...] = ()

    def _read_out(self, frames: Tensor, clips: Tensor) -> Tensor:
        encoder = self.network
        assert isinstance(encoder, ClipEncoder)
        if self._with_embeddings and isinstance(encoder, ImageClipEncoder):
            embeddings, grids = encoder.features_and_grid(frames, clips)
        else:
            grids = encoder.grid(frames, clips)
            embeddings = grids.new_empty(len(grids), 0)
        self._shape = grids.shape[1:]
        return torch.cat([grids.flatten(1), embeddings], dim=1)

    def parts(self, joined: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns the grids [B, rows, columns, D], and the embeddings [B, width] if it has them."""
        grids, embeddings = np.split(joined, [math.prod(self._shape)], axis=1)
        return grids.reshape(-1, *self._shape), embeddings if self._with_embeddings else None
