"""For endostride score: turns a new video's scores into columns, lanes, a summary and warnings.

Scores are in the form that a study stores. The known samples are the study's own for the task, with
their labels and embeddings. Shapes use N for the new video's clips and C for the task's classes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from endostride.cli.one_video import Embedded
from endostride.config.parts import probe_named
from endostride.errors import StudyError
from endostride.metrics.alarms import runs
from endostride.metrics.calibration import Calibration
from endostride.metrics.novelty import standing
from endostride.probes import CannotFit
from endostride.report.review import Lane
from endostride.tasks.kinds.base import TargetKind
from endostride.tasks.samples import Samples

_NEW_SPLIT = "new"
_MOST_SHARE_IN_ALARM = 0.9
"""An alarm that sounds in a larger share of the clips singles out no part of the video."""


def score_columns(
    task: str, kind: TargetKind, calibration: Calibration, scores: np.ndarray
) -> dict[str, np.ndarray]:
    """Returns the table's columns [N] for `scores` [N, C]: scores, probabilities and answers.

    A probability is NaN where the study could not calibrate.
    """
    probabilities = np.where(calibration.is_fitted, calibration.probabilities(scores), np.nan)
    if kind.is_yes_or_no:
        return {
            f"{task}_score": expit(scores[:, 1]),
            "probability": probabilities[:, 1],
            "alarm": calibration.answers(scores)[:, 0],
        }

    def by_class(prefix: str, values: np.ndarray) -> dict[str, np.ndarray]:
        names = (f"{prefix}_{name}" for name in calibration.classes)
        return dict(zip(names, values.T, strict=True))

    if kind.has_several_labels:
        columns = by_class("score", expit(scores)) | by_class("probability", probabilities)
        return columns | by_class("alarm", calibration.answers(scores))
    columns = by_class("score", scores) | by_class("probability", probabilities)
    return columns | {"predicted": np.array(calibration.classes)[kind.answers(scores)]}


def lanes_of(
    name: str, kind: TargetKind, calibration: Calibration, scores: np.ndarray
) -> list[Lane]:
    """Returns a lane of the timeline for each class or label. A yes/no task's is called `name`."""
    probabilities = calibration.probabilities(scores)
    if not kind.has_thresholds:
        answers = kind.answers(scores)
        return [
            Lane(label, probabilities[:, number], answers == number)
            for number, label in enumerate(calibration.classes)
        ]
    labels = calibration.classes if kind.has_several_labels else (name,)
    of_yes = probabilities[:, -len(labels) :]
    sounds = calibration.answers(scores) == 1
    thresholds = calibration.probability_thresholds
    return [
        Lane(label, of_yes[:, number], sounds[:, number], thresholds[number])
        for number, label in enumerate(labels)
    ]


def summary_of(
    table: pd.DataFrame, lanes: Sequence[Lane], clips: Embedded, kind: TargetKind
) -> dict[str, object]:
    """Returns the cells that sum up one video in summary.csv."""
    cells: dict[str, object] = {"clips": len(table)}
    if kind.is_yes_or_no:
        sounds = lanes[0].sounds
        # As on the page, an alarm does not reach across excluded frames.
        piece = np.cumsum(~clips.kept)[clips.positions[:, -1]]
        cells["alarms"] = sum(len(np.unique(piece[run])) for run in runs(sounds))
        cells["share_in_alarm"] = float(sounds.mean())
        cells["first_alarm"] = float(table["end_time"][sounds].min())
        cells["highest_probability"] = float(table["probability"].max())
    else:
        cells |= {f"share_of_{lane.name}": float(lane.sounds.mean()) for lane in lanes}
    cells["share_unusable"] = float((table["unusable"] != "").mean())
    return cells


def distances(known: Samples, vectors: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the anomaly scores [N] of the new clips' `vectors`, by the name of the distance."""
    own = known.of("train", "val")
    added = pd.DataFrame({"split": _NEW_SPLIT, "start": np.arange(len(vectors))})
    samples = replace(
        own,
        table=pd.concat([own.table, added], ignore_index=True),
        target=np.concatenate([own.target, np.full(len(vectors), np.nan)]),
        vectors=np.concatenate([own.vectors, vectors]),
    )
    is_new = samples.held_out.in_split(_NEW_SPLIT)
    try:
        return {
            name: probe_named(name).fit(samples).scores[is_new, 1]
            for name in ("euclidean", "mahalanobis")
        }
    except CannotFit as reason:
        raise StudyError(f"This study cannot score {known.task.name}: {reason}.") from None


def doubts_about(known: Samples | None, vectors: np.ndarray, table: pd.DataFrame) -> Iterator[str]:
    """Yields a warning for each reason not to trust the scores in `table`."""
    if known:
        internal = known.of("train", "val", "test")
        patients = internal.table["patient"].to_numpy()
        novelty = standing(internal.vectors, patients, internal.in_split("train"), vectors)
        if novelty.is_unlike:
            yield (
                f"This video is unlike the training data, more so than {novelty.closer} of the "
                f"study's own {novelty.patients} patients. Before you trust its scores, check that "
                "it shows the same kind of procedure, and is cropped alike."
            )
    if "alarm" in table and table["alarm"].mean() > _MOST_SHARE_IN_ALARM:
        yield (
            f"The alarm sounds in {table['alarm'].sum()} of {len(table)} clips, so it singles out "
            "no part of this video."
        )
