"""The samples of a task: clips, frames, boxes or videos, with their labels and embeddings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from endostride.data.clips import ClipGrid, clip_labels
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.embeddings import read_embeddings
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_classes, read_flags
from endostride.formats.origins import embedding_file
from endostride.formats.remembering import remembered
from endostride.formats.sheets import class_key
from endostride.metrics import Predictions, metric_named
from endostride.tasks.kinds.base import TargetKind
from endostride.tasks.low_shot import draw
from endostride.tasks.task import Sampling, Subset, Task


@dataclass(frozen=True)
class Samples:
    task: Task
    sampling: Sampling
    classes: tuple[str, ...]
    table: pd.DataFrame
    """video, patient, site, split; start, centre and end (rows of the store); frame (the centre's
    number in the source); time (seconds, of the start); brightness. In order within each video."""
    target: np.ndarray
    """float [N] positions in `classes`; or for multilabel, [N, C] of 1 and 0. NaN is unknown."""
    vectors: np.ndarray
    """float32 [N, D]. D is 0 for a probe that reads pixels."""
    stores: Mapping[str, Path]
    """By video."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def kind(self) -> TargetKind:
        """The kind of the targets."""
        return self.task.target_kind

    def where(self, mask: np.ndarray | pd.Series) -> Self:
        chosen = np.asarray(mask, bool)
        if chosen.all():
            return self
        table = self.table[chosen].reset_index(drop=True)
        return replace(self, table=table, target=self.target[chosen], vectors=self.vectors[chosen])

    def in_split(self, *splits: str) -> np.ndarray:
        return self.table["split"].isin(splits).to_numpy()

    def of(self, *splits: str) -> Self:
        return self.where(self.in_split(*splits))

    @property
    def labelled(self) -> np.ndarray:
        known = ~np.isnan(self.target)
        return known.any(axis=1) if known.ndim > 1 else known

    @property
    def held_out(self) -> Self:
        """The samples that a probe has to score."""
        return self.where(~self.in_split("train"))

    def by_video(self) -> dict[str, np.ndarray]:
        """Each video's positions in `table`."""
        return self.table.groupby("video", sort=False).indices

    def hiding(self, *splits: str) -> Self:
        target = self.target.copy()
        target[self.in_split(*splits)] = np.nan
        return replace(self, target=target)

    def subset(self, subset: Subset) -> Self:
        """Keeps that share of the labelled training data, and all of the other splits."""
        if subset.unit == "patient":
            # By the frames' labels, so that encoders with other clips get the same patients.
            classes = _classes_of_training_patients(self.task)
        else:
            classes = self._classes_of_training_videos()
        is_drawn = self.table[subset.unit].isin(draw(classes, subset))
        return self.where(~self.in_split("train") | is_drawn)

    def _classes_of_training_videos(self) -> dict[str, set[float]]:
        usable = self.in_split("train") & self.labelled
        return {
            name: set(self.target[rows[usable[rows]]].ravel().tolist())
            for name, rows in self.by_video().items()
            if usable[rows].any()
        }

    def predictions(self, scores: np.ndarray, decides: bool = True) -> Predictions:
        """Returns the predictions for the labelled samples, from `scores` [N, C] for all."""
        known = self.labelled
        scores = self.kind.final_scores(scores[known].astype(np.float64))
        return Predictions(
            kind=self.task.kind,
            classes=self.classes,
            target=self.kind.known_targets(self.target[known]),
            scores=scores,
            predicted=self.kind.answers(scores) if decides else None,
            video=pd.factorize(self.table["video"])[0][known],
            patient=self.table["patient"].to_numpy()[known],
        )

    def merit(self, scores: np.ndarray) -> float:
        """The task's metric of `scores` [N, C], signed so that more is better. May be NaN."""
        metric = metric_named(self.task.merit, self.task.kind)
        assert metric
        value = metric(self.predictions(scores)).value
        return value if metric.higher_is_better else -value


def load_samples(task: Task, sampling: Sampling, features: Path | None = None) -> Samples:
    """`features` is a folder of embeddings."""
    index, table = _index(task.index), _table(task.index, sampling)
    vectors = np.empty((len(table), 0), np.float32)
    if features:
        vectors = _vectors(task.index, sampling, features)
    if task.labels.columns:
        target = _labels(task, sampling)
    else:
        target, train = table["brightness"].to_numpy(), (table["split"] == "train").to_numpy()
        if task.target_kind.is_yes_or_no:
            target = (target > np.median(target[train])) * 1.0 if train.any() else target * np.nan
    stores = {video.name: video.store for video in index.videos}
    samples = Samples(task, sampling, classes_of(task, index), table, target, vectors, stores)
    return _pooled(samples) if task.level == "video" else samples


def classes_of(task: Task, index: DatasetIndex) -> tuple[str, ...]:
    """Returns the names of the task's classes or labels, in the order of a probe's scores."""
    return task.target_kind.classes(task.name, task.labels, index.classes)


