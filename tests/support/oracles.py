"""scikit-learn's metrics of a stored table of predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics


def balanced_ranks(target, score, fold):
    """Returns the scores on the scale of cross-validation, from every pair of samples."""
    ranks = []
    for own, own_fold in zip(score, fold, strict=True):
        shares = []
        for label in (0, 1):
            rivals = score[(target == label) & (fold == own_fold)]
            if not len(rivals):
                rivals = score[target == label]
            shares.append(np.mean((rivals < own) + 0.5 * (rivals == own)))
        ranks.append(sum(shares) / 2)
    return np.round(ranks, 12)


def _ranked(oracle, table, target, score):
    """Calls a ranking metric on one yes/no label, over the samples in which it is known."""
    known = ~np.isnan(target)
    fold = table["fold"].to_numpy()[known]
    target = target[known]
    score = score[known]
    return oracle(target, balanced_ranks(target, score, fold) if len(set(fold)) > 1 else score)


def _binary(oracle, table):
    return _ranked(oracle, table, table["target"].to_numpy(float), table["score"].to_numpy())


def _varied_labels(table, answers):
    """Yields the targets [N] and `answers` [N] of each label that is both present and absent."""
    for target, answer in zip(np.stack(table["target"]).T, answers.T, strict=True):
        if 0 in target and 1 in target:
            yield target.astype(float), answer


def _mean_average_precision(table):
    labels = _varied_labels(table, table.filter(like="score_").to_numpy())
    return np.mean([_ranked(metrics.average_precision_score, table, *label) for label in labels])


def _macro_f1(table):
    if not isinstance(table["target"].iloc[0], np.ndarray):
        return metrics.f1_score(table["target"], table["predicted"], average="macro")
    values = []
    for target, said in _varied_labels(table, np.stack(table["predicted"])):
        known = ~np.isnan(target)
        values.append(metrics.f1_score(target[known], said[known]))
    return np.mean(values)


def _kappa(table):
    """scikit-learn weighs by position, so it is given every whole number as a class."""
    grades = table[["target", "predicted"]]
    scale = range(grades.min(axis=None), grades.max(axis=None) + 1)
    return metrics.cohen_kappa_score(*grades.T.to_numpy(), labels=scale, weights="quadratic")


ORACLES = {
    "f1": lambda p: metrics.f1_score(p["target"], p["predicted"]),
    "macro_f1": _macro_f1,
    "accuracy": lambda p: metrics.accuracy_score(p["target"], p["predicted"]),
    "auroc": lambda p: _binary(metrics.roc_auc_score, p),
    "average_precision": lambda p: _binary(metrics.average_precision_score, p),
    "kappa": _kappa,
    "mae": lambda p: metrics.mean_absolute_error(p["target"], p["predicted"]),
    "mean_average_precision": _mean_average_precision,
}


def checked_scores(folder):
    """The rows of metrics.csv that scikit-learn can confirm, once it has."""
    rows = pd.read_csv(folder / "results/metrics.csv").query("metric in @ORACLES")
    rows = rows.dropna(subset="value")
    for row in rows.itertuples():
        predictions = pd.read_parquet(folder / row.predictions).query("split == 'test'")
        assert row.value == pytest.approx(ORACLES[row.metric](predictions)), row
    return rows
