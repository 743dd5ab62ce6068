"""Makes cohort.csv: the patients, videos and samples of each task, and all that was left out.

It loads the samples as the probes do, so its counts are those that the scores rest on. A part is a
split, a fold, all folds together, or an external data set. An entry is one planned fit of a probe,
and its `sampling` says how videos are cut into samples. An index lists a data set's videos.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from endostride.config.base import SPLITS
from endostride.formats.dataset import DatasetIndex, IndexedVideo, LabelColumns
from endostride.study.address import terms
from endostride.study.record import Entry, StudyRecord
from endostride.tasks.samples import Samples, load_samples
from endostride.tasks.task import Task

COHORT = "cohort.csv"
LISTED = "listed"
USED = "used"
CLASS = "class"
SUBGROUP = "subgroup"
LEFT_OUT = "left out"
"""These five are the values of the column `by`."""
EXCLUDED = "excluded stretch"
COPY = "copy"
TOO_SHORT = "too short"
UNLABELLED = "no label"
GUARD = "guard band"
"""These five are the values of the column `group` for what is left out."""

SAMPLING_COLUMNS = ["eval_stride", "clip_frames", "shared"]
PART_COLUMNS = ["split", "dataset", "fold"]
_COLUMNS = [
    *("task", *SAMPLING_COLUMNS, *PART_COLUMNS),
    *("by", "column", "group", "patients", "videos", "samples", "frames", "synthetic"),
]


class _Count(NamedTuple):
    """One thing that is counted in every part."""

    by: str
    group: str
    amounts: pd.Series
    """How many of the `unit` each of its videos has, by the video's name."""
    unit: str = "samples"
    column: str = ""


def cohort_table(study: StudyRecord) -> pd.DataFrame:
    """Returns cohort.csv."""
    rows = [row for folds in _entries_by_sampling(study) for row in _rows(study, folds)]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"samples": "Int64", "frames": "Int64"})


def _entries_by_sampling(study: StudyRecord) -> list[list[Entry]]:
    """Returns an entry of each fold, for each sampling of the main table or of the primary."""
    compared = {
        term.cell
        for side in study.primary or ()
        for term in terms(side, study.config.compared_strides)
    }
    tasks = list(study.tasks)
    shown = [
        entry
        for entry in study.entries
        if entry.scores and entry.sampling and entry.split == "test"
        if not (entry.diagnostic or entry.in_matrix) or entry.cell in compared
    ]
    found: dict[tuple[Any, ...], dict[str, Entry]] = {}
    for entry in sorted(shown, key=lambda entry: (tasks.index(entry.task.name), entry.in_matrix)):
        by_fold = found.setdefault((entry.task.name, *_sampling_of(entry)), {})
        by_fold.setdefault(entry.fold, entry)
    return [list(by_fold.values()) for by_fold in found.values()]


def _sampling_of(entry: Entry) -> tuple[str, int, bool]:
    """Returns the entry's values of SAMPLING_COLUMNS. Frames and boxes are alike at any stride."""
    assert entry.sampling
    if not entry.task.has_strides:
        return "", 1, False
    return entry.cell.eval_stride, entry.sampling.frames, entry.in_matrix


def _rows(study: StudyRecord, folds: Sequence[Entry]) -> Iterator[dict[str, Any]]:
    """Yields each count of one sampling, in each part."""
    entry = folds[0]
    index = DatasetIndex.read(entry.task.index)
    patient_of = pd.Series({video.name: video.patient for video in index.videos})
    parts = _parts(study, index)
    for count in _counts_as_tested(study, folds):
        if count.by == SUBGROUP and count.amounts.empty:
            continue
        for part, videos in parts.items():
            amounts = count.amounts[count.amounts.index.isin(videos)]
            yield {
                "task": entry.task.name,
                **dict(zip(SAMPLING_COLUMNS, _sampling_of(entry), strict=True)),
                **dict(zip(PART_COLUMNS, part, strict=True)),
                "by": count.by,
                "column": count.column,
                "group": count.group,
                "patients": patient_of[amounts.index].nunique(),
                "videos": len(amounts),
                count.unit: amounts.sum(),
                "synthetic": index.synthetic,
            }


