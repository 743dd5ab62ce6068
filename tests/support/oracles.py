"""scikit-learn's metrics of a stored table of predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics


def _labels(table):
    """The labels that are both present and absent, and their scores."""
    target, scores = np.stack(table["target"]), table.filter(like="score_").to_numpy()
    varied = np.ptp(target, axis=0) > 0
    return target[:, varied], scores[:, varied]


def _macro_f1(table):
    if table["target"].dtype == object and not isinstance(table["target"].iloc[0], str):
        target, scores = _labels(table)
        return metrics.f1_score(target, scores > 0, average="macro")
    return metrics.f1_score(table["target"], table["predicted"], average="macro")


ORACLES = {
    "f1": lambda p: metrics.f1_score(p["target"], p["predicted"]),
    "macro_f1": _macro_f1,
    "accuracy": lambda p: metrics.accuracy_score(p["target"], p["predicted"]),
    "auroc": lambda p: metrics.roc_auc_score(p["target"], p["score"]),
    "average_precision": lambda p: metrics.average_precision_score(p["target"], p["score"]),
    "kappa": lambda p: metrics.cohen_kappa_score(p["target"], p["predicted"], weights="quadratic"),
    "mae": lambda p: metrics.mean_absolute_error(p["target"], p["predicted"]),
    "mean_average_precision": lambda p: metrics.average_precision_score(*_labels(p)),
}


def checked_scores(folder):
    """The rows of metrics.csv that scikit-learn can confirm, once it has."""
    rows = pd.read_csv(folder / "results/metrics.csv").query("metric in @ORACLES")
    rows = rows.dropna(subset="value")
    for row in rows.itertuples():
        predictions = pd.read_parquet(folder / row.predictions).query("split == 'test'")
        assert row.value == pytest.approx(ORACLES[row.metric](predictions)), row
    return rows
