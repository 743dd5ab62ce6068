"""Stores a video's labels for one task, one row per stored frame, apart from its pixels."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from endostride.formats.parquet import read_parquet, write_parquet


class Flag(NamedTuple):
    """A yes/no label, or a number, for each of a video's N frames."""

    values: np.ndarray
    """float [N]: 1 or 0, or the number. NaN is unknown (null in the file)."""
    ids: list[tuple[str, ...]]
    """What is in view in each frame, where the source tells one polyp from another, say."""

    @classmethod
    def unknown(cls, frames: int) -> Self:
        """Returns a flag that is unknown in all of its `frames` frames."""
        return cls(np.full(frames, np.nan), [()] * frames)


def write_labels(
    path: Path,
    frames: int,
    flags: Mapping[str, Flag],
    classes: list[str | None] | None = None,
    gaps: Iterable[tuple[int, int]] = (),
    further: Mapping[str, pa.Array] | None = None,
) -> None:
    """Writes the yes/no labels or numbers, and the classes, of a video that has `frames` frames.

    `gaps` are the excluded stretches, each as (start, stop). Their labels become unknown. `further`
    columns are stored as they are.
    """
    excluded = np.zeros(frames, bool)
    for start, stop in gaps:
        excluded[start:stop] = True
    columns = {"frame": np.arange(frames)}
    for name, (values, ids) in flags.items():
        column = pa.array(values, mask=excluded | np.isnan(values))
        is_yes_or_no = np.isin(values[~np.isnan(values)], (0, 1)).all()
        columns[name] = column.cast(pa.int8()) if is_yes_or_no else column
        kept_ids = [
            () if is_excluded else frame_ids
            for frame_ids, is_excluded in zip(ids, excluded, strict=True)
        ]
        columns[f"{name}_ids"] = pa.array(kept_ids, pa.list_(pa.string()))
    if classes is not None:
        columns["class"] = pa.array(classes, pa.string(), mask=excluded)
    write_parquet(path, "labels", pa.table({**columns, **(further or {})}))


def read_flags(path: Path, names: Iterable[str]) -> np.ndarray:
    """Returns float [N, names]: each frame's 1 or 0, or its number; NaN where unknown."""
    table = read_parquet(path, "labels")
    return np.column_stack([table[name].cast(pa.float64()).to_numpy() for name in names])


def read_ids(path: Path, name: str) -> list[tuple[str, ...]]:
    """Returns for each frame the ids of what is in view, for the yes/no label `name`."""
    return list(map(tuple, read_parquet(path, "labels")[f"{name}_ids"].to_pylist()))


def read_classes(path: Path) -> list[str | None]:
    """Returns each frame's class, or None where it is unknown."""
    return read_parquet(path, "labels")["class"].to_pylist()
