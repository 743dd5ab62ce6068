"""Scores a yes/no probe's alarms on the test videos, beside those of chance and a perfect probe.

An event is a polyp, or for another label, an unbroken stretch of it. The stored columns and
metrics say "polyp" for either. A clip sounds if its score reaches the threshold. At the matched
rate, each probe instead gets the threshold that gives a set number of false alarms a minute.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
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
    bridged,
    events_in,
    found_at_rate,
    peaks,
    score_alarms,
)
from endostride.metrics.folds import on_one_scale
from endostride.metrics.intervals import Interval, SeedScores, jackknife, score_interval
from endostride.probes.controls import SHIFTS
from endostride.probes.thresholds import THRESHOLD
from endostride.tasks.predictions import from_table
from endostride.tasks.samples import frame_labels
from endostride.tasks.task import Task

IN_TIME = tuple(f"sensitivity_within_{seconds}s" for seconds in DEADLINES)
"""The names of the sensitivities at the matched rate, one for each deadline."""
_EVENT_COUNT = "polyps"


@dataclass(frozen=True)
class WatchedVideo:
    """A test video, with its events."""

    video: IndexedVideo
    polyps: dict[str, np.ndarray]
    """The frame numbers of each event, by its name."""
    times: np.ndarray
    """Every frame's time in seconds."""

    @classmethod
    def load(cls, task: Task, index: DatasetIndex, video: IndexedVideo) -> "WatchedVideo":
        """Reads the video's times, and the events of the task's label."""
        flags = task.labels.flags
        ids: list[tuple[str, ...]] = (
            read_ids(video.labels, flags[0]) if flags else [()] * video.frames
        )
        times = FrameStore(video.store).times
        events = events_in(bridged(Flag(frame_labels(task, index, video)[:, 0], ids), times))
        if flags != ("polyp",):  # Sizes and histology are those of the polyps.
            video = video.model_copy(update={"lesions": {}})
        return cls(video, events, times)


class Answers(NamedTuple):
    """A probe's alarms at its own threshold, and the peaks of its score, both by video."""

    alarms: dict[str, AlarmSummary]
    peaks: dict[str, Peaks]


class Watch:
    """One probe's answers on the test videos, of all folds."""

    def __init__(
        self, predictions: pd.DataFrame, videos: Sequence[WatchedVideo], hop: int | str, rate: float
    ) -> None:
        """Sorts the test's `predictions`, each with its fold's `threshold`, by video.

        `hop` is the step between clips, in frames or seconds. `rate` is the matched number of false
        alarms a minute.
        """
        self.videos = videos
        self._hop = hop
        self._rate = rate
        sounds = predictions["score"] >= predictions[THRESHOLD]
        self.test = with_scores_on_one_scale(predictions.assign(sounds=sounds))
        rows_by_video = self.test.groupby("video").indices
        columns = [self.test[name].to_numpy() for name in ("end", "score", "sounds", "target")]
        self._clips: list[list[np.ndarray]] = []
        """For each video, those four columns of its clips."""
        for watched in videos:
            rows = rows_by_video.get(watched.video.name, [])
            self._clips.append([column[rows] for column in columns])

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
            hop = in_frames(self._hop, watched.video.fps)
            found.peaks[name] = peaks(ends, score, target == 0, hop, watched.polyps, watched.times)
            found.alarms[name] = score_alarms(ends, sounds, hop, watched.polyps, watched.times)
        return found

    def overall(self, answers: Answers, kept: np.ndarray | None = None) -> dict[str, Value]:
        """Returns the scores over the videos that are `kept` [V], or over all.

        Every share of events has the same denominator: all events in those videos.
        """
        names = [watched.video.name for watched in self.videos]
        if kept is not None:
            names = list(compress(names, kept))
        values = alarm_metrics([answers.alarms[name] for name in names])
        found = found_at_rate([answers.peaks[name] for name in names], self._rate)
        reason = "a matched rate needs both events and negative clips"
        return values | {
            name: _ratio(hits.sum(), len(hits), reason)
            for name, hits in zip(IN_TIME, found.T, strict=True)
        }

    def references(self) -> dict[str, Value]:
        """Returns what a perfect probe would score, and what this one would by chance.

        Chance is the mean over many shifts of the probe's scores in time.
        """
        perfect = self.overall(self.answers(perfect=True))
        shifts = [self.overall(self.answers(shift)) for shift in range(SHIFTS)]
        names = [name for name in perfect if name != _EVENT_COUNT]
        values = {f"{name}_perfect": perfect[name] for name in names}
        for name in names:
            defined = [shift[name].value for shift in shifts if not shift[name].reason]
            values[f"{name}_shifted"] = (
                Value(float(np.mean(defined))) if defined else shifts[0][name]
            )
        return values


