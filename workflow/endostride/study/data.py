"""Plans the jobs that turn a data set into stored frames and labels.

A store is the file of one video's decoded frames. The index is the file that lists the videos with
their splits, stores and labels. A source is a data set with its videos listed. The study's own data
set is split into train, val and test, anew in each fold of a cross-validation. External ones are
only scored. `Names` remembers file names and slow measurements between runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from endostride.config.base import Split
from endostride.datasets.base import Dataset
from endostride.datasets.boxes import chosen_boxes, geometry
from endostride.datasets.folds import SavedFolds
from endostride.datasets.splits import SavedSplit, leaks
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Crops, LabelColumns, Video
from endostride.jobs.identity import digest, picked, slug
from endostride.jobs.names import Names
from endostride.jobs.records import DownloadJob, ExtractJob, IndexJob, Job, StoredVideo, by_store
from endostride.study.patients import doubtful_ids
from endostride.study.recordings import as_read, recording_problems
from endostride.study.source import Source
from endostride.study.stills import stored_stills
from endostride.study.stores import POLYP, stored_video

_SHORT_VIDEOS_TOGETHER = 25
_THREADS_FOR_LONG_VIDEOS = 4


@dataclass
class DataPlan:
    """One data set at one size of frame and in one fold: its videos, and their jobs."""

    sources: Sequence[Source]
    """The study's own data set, then the external ones."""
    request: "DataRequest"
    videos: list[StoredVideo]
    jobs: list[Job]
    index: IndexJob
    problems: list[str]
    split: SavedSplit | SavedFolds | None

    @property
    def size(self) -> int:
        """The side of the stored frames, in pixels."""
        return self.request.size

    @property
    def dataset(self) -> Dataset:
        """The reader of the study's own data set."""
        return self.sources[0].dataset

    def dataset_of(self, video: StoredVideo) -> Dataset:
        """Returns the reader of the data set that a video belongs to."""
        named = (source.dataset for source in self.sources if source.name == video.dataset)
        return next(named, self.dataset)

    @cached_property
    def stores(self) -> dict[str, Path]:
        """Each frame store, by its video's name. A store of still images goes by its own."""
        return {
            first.listed.name if first.row is None else first.store.stem: first.store
            for first, *_ in by_store(self.videos)
        }

    @cached_property
    def external(self) -> tuple[str, ...]:
        """The data sets that have external videos."""
        outside = (stored for stored in self.videos if stored.video.split == "external")
        return tuple(dict.fromkeys(stored.dataset or self.request.name for stored in outside))

    def save(self) -> None:
        """Writes the fingerprints of the sources, and the split if the study drew one."""
        self.sources[0].fingerprints.save()
        if self.split:
            self.split.write(self.sources[0].split_file)


def content_of(store: Path) -> str:
    """Returns the hash in a store's name, which does not depend on what the video is called."""
    return store.stem.rpartition("-")[2]


@dataclass(frozen=True)
class DataRequest:
    """What a study wants of a data set."""

    name: str
    size: int
    labels: LabelColumns = POLYP
    crops: Crops | None = None
    """If given, the boxes are stored in place of whole frames."""
    all_train: bool = False
    """Whether every video is trained on, as those of an unlabelled data set are."""
    marked: bool = False
    """With `all_train`: only the videos whose split is written as pretrain."""
    fold: str = ""
    external: tuple[str, ...] = ()
    """Further data sets, which are only scored."""