def _parts(study: StudyRecord, index: DatasetIndex) -> dict[tuple[str, str, str], list[str]]:
    """Returns the names of each part's videos, by its values of PART_COLUMNS."""
    parts: dict[tuple[str, str, str], list[str]] = {}
    parts |= {(split, index.name, ""): [] for split in SPLITS if split != "test"}
    parts |= {("test", index.name, fold): [] for fold in (*study.folds, "")}
    for video in index.videos:
        if video.fold:
            parts["test", index.name, video.fold].append(video.name)
        split = "test" if video.fold else video.split
        parts.setdefault((split, video.dataset or index.name, ""), []).append(video.name)
    return {part: names for part, names in parts.items() if names}


def _counts_as_tested(study: StudyRecord, folds: Sequence[Entry]) -> Iterator[_Count]:
    """Yields each count with every video as it is in the fold that tests it.

    Whether a still image is left out as a copy depends on the fold.
    """
    by_fold = []
    for entry in folds:
        index = DatasetIndex.read(entry.task.index)
        own = [video.name for video in index.videos if (video.fold or folds[0].fold) == entry.fold]
        by_fold.append(
            [
                count._replace(amounts=count.amounts[count.amounts.index.isin(own)])
                for count in _counts(study, entry, index)
            ]
        )
    for same in zip(*by_fold, strict=True):
        yield same[0]._replace(amounts=pd.concat([count.amounts for count in same]))


def _counts(study: StudyRecord, entry: Entry, index: DatasetIndex) -> Iterator[_Count]:
    """Yields all that is counted for one task's samples."""
    task = entry.task
    sampling = entry.sampling
    assert sampling
    samples = load_samples(task, sampling)
    used = _by_video(samples, samples.labelled)
    yield _Count(LISTED, "", _frames(index.videos), "frames")
    yield _Count(USED, "", used)
    for name, is_of_class in _classes(samples):
        yield _Count(CLASS, name, _by_video(samples, is_of_class))
    for grouping in study.subgroups:
        group_of = {video.name: grouping.group_of(index, video) for video in index.videos}
        groups = used.index.map(group_of)
        for group in grouping.groups:
            yield _Count(SUBGROUP, group, used[groups == group], column=grouping.column)

    every = load_samples(_without_labels(task), sampling)
    cut = _by_video(every, np.ones(len(every), bool))
    unguarded = used
    if sampling.guard_seconds:
        without_guard = load_samples(task, sampling.model_copy(update={"guard_seconds": 0}))
        unguarded = _by_video(without_guard, without_guard.labelled)
    originals = [video for video in index.videos if not video.copy_of]
    excluded = {video.name: sum(stop - start for start, stop in video.gaps) for video in originals}
    copies = [video for video in index.videos if video.copy_of]
    too_short = [video for video in originals if video.name not in cut]
    yield _Count(LEFT_OUT, EXCLUDED, _above_zero(pd.Series(excluded, dtype=int)), "frames")
    yield _Count(LEFT_OUT, COPY, _frames(copies), "frames")
    yield _Count(LEFT_OUT, TOO_SHORT, _frames(too_short), "frames")
    yield _Count(LEFT_OUT, UNLABELLED, _above_zero(cut.sub(unguarded, fill_value=0)))
    yield _Count(LEFT_OUT, GUARD, _above_zero(unguarded.sub(used, fill_value=0)))


def _without_labels(task: Task) -> Task:
    """Returns a task on the same samples whose target is their brightness, which all have."""
    return task.model_copy(update={"labels": LabelColumns(), "kind": "continuous"})


def _by_video(samples: Samples, chosen: np.ndarray) -> pd.Series:
    """Returns how many of the `chosen` samples [N] each video has, if it has any."""
    return samples.table["video"][chosen].value_counts(sort=False)


def _frames(videos: Sequence[IndexedVideo]) -> pd.Series:
    """Returns each video's number of frames."""
    return pd.Series({video.name: video.frames for video in videos}, dtype=int)


def _above_zero(amounts: pd.Series) -> pd.Series:
    return amounts[amounts > 0].astype(int)


def _classes(samples: Samples) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each class or label with its samples [N]. A quantity has none."""
    kind = samples.kind
    if not (samples.task.labels.columns and (kind.has_classes or kind.shape)):
        return
    for number, name in enumerate(samples.classes):
        if kind.has_several_labels:
            yield name, samples.target[:, number] == 1
        else:
            yield name, samples.target == number
