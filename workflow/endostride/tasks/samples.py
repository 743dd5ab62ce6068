"""Loads the samples of a task: clips, frames, boxes or videos, with labels and embeddings.

A store is the file of one video's frames, or of many still images, which are its members. The index
lists a data set's videos with their splits. In the shapes, N is the number of samples, C that of
the classes or labels, and D the width of an embedding.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from endostride.data.clips import ClipGrid, clip_labels
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.embeddings import StoredEmbeddings, read_embeddings
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_classes, read_flags
from endostride.formats.origins import embedding_file
from endostride.formats.remembering import remembered
from endostride.formats.sheets import class_key
from endostride.metrics import Predictions, metric_named
from endostride.tasks.kinds.base import TargetKind
from endostride.tasks.low_shot import draw
from endostride.tasks.task import Sampling, Subset, Task

_NAMING = ("video", "patient", "split")


@dataclass(frozen=True)
class Samples:
    """The samples of one task in all splits. Row i of each array belongs to row i of `table`."""

    task: Task
    sampling: Sampling
    classes: tuple[str, ...]
    table: pd.DataFrame
    """video, patient, site, split; start, centre and end (rows of the store); frame (the centre's
    number in the source); time (seconds, of the start); brightness; is_still. A store's samples
    follow one another, in the order of its rows."""
    target: np.ndarray
    """float [N] positions in `classes`; or for multilabel, [N, C] of 1 and 0. NaN is unknown."""
    vectors: np.ndarray
    """float32 [N, D]. D is 0 for a probe that reads pixels."""
    stores: Mapping[str, Path]
    """The file of each video's frames, by the video's name."""
    label_files: Mapping[str, Path] = field(default_factory=dict)
    """The file of each video's labels, likewise."""
    details: Mapping[str, np.ndarray] = field(default_factory=dict)
    """What else the kind of target keeps of each sample, by name. Each is [N, C]."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def kind(self) -> TargetKind:
        """Returns the kind of the targets."""
        return self.task.target_kind

    def where(self, mask: np.ndarray | pd.Series) -> Self:
        """Returns the samples that `mask` [N] selects."""
        chosen = np.asarray(mask, bool)
        if chosen.all():
            return self
        return replace(
            self,
            table=self.table.take(np.flatnonzero(chosen)).reset_index(drop=True),
            target=self.target[chosen],
            vectors=self.vectors[chosen],
            details={name: values[chosen] for name, values in self.details.items()},
        )

    def with_details(self, **details: np.ndarray) -> Self:
        """Returns the samples with these `details` added."""
        return replace(self, details={**self.details, **details})

    def in_split(self, *splits: str) -> np.ndarray:
        """Tells for each sample [N] whether it is in one of these splits."""
        numbers, names = self._splits
        return np.isin(names, splits)[numbers]

    @cached_property
    def _splits(self) -> tuple[np.ndarray, list[str]]:
        """Each sample's split as a number [N], and their names. Probes ask for splits often."""
        numbers, names = pd.factorize(self.table["split"])
        return numbers, list(names)

    def of(self, *splits: str) -> Self:
        """Returns the samples of these splits."""
        return self.where(self.in_split(*splits))

    @property
    def labelled(self) -> np.ndarray:
        """Tells for each sample [N] whether its label, or at least one of its labels, is known."""
        known = ~np.isnan(self.target)
        return known.any(axis=1) if known.ndim > 1 else known

    @cached_property
    def held_out(self) -> Self:
        """Returns the samples that a probe has to score: all that are not in train."""
        return self.where(~self.in_split("train"))

    def by_video(self) -> dict[str, np.ndarray]:
        """Returns the positions of each video's samples in `table`."""
        return self.table.groupby("video", sort=False).indices

    def by_store(self) -> list[np.ndarray]:
        """Returns the positions in `table` of each video's samples, or of each store of stills."""
        return _by_store(self.table, self.label_files or self.stores)

    def hiding(self, *splits: str) -> Self:
        """Returns the samples with the labels of these splits made unknown."""
        target = self.target.copy()
        target[self.in_split(*splits)] = np.nan
        return replace(self, target=target)

    def subset(self, subset: Subset) -> Self:
        """Returns the samples with only that share of the labelled training data.

        The other splits stay whole.
        """
        if subset.unit == "patient":
            # By the frames' labels, so that encoders with other clips get the same patients.
            classes = _classes_of_training_patients(self.task)
        else:
            classes = self._classes_of_training_videos()
        is_drawn = self.table[subset.unit].isin(draw(classes, subset))
        return self.where(~self.in_split("train") | is_drawn)

    def _classes_of_training_videos(self) -> dict[str, set[float]]:
        """Returns the targets that occur in each training video that has a labelled sample."""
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
            details={name: values[known] for name, values in self.details.items()},
        )

    def merit(self, scores: np.ndarray) -> float:
        """Returns the metric that val chooses by, for `scores` [N, C]. It may be NaN.

        It is signed so that more is better.
        """
        metric = metric_named(self.task.merit, self.task.kind)
        assert metric
        value = metric(self.predictions(scores)).value
        return value if metric.higher_is_better else -value


