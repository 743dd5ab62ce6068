"""A video's labels, one row per stored frame, kept apart from its pixels."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from endostride.formats.parquet import read_parquet, write_parquet


@dataclass
class FrameLabels:
    polyp: np.ndarray
    """float [N]: 1, 0, or NaN where unknown (null in the file)."""
    polyp_ids: list[tuple[str, ...]]
    """The polyps in view in each frame, where the source tells them apart."""
    classes: list[str | None] | None = None
    """Each frame's class in a multi-class task, by name, if one was asked for."""

    @classmethod
    def unknown(cls, frames: int) -> Self:
        return cls(np.full(frames, np.nan), [()] * frames)

    def without(self, gaps: Iterable[tuple[int, int]]) -> Self:
        """Makes the labels of excluded frames unknown."""
        for start, stop in gaps:
            self.polyp[start:stop], self.polyp_ids[start:stop] = np.nan, [()] * (stop - start)
            if self.classes:
                self.classes[start:stop] = [None] * (stop - start)
        return self

    def write(self, path: Path) -> None:
        table = pa.table(
            {
                "frame": np.arange(len(self.polyp)),
                "polyp": pa.array(self.polyp, mask=np.isnan(self.polyp)).cast(pa.int8()),
                "polyp_ids": pa.array(self.polyp_ids, pa.list_(pa.string())),
            }
        )
        if self.classes is not None:
            table = table.append_column("class", pa.array(self.classes, pa.string()))
        write_parquet(path, "labels", table)

    @classmethod
    def read(cls, path: Path) -> Self:
        table = read_parquet(path, "labels")
        classes = table["class"].to_pylist() if "class" in table.column_names else None
        return cls(_polyp(table), [tuple(ids) for ids in table["polyp_ids"].to_pylist()], classes)


def read_polyp_labels(path: Path) -> np.ndarray:
    """`FrameLabels.polyp` alone, which is much quicker to read."""
    return _polyp(read_parquet(path, "labels"))


def _polyp(table: pa.Table) -> np.ndarray:
    return table["polyp"].cast(pa.float64()).to_numpy()
