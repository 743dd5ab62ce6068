"""Names the files by which an encoder's jobs share their work, so that none repeats it.

A store is the file of one video's decoded frames. Beside an encoder's folders of embeddings lie
those of *kept* results, which no table reads: the vectors of single frames that clips were pooled
from, and the grids of tokens that probes of outlines have read. Their files are never changed, and
each holds a piece of one store. A file that is lost only has to be computed again.
"""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

VECTORS = ".parquet"
GRIDS = ".safetensors"
"""The suffixes of the two kinds of file."""
_KEPT = "kept"


def kept_frames(root: Path, precision: str, by_layer: bool) -> Path:
    """Returns the folder of single frames' vectors, among an encoder's embeddings in `root`."""
    content = "layers" if by_layer else "frames"
    return root / f"{_KEPT}-{content}-{precision}"


def kept_grids(root: Path) -> Path:
    """Returns the folder of grids of tokens, among an encoder's embeddings in `root`."""
    return root / f"{_KEPT}-grids"


def piece_file(folder: Path, store: Path, positions: np.ndarray, suffix: str) -> Path:
    """Returns the file for the results of these `positions` [N, T] of a store."""
    content = hashlib.sha256(positions.astype(np.int64).tobytes()).hexdigest()[:10]
    return folder / f"{store.stem}.{content}{suffix}"


def files_by_store(folders: Iterable[Path], suffix: str) -> dict[str, list[Path]]:
    """Returns the folders' files of one type, by the stem of the store that each is about."""
    files: dict[str, list[Path]] = {}
    for folder in folders:
        for file in sorted(folder.glob(f"*{suffix}")):
            files.setdefault(file.name.partition(".")[0], []).append(file)
    return files


def kept_folders(root: Path) -> list[Path]:
    """Returns the folders of kept results among an encoder's embeddings in `root`."""
    return sorted(root.glob(f"{_KEPT}-*"))


def kept_files(root: Path, stores: Iterable[Path], suffix: str) -> Iterator[Path]:
    """Yields the kept results of one type that are about these stores."""
    files = files_by_store(kept_folders(root), suffix)
    for store in stores:
        yield from files.get(store.stem, ())