def with_scores_on_one_scale(predictions: pd.DataFrame) -> pd.DataFrame:
    """Returns a yes/no task's predictions with a `score` that ranks the clips of all folds."""
    folds = [fold for _, fold in predictions.groupby("fold", sort=False)]
    if len(folds) < 2:
        return predictions
    ranked = on_one_scale([from_table(fold, "binary", ()) for fold in folds])
    return pd.concat(folds).assign(score=ranked.scores[:, -1])


def sensitivity_intervals(seeds: Sequence[Watch], min_patients: int) -> dict[str, Interval]:
    """Returns an interval over patients for each sensitivity's mean over the seeds."""
    videos = seeds[0].videos
    names = ("sensitivity", *IN_TIME)
    patient_of_video = np.array([watched.video.patient for watched in videos])
    patients = sorted(set(patient_of_video))
    with_everyone = []
    with_one_left_out = []
    for watch in seeds:
        overall = partial(watch.overall, watch.answers())
        with_everyone.append(overall())
        with_one_left_out.append(list(jackknife(overall, patient_of_video, patients)))

    patients_with_events = {watched.video.patient for watched in videos if watched.polyps}
    folds = {watched.video.fold for watched in videos}
    intervals = {}
    for name in names:
        sample = SeedScores(
            values=np.array([scores[name].value for scores in with_everyone]),
            replicates=np.array(
                [[scores[name].value for scores in of_seed] for of_seed in with_one_left_out]
            ),
            patients=len(patients),
            informative=len(patients_with_events),
            seeded=len(seeds) > 1,
            folds=len(folds),
            is_share=True,
        )
        intervals[name] = score_interval(sample, min_patients)
    return intervals


def _ratio(part: float, whole: float, reason: str) -> Value:
    """Returns `part` over `whole`, which is undefined for that `reason` if `whole` is 0."""
    return Value(part / whole) if whole else undefined(reason)


def detection_metrics(delays: Sequence[float]) -> dict[str, Value]:
    """Returns the number of events, the share that was detected, and the median delay of those.

    `delays` are the seconds until each event's first alarm, or NaN if it was missed.
    """
    found = [delay for delay in delays if not np.isnan(delay)]
    median = Value(float(np.median(found))) if found else undefined("nothing was detected")
    return {
        _EVENT_COUNT: Value(len(delays)),
        "sensitivity": _ratio(len(found), len(delays), "there is nothing to detect"),
        "median_seconds_to_detection": median,
    }


def alarm_metrics(summaries: Sequence[AlarmSummary]) -> dict[str, Value]:
    """Returns the metrics of detection and of false alarms, pooled over these videos."""
    delays = [delay for summary in summaries for delay in summary.delays.values()]
    metrics = detection_metrics(delays)
    false_alarms = sum(summary.false_alarms for summary in summaries)
    minutes = sum(summary.minutes for summary in summaries)
    metrics["false_alarms_per_minute"] = _ratio(false_alarms, minutes, "there are no clips")
    # One endless alarm finds every polyp with no false alarm; this number gives it away.
    free_clips = sum(summary.free_clips for summary in summaries)
    free_clips_alarming = sum(summary.free_clips_alarming for summary in summaries)
    metrics["polyp_free_time_in_alarm"] = _ratio(
        free_clips_alarming, free_clips, "no clip ends on a negative frame"
    )
    return metrics
