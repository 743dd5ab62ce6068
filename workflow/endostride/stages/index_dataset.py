"""Stores each video's labels, and refuses a data set whose splits share footage.

The job's output is an index: the data set's videos, each with its split, its frame store and its
file of labels. Besides the main data set, there may be external ones, which are only scored.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from endostride.datasets import open_dataset
from endostride.datasets.base import Dataset
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.indexing import classes_of, data_warnings
from endostride.errors import DamagedFile, StudyError, listed, raise_all
from endostride.formats.dataset import DatasetIndex, IndexedVideo, Video
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_classes, read_flags
from endostride.jobs import paths
from endostride.jobs.copies import copies_across_splits
from endostride.jobs.footage import footage_leaks
from endostride.jobs.records import IndexJob, OutsideTraining, StoredVideo, by_store
from endostride.progress import Progress
from endostride.stages.labelling import store_labels
from endostride.stages.launch import Allocation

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
    videos = _without_copies(job, _label_videos(job, datasets))
    raise_all(footage_leaks(job))
    _describe(job, datasets, videos).write(job.output)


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
    problems = _edited_markings(job, datasets)
    for name, dataset in datasets.items():
        problems += dataset.check_labels(_videos_of(job, name), job.class_column, bool(job.crops))
    raise_all(problems)


def _edited_markings(job: IndexJob, datasets: Mapping[str, Dataset]) -> list[str]:
    """Returns a problem if boxes or outlines would be stored under the name of earlier ones."""
    if not job.labels.regions:
        return []
    fingerprints = Fingerprints(paths.SOURCES)
    edited = [
        stored.video.name
        for members in by_store(job.videos)
        if not members[0].labels.exists()
        for stored in members
        if datasets[stored.dataset].markings_fingerprint(stored.video, fingerprints)
        != stored.markings
    ]
    if not edited:
        return []
    return [f"The labels of {listed(edited)} have changed since this run began. Start it again."]


def _label_videos(job: IndexJob, datasets: Mapping[str, Dataset]) -> list[IndexedVideo]:
    """Stores the missing labels, and returns the videos. Raises all their problems together."""
    videos: list[IndexedVideo] = []
    problems = []
    progress = Progress("videos labelled", len(job.videos))
    for members in by_store(job.videos):
        dataset = datasets[members[0].dataset]
        store = FrameStore(members[0].store)
        try:
            if not members[0].labels.exists():
                store_labels(job, dataset, members, store)
            videos += _indexed(job, dataset, members, store)
        except DamagedFile:
            raise  # So that it is set aside, and the next run makes it anew.
        except StudyError as error:
            problems.append(str(error))
        progress.advance(len(members))
    raise_all(problems)
    return videos


def _without_copies(job: IndexJob, videos: list[IndexedVideo]) -> list[IndexedVideo]:
    """Marks each held-out still image that is a copy of an earlier one, to leave it unscored."""
    originals = copies_across_splits([stored for stored in job.videos if stored.row is not None])
    unscored = {"labelled_frames": 0, "positive_frames": 0, "gaps": ((0, 1),)}
    return [
        video.model_copy(update={"copy_of": originals[video.name], **unscored})
        if video.name in originals
        else video
        for video in videos
    ]


def _about_copies(videos: Sequence[IndexedVideo]) -> list[str]:
    """Returns caveats about the tested still images that are not scored for being copies."""

    def copies_in(split: str) -> list[str]:
        copies = (video for video in videos if video.copy_of and video.split == split)
        return [f"{video.name} (as {video.copy_of})" for video in copies]

    caveats = []
    if tested := copies_in("test"):
        # An index is of one fold, so its count would not be that of the table.
        count = "some" if any(video.fold for video in videos) else f"{len(tested):,}"
        caveats.append(
            f"The split leaks, so {count} of its test images, which are copies or near copies "
            f"of images in train or val, are not scored: {listed(tested, 4)}."
        )
    if external := copies_in("external"):
        caveats.append(
            f"Of the external images, {len(external):,} are not scored, since they are copies or "
            f"near copies of images in train or val: {listed(external, 4)}."
        )
    return caveats


def _describe(
    job: IndexJob, datasets: Mapping[str, Dataset], videos: list[IndexedVideo]
) -> DatasetIndex:
    """Returns the index of `videos`, with their classes and warnings. It also logs the warnings."""
    main = datasets[_MAIN]
    wanted = job.labels
    caveats = [*main.audit(_videos_of(job, _MAIN)), *_about_copies(videos)]
    warnings = [*main.warnings, *caveats]
    unlisted_is_negative = all(
        getattr(dataset.options, "unlisted", None) == "negative" for dataset in datasets.values()
    )
    warnings += data_warnings(videos, wanted, unlisted_is_negative)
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
    raise_all(footage_leaks(job))
    index = DatasetIndex.read(outside.index)
    by_name = {video.name: video for video in index.videos}
    cleared = tuple(by_name[video.listed.name] for video in job.videos)
    index.model_copy(update={"videos": cleared}).write(job.output)


def _indexed(
    job: IndexJob, dataset: Dataset, members: Sequence[StoredVideo], store: FrameStore
) -> Iterator[IndexedVideo]:
    """Yields a store's video or stills as the index lists them, with their labels counted."""
    if job.labels.classes:
        is_labelled = np.array([bool(name) for name in read_classes(members[0].labels)])
        is_positive = np.zeros_like(is_labelled)
    else:
        values = read_flags(members[0].labels, job.labels.columns)
        is_labelled = (~np.isnan(values)).all(axis=1)
        is_positive = (values == 1).any(axis=1) & bool(job.labels.flags)
    for stored in members:
        video = stored.listed
        rows = slice(None) if stored.row is None else slice(stored.row, stored.row + 1)
        yield IndexedVideo(
            name=video.name,
            patient=video.patient,
            site=video.site,
            split=video.split,
            fingerprint=video.fingerprint,
            fold=stored.fold,
            dataset=stored.dataset,
            store=stored.store,
            labels=stored.labels,
            row=stored.row,
            frames=len(is_labelled[rows]),
            fps=store.fps,
            gaps=store.gaps,
            labelled_frames=int(is_labelled[rows].sum()),
            positive_frames=int(is_positive[rows].sum()),
            lesions=dataset.lesions(stored.video),
        )
