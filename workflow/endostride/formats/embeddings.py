"""One video's embeddings, keyed by the video and each clip's first frame."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from endostride.formats.parquet import read_parquet, write_parquet


def write_embeddings(
    path: Path, video: str, starts: np.ndarray, times: np.ndarray, vectors: np.ndarray
) -> None:
    """`starts` [N] in frames, `times` [N] in seconds, `vectors` float32 [N, D]."""
    flat = pa.array(np.ascontiguousarray(vectors, np.float32).ravel())
    table = pa.table(
        {
            "video": pa.repeat(video, len(starts)),
            "start": starts,
            "time": times,
            "embedding": pa.FixedSizeListArray.from_arrays(flat, vectors.shape[1]),
        }
    )
    write_parquet(path, "embeddings", table)


def read_embeddings(path: Path, starts: np.ndarray) -> np.ndarray:
    """float32 [N, D], for the clips that begin at `starts`."""
    table = read_parquet(path, "embeddings")
    row_of = {start: row for row, start in enumerate(table["start"].to_pylist())}
    vectors = table["embedding"].combine_chunks().flatten().to_numpy()
    return vectors.reshape(table.num_rows, -1)[[row_of[start] for start in starts.tolist()]]


def embedding_file(folder: Path, store: Path) -> Path:
    """Named after the video's frame store, whose name changes with its content."""
    return folder / f"{store.stem}.parquet"
