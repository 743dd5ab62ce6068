"""Finds the passes of an encoder that are stored already, for whichever stride or task.

A pass is one run of an encoder: a video encoder's on a clip, and an image encoder's on a frame. A
store is the file of one video's decoded frames. A folder's origin names the weights and the
precision that its files were made with.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from endostride.errors import DamagedFile
from endostride.formats.embeddings import read_embeddings
from endostride.formats.encoder import EncoderCard
from endostride.formats.kept import VECTORS, files_by_store
from endostride.formats.origins import Origin, origin_of
from endostride.upgrade.single_frames import frames_behind


class Passes(NamedTuple):
    """The results of some passes over one video."""

    inputs: np.ndarray
    """[N, T]: the frames that the encoder was given."""
    vectors: np.ndarray
    """[N, D]."""
    layers: list[int]
    """If the vectors are several blocks' embeddings side by side, their widths."""


class StoredPasses:
    """The files of one encoder, as they were when this was made."""

    def __init__(self, folders: list[Path], card: EncoderCard, origin: Origin) -> None:
        """Of the `folders`, only those with that `origin` count."""
        self._card = card
        alike = (folder for folder in folders if origin_of(folder) == origin)
        self._files = files_by_store(alike, VECTORS)

    def of(self, store: Path, by_layer: bool) -> Iterator[Passes]:
        """Yields the passes over a store, file by file. `by_layer` asks for every block's."""
        for file in self._files.get(store.stem, ()):
            try:
                stored = read_embeddings(file)
            except DamagedFile:
                continue  # Its passes are run again. A job that needs the file itself reports it.
            inputs = frames_behind(stored, file, self._card)
            if inputs is None or (by_layer and not stored.layers):
                continue
            if stored.layers and not by_layer:  # The last block's embedding is the usual one.
                yield Passes(inputs, stored.vectors[:, -stored.layers[-1] :], [])
            else:
                yield Passes(inputs, stored.vectors, stored.layers)
