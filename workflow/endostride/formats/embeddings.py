"""One video's embeddings, keyed by the video and each clip's first frame."""

from collections.abc import Sequence
from itertools import accumulate, islice, pairwise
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
    """`starts` [N] in frames, `times` [N] in seconds, `vectors` float32 [N, D]. If they are
    several blocks' embeddings side by side, `layers` has their widths.

    The file repeats its folder's origin, so that it still tells when it is copied elsewhere.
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
    """Where each block lies in the vectors of a folder that has every layer."""
    for path in islice(folder.glob("*.parquet"), 1):
        widths = read_parquet(path, "embeddings").schema.metadata[b"layers"].split()
        return [slice(*ends) for ends in pairwise(accumulate(map(int, widths), initial=0))]
    return []


def read_embeddings(path: Path, starts: np.ndarray) -> np.ndarray:
    """float32 [N, D], for the clips that begin at `starts`."""
    table, origin = read_parquet(path, "embeddings"), origin_of(path.parent)
    weights = table.schema.metadata.get(b"weights", b"").decode()
    if weights and origin and weights != origin.made_from:
        raise DamagedFile(path, "it comes from other weights than the files beside it")
    row_of = {start: row for row, start in enumerate(table["start"].to_pylist())}
    vectors = table["embedding"].combine_chunks().flatten().to_numpy()
    return vectors.reshape(table.num_rows, -1)[[row_of[start] for start in starts.tolist()]]
