"""The metrics of several yes/no labels. Each is the mean of a binary metric over the labels.

A label counts if it is both present and absent among the samples.
"""

from dataclasses import replace

import numpy as np

from endostride.metrics import Metric, Predictions, Value, all_patients, binary, undefined


def one_label(predictions: Predictions, column: int) -> tuple[Predictions, np.ndarray]:
    """Returns one label as a yes/no task, and the mask [N] of the samples in which it is known."""
    known = ~np.isnan(predictions.target[:, column])
    predicted = predictions.predicted
    if predicted is not None:
        predicted = predicted[known, column]
    alone = Predictions(
        kind="binary",
        classes=("0", "1"),
        target=predictions.target[known, column].astype(int),
        scores=predictions.scores[known, column, None],
        predicted=predicted,
        video=predictions.video[known],
        patient=predictions.patient[known],
        details={name: values[known, column, None] for name, values in predictions.details.items()},
    )
    return alone, known


def by_label(name: str, predictions: Predictions) -> dict[str, Value]:
    """Returns the binary metric `name` of each label, over the samples in which it is known."""
    values = {}
    for column, label in enumerate(predictions.classes):
        alone, _ = one_label(predictions, column)
        if 0 < alone.target.sum() < len(alone):
            values[label] = binary.METRICS[name](alone)
        else:
            values[label] = undefined(f"{label} is always or never present")
    return values


def _mean_of(name: str, title: str, reference: str | float | None = None) -> Metric:
    """Makes the mean over labels of the binary metric `name`."""
    metric = binary.METRICS[name]

    def compute(predictions: Predictions) -> float | Value:
        values = [value for value, reason in by_label(name, predictions).values() if not reason]
        if not values:
            return undefined("no label is both present and absent")
        return float(np.mean(values))

    def leaving_out(predictions: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
        assert metric.leaving_out
        sums = np.zeros(blocks)
        labels = np.zeros(blocks)
        for column in range(len(predictions.classes)):
            alone, known = one_label(predictions, column)
            if not len(alone):
                continue
            counts = binary.Counts.of_blocks(alone, block[known], blocks)
            # Without a block that holds all of a class, the label leaves the mean.
            stays = counts.positives < counts.positives.sum()
            stays &= counts.negatives < counts.negatives.sum()
            sums[stays] += metric.leaving_out(alone, block[known], blocks)[stays]
            labels += stays
        return np.divide(sums, labels, out=np.full(blocks, np.nan), where=labels > 0)

    return replace(
        metric,
        compute=compute,
        title=title,
        reference=reference,
        rests_on=all_patients,
        leaving_out=leaving_out,
    )


METRICS = {
    "mean_average_precision": replace(
        _mean_of("average_precision", "mean AP", "mean_prevalence"), skewed=True
    ),
    "mean_auroc": _mean_of("auroc", "mean AUROC", 0.5),
    "macro_f1": _mean_of("f1", "macro F1", "macro_f1_always_positive"),
    "mean_prevalence": _mean_of("prevalence", "mean prevalence"),
    "macro_f1_always_positive": _mean_of("f1_always_positive", "macro F1 of always saying yes"),
}
