"""Makes videos.csv, and the table of the patients, videos, frames and clips in each split.

An index lists a data set's videos. A video's `role` is its split, or the fold that tests it. A
`ClipGrid` holds where a video's clips of one length and stride lie.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from endostride.config.base import SPLITS
from endostride.data.clips import ClipGrid
from endostride.errors import listed
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.report.results import Results
from endostride.report.table import Table, number
from endostride.report.wording import capital
from endostride.tasks.task import Task

Count = Callable[[Sequence[IndexedVideo]], int]


def table(results: Results) -> Table:
    """Returns the counts of each split or fold."""
    task = results.study.labelled_task
    index = results.indices[task.name]
    roles = [f"fold {fold}" for fold in results.study.folds] or list(SPLITS)
    roles += sorted({video.role for video in index.videos}.difference(roles))
    found = Table("data", f"The data set {results.data_name()}.", ["", *roles])
    groups = [[video for video in index.videos if video.role == role] for role in roles]
    found.sections.append(
        [
            [label, *(f"{count(group):,}" for group in groups)]
            for label, count in _counts(results, task)
        ]
    )

    clip_rows = []
    for kind, grids in _clip_grids(results, index).items():
        pairs = list(zip(index.videos, grids, strict=True))
        seconds = [np.ptp(grid.offsets) / video.fps for video, grid in pairs]
        span = " to ".join(dict.fromkeys([number(min(seconds), 2), number(max(seconds), 2)]))
        clips = dict.fromkeys(roles, 0)
        for video, grid in pairs:
            clips[video.role] += len(grid.centres)
        totals = [f"{total:,}" for total in clips.values()]
        clip_rows.append([f"Clips {kind} ({span} s)", *totals])
    found.sections.append(clip_rows)
    found.notes = list(filter(None, [index.credit, *too_short(results)]))
    return found


def _counts(results: Results, task: Task) -> list[tuple[str, Count]]:
    """Returns the label of each row, and what it counts in a group of videos."""
    having = "… with a polyp" if task.name == "polyp" else f"… with {results.shown(task.name)}"
    rows: list[tuple[str, Count]] = [(f"{capital(results.noun)}s", _patients)]
    if task.labels.flags:
        rows.append((having, _patients_with_a_positive_frame))
    if results.noun != "video":
        rows.append(("Videos", len))
    rows.append(("Frames", lambda videos: sum(video.frames for video in videos)))
    if task.labels.columns:
        rows.append(("… labelled", lambda videos: sum(video.labelled_frames for video in videos)))
    if task.labels.flags:
        rows.append((having, lambda videos: sum(video.positive_frames for video in videos)))
    return rows


def _patients(videos: Sequence[IndexedVideo]) -> int:
    """Counts the different patients of these videos."""
    return len({video.patient for video in videos})


def _patients_with_a_positive_frame(videos: Sequence[IndexedVideo]) -> int:
    return _patients([video for video in videos if video.positive_frames])


def _clip_grids(results: Results, index: DatasetIndex) -> dict[str, list[ClipGrid]]:
    """Returns each video's clips for each kind of clip, by the description of that kind."""
    config = results.config
    if not any(task.has_strides for task in results.study.tasks.values()):
        return {}
    lengths = sorted({arm.clip.frames for arm in config.arms})
    grids = {}
    for frames in lengths:
        for stride in config.strides:
            length = f"of {frames} frames " if len(lengths) > 1 else ""
            grids[f"{length}at stride {stride}"] = [
                ClipGrid.of(video, frames, stride, config.evaluate.hop) for video in index.videos
            ]
    return grids


def too_short(results: Results) -> list[str]:
    """Returns a warning for each kind of clip that does not fit into some videos."""
    index = results.indices[results.study.labelled_task.name]
    sentences = []
    for kind, grids in _clip_grids(results, index).items():
        names = [
            f"{results.video_name(video.name)} ({video.role})"
            for video, grid in zip(index.videos, grids, strict=True)
            if not len(grid.centres)
        ]
        if names:
            sentences.append(
                f"Too short for an evaluation clip {kind}: {listed(names, 30)}. They are not "
                "scored there; a smaller stride or clip.frames would keep them."
            )
    return sentences


def videos_table(task: Task) -> pd.DataFrame:
    """Returns videos.csv: a row for each video, with its counts of the task's labels."""
    index = DatasetIndex.read(task.index)
    shown = {"patient", "site", "split", "frames", "fps", "labelled_frames"}
    videos = pd.DataFrame(
        [{"video": video.name, **video.model_dump(include=shown)} for video in index.videos]
    )
    if task.labels.flags:
        name = f"{task.name}_frames"
        if name in videos:
            name = "positive_frames"
        videos[name] = [video.positive_frames for video in index.videos]
    return videos.assign(
        split=["test" if video.fold else video.split for video in index.videos],
        synthetic=index.synthetic,
        fold=[video.fold for video in index.videos],
        dataset=[video.dataset or index.name for video in index.videos],
    )
