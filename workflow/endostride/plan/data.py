"""The jobs that turn a data set into stored frames and labels."""

from dataclasses import dataclass
from pathlib import Path

from endostride.config.msn import Crops
from endostride.config.schema import Config
from endostride.config.sources import RealColonOptions
from endostride.datasets import open_dataset
from endostride.datasets.base import Dataset
from endostride.datasets.crops import chosen_boxes, geometry
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.splits import SavedSplit, assign_splits, leaks
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Video
from endostride.plan import paths
from endostride.plan.identity import digest, slug
from endostride.plan.jobs import DownloadJob, ExtractJob, IndexJob, Job, StoredVideo

_THREADS_FOR_LONG_VIDEOS = 4


@dataclass
class DataPlan:
    dataset: Dataset
    videos: list[StoredVideo]
    jobs: list[Job]
    index: IndexJob
    problems: list[str]
    fingerprints: Fingerprints
    split: SavedSplit | None

    def save(self) -> None:
        self.fingerprints.save()
        if self.split:
            self.split.write(split_file(self.index.dataset))


def split_file(dataset: str) -> Path:
    return Path(paths.SPLITS.format(name=slug(dataset)))


def content_of(store: Path) -> str:
    """The part of a store's name that does not depend on what the video is called."""
    return store.stem.rpartition("-")[2]


@dataclass(frozen=True)
class DataRequest:
    """What a study wants of a data set."""

    name: str
    size: int
    task: str | None = None
    """A multi-class label to store beside the polyp labels."""
    crops: Crops | None = None
    all_train: bool = False


def plan_data(config: Config, request: DataRequest) -> DataPlan:
    """Problems are collected rather than raised, where the rest can still be checked."""
    dataset, fingerprints = open_dataset(config.datasets[request.name]), Fingerprints(paths.SOURCES)
    videos, split = dataset.videos(fingerprints), None
    problems = list(dataset.problems)
    if request.all_train:
        videos = [video.model_copy(update={"split": "train"}) for video in videos]
    if any(video.split is None for video in videos):
        try:
            split = assign_splits(videos, dataset.has_polyp, config.split, split_file(request.name))
            videos = [v.model_copy(update={"split": split.videos[v.name].split}) for v in videos]
        except StudyError as error:
            problems = problems or [str(error)]  # Rows that failed may be all that it lacks.
    problems += leaks(videos)
    if request.crops:
        videos = _with_boxes(dataset, videos, request.crops)
    if not problems and not any(video.split == "train" for video in videos):
        problems.append(f"No video of {request.name} is in the train split. Add one, or move one.")

    stored = [_stored(config, request, v) for v in sorted(videos, key=lambda video: video.name)]
    problems += [
        f"{each.video.source} is gone, and its frames are not stored with these settings. "
        "Put it back, or take the video out of the study."
        for each in stored
        if not each.store.exists() and not dataset.can_read(each.video.source)
    ]
    label_downloads = _label_downloads(dataset, stored)
    index = _index(config, request, dataset, stored, tuple(job.output for job in label_downloads))
    if not index.output.exists():
        # A mistake in the labels should show now, not after hours of extraction.
        try:
            problems += dataset.check_labels(videos, request.task)
        except StudyError as error:
            problems.append(str(error))
    jobs = [*_extractions(config, request, dataset, stored), *label_downloads, index]
    return DataPlan(dataset, stored, jobs, index, problems, fingerprints, split)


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


def _stored(config: Config, request: DataRequest, video: Video) -> StoredVideo:
    frames = digest(
        "frames",
        source=video.fingerprint,
        fps=video.fps,
        picture=video.picture,
        pixels=video.pixels,
        size=config.frames.size or request.size,
        quality=config.frames.quality,
    )
    labels = digest(
        "labels",
        frames=frames,
        video=video.name,
        source=video.label_fingerprint,
        unlisted=getattr(config.datasets[request.name], "unlisted", None),
        task=request.task,
    )
    return StoredVideo(
        video=video,
        store=Path(paths.OUTPUT["extract_frames"].format(name=f"{slug(video.name)}-{frames}")),
        labels=Path(paths.LABELS.format(name=f"{slug(video.name)}-{labels}")),
    )


def _extractions(
    config: Config, request: DataRequest, dataset: Dataset, stored: list[StoredVideo]
) -> list[Job]:
    source = config.datasets[request.name]
    held = source.archives_on_disk if isinstance(source, RealColonOptions) else 0
    deleting = isinstance(source, RealColonOptions) and source.delete_archives
    jobs: list[Job] = []
    downloading: list[Path] = []
    for each in stored:
        download, waits_for = dataset.download_of(each.video.source), []
        if download and not each.store.exists():
            # Waiting for an earlier video's frames is what bounds the archives on the disk.
            earlier = downloading[-held:][:1] if deleting and len(downloading) >= held else []
            files = {each.video.source: download}
            jobs.append(
                DownloadJob(
                    rule="download", name=each.store.stem, files=files, after=tuple(earlier)
                )
            )
            downloading.append(each.store)
            waits_for.append(jobs[-1].output)
        jobs.append(
            ExtractJob(
                rule="extract_frames",
                name=each.store.stem,
                after=tuple(waits_for),
                threads=1 if dataset.synthetic else _THREADS_FOR_LONG_VIDEOS,
                source=source,
                video=each.video,
                size=config.frames.size or request.size,
                crops=request.crops,
                quality=config.frames.quality,
                delete_source=deleting and download is not None,
            )
        )
    return jobs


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
    config: Config,
    request: DataRequest,
    dataset: Dataset,
    stored: list[StoredVideo],
    after: tuple[Path, ...],
) -> IndexJob:
    described = [
        (each.video.model_dump(include={"name", "patient", "site", "split"}), each.labels.name)
        for each in stored
    ]
    identity = digest(
        "dataset", name=request.name, videos=described, lesions=dataset.lesion_fingerprint()
    )
    return IndexJob(
        rule="index_dataset",
        name=f"{slug(request.name)}-{identity}",
        needs=tuple(each.store for each in stored),
        after=after,
        dataset=request.name,
        source=config.datasets[request.name],
        task=request.task,
        crops=request.crops,
        videos=tuple(stored),
    )
