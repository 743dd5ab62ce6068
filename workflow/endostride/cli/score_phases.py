"""endostride score-phases: anyone's predictions, scored as the tables score ours."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from tabulate import tabulate

from endostride.errors import StudyError, listed
from endostride.formats.phase_pairs import files_by_video, matched_classes, paired_frames
from endostride.metrics import Predictions, metrics_of
from endostride.metrics.clock import CLOCKS, PARTS_OF_A_VIDEO, SECONDS_IN_A_PART, usual_at
from endostride.metrics.folds import Estimate, estimate
from endostride.metrics.intervals import Sample, score_interval
from endostride.metrics.multiclass import REFERENCES, SCORES
from endostride.metrics.segments import SEGMENT_SCORES

_FEWEST_VIDEOS = _FOLDS = 5
_OVER_TIME = ("weighted_f1", "weighted_jaccard", *SEGMENT_SCORES)


def run(arguments: Namespace) -> int:
    truths, predictions = map(files_by_video, (arguments.truth, arguments.predicted))
    if strays := [str(path) for name, path in predictions.items() if name not in truths]:
        raise StudyError(f"{arguments.truth} has no truth for {listed(strays)}. Names must match.")
    if unscored := sorted(truths.keys() - predictions.keys()):
        print(f"Not scored, for lack of predictions: {listed(unscored)}.", file=sys.stderr)
    pairs = [paired_frames(truths[name], path) for name, path in predictions.items()]
    classes, numbers = matched_classes(np.concatenate(pairs), arguments.predicted)
    if extra := sorted(set(numbers[:, 1]) - set(numbers[:, 0])):
        never = listed(classes[extra].tolist())
        print(
            f"Warning: {never} is predicted but never true, and counts as wrong.", file=sys.stderr
        )
    video = np.repeat(np.arange(len(pairs)), [len(pair) for pair in pairs])
    names, target, said = list(predictions), *numbers.T
    scores = np.zeros((len(video), 0))
    given = Predictions(
        "multiclass", tuple(classes), target, scores, said, video, np.array(names)[video]
    )
    metrics = {name: metrics_of(given.kind)[name] for name in (*SCORES, *REFERENCES, *_OVER_TIME)}
    estimates = estimate(metrics, [given], names)
    values = {name: found.value for name, found in estimates.items()}
    wanted = {name: metric for name, metric in metrics.items() if metric.has_interval}
    intervals = {name: _interval(estimates[name]) for name in wanted}
    clocks = {
        suffix: {name: metric(by_clock).value for name, metric in wanted.items()}
        for suffix, by_clock in (_clocks(given) if len(names) > 1 else ())
    }
    if arguments.json:
        counts = {"videos": len(pairs), "frames": len(video), "unscored_videos": unscored}
        values |= {name + s: value for s, each in clocks.items() for name, value in each.items()}
        print(json.dumps(values | counts | {"intervals": intervals}, indent=1))
        return 0
    print(f"{len(pairs)} videos, {len(video):,} frames; 95% intervals over videos")
    lines = [
        [
            name,
            f"{value:.4f}",
            "[{:.4f}, {:.4f}]".format(*ends) if (ends := intervals.get(name)) else "",
            *(f"{each[name]:.4f}" if name in each else "" for each in clocks.values()),
        ]
        for name, value in values.items()
    ]
    header = ["", "Predicted", "", *map(CLOCKS.__getitem__, clocks)]
    print(tabulate(lines, header, "plain", disable_numparse=True))
    return 0


def _clocks(given: Predictions) -> Iterator[tuple[str, Predictions]]:
    """The usual phase at each moment in other videos, in five folds. A row is a second."""
    lengths, fold = np.bincount(given.video), given.video % _FOLDS
    row = np.concatenate(list(map(np.arange, lengths)))
    moments = row // SECONDS_IN_A_PART, row * PARTS_OF_A_VIDEO // lengths[given.video]
    for suffix, moment in zip(CLOCKS, moments, strict=True):
        said = np.empty_like(given.target)
        for own in (fold == each for each in np.unique(fold)):
            said[own] = usual_at(moment[~own], given.target[~own], moment[own])
        yield suffix, replace(given, predicted=said)


def _interval(found: Estimate) -> list[float] | None:
    """Returns the ends of a score's interval over the videos, if it can have one."""
    sample = Sample(
        values=np.array([found.value]),
        replicates=found.replicates[None],
        patients=found.patients,
        informative=found.informative,
        seeded=False,
    )
    interval = score_interval(sample, _FEWEST_VIDEOS)
    return None if interval.note else [interval.low, interval.high]
