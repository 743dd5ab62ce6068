"""Predictions as the table that is stored, and back."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from endostride.metrics import Predictions
from endostride.tasks.samples import Samples

_IDENTIFYING = ["video", "patient", "site", "split", "start", "centre", "end", "frame", "time"]
_SCORE_OF = "score_"
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
"""One that 64 bits hold, and that reads the same when it is written again."""


def as_table(samples: Samples, scores: np.ndarray, decides: bool, fold: str) -> pd.DataFrame:
    """A row for each labelled sample. `scores` [N, C] is for all of them."""
    p = samples.predictions(scores, decides)
    columns = {"target": _named(p, p.target)}
    columns["score"] = p.scores[:, -1] if p.kind == "binary" else p.scores.max(axis=1)
    if p.predicted is not None:
        columns["predicted"] = _named(p, p.predicted)
    columns |= {_SCORE_OF + name: p.scores[:, i] for i, name in enumerate(p.classes)}
    table = samples.table.loc[samples.labelled, _IDENTIFYING].reset_index(drop=True)
    return pd.concat([table.assign(fold=fold), pd.DataFrame(columns)], axis=1)


def _named(p: Predictions, values: np.ndarray) -> np.ndarray | pd.Series:
    if p.kind == "multilabel":
        return pd.Series(list(values), dtype=object)
    return values if p.kind in ("binary", "continuous") else _names(p.kind, p.classes)[values]


def _names(kind: str, classes: Sequence[str]) -> np.ndarray:
    """Returns what the table holds for each class: a grade as an integer, and else its name."""
    if kind == "ordinal" and all(map(_PLAIN_INTEGER.fullmatch, classes)):
        return np.array([int(name) for name in classes])
    return np.array(classes, object)


def from_table(table: pd.DataFrame, kind: str, classes: Sequence[str]) -> Predictions:
    """`classes` serve for a file of version 1, which has no score for each: those are then NaN."""
    table = table[table["target"].notna()]
    stored = [name for name in table if name.startswith(_SCORE_OF)]
    classes = tuple(name.removeprefix(_SCORE_OF) for name in stored) or tuple(classes)
    scores = table.reindex(columns=[_SCORE_OF + name for name in classes]).to_numpy(np.float64)

    def numbered(column: pd.Series) -> np.ndarray:
        if kind == "multilabel":
            return np.array(column.tolist(), float).reshape(-1, len(classes))
        if kind in ("binary", "continuous"):
            return column.to_numpy()
        names = map(int, classes) if pd.api.types.is_integer_dtype(column) else classes
        return pd.Index(list(names)).get_indexer(column)

    predicted = numbered(table["predicted"]) if "predicted" in table else None
    video, patient = pd.factorize(table["video"])[0], table["patient"].to_numpy()
    return Predictions(kind, classes, numbered(table["target"]), scores, predicted, video, patient)
