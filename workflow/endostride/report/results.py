"""A finished study, as its tables, figures and report read it: from the CSV files."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from endostride.config.schema import Config
from endostride.formats.dataset import DatasetIndex
from endostride.formats.results import read_results
from endostride.formats.scores import read_predictions
from endostride.metrics.intervals import Interval
from endostride.plan import paths
from endostride.plan.jobs import StudyJob
from endostride.report.summary import OURS, Comparison, Key

METRIC_NAMES = {
    "f1": "F1",
    "auroc": "AUROC",
    "average_precision": "average precision",
    "accuracy": "accuracy",
}


class Results:
    def __init__(self, study: StudyJob) -> None:
        self.study, self.index = study, DatasetIndex.read(study.index)
        self.config: Config = study.config
        self.strides = [str(stride) for stride in self.config.strides]
        self.metrics = read_results(paths.METRICS)
        self._rows = self.metrics.groupby(list(Key._fields), sort=False).indices

    @property
    def encoders(self) -> list[tuple[str, str]]:
        """(encoder, stride): the grid, then the baselines."""
        return [(OURS, s) for s in self.strides] + [(name, "") for name in self.config.baselines]

    def rows(self, key: Key) -> pd.DataFrame:
        """One for each seed; none if the number was not asked for."""
        return self.metrics.iloc[self._rows.get(key, [])]

    def values(self, key: Key) -> np.ndarray:
        return self.rows(key)["value"].to_numpy() if key in self._rows else np.array([np.nan])

    def mean(self, key: Key) -> float:
        return float(self.values(key).mean())

    def notes(self, key: Key) -> list[str]:
        return list(dict.fromkeys(filter(None, self.rows(key)["note"])))

    def test_predictions(self, key: Key) -> list[pd.DataFrame]:
        """One for each seed; none if nothing could be fitted."""
        tables = map(read_predictions, filter(None, self.rows(key)["predictions"]))
        return [table[table["split"] == "test"] for table in tables]

    @cached_property
    def _intervals(self) -> dict[tuple[str, ...], Interval]:
        return _by(read_results(paths.INTERVALS), Key._fields)

    @cached_property
    def _differences(self) -> dict[tuple[str, ...], Interval]:
        return _by(read_results(paths.DIFFERENCES), [*Key._fields, "against", "against_stride"])

    def interval(self, key: Key) -> Interval:
        return self._intervals.get(key, _UNDEFINED)

    def difference(self, pair: Comparison) -> Interval:
        return self._differences.get((*pair.key, *pair.against[:2]), _UNDEFINED)

    def stride_name(self, stride: str) -> str:
        """The paper's words for the two strides that are compared."""
        reference, other = map(str, self.config.compared_strides)
        if reference == other or stride not in (reference, other):
            return f"Stride {stride}"
        denser = min(reference, other, key=self.strides.index)
        return f"{'Dense' if stride == denser else 'Sparse'} (stride {stride})"

    def encoder_name(self, encoder: str, stride: str) -> str:
        return f"VideoMAE, stride {stride}" if encoder == OURS else encoder

    @property
    def data_name(self) -> str:
        return self.index.name + " (synthetic data)" * self.index.synthetic


_UNDEFINED = Interval(math.nan, math.nan, note="the score is undefined")


def _by(table: pd.DataFrame, columns: Sequence[str]) -> dict[tuple[str, ...], Interval]:
    keys = table[list(columns)].itertuples(index=False, name=None)
    values = table[list(Interval._fields)].itertuples(index=False, name=None)
    return {key: Interval(*value) for key, value in zip(keys, values, strict=True)}


def own(stride: str, task: str, protocol: str, metric: str) -> Key:
    """A pre-trained encoder's number at its own stride."""
    return Key(OURS, stride, stride, task, protocol, metric)
