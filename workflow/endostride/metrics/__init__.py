"""Defines what a metric is, and finds one by its name.

A metric scores the predictions of a probe, the small model that is fitted on an encoder's features.
Each kind of target, such as yes/no, names the modules that hold its metrics. A reference is what a
predictor without skill would score. A block is a group of patients that the jackknife leaves out
together. An undefined score is NaN with a reason, never 0.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from endostride.config.parts import METRICS, is_plugin, kind_named
from endostride.config.plugins import find_plugin, fixed_seed

if TYPE_CHECKING:
    from endostride.tasks.kinds.base import TargetKind


class Value(NamedTuple):
    """A score, or NaN with the reason why it is undefined."""

    value: float
    reason: str = ""


def undefined(reason: str) -> Value:
    """Returns the value of a score that cannot be computed, for that reason."""
    return Value(math.nan, reason)


@dataclass(frozen=True)
class Predictions:
    """What a probe said about N labelled samples, of a task with C classes or labels."""

    kind: str
    """The name of the kind of target, such as binary."""
    classes: tuple[str, ...]
    target: np.ndarray
    """[N] positions in `classes`. For multilabel, [N, C] of 1, 0, or NaN where unknown."""
    scores: np.ndarray
    """[N, C]; higher means more likely. For binary, `scores[:, 1]` ranks the samples."""
    predicted: np.ndarray | None
    """Like `target`. None if the probe only ranks, as an anomaly score does."""
    video: np.ndarray
    """[N] numbers. A video's samples follow one another, in the order of time."""
    patient: np.ndarray
    """[N] names."""
    details: Mapping[str, np.ndarray] = field(default_factory=dict)
    """What else the kind of target keeps of each sample, by name. Each is [N, C]."""

    def __len__(self) -> int:
        return len(self.target)

    @property
    def decided(self) -> np.ndarray:
        """Returns `predicted`, for a metric that cannot do without answers."""
        assert self.predicted is not None
        return self.predicted

    def where(self, mask: np.ndarray) -> Self:
        """Returns the predictions of the samples that `mask` [N] selects."""
        selected = {
            name: part[mask] for name, part in vars(self).items() if isinstance(part, np.ndarray)
        }
        details = {name: values[mask] for name, values in self.details.items()}
        return replace(self, **selected, details=details)

    @property
    def target_kind(self) -> "TargetKind":
        """Returns the kind of target that `kind` names."""
        return kind_named(self.kind)

    def constant(self) -> "Predictions":
        """Returns the predictions of a probe that always gives the commonest answer."""
        return self.target_kind.trivial_answer(self)


def all_patients(predictions: Predictions) -> int:
    """Returns how many patients have a sample."""
    return len(set(predictions.patient))


@dataclass(frozen=True)
class Metric:
    """A way to score predictions, with what tables and intervals need to know about it."""

    compute: Callable[[Predictions], float | Value]
    """The formula. It always gets at least one sample, and may return NaN, or raise ValueError,
    where it is undefined."""
    title: str = ""
    kinds: tuple[str, ...] = ()
    """The kinds of target that it is for, unless a kind names it. Empty: all that have classes."""
    needs_decisions: bool = True
    """False if it reads only `scores`, and so suits an anomaly score too."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    higher_is_better: bool = True
    reference: str | float | None = None
    """What no skill gives: a number, or another metric's name. None: that of a constant answer."""
    is_reference: bool = False
    """True if it reads only the labels, and so tells what no skill gives."""
    has_interval: bool = True
    usual: bool = False
    """True if every task of its kinds gets it."""
    over_time: bool = False
    """True if every task of its kinds that labels clips or frames gets it."""
    rests_on: Callable[[Predictions], int] = all_patients
    """How many patients tell anything about it, which sets its interval's degrees of freedom."""
    leaving_out: Callable[[Predictions, np.ndarray, int], np.ndarray] | None = None
    """Returns the metric without each block [G], from the predictions, each sample's block [N]
    and G. It is only a shortcut: without it, the metric is computed G times."""
    ranks: bool = False
    """True if it reads only the order of `scores`, as AUROC does. Under cross-validation it then
    gets the scores of yes/no labels as balanced ranks. All others stay as each probe gave them."""
    skewed: bool = False
    """True if rare patients can pull it far down, so that a small test set, which tends to lack
    them, looks too good and too steady. The lower end of its interval is then more cautious."""
    explanation: str = ""
    """What the report tells a reader who has not met it."""

    def suits(self, kind: "TargetKind") -> bool:
        """Tells whether it is for targets of that kind."""
        return kind.name in self.kinds if self.kinds else kind.has_classes

    def __call__(self, predictions: Predictions) -> Value:
        """Returns the score of `predictions`, or the reason why there is none."""
        if not len(predictions):
            return undefined("there are no labelled clips")
        if predictions.predicted is None and self.needs_decisions and not self.is_reference:
            return undefined("the probe only ranks, and gives no answers")
        try:
            result = self.compute(predictions)
        except ValueError as error:
            return undefined(str(error).partition("\n")[0].rstrip("."))
        if isinstance(result, Value):
            return result
        return Value(float(result)) if math.isfinite(result) else undefined("it has no value")


def reference_metric(
    compute: Callable[[Predictions], float | Value],
    title: str,
    needs_decisions: bool = True,
    usual: bool = True,
) -> Metric:
    """Returns a metric that reads only the labels, and so gets no interval."""
    return Metric(
        compute,
        title,
        needs_decisions=needs_decisions,
        is_reference=True,
        has_interval=False,
        usual=usual,
    )


CONSTANT = "_constant"
"""Appended to the name of a user's metric, it names what a constant answer scores."""


@cache
def metrics_of(kind: str) -> dict[str, Metric]:
    """Returns the built-in metrics of a kind of target, by name."""
    target_kind = kind_named(kind)
    metrics: dict[str, Metric] = {}
    for table in target_kind.metric_tables:
        metrics |= resolve_name(table)
    for table in METRICS:
        shared = resolve_name(table).items()
        metrics |= {name: metric for name, metric in shared if metric.suits(target_kind)}
    return metrics


def metric_named(name: str, kind: str) -> Metric | None:
    """Returns the metric of that name, or None if this kind of target has no such metric.

    A name with a colon, such as "my_module:thing", is a user's own. It runs under a fixed seed.
    """
    if not is_plugin(name):
        return metrics_of(kind).get(name)
    found = find_plugin(name.removesuffix(CONSTANT))
    metric = found if isinstance(found, Metric) else Metric(found)
    if not metric.suits(kind_named(kind)):
        return None
    metric = replace(metric, compute=fixed_seed()(metric.compute))
    if name.endswith(CONSTANT):
        return reference_metric(
            lambda predictions: metric(predictions.constant()),
            "Constant answer",
            metric.needs_decisions,
        )
    reference = name + CONSTANT if metric.reference is None else metric.reference
    return replace(metric, title=metric.title or name.partition(":")[2], reference=reference)
