"""Scores what can be answered without looking at a picture: from the time, or from the site.

Each such reference is learnt from the training patients and scored like a probe, so that its score
can stand beside one. A clock answers with the usual class at a moment of a video; one goes by the
elapsed time, and one by the share of the video's length. An entry is one planned fit of a probe in
one fold, and a fact is a named number that is reported with it.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from endostride.formats.scores import Fact
from endostride.metrics import Metric, Predictions, metric_named
from endostride.metrics.clock import CLOCKS, PARTS_OF_A_VIDEO, SECONDS_IN_A_PART, usual_at
from endostride.metrics.folds import estimate
from endostride.study.record import Entry
from endostride.tasks.samples import Samples, load_samples
from endostride.tasks.task import Sampling, Subset, Task

SITE_ONLY = "_site_only"
"""Ends the name of a metric of the site alone, as the keys of CLOCKS do for the clock."""
_ALSO_BY_CLOCK = ("v_f1", "withdrawal_error")
"""The clocks are scored by these, besides a task's own metric and every metric over time."""


class _Question(NamedTuple):
    """All that such answers depend on. Every encoder and probe on these samples shares them."""

    task: Task
    sampling: Sampling
    subset: Subset
    split: str


class BlindScores:
    """Scores the references of a study's entries, once for each kind of sample."""

    def __init__(self) -> None:
        self._answers = cache(_answers)
        self._facts = cache(self._scored)

    def of(self, folds: Sequence[Entry]) -> list[Fact]:
        """Returns the references' scores on the joined folds of one result.

        There are none for a diagnostic, a single layer, an external data set or a probe that only
        ranks.
        """
        entry = folds[0]
        if entry.diagnostic or entry.layer or entry.cell.external or not entry.decides:
            return []
        questions = tuple(
            _Question(fold.task, fold.sampling, fold.subset, fold.split)
            for fold in folds
            if fold.sampling
        )
        return self._facts(questions)

    def _scored(self, folds: tuple[_Question, ...]) -> list[Fact]:
        """Scores each reference that has answers in every fold."""
        if not folds:
            return []
        by_fold = [self._answers(fold) for fold in folds]
        facts = []
        for suffix in (SITE_ONLY, *CLOCKS):
            if not all(suffix in answers for answers in by_fold):
                continue
            metrics = _metrics_for(folds[0].task, suffix)
            predictions = [answers[suffix] for answers in by_fold]
            for name, found in estimate(metrics, predictions, None).items():
                facts.append(Fact(name + suffix, found.value, found.reason, folds[0].split))
        return facts


def _answers(question: _Question) -> dict[str, Predictions]:
    """Returns the answers of each reference that applies, by the ending of its metrics' names."""
    task = question.task
    if not (task.labels.columns and task.target_kind.has_classes):
        return {}
    samples = load_samples(task, question.sampling).subset(question.subset)
    train = samples.where(samples.in_split("train") & samples.labelled)
    answers: dict[str, Predictions] = {}
    if not len(train):
        return answers
    if samples.of("train", "val", "test").table["site"].nunique() > 1:
        answers[SITE_ONLY] = _by_site(train, samples.of(question.split))
    if task.is_over_time:
        answers.update(zip(CLOCKS, by_clock(samples, question.split), strict=True))
    return answers


def _metrics_for(task: Task, suffix: str) -> dict[str, Metric]:
    """Returns the metrics by which the reference with this suffix is scored, by name."""
    found = {}
    if suffix == SITE_ONLY:
        ranking = task.target_kind.ranking_metric
        names = [ranking] if ranking else [task.metric, task.merit]
        for name in names:
            if metric := metric_named(name, task.kind):
                found[name] = metric
        return found
    for name in (task.metric, *task.metrics):
        metric = metric_named(name, task.kind)
        if not metric or metric.is_reference:
            continue
        if metric.over_time or name in (task.metric, *_ALSO_BY_CLOCK):
            found[name] = metric
    return found


def by_clock(samples: Samples, split: str) -> Iterator[Predictions]:
    """Answers with the usual training class at each sample's moment, by each of CLOCKS."""
    task = samples.task
    table = samples.table
    scored = samples.of(split)
    lengths = table.groupby("video")["end"].transform("max") + 1
    elapsed = table["time"].round() if task.clock_by_second else table["time"] // SECONDS_IN_A_PART
    share_of_video = table["centre"] * PARTS_OF_A_VIDEO // lengths
    targets = np.atleast_2d(samples.target.T)  # [labels, N], with one row unless it has several.
    for moments in (elapsed.to_numpy(), share_of_video.to_numpy()):
        answers = np.zeros((len(scored), len(targets)), int)
        for column, target in enumerate(targets):
            known = samples.in_split("train") & ~np.isnan(target)
            if known.any():
                asked = moments[samples.in_split(split)]
                answers[:, column] = usual_at(moments[known], target[known], asked)
        if samples.kind.has_several_labels:
            yield scored.predictions(answers - 0.5)  # A score above 0 means yes.
        else:
            yield scored.predictions(np.eye(len(samples.classes))[answers[:, 0]])


def _by_site(train: Samples, scored: Samples) -> Predictions:
    """Answers with each class's share of the training samples at the sample's site.

    A site that training lacks gets the shares over all sites.
    """
    present = train.target
    if not train.kind.has_several_labels:
        present = np.eye(len(train.classes))[train.target.astype(int)]
    shares = pd.DataFrame(present).groupby(train.table["site"]).mean()
    overall = pd.DataFrame(present).mean().fillna(0)
    scores = shares.reindex(scored.table["site"]).fillna(overall).to_numpy()
    # Above or below the usual share, as a probe that weighs the classes equally would decide.
    return scored.predictions(scores - overall.to_numpy())
