"""Gives a study's videos as its last run listed them, and as its sheets list them now.

A sheet is the user's table of videos. An index is the file in which a run lists a data set's
videos; a study has one for each size of frame and each fold. External data sets are only scored. A
plug-in is a kind of data set that runs the user's own code.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from endostride.config.parts import dataset_named, is_plugin
from endostride.config.schema import Config
from endostride.config.sources import KindOptions
from endostride.datasets import open_dataset
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.images import Images, ImagesOptions
from endostride.datasets.sheet import SheetDataset
from endostride.datasets.sheet_options import SheetOptions
from endostride.errors import StudyError
from endostride.formats.dataset import Video
from endostride.jobs import paths
from endostride.jobs.records import IndexJob
from endostride.running.plans import build_plan
from endostride.study.record import StudyRecord


class Listing(NamedTuple):
    """The videos of one data set."""

    options: KindOptions
    videos: Sequence[Video]
    is_main: bool
    """Whether the study is about this data set, so that a new video is treated as its are."""
    problems: Sequence[str] = ()
    """Why videos may be missing."""


def index_job(study: StudyRecord, index: Path) -> IndexJob:
    """Returns what the last run was told about the data of one of the study's indices."""
    try:
        return IndexJob.read(paths.job_file("index_dataset", index.stem))
    except StudyError:  # It is lost, or in a version that does not list the videos.
        jobs = [data.index for data in build_plan(study.config, study.rule).data]
        return next((job for job in jobs if job.output == index), jobs[0])


def stored_listings(study: StudyRecord) -> list[Listing]:
    """Returns each data set's videos, as the study's last run listed them."""
    listings = []
    for index in study.indices:
        job = index_job(study, index)
        own = [stored.video for stored in job.videos if not stored.dataset]
        listings.append(Listing(job.source, own, job.dataset == study.config.dataset))
        for name, options in job.external.items():
            videos = [stored.video for stored in job.videos if stored.dataset == name]
            listings.append(Listing(options, videos, False))
    return listings


def present_listings(present: Config | None, stored: Config) -> list[Listing]:
    """Reads the sheets that the `present` settings name, and any other that the `stored` ones do.

    The public data sets have no sheet, and are left out.
    """
    datasets = []
    if present:
        datasets = [
            (options, name == present.dataset) for name, options in present.datasets.items()
        ]
    named = {listed_in(options) for options, _ in datasets}
    for name, options in stored.datasets.items():
        # A plug-in has no such place, and must not run on the word of a stored file.
        if (place := listed_in(options)) and place not in named:
            datasets.append((options, name == stored.dataset))
    return [
        _listing(options, is_main)
        for options, is_main in datasets
        if issubclass(dataset_named(options.kind), SheetDataset | Images)
    ]


def listed_in(options: KindOptions) -> Path | None:
    """Returns the sheet of a data set's videos, or the folder of its still images."""
    if isinstance(options, ImagesOptions):
        return options.root
    return options.videos if isinstance(options, SheetOptions) else None


def _listing(options: KindOptions, is_main: bool) -> Listing:
    """Reads one data set's videos from its sheet. An error becomes one of its `problems`."""
    place = listed_in(options)
    if place and not is_plugin(options.kind) and not place.exists():
        return Listing(options, (), is_main)  # The results were copied without the data.
    try:
        dataset = open_dataset(options)
        videos = dataset.videos(Fingerprints(paths.SOURCES, samples_only=True))
    except StudyError as error:
        return Listing(options, (), is_main, [str(error)])
    return Listing(options, videos, is_main, dataset.problems)
