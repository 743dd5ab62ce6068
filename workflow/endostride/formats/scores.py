"""Stores what a fitted probe leaves: its predictions, and facts about the fit.

Metrics are computed later, from the predictions. One job may make several fits, which are called
its parts. pyarrow and pandas are imported only when a file is read or written.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from endostride.formats.damage import checksum

if TYPE_CHECKING:
    import pandas as pd

_FITTED = "fitted"
"""The name of a part's first row, which holds `Outcome.fitted` and `Outcome.note`."""
INNER_FOLDS = "inner_folds"
"""A fact of a fit that made its choices by cross-validation over train and val: in how many."""
VAL_DRAWN_AGAIN = "val_drawn_again"
"""A fact of a fit that drew other validation patients from train and val: how many."""
GRID_ROWS = "grid_rows"
GRID_COLUMNS = "grid_columns"
"""Facts of a fit on a grid of tokens. The note of the first says where the grid is taken from."""
SHIFTED = "_of_shifts"
"""Ends the name of a fact that holds the score after one shift of the labels."""


class Fact(NamedTuple):
    """One named number about a fit, such as the validation score of a trial."""

    metric: str
    value: float
    note: str = ""
    """Why the value is undefined, or what to beware of."""
    split: str = "test"
    clips: int = 0
    trial: str = ""
    """The hyper-parameters, if this is one trial of a grid."""


class Outcome(NamedTuple):
    """What one fit gave."""

    predictions: Path | None
    fitted: bool = True
    """If not, the predictions hold only the labels."""
    note: str = ""
    """Why it was not fitted, or what to beware of."""
    facts: Sequence[Fact] = ()
    out_of_fold: Path | None = None
    """If val lacked a class: predictions for train and val, each by a fit on other patients."""


def write_outcomes(path: Path, outcomes: Mapping[str, Outcome], weights: str) -> None:
    """Writes a job's outcomes by part, one row for each fact. `weights` identifies the encoder."""
    import pyarrow as pa

    from endostride.formats.parquet import write_parquet

    rows = []
    checksums = []  # So that this file changes whenever a prediction does.
    for part, outcome in outcomes.items():
        status = Fact(_FITTED, 1.0 if outcome.fitted else math.nan, outcome.note)
        files = {"predictions": outcome.predictions, "out_of_fold": outcome.out_of_fold}
        names = {name: str(file or "") for name, file in files.items()}
        rows += [{"part": part, **names, **fact._asdict()} for fact in (status, *outcome.facts)]
        checksums += [checksum(file) for file in files.values() if file]
    table = pa.Table.from_pylist(rows)
    write_parquet(path, "scores", table, weights=weights, predictions=" ".join(checksums))


def read_outcomes(path: Path) -> dict[str, Outcome]:
    """Returns a job's outcomes by part.

    Version 1 of the format names a part by its `subset` (EndoSSL) or its `eval_stride`, and has the
    metrics among its facts.
    """
    from endostride.formats.parquet import read_parquet

    rows_by_part: dict[str, list[dict]] = {}
    for row in read_parquet(path, "scores").to_pylist():
        part = row.get("part") or row.get("subset") or row["eval_stride"]
        rows_by_part.setdefault(part, []).append(row)
    return {part: _outcome(rows) for part, rows in rows_by_part.items()}


def _outcome(rows: list[dict]) -> Outcome:
    """Returns the outcome in one part's rows. Without a row that says otherwise, it was fitted."""
    facts = [Fact(*(row[name] for name in Fact._fields)) for row in rows]
    status = facts.pop(0) if facts[0].metric == _FITTED else Fact(_FITTED, 1)
    predictions = rows[0]["predictions"]
    out_of_fold = rows[0].get("out_of_fold")
    return Outcome(
        predictions=Path(predictions) if predictions else None,
        fitted=status.value == 1,
        note=status.note,
        facts=facts,
        out_of_fold=Path(out_of_fold) if out_of_fold else None,
    )


def write_predictions(path: Path, table: pd.DataFrame, weights: str) -> None:
    """Writes the predictions of one fit. `weights` identifies the encoder."""
    import pyarrow as pa

    from endostride.formats.parquet import write_parquet

    columns = pa.Table.from_pandas(table, preserve_index=False)
    write_parquet(path, "predictions", columns, weights=weights)


def read_predictions(path: Path | str) -> pd.DataFrame:
    """Returns the predictions of one fit, always with a column `fold`."""
    from endostride.formats.parquet import read_parquet

    table = read_parquet(Path(path), "predictions").to_pandas()
    # A file without that column is of a fixed split.
    return table if "fold" in table else table.assign(fold="")
