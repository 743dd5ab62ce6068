"""What an evaluation job leaves: its scores, and the predictions behind them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa

from endostride.formats.parquet import read_parquet, write_parquet


@dataclass(frozen=True)
class Score:
    metric: str
    value: float
    note: str = ""
    """Why the value is undefined, or what to beware of."""
    split: str = "test"
    clips: int = 0
    patients: int = 0
    informative: int = 0
    replicates: Sequence[float] = ()
    """The value without each test patient in turn; empty if no interval is wanted."""
    trial: str = ""
    """The hyper-parameters, if this is one trial of a grid."""

    @classmethod
    def undefined(cls, metric: str, reason: str) -> "Score":
        return cls(metric, math.nan, reason)


@dataclass
class Evaluation:
    task: str
    protocol: str
    scores: list[Score] = field(default_factory=list)
    predictions: pd.DataFrame | None = None
    """One row for each held-out clip."""


def write_evaluations(
    path: Path, groups: dict[str, list[Evaluation]], column: str, weights: str
) -> None:
    """`column` says what tells the `groups` apart. Predictions go beside `path`, which is last."""
    rows = []
    for group, evaluations in groups.items():
        for evaluation in evaluations:
            where = path.with_name(f"{evaluation.task}-{evaluation.protocol}-{group}.parquet")
            if evaluation.predictions is not None:
                table = pa.Table.from_pandas(evaluation.predictions, preserve_index=False)
                write_parquet(where, "predictions", table, weights=weights)
            shared = {
                column: group,
                "task": evaluation.task,
                "protocol": evaluation.protocol,
                "predictions": "" if evaluation.predictions is None else str(where),
            }
            rows += [shared | asdict(score) for score in evaluation.scores]
    write_parquet(path, "scores", pa.Table.from_pylist(rows), weights=weights)


def read_scores(path: Path) -> pd.DataFrame:
    return read_parquet(path, "scores").to_pandas()


def read_predictions(path: Path | str) -> pd.DataFrame:
    return read_parquet(Path(path), "predictions").to_pandas()
