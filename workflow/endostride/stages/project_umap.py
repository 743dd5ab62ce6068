"""Projects each encoder's test embeddings to two dimensions."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa

from endostride.formats.dataset import DatasetIndex
from endostride.formats.parquet import write_parquet
from endostride.jobs.records import Panel, ProjectJob
from endostride.stages.launch import Allocation
from endostride.tasks.samples import load_samples

_FEWEST_CLIPS = 5
_NEIGHBOURS = 15
_WITH_LARGE_KERNELS = ("umap.layouts", "umap.label_prop", "pynndescent.rp_trees")


def run(file: Path, allocation: Allocation) -> None:
    """Writes the points of every panel of the job in `file`, as one table."""
    job = ProjectJob.read(file)
    points = pd.concat([_points_of(panel, job.max_clips) for panel in job.panels])
    write_parquet(job.output, "projection", pa.Table.from_pandas(points, preserve_index=False))


def _points_of(panel: Panel, max_clips: int) -> pd.DataFrame:
    """Returns a row with `x` and `y` for each tested clip, or for `max_clips` drawn at random."""
    # Under cross-validation every patient is tested, and one fold alone may hold one class.
    tested = [video.name for video in DatasetIndex.read(panel.task.index).tested()]
    samples = load_samples(panel.task, panel.sampling, panel.features)
    samples = samples.where(samples.table["video"].isin(tested))
    if len(samples) > max_clips:
        drawn = samples.table.sample(max_clips, random_state=0).index
        samples = samples.where(samples.table.index.isin(drawn))
    x, y = _project(samples.vectors).T
    target = samples.target[:, 0] if samples.target.ndim > 1 else samples.target
    shown = samples.table[["video", "start", "brightness"]]
    return shown.assign(panel=panel.name, target=target, x=x, y=y)


def _project(vectors: np.ndarray) -> np.ndarray:
    """Maps `vectors` [N, D] to [N, 2] by UMAP. The result is NaN if there are too few."""
    if len(vectors) < _FEWEST_CLIPS:
        return np.full((len(vectors), 2), np.nan)
    with _unused_kernels_left_uncompiled():
        from umap import UMAP

    neighbours = min(_NEIGHBOURS, len(vectors) - 1)
    model = UMAP(n_neighbors=neighbours, random_state=0, n_jobs=1, compatibility_layout=True)
    return model.fit_transform(vectors)


@contextmanager
def _unused_kernels_left_uncompiled() -> Iterator[None]:
    """Has numba compile the large functions that UMAP defines in this block only if they are used.

    A function that states its types is compiled at import. For UMAP that takes a minute after an
    install, nearly all of it on methods that are not run here.
    """
    import numba

    njit = numba.njit

    def lazy_njit(*arguments: Any, **options: Any) -> Any:
        if arguments and inspect.isfunction(arguments[0]):
            return njit(*arguments, **options)

        def decorate(function: Any) -> Any:
            is_large = function.__module__ in _WITH_LARGE_KERNELS and not options.get("inline")
            return njit(*(() if is_large else arguments), **options)(function)

        return decorate

    with patch.object(numba, "njit", lazy_njit):
        yield


def compile_ahead() -> None:
    """Fills numba's cache, so that no study has to."""
    _project(np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32))
