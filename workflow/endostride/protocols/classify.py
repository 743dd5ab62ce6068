"""A linear probe for a multi-class task."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from endostride.config.base import ProbeSettings
from endostride.formats.scores import Evaluation
from endostride.protocols.controls import effective_rank
from endostride.protocols.frames import Frames, trial_score
from endostride.protocols.linear import fit_logistic


def linear_probe(
    frames: Frames, folder: Path, task: str, split: str, settings: ProbeSettings
) -> Evaluation:
    """Chosen on val, and scored on `split`."""
    vectors = {
        name: np.concatenate(frames.features(folder, name)) for name in {"train", "val", split}
    }
    target, merits = frames.of("train")["target"].to_numpy(), []

    def merit(predicted: np.ndarray) -> float:
        merits.append(frames.merit(predicted))
        return merits[-1]

    known = target >= 0
    probe, _ = fit_logistic(vectors["train"][known], target[known], vectors["val"], merit, settings)
    # A class that the training videos lack can never be predicted.
    probabilities = np.zeros((len(vectors[split]), len(frames.index.classes)))
    probabilities[:, probe.classes_] = probe.predict_proba(vectors[split])
    trials = [trial_score(f"c={c:g}", m) for c, m in zip(sorted(settings.c), merits, strict=True)]
    rank = replace(effective_rank(vectors[split]), split=split)
    return frames.evaluation(task, "linear", split, probabilities, [*trials, rank])
