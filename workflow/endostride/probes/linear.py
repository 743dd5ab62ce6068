"""Logistic regression on standardised embeddings."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from endostride.config.parts import Probe
from endostride.config.probes import LinearSettings
from endostride.formats.scores import Fact
from endostride.probes import (
    CannotFit,
    Fit,
    Workplace,
    at_the_end,
    label_by_label,
    training_samples,
    trial_fact,
)

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples

_WIDEST_FOR_NEWTON = 1024


def fit(samples: Samples, settings: LinearSettings, workplace: Workplace | None = None) -> Fit:
    """Takes the strength that does best on val; the simpler on a tie, and the middle one if val
    cannot tell."""
    from sklearn.preprocessing import StandardScaler

    train, held_out, kind = training_samples(samples), samples.held_out, samples.task.kind
    scaler = StandardScaler()
    known = scaler.fit_transform(train.vectors.astype(np.float64))
    new = (held_out.vectors - scaler.mean_) / scaler.scale_
    if kind == "multilabel":
        paths = [_path(known[rows], each, new, settings) for rows, each in label_by_label(train)]
        trials = [np.column_stack(logits) for logits in zip(*paths, strict=True)]
    elif kind == "binary":
        path = _path(known, train.target.astype(np.int64), new, settings)
        # Logits, since probabilities round to 1 and would then tie in a ranking.
        trials = [np.column_stack([np.zeros_like(logits), logits]) for logits in path]
    else:
        target, classes = train.target.astype(np.int64), len(samples.classes)
        trials = list(_path(known, target, new, settings, classes))
    in_val, strengths = held_out.in_split("val"), sorted(settings.c)
    val = held_out.where(in_val)
    merits = np.array([val.merit(scores[in_val]) for scores in trials])
    best, note = len(trials) // 2, ""
    if not np.isnan(merits).all():
        best = int(np.nanargmax(merits))
    elif len(trials) > 1:
        note = f"the {samples.task.name} probe is not tuned: val has no clip to tune it on"
    facts = [trial_fact(samples, f"c={c:g}", m) for c, m in zip(strengths, merits, strict=True)]
    facts += at_the_end("c", dict(zip(strengths, merits, strict=True)))
    if samples.task.has_strides:  # Else it is told by the trials alone, as EndoSSL's files have it.
        facts.append(Fact("c", strengths[best], note, "val", int(val.labelled.sum())))
    return Fit(trials[best], facts, note)


def _path(
    train: np.ndarray,
    target: np.ndarray,
    new: np.ndarray,
    settings: LinearSettings,
    classes: int | None = None,
) -> Iterator[np.ndarray]:
    """For each strength: logits [M] for `new`; or with `classes`, probabilities [M, classes]."""
    from sklearn.linear_model import LogisticRegression

    present = np.unique(target)
    # Newton's method takes a few steps however correlated the features are, at a cost of width^2.
    newton = train.shape[1] <= _WIDEST_FOR_NEWTON and len(present) == 2
    model = LogisticRegression(
        solver="newton-cholesky" if newton else "lbfgs",
        class_weight="balanced" if settings.balanced else None,
        max_iter=100 if newton else 300,
        warm_start=True,
    )
    for c in sorted(settings.c):
        # A class that the training videos lack can never be predicted.
        scores = np.zeros((len(new), classes) if classes else len(new))
        if len(present) < 2:
            scores[:] = 1 if target.any() else -1
        elif len(new):
            # With hardly any penalty, classes that can be told apart have no finite optimum.
            with warnings.catch_warnings(action="ignore" if c > 1 else "default"):
                model.set_params(C=c).fit(train, target)
            if classes:
                scores[:, present] = model.predict_proba(new)
            else:
                scores = model.decision_function(new)
        yield scores


def fit_ridge(samples: Samples, settings: LinearSettings, workplace: Workplace) -> Fit:
    """For R², which unlike an accuracy does not depend on where a threshold falls."""
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    train, held_out = samples.of("train"), samples.held_out
    if not (len(train) and (val := held_out.in_split("val")).any()):
        raise CannotFit("it needs clips in train and in val")
    # One fit gives every strength: each is a copy of the target with its own penalty.
    ridge = make_pipeline(StandardScaler(), Ridge(1 / np.array(settings.c)))
    ridge.fit(train.vectors.astype(np.float64), np.tile(train.target[:, None], len(settings.c)))
    guesses = ridge.predict(held_out.vectors.astype(np.float64)).reshape(len(held_out), -1)
    errors = ((guesses[val] - held_out.target[val, None]) ** 2).sum(axis=0)
    return Fit(guesses[:, [errors.argmin()]])


PROBE = Probe("linear", fit, LinearSettings, rule="evaluate_linear")
RIDGE = Probe("ridge", fit_ridge, LinearSettings, decides=False, rule="evaluate_linear")