def load_samples(task: Task, sampling: Sampling, features: Path | None = None) -> Samples:
    """Returns the task's samples, with their embeddings if `features` names a folder of those."""
    index = _index(task.index)
    table = _table(task.index, sampling)
    stores = {video.name: video.store for video in index.videos}
    vectors = np.empty((len(table), 0), np.float32)
    if features:
        vectors = read_vectors(table, stores, features)
    if task.labels.columns:
        target = _labels(task, sampling)
    else:
        target = _brightness_targets(table, task.target_kind)
    label_files = {video.name: video.labels for video in index.videos}
    classes = classes_of(task, index)
    samples = Samples(task, sampling, classes, table, target, vectors, stores, label_files)
    if task.level == "video":
        samples = _pooled(samples)
    if task.target_kind.shape:  # Its probe runs the encoder, on no more frames than it must.
        samples = samples.where(samples.labelled)
    return task.target_kind.described(samples)


def _brightness_targets(table: pd.DataFrame, kind: TargetKind) -> np.ndarray:
    """Returns each sample's brightness [N]; or as yes/no, whether it is above train's median."""
    brightness = table["brightness"].to_numpy()
    if not kind.is_yes_or_no:
        return brightness
    in_train = (table["split"] == "train").to_numpy()
    if not in_train.any():
        return np.full_like(brightness, np.nan)
    return (brightness > np.median(brightness[in_train])).astype(float)


def classes_of(task: Task, index: DatasetIndex) -> tuple[str, ...]:
    """Returns the names of the task's classes or labels, in the order of a probe's scores."""
    return task.target_kind.classes(task.name, task.labels, index.classes)


def frame_labels(task: Task, index: DatasetIndex, video: IndexedVideo) -> np.ndarray:
    """Returns the labels of every row of the video's store, as floats [rows, columns].

    They are 1 and 0, numbers, or positions in the data set's classes. NaN is unknown.
    """
    if not task.labels.classes:
        return read_flags(video.labels, task.labels.columns)
    number = {class_key(name): float(position) for position, name in enumerate(index.classes)}
    names = read_classes(video.labels)
    position_of = {name: number.get(class_key(name or ""), math.nan) for name in set(names)}
    return np.array([[position_of[name]] for name in names])


@remembered
def _index(path: Path) -> DatasetIndex:
    return DatasetIndex.read(path)


def _positions(members: Sequence[IndexedVideo], sampling: Sampling) -> np.ndarray:
    """Returns the frames [N, T] that each sample's label comes from, as rows of the store."""
    video = members[0]
    if video.is_still:
        rows = np.array([image.row for image in members if not image.copy_of], int)
        return np.repeat(rows[:, None], sampling.frames, axis=1)
    shapes = ((sampling.frames, sampling.stride), *sampling.shared_with)
    grids = [ClipGrid.of(video, frames, stride, sampling.hop) for frames, stride in shapes]
    shared_centres = reduce(np.intersect1d, [grid.centres for grid in grids])
    return grids[0].positions(shared_centres)


