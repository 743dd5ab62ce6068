"""The evaluation clips of a data set, with their labels and embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from endostride.config.schema import EvaluateSettings
from endostride.data.clips import ClipGrid, clip_labels
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.embeddings import read_embeddings
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_polyp_labels
from endostride.formats.origins import embedding_file


@dataclass(frozen=True)
class Clips:
    table: pd.DataFrame
    """video, patient, site, split; start, centre and end (frames); time (seconds, of the start);
    brightness; polyp (1, 0, or NaN for unknown)."""
    vectors: np.ndarray
    """float32 [N, D]"""
    test_patients: tuple[str, ...]
    """All of them, also those who have no clip here."""

    def where(self, mask: np.ndarray | pd.Series) -> Self:
        chosen = np.asarray(mask, bool)
        table = self.table[chosen].reset_index(drop=True)
        return replace(self, table=table, vectors=self.vectors[chosen])

    def in_split(self, *splits: str) -> np.ndarray:
        return self.table["split"].isin(splits).to_numpy()

    def with_polyp(self, labels: np.ndarray) -> Self:
        return replace(self, table=self.table.assign(polyp=labels))


def clip_table(
    videos: Sequence[IndexedVideo],
    frames: int,
    stride: int | str,
    settings: EvaluateSettings,
    shared_with: Sequence[int | str] = (),
) -> pd.DataFrame:
    """`Clips.table`. With `shared_with`, for the matrix: only centres at which all those strides
    fit, labelled by the matrix's rule and by the centre frame's brightness."""
    parts = []
    for video in videos:
        grids = [
            ClipGrid.of(video, frames, spacing, settings.hop) for spacing in (stride, *shared_with)
        ]
        centres = reduce(np.intersect1d, [grid.centres for grid in grids])
        positions, store = grids[0].positions(centres), FrameStore(video.store)
        polyp = _guarded(read_polyp_labels(video.labels), store.times, settings.guard_seconds)
        rule = settings.matrix_label_rule if shared_with else settings.label_rule
        lit_by = centres[:, None] if shared_with else positions
        columns = {
            **video.model_dump(include={"patient", "site", "split"}),
            "start": positions[:, 0],
            "centre": centres,
            "end": positions[:, -1],
            "time": store.times[positions[:, 0]],
            "brightness": store.brightness[lit_by].mean(axis=1, dtype=np.float64),
            "polyp": clip_labels(polyp[positions], rule, settings.label_fraction),
        }
        parts.append(pd.DataFrame({"video": video.name, **columns}))
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _guarded(polyp: np.ndarray, times: np.ndarray, seconds: float) -> np.ndarray:
    seen = times[polyp == 1]
    near = np.searchsorted(seen, times + seconds, "right") > np.searchsorted(seen, times - seconds)
    return np.where(near & (polyp == 0), np.nan, polyp)


def with_embeddings(table: pd.DataFrame, index: DatasetIndex, folder: Path) -> Clips:
    store_of = {video.name: video.store for video in index.videos}
    parts = [
        read_embeddings(embedding_file(folder, store_of[name]), clips["start"].to_numpy())
        for name, clips in table.groupby("video", sort=False)
    ]
    vectors = np.concatenate(parts) if parts else np.empty((0, 1), np.float32)
    return Clips(table, vectors, tuple({v.patient for v in index.videos if v.split == "test"}))
