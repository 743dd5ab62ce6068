"""A video's labels for one task, one row per stored frame, kept apart from its pixels."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from endostride.formats.parquet import read_parquet, write_parquet


class Flag(NamedTuple):
    """A yes/no label."""

    values: np.ndarray
    """float [N]: 1, 0, or NaN where unknown (null in the file)."""
    ids: list[tuple[str, ...]]
    """What is in view in each frame, where the source tells one polyp from another, say."""

    @classmethod
    def unknown(cls, frames: int) -> Self:
        return cls(np.full(frames, np.nan), [()] * frames)


def write_labels(
    path: Path,
    frames: int,
    flags: Mapping[str, Flag],
    classes: list[str | None] | None = None,
    gaps: Iterable[tuple[int, int]] = (),
) -> None:
    """The labels of the frames in `gaps` become unknown."""
    excluded = np.zeros(frames, bool)
    for start, stop in gaps:
        excluded[start:stop] = True
    columns = {"frame": np.arange(frames)}
    for name, (values, ids) in flags.items():
        columns[name] = pa.array(values, mask=excluded | np.isnan(values)).cast(pa.int8())
        kept = [() if gone else each for each, gone in zip(ids, excluded, strict=True)]
        columns[f"{name}_ids"] = pa.array(kept, pa.list_(pa.string()))
    if classes is not None:
        columns["class"] = pa.array(classes, pa.string(), mask=excluded)
    write_parquet(path, "labels", pa.table(columns))


def read_flags(path: Path, names: Iterable[str]) -> np.ndarray:
    """float [N, names], as `Flag.values`."""
    table = read_parquet(path, "labels")
    return np.column_stack([table[name].cast(pa.float64()).to_numpy() for name in names])


def read_ids(path: Path, name: str) -> list[tuple[str, ...]]:
    return list(map(tuple, read_parquet(path, "labels")[f"{name}_ids"].to_pylist()))


def read_classes(path: Path) -> list[str | None]:
    return read_parquet(path, "labels")["class"].to_pylist()
