"""The clips on which the alarms of the first yes/no task go most wrong."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from endostride.data.clips import ClipGrid
from endostride.formats.dataset import IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.probes.thresholds import THRESHOLD
from endostride.progress import moment
from endostride.report.focus import yes_or_no_tasks
from endostride.report.results import Results, View
from endostride.tasks.samples import frame_labels
from endostride.tasks.task import Task

WORST_SHOWN = 6
_KINDS = ("false alarms", "missed")
"""By the clip's label."""


class Mistake(NamedTuple):
    video: IndexedVideo
    positions: np.ndarray
    """[T]: the frames of the clip."""
    telling: int
    """The one nearest its centre that has the clip's label."""
    time: str


def worst_mistakes(results: Results) -> dict[tuple[View, str], list[Mistake]]:
    """Under the first seed, by the threshold of the alarms. No video has two in one list."""
    found = {}
    for task in yes_or_no_tasks(results, over_time=True)[:1]:
        deciding = {e.cell.protocol for e in results.study.entries if e.decides}
        protocol = next((name for name in results.study.probes if name in deciding), "")
        for view in results.subjects:
            if (clips := _beyond_threshold(results, view, task, protocol)) is None:
                continue
            for target, kind in enumerate(_KINDS):
                wrong = clips[(clips["target"] == target) & ((clips["excess"] < 0) == target)]
                worst = wrong.sort_values("excess", ascending=bool(target)).drop_duplicates("video")
                found[view, kind] = list(_described(results, view, task, worst[:WORST_SHOWN]))
    return found


def _beyond_threshold(
    results: Results, view: View, task: Task, protocol: str
) -> pd.DataFrame | None:
    """Returns the first seed's test clips, with each score's `excess` over its threshold."""
    seeds = results.predictions(results.key(view, task.name, protocol, "auroc"))
    if not seeds:
        return None
    return seeds[0].assign(excess=seeds[0]["score"] - seeds[0][THRESHOLD])


def _described(results: Results, view: View, task: Task, clips: pd.DataFrame) -> Iterator[Mistake]:
    index = results.indices[task.name]
    videos, cell = (
        {video.name: video for video in index.videos},
        results.key(view, task.name, "", ""),
    )
    s = next(e.sampling for e in results.study.entries if e.cell[:3] == cell[:3] and e.sampling)
    for clip in clips.itertuples():
        video = videos[clip.video]
        positions = ClipGrid.of(video, s.frames, s.stride, s.hop).offsets + clip.centre
        matching = positions[frame_labels(task, index, video)[positions, 0] == clip.target]
        telling = int(matching[np.abs(matching - clip.centre).argmin()])
        yield Mistake(video, positions, telling, moment(FrameStore(video.store).times[telling]))
