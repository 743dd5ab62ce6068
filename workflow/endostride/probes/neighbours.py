"""DINO's weighted vote of the nearest training samples (Caron et al., 2021).

Only training patients vote. A frame's nearest neighbours are nearly always from its own video.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from endostride.config.base import Count, Positive, Record
from endostride.config.parts import Probe
from endostride.probes import Fit, FitEnvironment, label_by_label, training_samples

if TYPE_CHECKING:
    from endostride.tasks.samples import Samples


class NeighbourSettings(Record):
    """How many neighbours vote, and how sharply their weights fall with the cosine."""

    k: Count
    temperature: Positive


def vote(
    bank: np.ndarray, target: np.ndarray, new: np.ndarray, classes: int, settings: NeighbourSettings
) -> np.ndarray:
    """Returns each class's share of the votes [M, classes] for the embeddings `new` [M, D].

    The voters are the embeddings `bank` [N, D], whose classes are `target` [N].
    """
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.preprocessing import normalize

    def weights(distances: np.ndarray) -> np.ndarray:
        # Between vectors of length 1, this is the cosine.
        similarity = 1 - distances**2 / 2
        return np.exp((similarity - similarity.max(axis=1, keepdims=True)) / settings.temperature)

    shares = np.zeros((len(new), classes))
    if len(bank) and len(new):
        model = KNeighborsClassifier(min(settings.k, len(bank)), weights=weights, algorithm="brute")
        model.fit(normalize(bank.astype(np.float64)), target)
        shares[:, model.classes_] = model.predict_proba(normalize(new.astype(np.float64)))
    return shares


def fit(
    samples: Samples, settings: NeighbourSettings, environment: FitEnvironment | None = None
) -> Fit:
    """Scores the held-out samples by the vote of the labelled training samples."""
    train = training_samples(samples)
    new = samples.held_out.vectors
    note = f"k is above the {len(train)} training samples" if settings.k > len(train) else ""
    if not samples.kind.has_several_labels:
        target = train.target.astype(np.int64)
        return Fit(vote(train.vectors, target, new, len(samples.classes), settings), note=note)
    shares_of_yes = [
        vote(train.vectors[rows], label, new, 2, settings)[:, 1]
        for rows, label in label_by_label(train)
    ]
    return Fit(np.column_stack(shares_of_yes) - 0.5, note=note)


PROBE = Probe(
    "k-NN",
    fit,
    NeighbourSettings,
    methods="was a vote of the {{ k }} nearest training samples by cosine, weighted at a "
    "temperature of {{ temperature }}{{ cite('caron2021dino') }}.",
)
