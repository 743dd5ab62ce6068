"""A yes/no probe's alarms on the test videos, beside those of chance and of a perfect probe.

An event is a polyp, or for another label, an unbroken stretch of it. The stored columns and
metrics say "polyp" for either.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from endostride.config.base import in_frames
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.labels import Flag, read_ids
from endostride.metrics import Value, undefined
from endostride.metrics.alarms import (
    DEADLINES,
    AlarmSummary,
    Peaks,
    events_in,
    found_at_rate,
    peaks,
    score_alarms,
)
from endostride.metrics.folds import on_one_scale
from endostride.metrics.intervals import Interval, Sample, jackknife, score_interval
from endostride.probes.controls import SHIFTS
from endostride.probes.thresholds import THRESHOLD
from endostride.tasks.predictions import from_table
from endostride.tasks.samples import frame_labels
from endostride.tasks.task import Task

IN_TIME = tuple(f"sensitivity_within_{seconds}s" for seconds in DEADLINES)


@dataclass(frozen=True)
class WatchedVideo:
    video: IndexedVideo
    polyps: dict[str, np.ndarray]
    times: np.ndarray

    @classmethod
    def load(cls, task: Task, index: DatasetIndex, video: IndexedVideo) -> "WatchedVideo":
        ids = [read_ids(video.labels, name) for name in task.labels.flags] or [[()] * video.frames]
        events = events_in(Flag(frame_labels(task, index, video)[:, 0], ids[0]))
        if task.labels.flags != ("polyp",):  # Sizes and histology are those of the polyps.
            video = video.model_copy(update={"lesions": {}})
        return cls(video, events, FrameStore(video.store).times)


class Answers(NamedTuple):
    """By video."""

    alarms: dict[str, AlarmSummary]
    peaks: dict[str, Peaks]


class Watch:
    """One probe's answers on the test videos, of all folds."""

    def __init__(
        self, predictions: pd.DataFrame, videos: Sequence[WatchedVideo], hop: int | str, rate: float
    ) -> None:
        """`predictions` are the test's, each with its fold's `threshold`. `rate` is the matched
        number of false alarms a minute."""
        self.videos = videos
        self._hop = hop
        self._rate = rate
        sounds = predictions["score"] >= predictions[THRESHOLD]
        self.test = with_scores_on_one_scale(predictions.assign(sounds=sounds))
        rows = self.test.groupby("video").indices
        columns = [self.test[name].to_numpy() for name in ("end", "score", "sounds", "target")]
        self._clips = [[each[rows.get(v.video.name, [])] for each in columns] for v in videos]

    def answers(self, shift: int | None = None, perfect: bool = False) -> Answers:
        """Returns each video's alarms.

        With `shift` as a seed, its scores are moved in time and wrapped around. A `perfect`
        probe's scores are the clips' labels.
        """
        found = Answers({}, {})
        rng = np.random.default_rng(shift)
        for watched, (ends, score, sounds, target) in zip(self.videos, self._clips, strict=True):
            if perfect:
                score = target.astype(float)
                sounds = target == 1
            elif shift is not None and len(score):
                distance = rng.integers(len(score))
                score = np.roll(score, distance)
                sounds = np.roll(sounds, distance)
            name = watched.video.name
            timeline = in_frames(self._hop, watched.video.fps), watched.polyps, watched.times
            found.peaks[name] = peaks(ends, score, target == 0, *timeline)
            found.alarms[name] = score_alarms(ends, sounds, *timeline)
        return found

    def overall(self, answers: Answers, kept: np.ndarray | None = None) -> dict[str, Value]:
        """Returns the scores over the videos that are `kept` [V], or over all.

        Every share of events has the same denominator: all events in those videos.
        """
        names = [v.video.name for n, v in enumerate(self.videos) if kept is None or kept[n]]
        values = alarm_metrics([answers.alarms[name] for name in names])
        found = found_at_rate([answers.peaks[name] for name in names], self._rate)
        reason = "a matched rate needs both events and negative clips"
        return values | {
            name: _ratio(hits.sum(), len(hits), reason)
            for name, hits in zip(IN_TIME, found.T, strict=True)
        }

    def references(self) -> dict[str, Value]:
        """Returns what a perfect probe would score, and what this one would by chance."""
        values = {f"{n}_perfect": v for n, v in self.overall(self.answers(perfect=True)).items()}
        shifts = [self.overall(self.answers(shift)) for shift in range(SHIFTS)]
        for name, first in shifts[0].items():
            defined = [shift[name].value for shift in shifts if not shift[name].reason]
            values[f"{name}_shifted"] = Value(float(np.mean(defined))) if defined else first
        return {name: each for name, each in values.items() if not name.startswith("polyps")}


def with_scores_on_one_scale(predictions: pd.DataFrame) -> pd.DataFrame:
    """Returns a yes/no task's predictions with a `score` that ranks the clips of all folds."""
    folds = [fold for _, fold in predictions.groupby("fold", sort=False)]
    if len(folds) < 2:
        return predictions
    ranked = on_one_scale([from_table(fold, "binary", ()) for fold in folds])
    return pd.concat(folds).assign(score=ranked.scores[:, -1])


def sensitivity_intervals(seeds: Sequence[Watch], min_patients: int) -> dict[str, Interval]:
    """Of each sensitivity's mean over the seeds."""
    videos, names = seeds[0].videos, ("sensitivity", *IN_TIME)
    patient_of = np.array([each.video.patient for each in videos])
    patients, values, replicates = sorted(set(patient_of)), [], []
    for watch in seeds:
        overall = partial(watch.overall, watch.answers())
        found = [overall(), *jackknife(overall, patient_of, patients)]
        whole, *others = ([each[name].value for name in names] for each in found)
        values.append(whole)
        replicates.append(others)
    informative = len({each.video.patient for each in videos if each.polyps})
    folds = len({each.video.fold for each in videos})
    return {
        name: score_interval(
            Sample(
                np.array(values)[:, n],
                np.array(replicates)[..., n],
                len(patients),
                informative,
                seeded=len(seeds) > 1,
                folds=folds,
            ),
            min_patients,
        )
        for n, name in enumerate(names)
    }


def _ratio(part: float, whole: float, reason: str) -> Value:
    return Value(part / whole) if whole else undefined(reason)


def detection_metrics(delays: Sequence[float]) -> dict[str, Value]:
    found = [delay for delay in delays if not np.isnan(delay)]
    median = Value(float(np.median(found))) if found else undefined("nothing was detected")
    return {
        "polyps": Value(len(delays)),
        "sensitivity": _ratio(len(found), len(delays), "there is nothing to detect"),
        "median_seconds_to_detection": median,
    }


def alarm_metrics(summaries: Sequence[AlarmSummary]) -> dict[str, Value]:
    def ratio(part: str, whole: str, reason: str) -> Value:
        sums = (sum(getattr(summary, name) for summary in summaries) for name in (part, whole))
        return _ratio(next(sums), next(sums), reason)

    metrics = detection_metrics([d for summary in summaries for d in summary.delays.values()])
    metrics["false_alarms_per_minute"] = ratio("false_alarms", "minutes", "there are no clips")
    # One endless alarm finds every polyp with no false alarm; this number gives it away.
    metrics["polyp_free_time_in_alarm"] = ratio(
        "free_clips_alarming", "free_clips", "no clip ends on a negative frame"
    )
    return metrics
