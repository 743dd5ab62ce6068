"""Turns predictions into the table that is stored, and back.

The task's `kind` of target, such as yes/no or a grade, says how its values are written. In the
shapes, N is the number of samples, and C that of the classes or labels.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from endostride.config.parts import kind_named
from endostride.metrics import Predictions
from endostride.tasks.samples import Samples

_IDENTIFYING = ["video", "patient", "site", "split", "start", "centre", "end", "frame", "time"]
_SCORE_OF = "score_"


def as_table(
    samples: Samples, scores: np.ndarray, decides: bool, fold: str, maps: np.ndarray | None = None
) -> pd.DataFrame:
    """Returns a row for each labelled sample. `scores` [N, C] is for all samples.

    `decides` is False for a probe that only ranks the samples. The table then has no column
    `predicted`. `maps` [N, C, rows, columns] are stored as float16, and `maps_in` reads them.
    """
    predictions = samples.predictions(scores, decides)
    kind = samples.kind
    columns = {
        "target": kind.to_column(predictions.target, samples.classes),
        "score": kind.single_score(predictions.scores),
    }
    if predictions.predicted is not None:
        columns["predicted"] = kind.to_column(predictions.predicted, samples.classes)
    for number, name in enumerate(samples.classes):
        columns[_SCORE_OF + name] = predictions.scores[:, number]
        for detail, values in predictions.details.items():
            columns[f"{detail}_{name}"] = values[:, number]
    if maps is not None:
        columns["map"] = [logits.astype("<f2").tobytes() for logits in maps[samples.labelled]]
        columns["map_rows"], columns["map_columns"] = maps.shape[2:]
    table = samples.table.loc[samples.labelled, _IDENTIFYING].reset_index(drop=True)
    return pd.concat([table.assign(fold=fold), pd.DataFrame(columns)], axis=1)


def from_table(table: pd.DataFrame, kind_name: str, classes: Sequence[str] = ()) -> Predictions:
    """Returns the labelled rows of a stored table as metrics take them.

    `classes` serve for a table without a score for each class. Those scores are then NaN.
    """
    kind = kind_named(kind_name)
    table = table[table["target"].notna()]
    scored = [name.removeprefix(_SCORE_OF) for name in table if name.startswith(_SCORE_OF)]
    classes = tuple(scored or classes)
    predicted = None
    if "predicted" in table:
        predicted = kind.from_column(table["predicted"], classes)
    details = {}
    for detail in kind.details:
        columns = [f"{detail}_{name}" for name in classes]
        if set(columns) <= set(table):
            details[detail] = table[columns].to_numpy(np.float64)
    return Predictions(
        kind=kind_name,
        classes=classes,
        target=kind.from_column(table["target"], classes),
        scores=table.reindex(columns=[_SCORE_OF + name for name in classes]).to_numpy(np.float64),
        predicted=predicted,
        video=pd.factorize(table["video"])[0],
        patient=table["patient"].to_numpy(),
        details=details,
    )


def maps_in(table: pd.DataFrame) -> list[np.ndarray]:
    """Returns each row's logits [C, rows, columns], from the table of a probe that draws maps."""
    stored = table[["map", "map_rows", "map_columns"]].itertuples(index=False)
    return [np.frombuffer(logits, "<f2").reshape(-1, *grid) for logits, *grid in stored]
