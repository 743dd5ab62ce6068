"""Computes what a clinician asks of a yes/no probe: its scores by event, by video and by site.

An event is a polyp, or for another label, an unbroken stretch of it. The stored columns and metrics
say "polyp" for either. A `Watch` is one probe's answers on the test videos.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from endostride.formats.dataset import Lesion
from endostride.metrics import Value, undefined
from endostride.metrics.alarms import AlarmSummary
from endostride.metrics.binary import binary_metric
from endostride.probes.thresholds import THRESHOLD
from endostride.report.alarms.watching import (
    Watch,
    WatchedVideo,
    alarm_metrics,
    detection_metrics,
    with_scores_on_one_scale,
)

Row = dict[str, Any]
_Group = tuple[str, str]
"""What videos or events are grouped by, and one value of that, such as ("size", "6 to 9 mm")."""
CLIP_METRICS = ("f1", "prevalence", "f1_always_positive", "auroc")
_ALL: _Group = ("all", "all")
_THRESHOLD_BY_FOLD = "each fold has its own, in metrics.csv"


def size_class(size_mm: float | None) -> str | None:
    """Returns the name of a polyp's class of size, or None if its size is not known."""
    if size_mm is None:
        return None
    if size_mm <= 5:
        return "up to 5 mm"
    if size_mm < 10:
        return "6 to 9 mm"
    return "10 mm or more"


def clinical_scores(watch: Watch) -> tuple[list[Row], list[Row]]:
    """Returns the scores as rows of (by, group, metric, value, note), and a row for each event."""
    answers = watch.answers()
    events = _event_rows(watch.videos, answers.alarms)
    scores: dict[_Group, dict[str, Value]] = {}
    for group, names, clips in _groups(watch.videos, watch.test):
        summaries = [answers.alarms[name] for name in names]
        scores[group] = alarm_metrics(summaries) | clip_metrics(clips)
    scores[_ALL] |= watch.overall(answers) | watch.references()
    scores[_ALL]["threshold"] = _threshold(watch.test)
    with_events = {watched.video.patient for watched in watch.videos if watched.polyps}
    scores[_ALL]["patients"] = Value(len(with_events | set(watch.test["patient"])))
    scores |= _scores_by_size_and_histology(events)
    return list(_as_rows(scores)), events


def _event_rows(videos: Sequence[WatchedVideo], alarms: Mapping[str, AlarmSummary]) -> list[Row]:
    """Returns a row for each event, with whether and how soon it was detected."""
    rows = []
    for watched in videos:
        video = watched.video
        for name, delay in alarms[video.name].delays.items():
            frames = watched.polyps[name]
            rows.append(
                {
                    "video": video.name,
                    "polyp": name,
                    **video.lesions.get(name, Lesion()).model_dump(),
                    "first_seen_seconds": watched.times[frames[0]],
                    "frames": len(frames),
                    "detected": int(not np.isnan(delay)),
                    "seconds_to_detection": delay,
                }
            )
    return rows


def _threshold(predictions: pd.DataFrame) -> Value:
    """Returns the alarm's threshold, which is undefined if there are several folds."""
    by_fold = predictions.groupby("fold")[THRESHOLD].first()
    if len(by_fold) == 1:
        return Value(by_fold.item())
    return undefined(_THRESHOLD_BY_FOLD)


def _scores_by_size_and_histology(events: Sequence[Row]) -> dict[_Group, dict[str, Value]]:
    """Returns how well the events of each known size and histology were detected."""
    delays: dict[_Group, list[float]] = {}
    for event in events:
        properties = {"size": size_class(event["size_mm"]), "histology": event["histology"]}
        for by, value in properties.items():
            if value:
                delays.setdefault((by, value), []).append(event["seconds_to_detection"])
    return {group: detection_metrics(delays[group]) for group in sorted(delays)}


def distance_scores(predictions: pd.DataFrame, videos: Sequence[WatchedVideo]) -> list[Row]:
    """Returns an anomaly score's AUROC in each group of videos, as rows like `clinical_scores`."""
    test = with_scores_on_one_scale(predictions)
    scores = {group: clip_metrics(clips, ("auroc",)) for group, _, clips in _groups(videos, test)}
    return list(_as_rows(scores))


def _videos_by_group(videos: Sequence[WatchedVideo]) -> dict[_Group, list[str]]:
    """Groups the videos' names: all together, by site, one by one, and those with an event."""
    names: dict[_Group, list[str]] = {_ALL: []}
    for watched in videos:
        video = watched.video
        groups = [_ALL]
        if video.site:
            groups.append(("site", video.site))
        groups.append(("video", video.name))
        if video.positive_frames:
            groups.append(("pool", "videos with an event"))
        for group in groups:
            names.setdefault(group, []).append(video.name)
    return names


def _groups(
    videos: Sequence[WatchedVideo], clips: pd.DataFrame
) -> Iterator[tuple[_Group, list[str], dict[str, np.ndarray]]]:
    """Yields each group of videos, with their names, and their `clips` by column."""
    rows_by_video = clips.groupby("video").indices
    wanted = ("target", "score", "predicted")
    columns = {column: clips[column].to_numpy() for column in wanted if column in clips}
    no_rows = np.empty(0, int)
    for group, names in _videos_by_group(videos).items():
        found = [rows_by_video[name] for name in names if name in rows_by_video]
        rows = np.concatenate([no_rows, *found])
        yield group, names, {column: values[rows] for column, values in columns.items()}


def _as_rows(scores: dict[_Group, dict[str, Value]]) -> Iterator[Row]:
    """Yields a row of breakdown.csv for each metric of each group."""
    for (by, group), values in scores.items():
        for metric, (value, note) in values.items():
            yield {"by": by, "group": group, "metric": metric, "value": value, "note": note}


def clip_metrics(
    clips: dict[str, np.ndarray], metrics: Sequence[str] = CLIP_METRICS
) -> dict[str, Value]:
    """Returns these metrics of the clips' `target`, `score` and, if there is one, `predicted`."""
    return {metric: binary_metric(metric, **clips) for metric in metrics}
