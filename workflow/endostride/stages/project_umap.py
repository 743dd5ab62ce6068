"""Projects each stride's test embeddings to two dimensions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from endostride.formats.dataset import DatasetIndex
from endostride.formats.parquet import write_parquet
from endostride.plan.jobs import ProjectJob
from endostride.protocols.clips import clip_table, with_embeddings
from endostride.stages.launch import Allocation

_FEWEST_CLIPS = 5


def run(file: Path, allocation: Allocation) -> None:
    job = ProjectJob.read(file)
    index = DatasetIndex.read(job.index)
    panels = []
    for each in job.sets:
        table = clip_table(index.videos, job.frames, each.stride, job.settings)
        table = table[table["split"] == "test"]
        if len(table) > job.max_clips:
            table = table.sample(job.max_clips, random_state=0).sort_index()
        x, y = _project(with_embeddings(table, index, each.folders["natural"]).vectors).T
        shown = table[["video", "start", "polyp", "brightness"]]
        panels.append(shown.assign(stride=str(each.stride), x=x, y=y))
    write_parquet(
        job.output, "projection", pa.Table.from_pandas(pd.concat(panels), preserve_index=False)
    )


def _project(vectors: np.ndarray) -> np.ndarray:
    if len(vectors) < _FEWEST_CLIPS:
        return np.full((len(vectors), 2), np.nan)
    from umap import UMAP

    neighbours = min(15, len(vectors) - 1)
    model = UMAP(n_neighbors=neighbours, random_state=0, n_jobs=1, compatibility_layout=True)
    return model.fit_transform(vectors)


def compile_ahead() -> None:
    """Fills numba's cache, which takes over a minute once after an install."""
    _project(np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32))
