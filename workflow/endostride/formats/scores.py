"""What a fitted probe leaves: its predictions, and facts about the fit. Metrics come later."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from endostride.formats.damage import checksum

if TYPE_CHECKING:
    import pandas as pd

_FITTED = "fitted"
INNER_FOLDS = "inner_folds"
"""A fact of a fit that made its choices by cross-validation over train and val: in how many."""
VAL_DRAWN_AGAIN = "val_drawn_again"
"""A fact of a fit that drew other validation patients from train and val: how many."""
SHIFTED = "_of_shifts"
"""Ends the name of a fact that holds the score after one shift of the labels."""


class Fact(NamedTuple):
    metric: str
    value: float
    note: str = ""
    """Why the value is undefined, or what to beware of."""
    split: str = "test"
    clips: int = 0
    trial: str = ""
    """The hyper-parameters, if this is one trial of a grid."""


class Outcome(NamedTuple):
    """Of one fit."""

    predictions: Path | None
    fitted: bool = True
    """If not, the predictions hold only the labels."""
    note: str = ""
    """Why it was not fitted, or what to beware of."""
    facts: Sequence[Fact] = ()


def write_outcomes(path: Path, outcomes: Mapping[str, Outcome], weights: str) -> None:
    import pyarrow as pa

    from endostride.formats.parquet import write_parquet

    rows = [
        {"part": part, "predictions": str(each.predictions or ""), **fact._asdict()}
        for part, each in outcomes.items()
        for fact in (Fact(_FITTED, 1.0 if each.fitted else math.nan, each.note), *each.facts)
    ]
    # So that this file changes whenever a prediction does.
    sums = " ".join(checksum(each.predictions) for each in outcomes.values() if each.predictions)
    write_parquet(path, "scores", pa.Table.from_pylist(rows), weights=weights, predictions=sums)


def read_outcomes(path: Path) -> dict[str, Outcome]:
    """Version 1 names the parts of EndoSSL `subset`, and has the metrics among its facts."""
    from endostride.formats.parquet import read_parquet

    parts: dict[str, list[dict]] = {}
    for row in read_parquet(path, "scores").to_pylist():
        parts.setdefault(row.get("part") or row.get("subset") or row["eval_stride"], []).append(row)
    outcomes = {}
    for part, rows in parts.items():
        facts = [Fact(*(row[name] for name in Fact._fields)) for row in rows]
        state = facts.pop(0) if facts[0].metric == _FITTED else Fact(_FITTED, 1)
        where = Path(rows[0]["predictions"]) if rows[0]["predictions"] else None
        outcomes[part] = Outcome(where, state.value == 1, state.note, facts)
    return outcomes


def write_predictions(path: Path, table: pd.DataFrame, weights: str) -> None:
    import pyarrow as pa

    from endostride.formats.parquet import write_parquet

    columns = pa.Table.from_pandas(table, preserve_index=False)
    write_parquet(path, "predictions", columns, weights=weights)


def read_predictions(path: Path | str) -> pd.DataFrame:
    from endostride.formats.parquet import read_parquet

    table = read_parquet(Path(path), "predictions").to_pandas()
    # The earliest files were all of a fixed split, and have no such column.
    return table if "fold" in table else table.assign(fold="")
