"""What a clinician asks of a yes/no probe: by event, by video and by site.

An event is a polyp, or for another label, an unbroken stretch of it. The stored columns and
metrics say "polyp" for either.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from endostride.config.base import in_frames
from endostride.formats.dataset import DatasetIndex, IndexedVideo, Lesion
from endostride.formats.frames import FrameStore
from endostride.formats.labels import Flag, read_ids
from endostride.metrics import Value, undefined
from endostride.metrics.alarms import AlarmSummary, best_f1_threshold, events_in, score_alarms
from endostride.metrics.binary import binary_metric
from endostride.tasks.samples import frame_labels
from endostride.tasks.task import Task

Row = dict[str, Any]
_NO_THRESHOLD = "val needs clips of both classes to choose a threshold"
_CLIP_METRICS = ("f1", "prevalence", "f1_always_positive", "auroc")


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


def size_class(size_mm: float | None) -> str | None:
    if size_mm is None:
        return None
    return "up to 5 mm" if size_mm <= 5 else "6 to 9 mm" if size_mm < 10 else "10 mm or more"


def clinical_scores(
    predictions: pd.DataFrame, videos: Sequence[WatchedVideo], hop: int | str
) -> tuple[list[Row], list[Row]]:
    """Rows of (by, group, metric, value, note), and a row for each polyp."""
    val, test = (predictions[predictions["split"] == split] for split in ("val", "test"))
    threshold = best_f1_threshold(val["target"].to_numpy(), val["score"].to_numpy())
    alarms, polyps = {}, []
    for each in videos if not np.isnan(threshold) else ():
        video, clips = each.video, test[test["video"] == each.video.name]
        alarming = clips["score"].to_numpy() >= threshold
        ends, step = clips["end"].to_numpy(), in_frames(hop, video.fps)
        alarms[video.name] = score_alarms(ends, alarming, step, each.polyps, each.times)
        for name, delay in alarms[video.name].delays.items():
            polyps.append(
                {
                    "video": video.name,
                    "polyp": name,
                    **video.lesions.get(name, Lesion()).model_dump(),
                    "first_seen_seconds": each.times[each.polyps[name][0]],
                    "frames": len(each.polyps[name]),
                    "detected": int(not np.isnan(delay)),
                    "seconds_to_detection": delay,
                }
            )

    scores: dict[tuple[str, str], dict[str, Value]] = {}
    for key, names in _groups([each.video for each in videos]).items():
        summaries = [alarms[name] for name in names if name in alarms]
        scores[key] = _alarm_metrics(summaries) | clip_metrics(test[test["video"].isin(names)])
    scores["all", "all"]["threshold"] = Value(
        threshold, _NO_THRESHOLD if np.isnan(threshold) else ""
    )
    delays: dict[tuple[str, str], list[float]] = {}
    for polyp in polyps:
        for by, group in (
            ("size", size_class(polyp["size_mm"])),
            ("histology", polyp["histology"]),
        ):
            if group:
                delays.setdefault((by, group), []).append(polyp["seconds_to_detection"])
    scores |= {key: _detection_metrics(delays[key]) for key in sorted(delays)}
    return list(_as_rows(scores)), polyps


def distance_scores(predictions: pd.DataFrame, videos: Sequence[WatchedVideo]) -> list[Row]:
    """An anomaly score's AUROC in each video and at each site."""
    test = predictions[predictions["split"] == "test"]
    scores = {
        key: clip_metrics(test[test["video"].isin(names)], ("auroc",))
        for key, names in _groups([each.video for each in videos]).items()
    }
    return list(_as_rows(scores))


def _groups(videos: Sequence[IndexedVideo]) -> dict[tuple[str, str], list[str]]:
    groups: dict[tuple[str, str], list[str]] = {("all", "all"): []}
    for video in videos:
        for by, group in (("all", "all"), ("site", video.site), ("video", video.name)):
            if group:
                groups.setdefault((by, group), []).append(video.name)
    return groups


def _as_rows(scores: dict[tuple[str, str], dict[str, Value]]) -> Iterator[Row]:
    for (by, group), values in scores.items():
        for metric, (value, note) in values.items():
            yield {"by": by, "group": group, "metric": metric, "value": value, "note": note}


def clip_metrics(clips: pd.DataFrame, metrics: Sequence[str] = _CLIP_METRICS) -> dict[str, Value]:
    arrays = [clips[name].to_numpy() for name in ("target", "score", "predicted") if name in clips]
    return {metric: binary_metric(metric, *arrays) for metric in metrics}


def _ratio(part: float, whole: float, reason: str) -> Value:
    return Value(part / whole) if whole else undefined(reason)


def _detection_metrics(delays: Sequence[float]) -> dict[str, Value]:
    found = [delay for delay in delays if not np.isnan(delay)]
    median = Value(float(np.median(found))) if found else undefined("nothing was detected")
    return {
        "polyps": Value(len(delays)),
        "sensitivity": _ratio(len(found), len(delays), "there is nothing to detect"),
        "median_seconds_to_detection": median,
    }


def _alarm_metrics(summaries: Sequence[AlarmSummary]) -> dict[str, Value]:
    def ratio(part: str, whole: str, reason: str) -> Value:
        sums = (sum(getattr(summary, name) for summary in summaries) for name in (part, whole))
        return _ratio(next(sums), next(sums), reason)

    metrics = _detection_metrics([d for summary in summaries for d in summary.delays.values()])
    metrics["false_alarms_per_minute"] = ratio("false_alarms", "minutes", "there are no clips")
    # One endless alarm finds every polyp with no false alarm; this number gives it away.
    metrics["polyp_free_time_in_alarm"] = ratio(
        "free_clips_alarming", "free_clips", "no clip ends on a negative frame"
    )
    return metrics if summaries else dict.fromkeys(metrics, undefined(_NO_THRESHOLD))
