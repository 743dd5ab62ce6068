"""What a clinician asks of a yes/no probe: its scores by event, by video and by site."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from endostride.formats.dataset import Lesion
from endostride.metrics import Value, undefined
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
CLIP_METRICS = ("f1", "prevalence", "f1_always_positive", "auroc")
_THRESHOLD_BY_FOLD = "each fold has its own, in metrics.csv"


def size_class(size_mm: float | None) -> str | None:
    if size_mm is None:
        return None
    return "up to 5 mm" if size_mm <= 5 else "6 to 9 mm" if size_mm < 10 else "10 mm or more"


def clinical_scores(watch: Watch) -> tuple[list[Row], list[Row]]:
    """Rows of (by, group, metric, value, note), and a row for each polyp."""
    answers, videos, test = watch.answers(), watch.videos, watch.test
    alarms = answers.alarms
    polyps = [
        {
            "video": each.video.name,
            "polyp": name,
            **each.video.lesions.get(name, Lesion()).model_dump(),
            "first_seen_seconds": each.times[each.polyps[name][0]],
            "frames": len(each.polyps[name]),
            "detected": int(not np.isnan(delay)),
            "seconds_to_detection": delay,
        }
        for each in videos
        for name, delay in alarms[each.video.name].delays.items()
    ]
    scores: dict[tuple[str, str], dict[str, Value]] = {}
    for key, names, clips in _groups(videos, test):
        summaries = [alarms[name] for name in names]
        scores[key] = alarm_metrics(summaries) | clip_metrics(clips)
    scores["all", "all"] |= watch.overall(answers) | watch.references()
    thresholds = test.groupby("fold")[THRESHOLD].first()
    scores["all", "all"]["threshold"] = (
        Value(thresholds.item()) if len(thresholds) == 1 else undefined(_THRESHOLD_BY_FOLD)
    )
    with_events = {each.video.patient for each in videos if each.polyps}
    scores["all", "all"]["patients"] = Value(len(with_events | set(test["patient"])))
    delays: dict[tuple[str, str], list[float]] = {}
    for polyp in polyps:
        for by, group in (
            ("size", size_class(polyp["size_mm"])),
            ("histology", polyp["histology"]),
        ):
            if group:
                delays.setdefault((by, group), []).append(polyp["seconds_to_detection"])
    scores |= {key: detection_metrics(delays[key]) for key in sorted(delays)}
    return list(_as_rows(scores)), polyps


def distance_scores(predictions: pd.DataFrame, videos: Sequence[WatchedVideo]) -> list[Row]:
    """An anomaly score's AUROC in each video and at each site."""
    test = with_scores_on_one_scale(predictions)
    scores = {key: clip_metrics(clips, ("auroc",)) for key, _, clips in _groups(videos, test)}
    return list(_as_rows(scores))


def _groups(
    videos: Sequence[WatchedVideo], clips: pd.DataFrame
) -> Iterator[tuple[tuple[str, str], list[str], dict[str, np.ndarray]]]:
    """Each with its videos, and its clips by column."""
    groups: dict[tuple[str, str], list[str]] = {("all", "all"): []}
    for video in (each.video for each in videos):
        pool = "videos with an event" if video.positive_frames else None
        for by, group in {
            "all": "all",
            "site": video.site,
            "video": video.name,
            "pool": pool,
        }.items():
            if group:
                groups.setdefault((by, group), []).append(video.name)
    rows_of, wanted = clips.groupby("video").indices, ("target", "score", "predicted")
    columns = {name: clips[name].to_numpy() for name in wanted if name in clips}
    for key, names in groups.items():
        rows = np.concatenate([np.empty(0, int), *(rows_of[n] for n in names if n in rows_of)])
        yield key, names, {name: each[rows] for name, each in columns.items()}


def _as_rows(scores: dict[tuple[str, str], dict[str, Value]]) -> Iterator[Row]:
    for (by, group), values in scores.items():
        for metric, (value, note) in values.items():
            yield {"by": by, "group": group, "metric": metric, "value": value, "note": note}


def clip_metrics(
    clips: dict[str, np.ndarray], metrics: Sequence[str] = CLIP_METRICS
) -> dict[str, Value]:
    """Returns these metrics of the clips' `target`, `score` and, if there is one, `predicted`."""
    return {metric: binary_metric(metric, **clips) for metric in metrics}