def plan_data(
    sources: Sequence[Source], request: DataRequest, names: Names, first_fold: DataPlan | None
) -> DataPlan:
    """Plans the frames and the labels that `request` asks for.

    `sources` are the data set, and the external ones that the request names. Problems are collected
    and not raised, so that the rest can still be checked.
    """
    own, *others = sources
    problems = [problem for source in sources for problem in source.dataset.problems]
    videos = own.scored
    split = None
    if request.all_train:
        videos = _all_in("train", own.only_for_pretraining if request.marked else own.videos)
    else:
        try:
            videos, split = own.in_fold(request.fold)
        except StudyError as error:
            problems = problems or [str(error)]  # Rows that failed may be all that it lacks.

    tested_in = _test_folds(split)
    stored_own = _stored(own, videos, request, names, problems)
    with_folds = [
        planned.model_copy(update={"fold": tested_in.get(planned.video.name, "")})
        for planned in stored_own
    ]
    parts = {own: with_folds}
    for source in others:
        part = _stored(source, _all_in("external", source.scored), request, names, problems)
        parts[source] = [video.model_copy(update={"dataset": source.name}) for video in part]
    stored = [video for part in parts.values() for video in part]
    jobs: list[Job] = []
    downloads: list[DownloadJob] = []
    for source, part in parts.items():
        jobs += _extractions(source, request, part, names)
        downloads += _label_downloads(source.dataset, part)

    if not request.all_train:
        problems += doubtful_ids(sources, own.config.different_people)
    problems += leaks([video.listed for video in stored], own.split_file if split else None)
    if not problems and not any(planned.video.split == "train" for planned in stored):
        problems.append(f"No video of {request.name} is in the train split. Add one, or move one.")
    # The folds share their label files, which the first one writes.
    waits_for = [first_fold.index.output] if first_fold else [job.output for job in downloads]
    index = _index(sources, request, stored, waits_for)
    for source, part in parts.items():
        problems += _unreadable(source.dataset, part, index)
    return DataPlan(sources, request, stored, [*jobs, *downloads, index], index, problems, split)


def _all_in(split: Split, videos: Sequence[Video]) -> list[Video]:
    """Returns copies of the videos that are all in that split."""
    return [video.model_copy(update={"split": split}) for video in videos]


def _test_folds(split: SavedSplit | SavedFolds | None) -> dict[str, str]:
    """Returns the fold that tests each video. A fixed split has none."""
    if not isinstance(split, SavedFolds):
        return {}
    return {
        name: fold
        for fold, places in split.folds.items()
        for name, place in places.items()
        if place.split == "test"
    }


def _stored(
    source: Source, videos: list[Video], request: DataRequest, names: Names, problems: list[str]
) -> list[StoredVideo]:
    """Returns the videos in the order of their names, or stills by store, each with its files.

    What is wrong is added to `problems`.
    """
    if source.dataset.has_stills and not request.crops:
        return stored_stills(source, request.size, request.labels, videos, names)
    videos = as_read(source, videos, names)
    videos = source.for_labels(videos, request.labels, problems)
    if request.crops:
        videos = _with_boxes(source.dataset, videos, request.crops)
    stored = [
        stored_video(source, request.size, request.labels, video, names)
        for video in sorted(videos, key=lambda video: video.name)
    ]
    problems += recording_problems(
        source, request.size, request.labels, request.crops, stored, names
    )
    return stored


def _unreadable(dataset: Dataset, stored: list[StoredVideo], index: IndexJob) -> list[str]:
    """Returns a problem for each video that is needed and gone, and for each faulty label."""
    problems = [
        f"{planned.video.source} is gone, and its frames are not stored with these settings. "
        "Put it back, or take the video out of the study."
        for planned, *_ in by_store(stored)
        if not planned.store.exists() and not dataset.can_read(planned.video.own_source)
    ]
    if not index.output.exists():
        # A mistake in the labels should show now, not after hours of extraction.
        videos = [planned.video for planned in stored]
        try:
            problems += dataset.check_labels(videos, index.class_column, bool(index.crops))
        except StudyError as error:
            problems.append(str(error))
    return problems


def _with_boxes(dataset: Dataset, videos: list[Video], crops: Crops) -> list[Video]:
    """Returns the videos that have boxes to cut out, and warns of the others."""
    boxed = []
    without = []
    for video in videos:
        if boxes := chosen_boxes(dataset, video, crops):
            boxed.append(video.model_copy(update={"pixels": geometry(boxes, crops)}))
        else:
            without.append(video.name)
    if without:
        dataset.warnings.append(f"These videos have no box to cut out: {listed(without)}.")
    return boxed


