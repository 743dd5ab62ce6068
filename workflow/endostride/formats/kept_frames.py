"""Stores the vectors of single frames, for other strides and tasks to take over. See `kept`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from endostride.formats.embeddings import write_embeddings
from endostride.formats.frames import FrameStore
from endostride.formats.kept import VECTORS, kept_frames, piece_file
from endostride.formats.origins import Origin, claim, settled_precision


def keep_frames(
    root: Path,
    origin: Origin,
    store: FrameStore,
    frames: np.ndarray,
    vectors: np.ndarray,
    layers: Sequence[int] = (),
) -> None:
    """Stores the `vectors` [N, D] of a store's `frames` [N], among the embeddings in `root`.

    If they are several blocks' embeddings side by side, `layers` has their widths.
    """
    assert origin.precision
    folder = kept_frames(root, origin.precision, bool(layers))
    if claim(folder, origin.made_from) != origin:
        settled_precision([folder], origin.precision)
    path = piece_file(folder, store.path, frames, VECTORS)
    times = store.times[frames]
    write_embeddings(path, store.path.stem, frames, times, vectors, layers, frames[:, None])