def frame_labels(task: Task, index: DatasetIndex, video: IndexedVideo) -> np.ndarray:
    """float [frames, columns]: 1 and 0, or positions in the classes; NaN is unknown."""
    if not task.labels.classes:
        return read_flags(video.labels, task.labels.flags)
    number = {class_key(name): float(i) for i, name in enumerate(index.classes)}
    names = read_classes(video.labels)
    return np.array([[number.get(class_key(name or ""), math.nan)] for name in names])


@remembered
def _index(path: Path) -> DatasetIndex:
    return DatasetIndex.read(path)


def _positions(video: IndexedVideo, sampling: Sampling) -> np.ndarray:
    """[N, T]: the frames that each sample's label comes from."""
    shapes = ((sampling.frames, sampling.stride), *sampling.shared_with)
    grids = [ClipGrid.of(video, frames, stride, sampling.hop) for frames, stride in shapes]
    return grids[0].positions(reduce(np.intersect1d, [grid.centres for grid in grids]))


@remembered
def _table(index: Path, sampling: Sampling) -> pd.DataFrame:
    parts = []
    for video in _index(index).videos:
        positions, store = _positions(video, sampling), FrameStore(video.store)
        centres = positions[:, sampling.frames // 2]
        lit_by = centres[:, None] if sampling.shared_with else positions
        columns = {
            **video.model_dump(include={"patient", "site", "split"}),
            "start": positions[:, 0],
            "centre": centres,
            "end": positions[:, -1],
            "frame": store.numbers[centres],
            "time": store.times[positions[:, 0]],
            "brightness": store.brightness[lit_by].mean(axis=1, dtype=np.float64),
        }
        parts.append(pd.DataFrame({"video": video.name, **columns}))
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


@remembered
def _labels(task: Task, sampling: Sampling) -> np.ndarray:
    """Returns the target of each clip: its centre frame's; or for yes/no, as the sampling says."""
    index = _index(task.index)
    kind = task.target_kind
    rule = sampling.label_rule if kind.has_thresholds else "centre"
    parts = []
    for video in index.videos:
        columns = kind.frame_targets(frame_labels(task, index, video), index.classes).T
        if sampling.guard_seconds and kind.has_thresholds:
            times = FrameStore(video.store).times
            columns = np.array([_guarded(flag, times, sampling.guard_seconds) for flag in columns])
        positions = _positions(video, sampling)
        labels = [
            clip_labels(column[positions], rule, sampling.label_fraction) for column in columns
        ]
        parts.append(np.column_stack(labels))
    targets = np.concatenate(parts)
    return targets if kind.has_several_labels else targets[:, 0]


@remembered
def _classes_of_training_patients(task: Task) -> dict[str, set[float]]:
    """Returns the classes in the frames of each training patient who has any label."""
    index = _index(task.index)
    classes: dict[str, set[float]] = {}
    for video in index.videos:
        if video.split != "train":
            continue
        if not task.labels.columns:  # Every frame has a brightness.
            classes[video.patient] = set()
            continue
        labels = frame_labels(task, index, video)
        if known := set(np.unique(labels[~np.isnan(labels)]).tolist()):
            classes.setdefault(video.patient, set()).update(known)
    return classes


def _guarded(flag: np.ndarray, times: np.ndarray, seconds: float) -> np.ndarray:
    seen = times[flag == 1]
    near = np.searchsorted(seen, times + seconds, "right") > np.searchsorted(seen, times - seconds)
    return np.where(near & (flag == 0), np.nan, flag)


@remembered
def _vectors(index: Path, sampling: Sampling, folder: Path) -> np.ndarray:
    stores = {video.name: video.store for video in _index(index).videos}
    return read_vectors(_table(index, sampling), stores, folder)


def read_vectors(table: pd.DataFrame, stores: Mapping[str, Path], folder: Path) -> np.ndarray:
    parts = [
        read_embeddings(embedding_file(folder, stores[name]), rows.to_numpy())
        for name, rows in table.groupby("video", sort=False)["start"]
    ]
    return np.concatenate(parts) if parts else np.empty((0, 1), np.float32)


def _pooled(clips: Samples) -> Samples:
    """A video is the mean of its clips."""
    if not (videos := list(clips.by_video().values())):
        return clips
    first, middle, last = np.array([(rows[0], rows[len(rows) // 2], rows[-1]) for rows in videos]).T
    table = clips.table.iloc[first].reset_index(drop=True)
    for column, rows in (("centre", middle), ("frame", middle), ("end", last)):
        table[column] = clips.table[column].to_numpy()[rows]
    vectors = np.stack([clips.vectors[rows].mean(axis=0) for rows in videos])
    return replace(clips, table=table, target=clips.target[first], vectors=vectors)
