"""Stores each video's labels, and refuses a data set whose splits share footage."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from endostride.datasets import open_dataset
from endostride.datasets.base import Dataset
from endostride.datasets.crops import chosen_boxes
from endostride.datasets.indexing import classes_of, data_warnings, footage_leaks
from endostride.errors import StudyError, raise_all
from endostride.formats.dataset import DatasetIndex, IndexedVideo, Video
from endostride.formats.frames import FrameStore
from endostride.formats.labels import FrameLabels, read_polyp_labels
from endostride.plan.jobs import IndexJob, StoredVideo
from endostride.progress import Progress
from endostride.stages.launch import Allocation

log = logging.getLogger(__name__)


def run(file: Path, allocation: Allocation) -> None:
    job = IndexJob.read(file)
    dataset = open_dataset(job.source)
    unlabelled = [each.video for each in job.videos if not each.labels.exists()]
    for source, video in {video.label_source: video for video in unlabelled}.items():
        if source and video.label_fingerprint:
            dataset.require_unchanged(video, source, video.label_fingerprint)
    problems = dataset.check_labels([each.video for each in job.videos], job.task, bool(job.crops))
    raise_all(problems)
    stores = [FrameStore(each.store) for each in job.videos]
    videos, progress = [], Progress("videos labelled", len(stores))
    for each, store in zip(job.videos, stores, strict=True):
        try:
            videos.append(_indexed(job, dataset, each, store))
        except StudyError as error:
            problems.append(str(error))
        progress.advance()
    raise_all(problems or footage_leaks(videos, stores))
    classes, unknown = classes_of(videos, dataset.class_order(job.task)) if job.task else ((), 0)
    warnings = [*dataset.warnings, *dataset.audit([each.video for each in job.videos])]
    warnings += data_warnings(videos, stores, polyps=not job.task)
    if unknown:
        warnings.append(f"{unknown:,} stored frames have no '{job.task}', and are not scored.")
    for warning in warnings:
        log.warning(warning)
    DatasetIndex(
        name=job.dataset,
        kind=job.source.kind,
        synthetic=dataset.synthetic,
        credit=dataset.credit,
        videos=tuple(videos),
        warnings=tuple(warnings),
        classes=classes,
    ).write(job.output)


def _labels(job: IndexJob, dataset: Dataset, video: Video, store: FrameStore) -> FrameLabels:
    if job.crops:
        classes = [box.label for box in chosen_boxes(dataset, video, job.crops, job.task)]
        return replace(FrameLabels.unknown(len(store)), classes=classes)
    classes_by_frame = dataset.classes(video, store, job.task) if job.task else None
    return replace(dataset.labels(video, store), classes=classes_by_frame)


def _indexed(job: IndexJob, dataset: Dataset, each: StoredVideo, store: FrameStore) -> IndexedVideo:
    if not each.labels.exists():
        _labels(job, dataset, each.video, store).without(store.gaps).write(each.labels)
    polyp = read_polyp_labels(each.labels)
    return IndexedVideo(
        **each.video.model_dump(include={"name", "patient", "site", "split", "fingerprint"}),
        store=each.store,
        labels=each.labels,
        frames=len(store),
        fps=store.fps,
        gaps=store.gaps,
        labelled_frames=int((~np.isnan(polyp)).sum()),
        polyp_frames=int((polyp == 1).sum()),
        lesions=dataset.lesions(each.video),
    )
