"""For endostride check: finds the classes that occur in each video.

A flag is a yes/no column of labels. An entry is the study's record of one result.
"""

from typing import NamedTuple

import numpy as np

from endostride.formats.sheets import as_flag
from endostride.running.inspection import Inspector
from endostride.study.address import terms
from endostride.study.data import DataPlan
from endostride.study.record import Entry, StudyRecord
from endostride.tasks.reading import as_class
from endostride.tasks.task import Task


class VideoClasses(NamedTuple):
    """The classes of one task that occur in each video, and how they were counted."""

    by_video: dict[str, set[str]]
    """A yes/no column gives the classes COLUMN and "no COLUMN". Empty if they cannot be told."""
    unit: str
    """What has to be of a class for the video to count: a clip, frame or crop, or the video."""
    note: str = ""
    """Says more about that unit."""


def video_classes(study: StudyRecord, task: Task, data: DataPlan) -> VideoClasses:
    """Returns the task's classes in each video.

    A task on clips goes by the clips that are scored once the frames are stored, and until then by
    the labels of frames.
    """
    if not task.target_kind.has_classes:
        return VideoClasses({}, task.level)
    if task.level != "clip":
        unit = {"box": "crop", "frame": "image" if task.of_stills else "frame"}.get(
            task.level, "video"
        )
        return VideoClasses(_from_labels(task, data), unit)
    entry = _entry_to_count(study, task)
    is_stored = all(video.store.exists() for video in data.videos)
    if entry and task.labels.columns and is_stored and Inspector().is_sound(data.index):
        return _from_clips(task, entry)
    note = (
        "This counts frames, and fewer may have a whole clip of a class. To count clips, run "
        "'endostride run frames', and check again."
    )
    return VideoClasses(_from_labels(task, data), "frame", note)


def _entry_to_count(study: StudyRecord, task: Task) -> Entry | None:
    """Returns an entry of the primary comparison if that is about `task`, or else the first."""
    entries = [entry for entry in study.entries if entry.cell.task == task.name and entry.sampling]
    if study.primary:
        cells = terms(study.primary.first.cell, study.config.compared_strides)
        entries = [entry for entry in entries if entry.cell in cells] or entries
    return entries[0] if entries else None


def _from_clips(task: Task, entry: Entry) -> VideoClasses:
    """Returns the classes of the clips that `entry` is fitted and scored on."""
    from endostride.tasks.samples import load_samples

    assert entry.sampling
    samples = load_samples(task, entry.sampling)
    targets = samples.target[:, None] if samples.target.ndim == 1 else samples.target
    names_by_column = [samples.classes]
    if task.labels.flags:
        names_by_column = [(f"no {flag}", flag) for flag in task.labels.flags]
    by_video: dict[str, set[str]] = {}
    for video, rows in samples.by_video().items():
        for names, column in zip(names_by_column, targets[rows].T, strict=True):
            numbers = np.unique(column[~np.isnan(column)]).astype(int)
            if len(numbers):
                by_video.setdefault(video, set()).update(names[number] for number in numbers)
    clips = "that all strides share" if entry.in_matrix else f"at stride {entry.cell.eval_stride}"
    rule = f", by the label rule '{entry.sampling.label_rule}'" if task.labels.flags else ""
    return VideoClasses(by_video, "clip", f"This counts the clips {clips}{rule}.")


def _from_labels(task: Task, data: DataPlan) -> dict[str, set[str]]:
    """Returns the classes in each video's labels, or nothing if a data set cannot list them."""
    by_video = {}
    for video in data.videos:
        dataset = data.dataset_of(video)
        unlisted_is_negative = getattr(dataset.options, "unlisted", "") == "negative"
        found: set[str | None] = set()
        for column in task.labels.columns:
            cells = dataset.cells_of(video.video, column, task.level)
            if cells is None:
                return {}
            if task.labels.classes:
                found |= {as_class(cell, task.labels.order) for cell in cells}
                continue
            flags = {as_flag(cell) for cell in cells}
            is_wholly_positive = task.level == "video" and True in flags
            if True in flags:
                found.add(column)
            if False in flags or (unlisted_is_negative and not is_wholly_positive):
                found.add(f"no {column}")
        by_video[video.listed.name] = {name for name in found if name}
    return by_video
