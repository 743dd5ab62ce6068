"""The linear probe: logistic regression on standardised embeddings.

A strength is one value of scikit-learn's `C`, the inverse of the L2 penalty. Its merit is the
task's metric on validation patients, signed so that more is better.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from endostride.config.parts import Probe
from endostride.config.probes import LinearSettings
from endostride.formats.scores import INNER_FOLDS, Fact
from endostride.probes import (
    CannotFit,
    Fit,
    FitEnvironment,
    best_strength,
    label_by_label,
    training_samples,
)
from endostride.probes.validation import Validation, cross_validate, needs_cross_validation

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples

_WIDEST_FOR_NEWTON = 1024


class LinearHead(NamedTuple):
    """A fitted linear layer, with the scaling of its input."""

    mean: np.ndarray
    """[D]."""
    scale: np.ndarray
    """[D]."""
    weight: np.ndarray
    """[C, D]."""
    bias: np.ndarray
    """[C]. It is -inf for a class that training never saw."""

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """Returns the float64 logits [N, C] of the embeddings [N, D]."""
        return (vectors - self.mean) / self.scale @ self.weight.T + self.bias


def fit(
    samples: Samples, settings: LinearSettings, environment: FitEnvironment | None = None
) -> Fit:
    """Fits on train at every strength, and keeps the one that does best on validation patients.

    On a tie that is the simpler one, and if no metric can be computed, the middle one.
    """
    strengths = sorted(settings.c)
    trials = _scores_by_strength(samples, settings)
    if len(strengths) > 1 and needs_cross_validation(samples):
        validation = cross_validate(samples, partial(_scores_by_strength, settings=settings))
    else:
        in_val = samples.held_out.in_split("val")
        validation = Validation(samples.of("val"), [scores[in_val] for scores in trials])
    merits = np.full(len(strengths), np.nan)
    if validation.scores:
        merits[:] = [validation.samples.merit(scores) for scores in validation.scores]
    best, facts = best_strength(validation.samples, dict(zip(strengths, merits, strict=True)))
    chosen = strengths.index(best)
    out_of_fold = None
    if validation.inner_folds:
        facts.insert(-1, Fact(INNER_FOLDS, validation.inner_folds, split="val"))
        out_of_fold = validation._replace(scores=[validation.scores[chosen]])
    return Fit(trials[chosen], facts, chosen={"c": (best,)}, out_of_fold=out_of_fold)


def _scores_by_strength(samples: Samples, settings: LinearSettings) -> list[np.ndarray]:
    """Returns the scores [N, C] of the held-out samples for each strength, the smallest first."""
    from sklearn.preprocessing import StandardScaler

    train = training_samples(samples)
    scaler = StandardScaler()
    known = scaler.fit_transform(train.vectors.astype(np.float64))
    new = (samples.held_out.vectors - scaler.mean_) / scaler.scale_
    if samples.kind.has_several_labels:
        paths = [
            _regularisation_path(known[rows], label, new, settings)
            for rows, label in label_by_label(train)
        ]
        return [np.column_stack(logits) for logits in zip(*paths, strict=True)]
    target = train.target.astype(np.int64)
    if samples.kind.is_yes_or_no:
        # Logits, since probabilities round to 1 and would then tie in a ranking.
        path = _regularisation_path(known, target, new, settings)
        return [np.column_stack([np.zeros_like(logits), logits]) for logits in path]
    return list(_regularisation_path(known, target, new, settings, len(samples.classes)))


def _regularisation_path(
    train: np.ndarray,
    target: np.ndarray,
    new: np.ndarray,
    settings: LinearSettings,
    classes: int | None = None,
) -> Iterator[np.ndarray]:
    """Fits on `train` [N, D] at each strength, the smallest first, and yields scores for `new`.

    Those are logits [M]; or with `classes`, probabilities [M, classes].
    """
    present = np.unique(target)
    models = fitted_models(train, target, settings)
    for _ in settings.c:
        # A class that the training videos lack can never be predicted.
        scores = np.zeros((len(new), classes) if classes else len(new))
        if len(present) < 2:
            scores[:] = 1 if target.any() else -1
        elif len(new) and classes:
            scores[:, present] = next(models).predict_proba(new)
        elif len(new):
            scores = next(models).decision_function(new)
        yield scores


def fitted_models(train: np.ndarray, target: np.ndarray, settings: LinearSettings) -> Iterator[Any]:
    """Yields one logistic regression on `train` [N, D], fitted anew at each strength in turn."""
    from sklearn.linear_model import LogisticRegression

    # Newton's method takes a few steps however correlated the features are, at a cost of width^2.
    newton = train.shape[1] <= _WIDEST_FOR_NEWTON and len(np.unique(target)) == 2
    model = LogisticRegression(
        solver="newton-cholesky" if newton else "lbfgs",
        class_weight="balanced" if settings.balanced else None,
        max_iter=100 if newton else 300,
        warm_start=True,
    )
    for strength in sorted(settings.c):
        # With hardly any penalty, classes that can be told apart have no finite optimum.
        with warnings.catch_warnings(action="ignore" if strength > 1 else "default"):
            # scikit-learn 1.10 announces the removal of C, which a user cannot act on.
            warnings.simplefilter("ignore", FutureWarning)
            model.set_params(C=strength).fit(train, target)
        yield model


def fitted_head(samples: Samples, settings: LinearSettings, strength: float) -> LinearHead:
    """Returns the weights behind the scores that `fit` gives at that strength."""
    from sklearn.preprocessing import StandardScaler

    # Each fit starts from the one before, so the same path leads to the same weights.
    path = settings.model_copy(update={"c": tuple(c for c in settings.c if c <= strength)})
    train = training_samples(samples)
    scaler = StandardScaler()
    known = scaler.fit_transform(train.vectors.astype(np.float64))
    weight = np.zeros((len(samples.classes), known.shape[1]))
    bias = np.full(len(samples.classes), -np.inf)
    if samples.kind.has_several_labels:
        for number, (rows, label) in enumerate(label_by_label(train)):
            bias[number] = 1 if label.any() else -1
            if len(np.unique(label)) > 1:
                *_, model = fitted_models(known[rows], label, path)
                weight[number] = model.coef_[0]
                bias[number] = model.intercept_[0]
    else:
        *_, model = fitted_models(known, train.target.astype(np.int64), path)
        # Of two classes, scikit-learn gives only the second a row, and the first a logit of 0.
        with_a_row = model.classes_[-len(model.coef_) :]
        bias[model.classes_] = 0
        weight[with_a_row] = model.coef_
        bias[with_a_row] = model.intercept_
    return LinearHead(scaler.mean_, scaler.scale_, weight, bias)


def fit_ridge(samples: Samples, settings: LinearSettings, environment: FitEnvironment) -> Fit:
    """Estimates a quantity by ridge regression, at the strength with the least error on val.

    It is scored by R², which unlike an accuracy does not depend on where a threshold falls.
    """
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    train = samples.of("train")
    held_out = samples.held_out
    val = held_out.in_split("val")
    if not len(train) or not val.any():
        raise CannotFit("it needs clips in train and in val")
    # One fit gives every strength: each is a copy of the target with its own penalty.
    ridge = make_pipeline(StandardScaler(), Ridge(1 / np.array(settings.c)))
    ridge.fit(train.vectors.astype(np.float64), np.tile(train.target[:, None], len(settings.c)))
    estimates = ridge.predict(held_out.vectors.astype(np.float64)).reshape(len(held_out), -1)
    errors = ((estimates[val] - held_out.target[val, None]) ** 2).sum(axis=0)
    return Fit(estimates[:, [errors.argmin()]])


PROBE = Probe(
    "linear",
    fit,
    LinearSettings,
    rule="evaluate_linear",
    methods="was an L2 logistic regression on standardised features"
    "{% if balanced %}, with the classes weighted equally{% endif %}, "
    "with an inverse strength of {{ c | joined('or') }}.",
)
RIDGE = Probe("ridge", fit_ridge, LinearSettings, decides=False, rule="evaluate_linear")