def _batches(dataset: Dataset, stored: list[StoredVideo], names: Names) -> dict[Path, str]:
    """Groups the short videos into batches, each of which one process will store.

    Returns the name of each such video's batch, by its store.
    """
    short = []
    for planned in stored:
        if planned.row is not None or dataset.download_of(planned.video.source):
            continue
        # It is remembered, so that the batches stay the same when the videos are gone.
        is_short = partial(dataset.is_short, planned.video)
        if names.reading(f"short/{planned.video.fingerprint}", "measured", is_short):
            short.append(planned.store)
    firsts = short[::_SHORT_VIDEOS_TOGETHER]
    return {
        store: firsts[place // _SHORT_VIDEOS_TOGETHER].stem for place, store in enumerate(short)
    }


def _extractions(
    origin: Source, request: DataRequest, stored: list[StoredVideo], names: Names
) -> list[Job]:
    """Returns the job that stores each video's frames, or each pack of still images."""
    config = origin.config
    dataset = origin.dataset
    source = config.datasets[origin.name]
    deleting = getattr(source, "delete_archives", False)
    batches = _batches(dataset, stored, names)
    jobs: list[Job] = []
    for members in by_store(stored):
        planned = members[0]
        download = download_job(dataset, planned)
        jobs.append(
            ExtractJob(
                rule="extract_frames",
                name=planned.store.stem,
                inputs={"archive": [download.output] if download else []},
                batch=batches.get(planned.store),
                threads=1 if dataset.synthetic else _THREADS_FOR_LONG_VIDEOS,
                source=source,
                video=planned.video,
                stills=[image.video for image in members if image.row is not None],
                size=request.size,
                crops=request.crops,
                quality=config.frames.quality,
                delete_source=deleting and dataset.download_of(planned.video.source) is not None,
            )
        )
    return jobs


def download_job(dataset: Dataset, stored: StoredVideo) -> DownloadJob | None:
    """Returns the job that fetches the video's archive, if its store needs one.

    The job is named after the archive, so that stores of several sizes wait for the same job.
    """
    download = dataset.download_of(stored.video.source)
    if not download or stored.store.exists():
        return None
    identity = digest("frames", download=download, path=stored.video.source)
    return DownloadJob(
        rule="download",
        name=f"{slug(stored.video.name)}-{identity}",
        files={stored.video.source: download},
    )


def _label_downloads(dataset: Dataset, stored: list[StoredVideo]) -> list[DownloadJob]:
    """Returns one job that fetches all annotations that are still needed, or none."""
    files = {
        planned.video.label_source: download
        for planned in stored
        if planned.video.label_source and not planned.labels.exists()
        if (download := dataset.download_of(planned.video.label_source))
    }
    name = f"annotations-{digest('labels', files=list(files.values()))}"
    return [DownloadJob(rule="download", name=name, files=files)] if files else []


def _index(
    sources: Sequence[Source],
    request: DataRequest,
    stored: list[StoredVideo],
    waits_for: list[Path],
) -> IndexJob:
    """Returns the job that stores the labels, and lists the videos with their splits."""
    own, *others = sources
    described = [
        (picked(planned.listed, "name", "patient", "site", "split"), planned.labels.name)
        for planned in stored
    ]
    identity = digest(
        "dataset",
        name=request.name,
        videos=described,
        lesions=own.dataset.lesion_fingerprint(),
        folds=[planned.fold for planned in stored] if request.fold else None,
    )
    return IndexJob(
        rule="index_dataset",
        name=f"{slug(request.name)}-{identity}",
        inputs={
            "frames": [first.store for first, *_ in by_store(stored)],
            "annotations": waits_for,
        },
        dataset=request.name,
        source=own.config.datasets[request.name],
        external={other.name: own.config.datasets[other.name] for other in others},
        labels=request.labels,
        crops=request.crops,
        videos=tuple(stored),
    )
