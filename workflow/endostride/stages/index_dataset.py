"""Stores each video's labels, and refuses a data set whose splits share footage."""

import logging
from pathlib import Path

import numpy as np

from endostride.datasets import open_dataset
from endostride.datasets.base import Dataset
from endostride.datasets.boxes import chosen_boxes
from endostride.datasets.indexing import classes_of, data_warnings
from endostride.errors import DamagedFile, StudyError, raise_all
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.labels import Flag, read_classes, read_flags, write_labels
from endostride.formats.sheets import as_flag
from endostride.jobs.footage import footage_leaks
from endostride.jobs.records import IndexJob, OutsideTraining, StoredVideo
from endostride.progress import Progress
from endostride.stages.launch import Allocation
from endostride.tasks.reading import as_class

log = logging.getLogger(__name__)


def run(file: Path, allocation: Allocation) -> None:
    job = IndexJob.read(file)
    if job.outside:
        _clear_held_out(job, job.outside)
        return
    dataset, wanted, problems = open_dataset(job.source), job.labels, list[str]()
    datasets = {"": dataset} | {name: open_dataset(each) for name, each in job.external.items()}
    listed = {name: [e.video for e in job.videos if e.dataset == name] for name in datasets}
    unlabelled = {(e.dataset, e.video.label_source): e for e in job.videos if not e.labels.exists()}
    for (name, source), each in unlabelled.items():
        if source and each.video.label_fingerprint:
            datasets[name].require_unchanged(each.video, source, each.video.label_fingerprint)
    for name, given in listed.items():
        problems += datasets[name].check_labels(given, job.class_column, bool(job.crops))
    raise_all(problems)
    stores = [FrameStore(each.store) for each in job.videos]
    videos, progress = [], Progress("videos labelled", len(stores))
    for each, store in zip(job.videos, stores, strict=True):
        try:
            if not each.labels.exists():
                _store_labels(job, datasets[each.dataset], each, store)
            videos.append(_indexed(job, datasets[each.dataset], each, store))
        except DamagedFile:
            raise  # So that it is set aside, and the next run makes it anew.
        except StudyError as error:
            problems.append(str(error))
        progress.advance()
    raise_all(problems or footage_leaks(job, stores))
    caveats, classes = dataset.audit(listed[""]), wanted.order
    warnings = [*dataset.warnings, *caveats]
    unlisted = [getattr(each.options, "unlisted", None) for each in datasets.values()]
    warnings += data_warnings(videos, stores, wanted.flags, set(unlisted) == {"negative"})
    if wanted.classes:
        classes, unknown = classes_of(videos, classes or dataset.class_order(wanted.classes))
        if unknown:
            warnings.append(
                f"{unknown:,} stored frames have no '{wanted.classes}', and are not scored. Label "
                "them if they should be."
            )
    for warning in warnings:
        log.warning(warning)
    DatasetIndex(
        name=job.dataset,
        kind=job.source.kind,
        synthetic=any(each.synthetic for each in datasets.values()),
        credit=" ".join(dict.fromkeys(each.credit for each in datasets.values())).strip(),
        videos=tuple(videos),
        warnings=tuple(warnings),
        caveats=tuple(caveats),
        classes=classes,
    ).write(job.output)


def _clear_held_out(job: IndexJob, outside: OutsideTraining) -> None:
    raise_all(footage_leaks(job, [FrameStore(each.store) for each in job.videos]))
    index = DatasetIndex.read(outside.index)
    by_name = {video.name: video for video in index.videos}
    cleared = tuple(by_name[each.listed.name] for each in job.videos)
    index.model_copy(update={"videos": cleared}).write(job.output)


def _store_labels(job: IndexJob, dataset: Dataset, each: StoredVideo, store: FrameStore) -> None:
    wanted, frames, flags, classes = job.labels, len(store), {}, None
    for column in wanted.flags:
        if wanted.of_video:
            flags[column] = Flag.unknown(frames)
            flags[column].values[:] = as_flag(each.cells.get(column, ""))
        else:
            flags[column] = dataset.flag(each.video, store, column)
    if column := wanted.classes or "":
        cells: list[str | None]
        if wanted.of_video:
            cells = [each.cells.get(column)] * frames
        elif job.crops:
            cells = [box.label for box in chosen_boxes(dataset, each.video, job.crops, column)]
        else:
            cells = dataset.classes(each.video, store, column)
        names = {cell: as_class(cell or "", wanted.order) for cell in set(cells)}
        classes = [names[cell] for cell in cells]
    write_labels(each.labels, frames, flags, classes, store.gaps)


def _indexed(job: IndexJob, dataset: Dataset, each: StoredVideo, store: FrameStore) -> IndexedVideo:
    if job.labels.classes:
        labelled, positive = len(list(filter(None, read_classes(each.labels)))), 0
    else:
        flags = read_flags(each.labels, job.labels.flags)
        labelled, positive = (~np.isnan(flags)).all(axis=1).sum(), (flags == 1).any(axis=1).sum()
    return IndexedVideo(
        **each.listed.model_dump(include={"name", "patient", "site", "split", "fingerprint"}),
        fold=each.fold,
        dataset=each.dataset,
        store=each.store,
        labels=each.labels,
        frames=len(store),
        fps=store.fps,
        gaps=store.gaps,
        labelled_frames=int(labelled),
        positive_frames=int(positive),
        lesions=dataset.lesions(each.video),
    )
