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
    best_f1_threshold,
    events_in,
    found_at_rate,
    peaks,
    score_alarms,
)
from endostride.metrics.folds import over_folds
from endostride.metrics.intervals import Interval, Sample, jackknife, score_interval
from endostride.probes.controls import SHIFTS
from endostride.tasks.samples import frame_labels
from endostride.tasks.task import Task

IN_TIME = tuple(f"sensitivity_within_{seconds}s" for seconds in DEADLINES)
NO_THRESHOLD = "val needs clips of both classes to choose a threshold"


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
    """One probe's answers on the test videos. Each fold has thresholds of its own."""

    def __init__(
        self, predictions: pd.DataFrame, videos: Sequence[WatchedVideo], hop: int | str, rate: float
    ) -> None:
        """`rate` is the matched number of false alarms a minute."""
        self.test, self._hop, self._rate = predictions[predictions["split"] == "test"], hop, rate
        self.thresholds = {
            fold: best_f1_threshold(val["target"].to_numpy(), val["score"].to_numpy())
            for fold, val in predictions[predictions["split"] == "val"].groupby("fold")
        }
        self.videos, rows = videos, self.test.groupby("video").indices
        columns = [self.test[name].to_numpy() for name in ("end", "score", "target")]
        self._clips = [[each[rows.get(v.video.name, [])] for each in columns] for v in videos]

    def answers(self, shift: int | None = None, perfect: bool = False) -> Answers:
        """With `shift` as a seed, each video's scores are moved in time and wrapped around. A
        `perfect` probe's scores are the clips' labels."""
        found, rng = Answers({}, {}), np.random.default_rng(shift)
        for each, (ends, score, target) in zip(self.videos, self._clips, strict=True):
            video, threshold = each.video, self.thresholds.get(each.video.fold, np.nan)
            if perfect:
                score, threshold = target.astype(float), 0.5
            elif shift is not None and len(score):
                score = np.roll(score, rng.integers(len(score)))
            rest = in_frames(self._hop, video.fps), each.polyps, each.times
            found.peaks[video.name] = peaks(ends, score, target == 0, *rest)
            if not np.isnan(threshold):
                found.alarms[video.name] = score_alarms(ends, score >= threshold, *rest)
        return found

    def overall(self, answers: Answers, kept: np.ndarray | None = None) -> dict[str, Value]:
        """Over the videos that are `kept` [V], or over all."""
        videos = [v.video for n, v in enumerate(self.videos) if kept is None or kept[n]]
        values = alarm_metrics([answers.alarms[v.name] for v in videos if v.name in answers.alarms])
        folds: dict[str, list[Peaks]] = {"": []}
        for video in videos:
            folds.setdefault(video.fold, []).append(answers.peaks[video.name])
        found = np.concatenate([found_at_rate(each, self._rate) for each in folds.values()])
        reason = "a matched rate needs both events and negative clips"
        return values | {
            name: _ratio(hits.sum(), len(hits), reason)
            for name, hits in zip(IN_TIME, found.T, strict=True)
        }

    def references(self) -> dict[str, Value]:
        """What a perfect probe would score, and what this one would by chance."""
        values = {f"{n}_perfect": v for n, v in self.overall(self.answers(perfect=True)).items()}
        shifts = [self.overall(self.answers(shift)) for shift in range(SHIFTS)]
        for name, first in shifts[0].items():
            mean = float(over_folds([each[name].value for each in shifts]))
            values[f"{name}_shifted"] = first if np.isnan(mean) else Value(mean)
        return {name: each for name, each in values.items() if not name.startswith("polyps")}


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
    return metrics if summaries else dict.fromkeys(metrics, undefined(NO_THRESHOLD))
