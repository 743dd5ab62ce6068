"""The jobs that turn a data set into stored frames and labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from endostride.datasets.base import Dataset
from endostride.datasets.boxes import chosen_boxes, geometry
from endostride.datasets.folds import SavedFolds
from endostride.datasets.splits import SavedSplit, leaks
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Crops, LabelColumns, Video
from endostride.jobs.identity import digest, picked, slug
from endostride.jobs.names import Names
from endostride.jobs.records import DownloadJob, ExtractJob, IndexJob, Job, StoredVideo
from endostride.study.patients import doubtful_ids
from endostride.study.recordings import as_read, recording_problems
from endostride.study.source import Source
from endostride.study.stores import POLYP, stored_video

_SHORT_VIDEOS_TOGETHER = 10
_THREADS_FOR_LONG_VIDEOS = 4


@dataclass
class DataPlan:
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
        return self.sources[0].dataset

    def dataset_of(self, video: StoredVideo) -> Dataset:
        return next((s.dataset for s in self.sources if s.name == video.dataset), self.dataset)

    def save(self) -> None:
        self.sources[0].fingerprints.save()
        if self.split:
            self.split.write(self.sources[0].split_file)


def content_of(store: Path) -> str:
    """The part of a store's name that does not depend on what the video is called."""
    return store.stem.rpartition("-")[2]


@dataclass(frozen=True)
class DataRequest:
    """What a study wants of a data set."""

    name: str
    size: int
    labels: LabelColumns = POLYP
    crops: Crops | None = None
    all_train: bool = False
    fold: str = ""
    external: tuple[str, ...] = ()


def plan_data(
    sources: Sequence[Source], request: DataRequest, names: Names, first_fold: DataPlan | None
) -> DataPlan:
    """`sources` are the data set, and the external ones that the request names. Problems are
    collected rather than raised, where the rest can still be checked."""
    own, *others = sources
    videos, split = own.videos, None
    problems = [problem for each in sources for problem in each.dataset.problems]
    if request.all_train:
        videos = [video.model_copy(update={"split": "train"}) for video in videos]
    else:
        try:
            videos, split = own.in_fold(request.fold)
        except StudyError as error:
            problems = problems or [str(error)]  # Rows that failed may be all that it lacks.
    folds = split.folds if isinstance(split, SavedFolds) else {}
    fold_of = {
        n: fold for fold, each in folds.items() for n, p in each.items() if p.split == "test"
    }
    stored, jobs, downloads = [], list[Job](), list[DownloadJob]()
    by_source = [(own, videos)] + [
        (each, [video.model_copy(update={"split": "external"}) for video in each.videos])
        for each in others
    ]
    parts = []
    for source, given in by_source:
        given = as_read(source, given, names)
        given = source.for_labels(given, request.labels, problems)
        given = _with_boxes(source.dataset, given, request.crops) if request.crops else given
        part = [
            stored_video(source, request.size, request.labels, video, names).model_copy(
                update={"fold": fold_of.get(video.name, "")}
                if source is own
                else {"dataset": source.name}
            )
            for video in sorted(given, key=lambda video: video.name)
        ]
        problems += recording_problems(
            source, request.size, request.labels, request.crops, part, names
        )
        parts.append((source.dataset, part))
        stored += part
        jobs += _extractions(source, request, part, names)
        downloads += _label_downloads(source.dataset, part)
    if not request.all_train:
        problems += doubtful_ids(sources, own.config.different_people)
    problems += leaks([each.listed for each in stored], own.split_file if split else None)
    if not problems and not any(each.video.split == "train" for each in stored):
        problems.append(f"No video of {request.name} is in the train split. Add one, or move one.")
    # The folds share their label files, which the first one writes.
    waits_for = [job.output for job in ([first_fold.index] if first_fold else downloads)]
    index = _index(sources, request, stored, waits_for)
    for dataset, part in parts:
        problems += [
            f"{each.video.source} is gone, and its frames are not stored with these settings. "
            "Put it back, or take the video out of the study."
            for each in part
            if not each.store.exists() and not dataset.can_read(each.video.own_source)
        ]
        if not index.output.exists():
            # A mistake in the labels should show now, not after hours of extraction.
            try:
                videos = [each.video for each in part]
                problems += dataset.check_labels(videos, index.class_column, bool(request.crops))
            except StudyError as error:
                problems.append(str(error))
    return DataPlan(sources, request, stored, [*jobs, *downloads, index], index, problems, split)


