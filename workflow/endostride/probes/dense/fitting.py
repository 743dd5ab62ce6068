"""Fits the head on a sample of the training cells, and draws a map for every held-out frame.

A cell is one place on the encoder's grid of tokens. A strength is one value of `c`, the inverse of
the L2 penalty, and its merit is the task's metric on validation patients. In the shapes, N counts
frames, M cells, C labels and D features.
"""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from endostride.config.probes import LinearSettings
from endostride.formats.scores import GRID_COLUMNS, GRID_ROWS, Fact
from endostride.metrics.masks import Truth
from endostride.probes import CannotFit, Fit, FitEnvironment, best_strength
from endostride.probes.dense.grids import GridReader
from endostride.probes.dense.head import HEAD, Head
from endostride.probes.linear import fitted_models
from endostride.tasks.regions import spread_over_patients, truths_of, with_measures
from endostride.tasks.samples import Samples

MOST_TRAINING_FRAMES = 2048
MOST_TRAINING_CELLS = 65_536
MOST_VALIDATION_FRAMES = 200
_PATIENCE = 2
"""The search ends after this many strengths that do no better. The weaker ones are the slowest."""
_NEVER = -10.0
"""The logit of a label that training does not show."""


class _Cells(NamedTuple):
    """The cells that the head is fitted on."""

    tokens: np.ndarray
    """[M, D]."""
    target: np.ndarray
    """[M, C] of 1 and 0, or NaN where the frame lacks that label."""
    is_exclusive: bool
    """Whether no pixel of their frames has two labels."""
    grid: tuple[int, ...]
    """The rows and the columns of a frame's grid."""


def fit(samples: Samples, settings: LinearSettings, environment: FitEnvironment) -> Fit:
    """Returns a map for each held-out frame. No frame goes through the encoder twice."""
    train = samples.of("train")
    if not (train.target == 1).any():
        raise CannotFit(f"no training image has a {samples.task.name} label")
    reader = GridReader(environment)
    cells = _training_cells(reader, train.where(spread_over_patients(train, MOST_TRAINING_FRAMES)))

    held_out = samples.held_out
    chooses = held_out.in_split("val").copy()
    chooses[chooses] = spread_over_patients(held_out.of("val"), MOST_VALIDATION_FRAMES)
    val = held_out.where(chooses)
    val_grids = list(reader.batches(val))
    shape = (len(samples.classes), *cells.grid)

    heads: dict[float, Head] = {}
    merits: dict[float, float] = {}
    for strength, head in zip(sorted(settings.c), _heads(cells, settings), strict=True):
        maps = _joined(map(head.maps, val_grids), shape)
        heads[strength] = head
        merits[strength] = with_measures(val, maps).merit(_peaks(maps))
        if _has_stalled(list(merits.values())):
            break
    best, facts = best_strength(val, merits)
    head = heads[best]
    head.write(environment.folder / HEAD)

    maps = np.empty((len(held_out), *shape), np.float16)
    maps[chooses] = _joined(map(head.maps, val_grids), shape)
    maps[~chooses] = _joined(map(head.maps, reader.batches(held_out.where(~chooses))), shape)
    rows, columns = cells.grid
    facts += [
        Fact(GRID_ROWS, rows, reader.taken_from, "val"),
        Fact(GRID_COLUMNS, columns, split="val"),
    ]
    return Fit(_peaks(maps), facts, chosen={"c": (best,)}, maps=maps)


def _joined(batches: Iterator[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Returns batches of maps as one array [N, C, rows, columns], even if there are none."""
    return np.concatenate([np.empty((0, *shape), np.float16), *batches])


def _peaks(maps: np.ndarray) -> np.ndarray:
    """Returns the highest logit of each map, [N, C]."""
    return maps.max(axis=(2, 3)).astype(np.float64)


def _has_stalled(merits: list[float]) -> bool:
    """Tells whether the last few merits all fall short of an earlier one."""
    earlier = merits[:-_PATIENCE]
    return bool(earlier) and max(merits[-_PATIENCE:]) < max(earlier)


def _training_cells(reader: GridReader, train: Samples) -> _Cells:
    """Draws equally many cells from each frame. A cell that is mostly hidden is never drawn."""
    rng = np.random.default_rng(0)
    from_each_frame = math.ceil(MOST_TRAINING_CELLS / len(train))
    tokens = []
    targets = []
    is_exclusive = True
    grids = chain.from_iterable(reader.batches(train))
    for grid, truth, presence in zip(grids, truths_of(train), train.target, strict=True):
        target, is_visible = _cell_targets(truth, grid.shape[:2])
        target[:, np.isnan(presence)] = np.nan
        drawn = rng.permutation(np.flatnonzero(is_visible))[:from_each_frame]
        tokens.append(grid.reshape(len(target), -1)[drawn])
        targets.append(target[drawn])
        is_exclusive = is_exclusive and truth.pixels.sum(axis=0, dtype=np.uint8).max() <= 1
    return _Cells(np.concatenate(tokens), np.concatenate(targets), is_exclusive, grid.shape[:2])


def _cell_targets(truth: Truth, grid: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each cell's labels [cells, C], and whether most of it is visible [cells].

    A cell has a label that covers more than half of it. A finding too small for that gets the cell
    that it covers most.
    """
    shares, visible = truth.shares(grid)
    is_visible = visible.ravel() > 0.5
    shares = shares.reshape(len(shares), -1).T * is_visible[:, None]
    is_fullest = (shares == shares.max(axis=0)) & (shares > 0)
    return ((shares > 0.5) | is_fullest).astype(float), is_visible


def _heads(cells: _Cells, settings: LinearSettings) -> Iterator[Head]:
    """Yields the head at each strength, the smallest first. Each is fitted when it is asked for."""
    if not (cells.target == 1).any():
        raise CannotFit("no finding of the training images is visible on the encoder's grid")
    scaler = StandardScaler(copy=False)
    tokens = scaler.fit_transform(cells.tokens.astype(np.float64))
    paths = {}
    for label, target in enumerate(cells.target.T):
        known = ~np.isnan(target)
        if len(np.unique(target[known])) > 1:
            rows = slice(None) if known.all() else known  # A slice spares a copy for each label.
            paths[label] = fitted_models(tokens[rows], target[rows], settings)
    for _ in settings.c:
        weight = np.zeros((cells.target.shape[1], tokens.shape[1]), np.float32)
        bias = np.where((cells.target == 1).any(axis=0), -_NEVER, _NEVER).astype(np.float32)
        for label, path in paths.items():
            model = next(path)
            weight[label] = model.coef_[0] / scaler.scale_
            bias[label] = model.intercept_[0] - weight[label] @ scaler.mean_
        yield Head(weight, bias, bool(cells.is_exclusive))