@remembered
def _table(index: Path, sampling: Sampling) -> pd.DataFrame:
    """Returns `Samples.table` for all videos of the data set."""
    parts = []
    for members in _index(index).by_store():
        positions = _positions(members, sampling)
        store = FrameStore(members[0].store)
        centres = positions[:, sampling.frames // 2]
        # Clips that the strides share must have the same brightness at each of them.
        measured = centres[:, None] if sampling.shared_with else positions
        is_still = store.is_still
        whose = [image for image in members if not image.copy_of]
        if not is_still:
            whose *= len(centres)
        columns = {
            "video": [video.name for video in whose],
            "patient": [video.patient for video in whose],
            "site": [video.site for video in whose],
            "split": [video.split for video in whose],
            "start": positions[:, 0],
            "centre": centres,
            "end": positions[:, -1],
            "frame": 0 if is_still else store.numbers[centres],
            "time": 0.0 if is_still else store.times[positions[:, 0]],
            "brightness": store.brightness[measured].mean(axis=1, dtype=np.float64),
            "is_still": is_still,
        }
        table = pd.DataFrame(columns)
        parts.append(table if len(table) else table.astype(dict.fromkeys(_NAMING, str)))
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _by_store(table: pd.DataFrame, stores: Mapping[str, Path]) -> list[np.ndarray]:
    """Returns the positions in `table` of each video's samples, or of each store of stills."""
    videos = table["video"].to_numpy()
    firsts = np.flatnonzero(videos[1:] != videos[:-1]) + 1
    if table["is_still"].any():
        is_still = table["is_still"].to_numpy()
        goes_on = [is_still[at] and stores[videos[at]] == stores[videos[at - 1]] for at in firsts]
        firsts = firsts[~np.array(goes_on, bool)]
    return np.split(np.arange(len(table)), firsts) if len(table) else []


@remembered
def _labels(task: Task, sampling: Sampling) -> np.ndarray:
    """Returns the target of each clip: its centre frame's; or for yes/no, as the sampling says."""
    index = _index(task.index)
    kind = task.target_kind
    rule = sampling.label_rule if kind.has_thresholds else "centre"
    parts = []
    for members in index.by_store():
        video = members[0]
        columns = kind.frame_targets(frame_labels(task, index, video), index.classes).T
        if sampling.guard_seconds and kind.has_thresholds and not video.is_still:
            times = FrameStore(video.store).times
            columns = np.array(
                [_with_guard(flag, times, sampling.guard_seconds) for flag in columns]
            )
        positions = _positions(members, sampling)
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
    for members in index.by_store():
        training = [video for video in members if video.split == "train"]
        if not task.labels.columns:  # Every frame has a brightness.
            classes |= {video.patient: set() for video in training}
        elif training:
            of_store = frame_labels(task, index, training[0])
            for video in training:
                labels = of_store if video.row is None else of_store[video.row]
                if known := set(np.unique(labels[~np.isnan(labels)]).tolist()):
                    classes.setdefault(video.patient, set()).update(known)
    return classes


def _with_guard(flag: np.ndarray, times: np.ndarray, seconds: float) -> np.ndarray:
    """Makes unknown the negative frames of `flag` that lie within `seconds` of a positive one."""
    positive_times = times[flag == 1]
    first_in_reach = np.searchsorted(positive_times, times - seconds)
    first_beyond_reach = np.searchsorted(positive_times, times + seconds, "right")
    near = first_beyond_reach > first_in_reach
    return np.where(near & (flag == 0), np.nan, flag)


def read_vectors(table: pd.DataFrame, stores: Mapping[str, Path], folder: Path) -> np.ndarray:
    """Returns the embeddings [N, D] of the samples in `table`, from the files in `folder`."""
    videos = table["video"].to_numpy()
    starts = table["start"].to_numpy()
    of_store = _reader_of(folder)
    parts = [
        of_store(stores[videos[rows[0]]]).at(starts[rows]) for rows in _by_store(table, stores)
    ]
    return np.concatenate(parts) if parts else np.empty((0, 1), np.float32)


@remembered
def _reader_of(folder: Path) -> Callable[[Path], StoredEmbeddings]:
    """Returns what reads a store's embeddings in `folder`, once for all folds and probes."""
    return cache(lambda store: read_embeddings(embedding_file(folder, store)))


def _pooled(clips: Samples) -> Samples:
    """Returns one sample for each video, whose embedding is the mean of its clips' embeddings."""
    videos = list(clips.by_video().values())
    if not videos:
        return clips
    first = [rows[0] for rows in videos]
    middle = [rows[len(rows) // 2] for rows in videos]
    last = [rows[-1] for rows in videos]
    table = clips.table.iloc[first].reset_index(drop=True)
    table["centre"] = clips.table["centre"].to_numpy()[middle]
    table["frame"] = clips.table["frame"].to_numpy()[middle]
    table["end"] = clips.table["end"].to_numpy()[last]
    vectors = np.stack([clips.vectors[rows].mean(axis=0) for rows in videos])
    return replace(clips, table=table, target=clips.target[first], vectors=vectors)
