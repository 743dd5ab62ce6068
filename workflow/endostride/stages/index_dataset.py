"""Stores each video's labels, and refuses a data set whose splits share footage.

The job's output is an index: the data set's videos, each with its split, its frame store and its
file of labels. Besides the main data set, there may be external ones, which are only scored.
"""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from endostride.datasets import open_dataset
from endostride.datasets.base import Dataset
from endostride.datasets.boxes import chosen_boxes
from endostride.datasets.indexing import classes_of, data_warnings
from endostride.errors import DamagedFile, StudyError, raise_all
from endostride.formats.dataset import DatasetIndex, IndexedVideo, Video
from endostride.formats.frames import FrameStore
from endostride.formats.labels import Flag, read_classes, read_flags, write_labels
from endostride.formats.sheets import as_flag
from endostride.jobs.footage import footage_leaks
from endostride.jobs.records import IndexJob, OutsideTraining, StoredVideo
from endostride.progress import Progress
from endostride.stages.launch import Allocation
from endostride.tasks.reading import as_class

log = logging.getLogger(__name__)


_MAIN = ""
"""Stands for the main data set, where external ones go by their names."""


def run(file: Path, allocation: Allocation) -> None:
    """Writes the index of the job in `file`, and any file of labels that is missing."""
    job = IndexJob.read(file)
    if job.outside:
        _clear_held_out(job, job.outside)
        return
    datasets = {_MAIN: open_dataset(job.source)}
    datasets |= {name: open_dataset(options) for name, options in job.external.items()}
    _check_label_sources(job, datasets)
    stores = [FrameStore(video.store) for video in job.videos]
    videos = _label_videos(job, datasets, stores)
    raise_all(footage_leaks(job, stores))
    _describe(job, datasets, videos, stores).write(job.output)


def _videos_of(job: IndexJob, dataset: str) -> list[Video]:
    return [stored.video for stored in job.videos if stored.dataset == dataset]


def _check_label_sources(job: IndexJob, datasets: Mapping[str, Dataset]) -> None:
    """Raises a StudyError if labels are faulty, or have changed since the job was planned."""
    # Many videos may share one source, which is checked once.
    still_to_read = {
        (stored.dataset, stored.video.label_source): stored.video
        for stored in job.videos
        if not stored.labels.exists()
    }
    for (name, source), video in still_to_read.items():
        if source and video.label_fingerprint:
            datasets[name].require_unchanged(video, source, video.label_fingerprint)
    problems: list[str] = []
    for name, dataset in datasets.items():
        problems += dataset.check_labels(_videos_of(job, name), job.class_column, bool(job.crops))
    raise_all(problems)


def _label_videos(
    job: IndexJob, datasets: Mapping[str, Dataset], stores: Sequence[FrameStore]
) -> list[IndexedVideo]:
    """Stores the missing labels, and returns the videos. Raises all their problems together."""
    videos = []
    problems = []
    progress = Progress("videos labelled", len(stores))
    for stored, store in zip(job.videos, stores, strict=True):
        dataset = datasets[stored.dataset]
        try:
            if not stored.labels.exists():
                _store_labels(job, dataset, stored, store)
            videos.append(_indexed(job, dataset, stored, store))
        except DamagedFile:
            raise  # So that it is set aside, and the next run makes it anew.
        except StudyError as error:
            problems.append(str(error))
        progress.advance()
    raise_all(problems)
    return videos


def _describe(
    job: IndexJob,
    datasets: Mapping[str, Dataset],
    videos: list[IndexedVideo],
    stores: list[FrameStore],
) -> DatasetIndex:
    """Returns the index of `videos`, with their classes and warnings. It also logs the warnings."""
    main = datasets[_MAIN]
    wanted = job.labels
    caveats = main.audit(_videos_of(job, _MAIN))
    warnings = [*main.warnings, *caveats]
    unlisted_is_negative = all(
        getattr(dataset.options, "unlisted", None) == "negative" for dataset in datasets.values()
    )
    warnings += data_warnings(videos, stores, wanted.flags, unlisted_is_negative)
    classes = wanted.order
    if wanted.classes:
        classes, unknown = classes_of(videos, wanted.order or main.class_order(wanted.classes))
        if unknown:
            warnings.append(
                f"{unknown:,} stored frames have no '{wanted.classes}', and are not scored. Label "
                "them if they should be."
            )
    for warning in warnings:
        log.warning(warning)
    credits = dict.fromkeys(dataset.credit for dataset in datasets.values())
    return DatasetIndex(
        name=job.dataset,
        kind=job.source.kind,
        synthetic=any(dataset.synthetic for dataset in datasets.values()),
        credit=" ".join(credits).strip(),
        videos=tuple(videos),
        warnings=tuple(warnings),
        caveats=tuple(caveats),
        classes=classes,
    )


def _clear_held_out(job: IndexJob, outside: OutsideTraining) -> None:
    """Writes an index of the held-out videos, unless an encoder has learned from their footage."""
    raise_all(footage_leaks(job, [FrameStore(video.store) for video in job.videos]))
    index = DatasetIndex.read(outside.index)
    by_name = {video.name: video for video in index.videos}
    cleared = tuple(by_name[video.listed.name] for video in job.videos)
    index.model_copy(update={"videos": cleared}).write(job.output)


def _store_labels(job: IndexJob, dataset: Dataset, stored: StoredVideo, store: FrameStore) -> None:
    """Writes one video's labels, with a row for each stored frame."""
    wanted = job.labels
    frames = len(store)
    flags = {}
    for column in wanted.flags:
        if wanted.of_video:
            flags[column] = Flag.unknown(frames)
            flags[column].values[:] = as_flag(stored.cells.get(column, ""))
        else:
            flags[column] = dataset.flag(stored.video, store, column)
    classes = None
    if wanted.classes:
        column = wanted.classes
        cells: list[str | None]
        if wanted.of_video:
            cells = [stored.cells.get(column)] * frames
        elif job.crops:
            cells = [box.label for box in chosen_boxes(dataset, stored.video, job.crops, column)]
        else:
            cells = dataset.classes(stored.video, store, column)
        names = {cell: as_class(cell or "", wanted.order) for cell in set(cells)}
        classes = [names[cell] for cell in cells]
    write_labels(stored.labels, frames, flags, classes, store.gaps)


def _indexed(
    job: IndexJob, dataset: Dataset, stored: StoredVideo, store: FrameStore
) -> IndexedVideo:
    """Returns one video as the index lists it, with its labelled and positive frames counted."""
    if job.labels.classes:
        labelled = sum(1 for name in read_classes(stored.labels) if name)
        positive = 0
    else:
        flags = read_flags(stored.labels, job.labels.flags)
        labelled = (~np.isnan(flags)).all(axis=1).sum()
        positive = (flags == 1).any(axis=1).sum()
    return IndexedVideo(
        **stored.listed.model_dump(include={"name", "patient", "site", "split", "fingerprint"}),
        fold=stored.fold,
        dataset=stored.dataset,
        store=stored.store,
        labels=stored.labels,
        frames=len(store),
        fps=store.fps,
        gaps=store.gaps,
        labelled_frames=int(labelled),
        positive_frames=int(positive),
        lesions=dataset.lesions(stored.video),
    )
