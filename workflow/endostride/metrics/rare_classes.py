"""Counts the patients of each class, for the rule that an interval needs three of them."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from endostride.metrics import Predictions
from endostride.metrics.intervals import MIN_PATIENTS_PER_CLASS


class ClassCounts(NamedTuple):
    """How the classes are spread over the tested patients."""

    patients: int
    contrasting: int
    """The patients with a sample outside the class that most patients have. Of two classes, those
    with the rarer. For multilabel, it is counted in the label that has most such patients."""
    rare: tuple[str, ...]
    """The classes that occur, but in too few patients. For multilabel, labels and "no LABEL"."""

    @classmethod
    def of(cls, predictions: Predictions) -> Self:
        """Counts the patients of these predictions. For a quantity, all of them contrast."""
        patient, names = pd.factorize(predictions.patient)
        questions = predictions.target_kind.questions(predictions.classes, predictions.target)
        if not (questions and len(predictions)):
            return cls(len(names), len(names), ())

        contrasting = 0
        rare = []
        for classes, target in questions:
            known = ~np.isnan(target)
            has_class = np.zeros((len(names), len(classes)), bool)
            has_class[patient[known], target[known].astype(int)] = True
            counts = has_class.sum(axis=0)
            has_another = np.delete(has_class, counts.argmax(), axis=1).any(axis=1)
            contrasting = max(contrasting, int(has_another.sum()))
            for name, count in zip(classes, counts, strict=True):
                if 0 < count < MIN_PATIENTS_PER_CLASS:
                    rare.append(name)
        return cls(len(names), contrasting, tuple(rare))

    def caveat(self, noun: str) -> str:
        """Names the rare classes of a score that gets an interval in spite of them."""
        if not self.rare or self.contrasting < MIN_PATIENTS_PER_CLASS:
            return ""
        names = ", ".join(f"'{name}'" for name in self.rare)
        which = f"each of the classes {names}" if len(self.rare) > 1 else f"the class {names}"
        return f"fewer than {MIN_PATIENTS_PER_CLASS} test {noun}s have {which}"