def _with_boxes(dataset: Dataset, videos: list[Video], crops: Crops) -> list[Video]:
    boxed, without = [], []
    for video in videos:
        if boxes := chosen_boxes(dataset, video, crops):
            boxed.append(video.model_copy(update={"pixels": geometry(boxes, crops)}))
        else:
            without.append(video.name)
    if without:
        dataset.warnings.append(f"These videos have no box to cut out: {listed(without)}.")
    return boxed


def _batches(dataset: Dataset, stored: list[StoredVideo], names: Names) -> dict[Path, str]:
    """Returns, by store, the batch of each video that takes only seconds to store."""
    short = []
    for each in stored:
        if dataset.download_of(each.video.source):
            continue
        # It is remembered, so that the batches stay the same when the videos are gone.
        is_short = partial(dataset.is_short, each.video)
        if names.reading(f"short/{each.video.fingerprint}", "measured", is_short):
            short.append(each.store)
    firsts = short[::_SHORT_VIDEOS_TOGETHER]
    return {store: firsts[n // _SHORT_VIDEOS_TOGETHER].stem for n, store in enumerate(short)}


def _extractions(
    origin: Source, request: DataRequest, stored: list[StoredVideo], names: Names
) -> list[Job]:
    """Returns the job that stores each video's frames."""
    config = origin.config
    dataset = origin.dataset
    source = config.datasets[origin.name]
    deleting = getattr(source, "delete_archives", False)
    batches = _batches(dataset, stored, names)
    jobs: list[Job] = []
    for each in stored:
        download = download_job(dataset, each)
        jobs.append(
            ExtractJob(
                rule="extract_frames",
                name=each.store.stem,
                inputs={"archive": [download.output] if download else []},
                batch=batches.get(each.store),
                threads=1 if dataset.synthetic else _THREADS_FOR_LONG_VIDEOS,
                source=source,
                video=each.video,
                size=request.size,
                crops=request.crops,
                quality=config.frames.quality,
                delete_source=deleting and dataset.download_of(each.video.source) is not None,
            )
        )
    return jobs


def download_job(dataset: Dataset, stored: StoredVideo) -> DownloadJob | None:
    """Returns the job that fetches the video's archive, if its store needs one. The job is named
    after the archive, so that stores of several sizes wait for the same job."""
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
    files = {
        each.video.label_source: download
        for each in stored
        if each.video.label_source and not each.labels.exists()
        if (download := dataset.download_of(each.video.label_source))
    }
    name = f"annotations-{digest('labels', files=list(files.values()))}"
    return [DownloadJob(rule="download", name=name, files=files)] if files else []


def _index(
    sources: Sequence[Source],
    request: DataRequest,
    stored: list[StoredVideo],
    waits_for: list[Path],
) -> IndexJob:
    own, *others = sources
    described = [
        (picked(each.listed, "name", "patient", "site", "split"), each.labels.name)
        for each in stored
    ]
    identity = digest(
        "dataset",
        name=request.name,
        videos=described,
        lesions=own.dataset.lesion_fingerprint(),
        folds=[each.fold for each in stored] if request.fold else None,
    )
    return IndexJob(
        rule="index_dataset",
        name=f"{slug(request.name)}-{identity}",
        inputs={"frames": [each.store for each in stored], "annotations": waits_for},
        dataset=request.name,
        source=own.config.datasets[request.name],
        external={each.name: own.config.datasets[each.name] for each in others},
        labels=request.labels,
        crops=request.crops,
        videos=tuple(stored),
    )
