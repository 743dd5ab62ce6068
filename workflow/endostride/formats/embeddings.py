"""Stores one video's embeddings in Parquet, keyed by the video and each clip's first frame.

A folder of such files has an origin, which names the weights that made them (see `origins`).
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from endostride.errors import DamagedFile
from endostride.formats.origins import origin_of
from endostride.formats.parquet import read_parquet, write_parquet


def write_embeddings(
    path: Path,
    video: str,
    starts: np.ndarray,
    times: np.ndarray,
    vectors: np.ndarray,
    layers: Sequence[int] = (),
) -> None:
    """Writes the embeddings of one video's clips.

    `starts` [N] is in frames, `times` [N] in seconds, and `vectors` is float32 [N, D]. If the
    vectors are several blocks' embeddings side by side, `layers` has their widths.

    The file repeats its folder's origin, so that it names its weights even if copied elsewhere.
    """
    flat = pa.array(np.ascontiguousarray(vectors, np.float32).ravel())
    table = pa.table(
        {
            "video": pa.repeat(video, len(starts)),
            "start": starts,
            "time": times,
            "embedding": pa.FixedSizeListArray.from_arrays(flat, vectors.shape[1]),
        }
    )
    origin = origin_of(path.parent)
    facts = {"weights": origin.made_from, "precision": origin.precision} if origin else {}
    write_parquet(path, "embeddings", table, layers=" ".join(map(str, layers)), **facts)


def layer_columns(folder: Path) -> list[slice]:
    """Returns each block's columns in the vectors of a folder that has every layer.

    The list is empty if the folder has no embeddings.
    """
    path = next(folder.glob("*.parquet"), None)
    if path is None:
        return []
    widths = read_parquet(path, "embeddings").schema.metadata[b"layers"].split()
    edges = accumulate(map(int, widths), initial=0)
    return [slice(start, stop) for start, stop in pairwise(edges)]


def read_embeddings(path: Path, starts: np.ndarray) -> np.ndarray:
    """Returns float32 [N, D]: the embeddings of the clips that begin at `starts` [N]."""
    table = read_parquet(path, "embeddings")
    origin = origin_of(path.parent)
    weights = table.schema.metadata.get(b"weights", b"").decode()
    if weights and origin and weights != origin.made_from:
        raise DamagedFile(path, "it comes from other weights than the files beside it")
    row_of = {start: row for row, start in enumerate(table["start"].to_pylist())}
    vectors = table["embedding"].combine_chunks().flatten().to_numpy()
    rows = [row_of[start] for start in starts.tolist()]
    return vectors.reshape(table.num_rows, -1)[rows]
