"""endostride score-phases: scores anyone's phase predictions as the study's tables score ours.

Beside them stand the scores of the clocks. A clock never sees a picture: it answers with the phase
that is usual in other videos at the same elapsed time, or at the same share of their length.
"""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from tabulate import tabulate

from endostride.errors import StudyError, listed
from endostride.formats.phase_pairs import files_by_video, matched_classes, paired_frames
from endostride.metrics import Predictions, metrics_of
from endostride.metrics.clock import CLOCKS, PARTS_OF_A_VIDEO, SECONDS_IN_A_PART, usual_at
from endostride.metrics.folds import Estimate, estimate
from endostride.metrics.intervals import SeedScores, score_interval
from endostride.metrics.multiclass import REFERENCES, SCORES
from endostride.metrics.segments import SEGMENT_SCORES

_FEWEST_VIDEOS = 5
"""Fewer give no interval."""
_CLOCK_FOLDS = 5
_METRICS = (*SCORES, *REFERENCES, "weighted_f1", "weighted_jaccard", *SEGMENT_SCORES)


def run(arguments: Namespace) -> int:
    """Prints the scores of the predictions, as a table or as JSON. Returns the exit status."""
    truths = files_by_video(arguments.truth)
    predicted = files_by_video(arguments.predicted)
    if strays := [str(path) for name, path in predicted.items() if name not in truths]:
        raise StudyError(f"{arguments.truth} has no truth for {listed(strays)}. Names must match.")
    unscored = sorted(truths.keys() - predicted.keys())
    if unscored:
        print(f"Not scored, for lack of predictions: {listed(unscored)}.", file=sys.stderr)
    videos = list(predicted)
    predictions = _read_predictions(truths, predicted, arguments.predicted)

    metrics = {name: metrics_of(predictions.kind)[name] for name in _METRICS}
    estimates = estimate(metrics, [predictions], videos)
    values = {name: found.value for name, found in estimates.items()}
    with_interval = {name: metric for name, metric in metrics.items() if metric.has_interval}
    intervals = {name: _interval(estimates[name]) for name in with_interval}
    clocks = {}
    if len(videos) > 1:
        for suffix, answers in _clock_predictions(predictions):
            clocks[suffix] = {name: metric(answers).value for name, metric in with_interval.items()}

    if arguments.json:
        for suffix, clock_values in clocks.items():
            values |= {name + suffix: value for name, value in clock_values.items()}
        counts = {"videos": len(videos), "frames": len(predictions), "unscored_videos": unscored}
        print(json.dumps(values | counts | {"intervals": intervals}, indent=1))
    else:
        print(f"{len(videos)} videos, {len(predictions):,} frames; 95% intervals over videos")
        print(_table(values, intervals, clocks))
    return 0


def _read_predictions(
    truths: Mapping[str, Path], predicted: Mapping[str, Path], folder: Path
) -> Predictions:
    """Reads the files of true and of predicted phases, both by video. The latter are in `folder`.

    Each video stands for one patient. There are no scores, since the files hold only classes.
    """
    pairs = [paired_frames(truths[name], path) for name, path in predicted.items()]
    classes, numbers = matched_classes(np.concatenate(pairs), folder)
    target, answers = numbers.T
    if never_true := sorted(set(answers) - set(target)):
        names = listed(classes[never_true].tolist())
        print(
            f"Warning: {names} is predicted but never true, and counts as wrong.", file=sys.stderr
        )
    video = np.repeat(np.arange(len(pairs)), [len(pair) for pair in pairs])
    return Predictions(
        kind="multiclass",
        classes=tuple(classes),
        target=target,
        scores=np.zeros((len(video), 0)),
        predicted=answers,
        video=video,
        patient=np.array(list(predicted))[video],
    )


def _table(
    values: Mapping[str, float],
    intervals: Mapping[str, list[float] | None],
    clocks: Mapping[str, Mapping[str, float]],
) -> str:
    """Returns a row for each metric: its value, its interval, and its value for each clock."""
    rows = []
    for name, value in values.items():
        ends = intervals.get(name)
        row = [name, f"{value:.4f}", "[{:.4f}, {:.4f}]".format(*ends) if ends else ""]
        for clock_values in clocks.values():
            row.append(f"{clock_values[name]:.4f}" if name in clock_values else "")
        rows.append(row)
    header = ["", "Predicted", "", *(CLOCKS[suffix] for suffix in clocks)]
    return tabulate(rows, header, "plain", disable_numparse=True)


def _clock_predictions(predictions: Predictions) -> Iterator[tuple[str, Predictions]]:
    """Yields each key of `CLOCKS` with its answers, which are learnt from other folds' videos.

    One row of the predictions is taken to be one second.
    """
    lengths = np.bincount(predictions.video)
    folds = predictions.video % _CLOCK_FOLDS
    second = np.concatenate([np.arange(length) for length in lengths])
    elapsed = second // SECONDS_IN_A_PART
    share_of_video = second * PARTS_OF_A_VIDEO // lengths[predictions.video]
    for suffix, moments in zip(CLOCKS, (elapsed, share_of_video), strict=True):
        answers = np.empty_like(predictions.target)
        for fold in np.unique(folds):
            held_out = folds == fold
            answers[held_out] = usual_at(
                moments[~held_out], predictions.target[~held_out], moments[held_out]
            )
        yield suffix, replace(predictions, predicted=answers)


def _interval(found: Estimate) -> list[float] | None:
    """Returns the ends of a score's interval over the videos, if it can have one."""
    sample = SeedScores(
        values=np.array([found.value]),
        replicates=found.replicates[None],
        patients=found.patients,
        informative=found.informative,
        seeded=False,
    )
    interval = score_interval(sample, _FEWEST_VIDEOS)
    return None if interval.note else [interval.low, interval.high]
