"""Stores grids of tokens as safetensors: one float32 [rows, columns, D] for each clip.

A clip is known by its frames, which are rows of a frame store. Each grid has a checksum.
"""

import zlib
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from endostride.formats.atomic import replacing
from endostride.formats.damage import reading
from endostride.formats.versions import check_stamp, stamp

_TAKEN_FROM = "taken_from"


def clip_key(frames: np.ndarray) -> str:
    """Returns the name under which the grid of a clip with these `frames` [T] is stored."""
    return " ".join(map(str, frames.tolist()))


def write_grids(path: Path, clips: np.ndarray, grids: np.ndarray, taken_from: str) -> None:
    """Writes the `grids` [B, rows, columns, D] of `clips` [B, T].

    `taken_from` says where in the encoder they are from, such as "the last block".
    """
    tensors = dict(zip(map(clip_key, clips), np.ascontiguousarray(grids), strict=True))
    metadata = {key: str(zlib.crc32(grid)) for key, grid in tensors.items()}
    metadata |= {"format": stamp("grids"), _TAKEN_FROM: taken_from}
    with replacing(path) as temporary:
        save_file(tensors, temporary, metadata)


def listed_grids(path: Path) -> tuple[list[str], str]:
    """Returns the keys of a file's clips, and where in the encoder its grids are taken from."""
    with reading(path, SafetensorError, KeyError), safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        check_stamp(metadata.get("format"), "grids", path)
        return file.keys(), metadata[_TAKEN_FROM]


def read_grid(path: Path, key: str) -> np.ndarray:
    """Returns one clip's grid."""
    with reading(path, SafetensorError, KeyError), safe_open(path, "numpy") as file:
        grid = file.get_tensor(key)
        if str(zlib.crc32(grid)) != file.metadata()[key]:
            raise ValueError("it differs from its checksum")
        return grid
