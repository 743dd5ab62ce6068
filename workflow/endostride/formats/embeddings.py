"""Stores one video's embeddings in Parquet, keyed by the video and each clip's first frame.

A folder of such files has an origin, which names the weights that made them (see `origins`).
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from endostride.errors import DamagedFile
from endostride.formats.origins import origin_of
from endostride.formats.parquet import read_parquet, write_parquet


class StoredEmbeddings(NamedTuple):
    """The content of one file."""

    starts: np.ndarray
    """[N]: the frame that each clip is stored under."""
    vectors: np.ndarray
    """float32 [N, D]."""
    layers: list[int]
    """If the vectors are several blocks' embeddings side by side, their widths."""
    frames: np.ndarray | None
    """[N, T]: the frames that the network was given for each vector, if the file tells."""

    def at(self, starts: np.ndarray) -> np.ndarray:
        """Returns [M, D]: the embeddings of the clips that are stored under `starts` [M]."""
        row_of = {start: row for row, start in enumerate(self.starts.tolist())}
        return self.vectors[[row_of[start] for start in starts.tolist()]]


def write_embeddings(
    path: Path,
    video: str,
    starts: np.ndarray,
    times: np.ndarray,
    vectors: np.ndarray,
    layers: Sequence[int] = (),
    frames: np.ndarray | None = None,
) -> None:
    """Writes the embeddings of one video's clips.

    `times` [N] is in seconds, and the rest is as in `StoredEmbeddings`. The file repeats its
    folder's origin, so that it names its weights even if copied elsewhere.
    """
    columns = {
        "video": pa.repeat(video, len(starts)),
        "start": starts,
        "time": times,
        "embedding": _as_lists(vectors, np.float32),
    }
    if frames is not None:
        columns["frames"] = _as_lists(frames, np.int32)
    origin = origin_of(path.parent)
    facts = {"weights": origin.made_from, "precision": origin.precision} if origin else {}
    write_parquet(path, "embeddings", pa.table(columns), layers=" ".join(map(str, layers)), **facts)


def _as_lists(rows: np.ndarray, dtype: type) -> pa.Array:
    flat = pa.array(np.ascontiguousarray(rows, dtype).ravel())
    return pa.FixedSizeListArray.from_arrays(flat, rows.shape[1])


def _as_rows(lists: pa.ChunkedArray) -> np.ndarray:
    return lists.combine_chunks().flatten().to_numpy().reshape(len(lists), -1)


def read_embeddings(path: Path) -> StoredEmbeddings:
    """Returns all that a file holds, after checking that it is of its folder's weights."""
    table = read_parquet(path, "embeddings")
    metadata = table.schema.metadata
    origin = origin_of(path.parent)
    weights = metadata.get(b"weights", b"").decode()
    if weights and origin and weights != origin.made_from:
        raise DamagedFile(path, "it comes from other weights than the files beside it")
    return StoredEmbeddings(
        starts=table["start"].to_numpy(),
        vectors=_as_rows(table["embedding"]),
        layers=list(map(int, metadata.get(b"layers", b"").split())),
        frames=_as_rows(table["frames"]) if "frames" in table.column_names else None,
    )


def layer_columns(folder: Path) -> list[slice]:
    """Returns each block's columns in the vectors of a folder that has every layer.

    The list is empty if the folder has no embeddings.
    """
    path = next(folder.glob("*.parquet"), None)
    if path is None:
        return []
    edges = accumulate(read_embeddings(path).layers, initial=0)
    return [slice(start, stop) for start, stop in pairwise(edges)]
