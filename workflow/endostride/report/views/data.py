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
from endostride.study.record import StudyRecord
from endostride.tasks.task import Task

Count = Callable[[Sequence[IndexedVideo]], int]


def labelled_tasks(study: StudyRecord) -> list[Task]:
    """Returns a task for each data set: the one whose labels are shown on its whole frames."""
    by_dataset: dict[str, Task] = {}
    tasks = sorted(
        study.tasks.values(), key=lambda task: (task.level == "box", not task.labels.columns)
    )
    for task in tasks:
        by_dataset.setdefault(DatasetIndex.read(task.index).name, task)
    return list(by_dataset.values())


def table(results: Results) -> Table:
    """Returns the counts of each split or fold, for each data set."""
    tasks = labelled_tasks(results.study)
    indices = [results.indices[task.name] for task in tasks]
    roles = [f"fold {fold}" for fold in results.study.folds] or list(SPLITS)
    roles += sorted({video.role for index in indices for video in index.videos}.difference(roles))
    subject = "The data sets" if len(tasks) > 1 else "The data set"
    found = Table("data", f"{subject} {results.data_name()}.", ["", *roles])
    for task, index in zip(tasks, indices, strict=True):
        groups = [[video for video in index.videos if video.role == role] for role in roles]
        rows = [[results.data_name(task.name)]] if len(tasks) > 1 else []
        rows += [
            [label, *(f"{count(group):,}" for group in groups)]
            for label, count in _counts(results, task)
        ]
        found.sections += [rows, _clip_rows(results, index, roles)]
        found.note(index.credit)
    found.notes += too_short(results)
    return found


def _clip_rows(results: Results, index: DatasetIndex, roles: Sequence[str]) -> list[list[str]]:
    """Returns a row for each kind of clip, with the number of those in each role."""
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
    return clip_rows


def _counts(results: Results, task: Task) -> list[tuple[str, Count]]:
    """Returns the label of each row, and what it counts in a group of videos."""
    having = "… with a polyp" if task.name == "polyp" else f"… with {results.shown(task.name)}"
    if task.target_kind.shape:
        having = "… with a finding"
    videos = results.indices[task.name].videos
    only_stills = all(video.is_still for video in videos)
    noun = results.noun_of(task.name)
    rows: list[tuple[str, Count]] = []
    if noun != "image" or not only_stills:
        rows.append((f"{capital(noun)}s" if noun != "image" else "Cases", _patients))
        if task.labels.flags:
            rows.append((having, _patients_with_a_positive_frame))
    if noun != "video" and not only_stills:
        rows.append(("Videos", lambda group: sum(not video.is_still for video in group)))
    pictures = "Images" if any(video.is_still for video in videos) else "Frames"
    rows.append((pictures, lambda group: sum(video.frames for video in group)))
    if any(video.copy_of for video in videos):
        rows.append(("… left out as copies", _copies))
    if task.labels.columns:
        rows.append(("… labelled", lambda group: sum(video.labelled_frames for video in group)))
    if task.labels.flags:
        rows.append((having, lambda group: sum(video.positive_frames for video in group)))
    return rows


def _patients(videos: Sequence[IndexedVideo]) -> int:
    """Counts the different patients of these videos."""
    return len({video.patient for video in videos})


def _copies(videos: Sequence[IndexedVideo]) -> int:
    return sum(1 for video in videos if video.copy_of)


def _patients_with_a_positive_frame(videos: Sequence[IndexedVideo]) -> int:
    return _patients([video for video in videos if video.positive_frames])


def _clip_grids(results: Results, index: DatasetIndex) -> dict[str, list[ClipGrid]]:
    """Returns each video's clips for each kind of clip, by the description of that kind."""
    config = results.config
    on_clips = (task for task in results.study.tasks.values() if task.has_strides)
    if not any(results.indices[task.name].name == index.name for task in on_clips):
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
    indices = [results.indices[task.name] for task in labelled_tasks(results.study)]
    return [sentence for index in indices for sentence in _too_short_in(results, index)]


def _too_short_in(results: Results, index: DatasetIndex) -> list[str]:
    sentences = []
    for kind, grids in _clip_grids(results, index).items():
        names = [
            f"{results.video_name(video.name)} ({video.role})"
            for video, grid in zip(index.videos, grids, strict=True)
            if not (len(grid.centres) or video.is_still)
        ]
        if names:
            sentences.append(
                f"Too short for an evaluation clip {kind}: {listed(names, 30)}. They are not "
                "scored there; a smaller stride or clip.frames would keep them."
            )
    return sentences


def videos_table(study: StudyRecord) -> pd.DataFrame:
    """Returns videos.csv: a row for each video or still image of each data set."""
    videos = pd.concat(map(_videos_of, labelled_tasks(study)), ignore_index=True)
    counts = videos.filter(regex="_frames$")
    return videos.astype(dict.fromkeys(counts, "Int64"))


def _videos_of(task: Task) -> pd.DataFrame:
    """Returns a row for each video of the task's data, with its counts of the task's labels."""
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
    if any(video.is_still for video in index.videos):
        videos["copy_of"] = [video.copy_of for video in index.videos]
    return videos.assign(
        split=["test" if video.fold else video.split for video in index.videos],
        synthetic=index.synthetic,
        fold=[video.fold for video in index.videos],
        dataset=[video.dataset or index.name for video in index.videos],
    )
