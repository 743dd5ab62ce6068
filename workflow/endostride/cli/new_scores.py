"""For endostride score: turns a new video's embeddings into scores, and warns of doubtful ones.

The known samples are the study's own for the task, with their labels and embeddings. Shapes use N
for the new video's clips and C for the task's classes.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from endostride.cli.one_video import Embedded
from endostride.config.parts import probe_named
from endostride.config.schema import OperatingPoint
from endostride.errors import StudyError
from endostride.metrics.calibration import calibrate
from endostride.metrics.novelty import standing
from endostride.probes import CannotFit
from endostride.probes.attentive.applying import AttentiveOutputs
from endostride.probes.thresholds import out_of_fold
from endostride.report.fits import calibration_of
from endostride.report.review import Lane
from endostride.study.record import Entry
from endostride.tasks.samples import Samples

_NEW_SPLIT = "new"
_MOST_SHARE_IN_ALARM = 0.9
"""An alarm that sounds in a larger share of the clips singles out no part of the video."""


def new_scores(
    probe_settings: Mapping[str, Any],
    point: OperatingPoint,
    entry: Entry,
    known: Samples,
    new: Embedded,
    seen: AttentiveOutputs | None,
) -> tuple[pd.DataFrame, np.ndarray]:
    """Scores the clips by the attentive probe that has `seen` them, or else by the linear one.

    `probe_settings` are the linear probe's. A yes/no task also gets the two anomaly distances.
    Returns a table with a row for each clip, and the thresholds from 0 to 1: one for a yes/no task,
    one for each label of a multilabel task, and else none.
    """
    samples = _with_video(known, new)
    task = known.task
    try:
        if seen:
            scores, thresholds = _attentive(entry, point, seen)
        else:
            scores, thresholds = _linear(probe_settings, point, samples)
        distances = _distances(samples) if known.kind.is_yes_or_no else {}
    except CannotFit as reason:
        raise StudyError(f"This study cannot score {task.name}: {reason}.") from None

    columns = {"start": new.positions[:, 0], "time": new.times[:, 0], "end_time": new.times[:, -1]}
    if known.kind.is_yes_or_no:
        logits = scores[:, 1] - scores[:, 0]
        columns[f"{task.name}_score"] = expit(logits)
        columns["alarm"] = (logits >= thresholds[0]).astype(int)
        columns |= distances
    elif known.kind.has_several_labels:
        columns |= _columns_by_class(expit(scores), samples.classes)
    else:
        columns |= _columns_by_class(scores, samples.classes)
        columns["predicted"] = np.array(samples.classes)[scores.argmax(axis=1)]
    return pd.DataFrame(columns), expit(np.array(thresholds))


def _with_video(samples: Samples, new: Embedded) -> Samples:
    """Returns the train and val samples, with the new clips as one more split without labels."""
    known = samples.of("train", "val")
    added = pd.DataFrame({"split": _NEW_SPLIT, "start": new.positions[:, 0]})
    shape_of_one_target = known.target.shape[1:]
    unknown = np.full((len(added), *shape_of_one_target), np.nan)
    return replace(
        known,
        table=pd.concat([known.table, added], ignore_index=True),
        target=np.concatenate([known.target, unknown]),
        vectors=np.concatenate([known.vectors, new.vectors]),
    )


def _columns_by_class(scores: np.ndarray, classes: Sequence[str]) -> dict[str, np.ndarray]:
    """Returns the columns of `scores` [N, C], by their names in the table."""
    return {f"score_{name}": scores[:, number] for number, name in enumerate(classes)}


def _distances(samples: Samples) -> dict[str, np.ndarray]:
    """Returns the new clips' anomaly scores [N], by the name of the distance."""
    is_new = samples.held_out.in_split(_NEW_SPLIT)
    return {
        name: probe_named(name).fit(samples).scores[is_new, 1]
        for name in ("euclidean", "mahalanobis")
    }


def _linear(
    probe_settings: Mapping[str, Any], point: OperatingPoint, samples: Samples
) -> tuple[np.ndarray, tuple[float, ...]]:
    """Fits the linear probe as the study did. Returns the new scores [N, C], and its thresholds."""
    held_out = samples.held_out
    linear = probe_named("linear")
    settings = {name: value for name, value in probe_settings.items() if name != "kind"}
    fit = linear.fit(samples, linear.Settings(**settings))
    thresholds: tuple[float, ...] = ()
    if samples.kind.has_thresholds:
        val = held_out.predictions(fit.scores)
        if inner := out_of_fold(linear, samples, linear.Settings(**settings | fit.chosen), None):
            val = inner.samples.predictions(inner.scores[0])
        thresholds = calibrate(val, point).thresholds
    return fit.scores[held_out.in_split(_NEW_SPLIT)], thresholds


def _attentive(
    entry: Entry, point: OperatingPoint, seen: AttentiveOutputs
) -> tuple[np.ndarray, tuple[float, ...]]:
    """Returns the attentive probe's new scores [N, C], and the thresholds that the study chose."""
    if not entry.task.target_kind.has_thresholds:
        return softmax(seen.logits, axis=1), ()
    calibration = calibration_of(entry, point)
    assert calibration
    return seen.logits, calibration.thresholds


def doubts_about(
    known: Samples, new: Embedded, scores: pd.DataFrame, synthetic: bool
) -> Iterator[str]:
    """Yields a warning for each reason not to trust the new video's `scores`."""
    if synthetic:
        yield "The model has seen only synthetic video, so its scores say nothing about a patient."
    internal = known.of("train", "val", "test")
    patients = internal.table["patient"].to_numpy()
    novelty = standing(internal.vectors, patients, internal.in_split("train"), new.vectors)
    if novelty.is_unlike:
        yield (
            f"This video is unlike the training data, more so than {novelty.closer} of the study's "
            f"own {novelty.patients} patients. Before you trust its scores, check that it shows "
            "the same kind of procedure, and is cropped alike."
        )
    if "alarm" in scores and scores["alarm"].mean() > _MOST_SHARE_IN_ALARM:
        yield (
            f"The alarm sounds in {scores['alarm'].sum()} of {len(scores)} clips, so it singles "
            "out no part of this video."
        )


def lanes_of(scores: pd.DataFrame, known: Samples, name: str, thresholds: np.ndarray) -> list[Lane]:
    """Returns a lane of the page's timeline for each class or label.

    A yes/no task has one lane, which is called `name`.
    """
    if known.kind.is_yes_or_no:
        values = scores[f"{known.task.name}_score"].to_numpy()
        return [Lane(name, values, scores["alarm"].to_numpy() == 1, thresholds[0])]
    by_class = {label: scores[f"score_{label}"].to_numpy() for label in known.classes}
    if known.kind.has_several_labels:
        return [
            Lane(label, values, values >= threshold, threshold)
            for (label, values), threshold in zip(by_class.items(), thresholds, strict=True)
        ]
    predicted = scores["predicted"].to_numpy()
    return [Lane(label, values, predicted == label) for label, values in by_class.items()]
