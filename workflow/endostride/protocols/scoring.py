"""From per-clip predictions to scores on the test patients."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from endostride.formats.scores import Evaluation, Score
from endostride.metrics.binary import RANKING, REFERENCES, binary_metric
from endostride.metrics.intervals import jackknife
from endostride.protocols.clips import Clips

WITH_INTERVAL = ("f1", "accuracy", *RANKING)
_IDENTIFYING = ["video", "patient", "site", "split", "start", "centre", "end", "time"]


def predictions_of(clips: Clips, **columns: np.ndarray) -> pd.DataFrame:
    return clips.table[_IDENTIFYING].assign(**columns)


def score_predictions(
    predictions: pd.DataFrame, metrics: Sequence[str], test_patients: Sequence[str], note: str = ""
) -> list[Score]:
    """Gives no replicates, and so no intervals, if `test_patients` is empty."""
    test = predictions[predictions["split"] == "test"]
    patient_of = test["patient"].to_numpy()
    arrays = [test[name].to_numpy() for name in ("target", "score", "predicted") if name in test]
    with_class = [len(set(patient_of[arrays[0] == label])) for label in (0, 1)]
    patients = len(set(patient_of))
    informative = {"accuracy": patients, "f1": with_class[1]}

    def scored(metric: str) -> Score:
        value, reason = binary_metric(metric, *arrays)
        replicates: list[float] = []
        if metric in WITH_INTERVAL and not reason and test_patients:
            replicates = jackknife(
                lambda kept: binary_metric(metric, *(array[kept] for array in arrays)).value,
                patient_of,
                test_patients,
            )
        return Score(
            metric,
            value,
            f"{reason} in the test split" if reason else note * (metric not in REFERENCES),
            clips=len(test),
            patients=patients,
            informative=informative.get(metric, min(with_class)),
            replicates=replicates,
        )

    return [scored(metric) for metric in metrics]


def not_fitted(
    task: str, protocol: str, metrics: Sequence[str], reason: str, test_target: np.ndarray
) -> Evaluation:
    """Class balance is still reported, where the test clips have labels."""
    scores = [
        Score(metric, binary_metric(metric, test_target, test_target).value, clips=len(test_target))
        if metric in REFERENCES and len(test_target)
        else Score.undefined(metric, reason)
        for metric in metrics
    ]
    return Evaluation(task, protocol, scores)
