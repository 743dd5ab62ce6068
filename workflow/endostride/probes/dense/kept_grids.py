"""Keeps an encoder's grids of tokens, so that other folds, subsets and tasks need not run it.

A store is the file of one video's decoded frames, or of many still images.
"""

import logging
from pathlib import Path

import numpy as np

from endostride.data.embedding import VideoClips
from endostride.errors import DamagedFile
from endostride.formats.grids import clip_key, listed_grids, read_grid, write_grids
from endostride.formats.kept import GRIDS, files_by_store, piece_file

log = logging.getLogger(__name__)


class KeptGrids:
    """The folder of one encoder's kept grids."""

    def __init__(self, folder: Path | None, most_bytes: float) -> None:
        """Once the folder holds `most_bytes`, it takes no more. Without one, nothing is kept."""
        self._folder = folder
        self._files = files_by_store([folder] if folder else [], GRIDS)
        held = sum(file.stat().st_size for files in self._files.values() for file in files)
        self._room = most_bytes - held
        self._places: dict[str, dict[str, Path]] = {}
        self.taken_from = ""
        """Where in the encoder the grids are from. It is empty until one has been found."""

    def _places_of(self, store: Path) -> dict[str, Path]:
        """Returns the file of each of a store's kept grids, by the key of its clip."""
        if store.stem not in self._places:
            places = self._places[store.stem] = {}
            for file in self._files.get(store.stem, ()):
                try:
                    keys, self.taken_from = listed_grids(file)
                except DamagedFile:
                    continue  # Its grids are computed again.
                places |= dict.fromkeys(keys, file)
        return self._places[store.stem]

    def has(self, clips: VideoClips) -> np.ndarray:
        """Tells for each clip [N] whether its grid is kept."""
        places = self._places_of(clips.store.path)
        return np.array([clip_key(clip) in places for clip in clips.positions], bool)

    def read(self, store: Path, clip: np.ndarray) -> np.ndarray:
        """Returns the kept grid [rows, columns, D] of the clip with these frames [T]."""
        key = clip_key(clip)
        return read_grid(self._places_of(store)[key], key)

    def add(self, clips: VideoClips, grids: np.ndarray, taken_from: str) -> None:
        """Keeps the `grids` [B, rows, columns, D] of the clips, if there is room for them."""
        if not self._folder:
            return
        if 0 < self._room < grids.nbytes:
            log.info("No more grids of tokens are kept. To keep more, raise compute.grids_gb.")
        self._room -= grids.nbytes
        if self._room >= 0:
            file = piece_file(self._folder, clips.store.path, clips.positions, GRIDS)
            write_grids(file, clips.positions, grids, taken_from)
