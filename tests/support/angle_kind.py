"""A kind of target that the package does not have: a direction in degrees, such as the lumen's.

A test copies this file into tasks/kinds. It shares nothing with the kinds that have classes.
"""

from dataclasses import replace

import numpy as np

from endostride.config.parts import Probe
from endostride.config.probes import LinearSettings
from endostride.formats.dataset import LabelColumns
from endostride.metrics import Metric, reference_metric
from endostride.probes import Fit
from endostride.tasks.kinds.base import TargetKind
from endostride.tasks.reading import numbers_in_order


def on_the_circle(degrees):
    return np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def angular_error(predictions):
    return np.abs((predictions.predicted - predictions.target + 180) % 360 - 180).mean()


def fit(samples, settings, environment):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    train = samples.of("train")
    ridge = make_pipeline(StandardScaler(), Ridge()).fit(train.vectors, on_the_circle(train.target))
    return Fit(ridge.predict(samples.held_out.vectors))


METRICS = {
    "angular_error": Metric(
        angular_error,
        "angular error",
        limits=(0, 180),
        higher_is_better=False,
        reference="angular_error_constant",
        usual=True,
    ),
    "angular_error_constant": reference_metric(
        lambda predictions: angular_error(predictions.constant()), "Mean direction"
    ),
}


class Angle(TargetKind):
    name = "angle"
    shown_metric = "angular_error"
    metric_tables = (f"{__name__}:METRICS",)
    own_probes = {"linear": Probe("linear", fit, LinearSettings, rule="evaluate_linear")}  # noqa: RUF012
    has_classes = False

    def read_labels(self, task, settings, columns):
        ((column, cells),) = columns.items()
        return LabelColumns(classes=column, order=numbers_in_order(cells))

    def classes(self, task, labels, stored):
        return ("cos", "sin")

    def frame_targets(self, labels, stored):
        degrees = np.array([*map(float, stored), np.nan])
        return degrees[np.nan_to_num(labels, nan=-1).astype(int)]

    def answers(self, scores):
        return np.degrees(np.arctan2(scores[:, 1], scores[:, 0])) % 360

    def known_targets(self, target):
        return target

    def trivial_answer(self, predictions):
        mean = on_the_circle(predictions.target).mean(axis=0)
        scores = np.tile(mean, (len(predictions), 1))
        return replace(predictions, scores=scores, predicted=self.answers(scores))

    def to_column(self, values, classes):
        return values

    def from_column(self, column, classes):
        return column.to_numpy()


KIND = Angle()
