"""Tells which frames are behind embeddings that were stored without the column `frames`."""

from pathlib import Path

import numpy as np

from endostride.formats.embeddings import StoredEmbeddings
from endostride.formats.encoder import EncoderCard


def frames_behind(stored: StoredEmbeddings, file: Path, card: EncoderCard) -> np.ndarray | None:
    """Returns the frames [N, T] that the encoder was given for each vector; or None if unknown.

    Release 0.1.0 did not record them. But for a task on frames, an encoder of images was given the
    one frame that the vector is stored under.
    """
    if stored.frames is None and card.frames is None and file.parent.name.startswith("frames-"):
        return stored.starts[:, None]
    return stored.frames
