"""A user's own probe: any classifier with scikit-learn's `fit` and `predict_proba`."""

from __future__ import annotations

from functools import partial
from inspect import signature
from typing import TYPE_CHECKING

import numpy as np
from pydantic import ConfigDict

from endostride.config.base import Record
from endostride.config.parts import Probe
from endostride.config.plugins import create_plugin, find_plugin, fixed_seed
from endostride.errors import StudyError
from endostride.probes import Fit, FitEnvironment, label_by_label, training_samples

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples


class Arguments(Record):
    """The keys of the probe's entry, all of which are passed to the user's classifier."""

    model_config = ConfigDict(extra="allow")


def _takes_a_seed(name: str) -> bool:
    return "random_state" in signature(find_plugin(name)).parameters


def probe_of(name: str) -> Probe:
    """Returns the probe that fits the classifier "my_module:Thing"."""
    title = name.partition(":")[2]
    return Probe(title, partial(_fit, name), Arguments, seeded=_takes_a_seed(name))


def _fit(name: str, samples: Samples, settings: Arguments, environment: FitEnvironment) -> Fit:
    """Fits the user's classifier, once or for each label, and scores the held-out samples."""
    train = training_samples(samples)
    new = samples.held_out.vectors
    seed = 0
    arguments = {}
    if _takes_a_seed(name):
        seed = environment.seed
        arguments["random_state"] = seed

    def probabilities(vectors: np.ndarray, target: np.ndarray, classes: int) -> np.ndarray:
        """Fits a new classifier, and returns its probabilities [M, classes] for `new`."""
        present = np.unique(target)
        scores = np.zeros((len(new), classes))
        if len(present) < 2 or not len(new):
            scores[:, present] = 1
            return scores
        model = create_plugin(name, arguments | settings.model_dump(), seed)
        if not (hasattr(model, "fit") and hasattr(model, "predict_proba")):
            raise StudyError(f"{name} needs the methods fit(X, y) and predict_proba(X).")
        with fixed_seed(seed):
            model.fit(vectors, target)
            given = np.asarray(model.predict_proba(new), float)
        if given.shape != (len(new), len(present)) or not np.isfinite(given).all():
            raise StudyError(
                f"{name}.predict_proba gave the shape {list(given.shape)}. Return finite numbers "
                f"[{len(new)}, {len(present)}], with a column for each class in y, in order."
            )
        scores[:, present] = given
        return scores

    if not samples.kind.has_several_labels:
        return Fit(probabilities(train.vectors, train.target.astype(int), len(samples.classes)))
    chances_of_yes = [
        probabilities(train.vectors[rows], label, 2)[:, 1] for rows, label in label_by_label(train)
    ]
    return Fit(np.column_stack(chances_of_yes) - 0.5)
