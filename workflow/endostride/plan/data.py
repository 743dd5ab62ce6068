"""The jobs that turn a data set into stored frames and labels."""

from dataclasses import dataclass
from pathlib import Path

from endostride.config.load import load_config
from endostride.config.msn import Crops, TaskSettings
from endostride.config.schema import Config
from endostride.config.sources import RealColonOptions
from endostride.datasets import open_dataset
from endostride.datasets.base import Dataset
from endostride.datasets.crops import chosen_boxes, geometry
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.splits import SavedSplit, assign_splits, leaks
from endostride.errors import DamagedFile, StudyError, listed
from endostride.formats.dataset import Video
from endostride.plan import paths
from endostride.plan.identity import digest, picked, slug
from endostride.plan.jobs import DownloadJob, ExtractJob, IndexJob, Job, StoredVideo
from endostride.plan.names import Names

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


def unlabelled_request(
    config: Config, task: TaskSettings | None, crops: Crops | None
) -> DataRequest | None:
    """For the further data that MSN may be pre-trained on, if the task names any."""
    if not (task and task.unlabelled):
        return None
    return DataRequest(task.unlabelled, config.msn.size, crops=crops, all_train=True)


class Planning:
    """What the parts of one plan share."""

    def __init__(self, config: Config, names: Names) -> None:
        self.config, self.names = config, names
        self._data: dict[DataRequest, DataPlan] = {}

    def data(self, request: DataRequest) -> DataPlan:
        if request not in self._data:
            self._data[request] = _plan_data(self.config, request, self.names)
        return self._data[request]

    @property
    def stride_data(self) -> DataPlan:
        return self.data(DataRequest(self.config.dataset, self.config.clip.size))

    @property
    def data_plans(self) -> list[DataPlan]:
        return list(self._data.values())

    @property
    def warnings(self) -> tuple[str, ...]:
        found = [warning for each in self.data_plans for warning in each.dataset.warnings]
        chosen = self.config.split != load_config({}).split
        if chosen and not any(each.split for each in self.data_plans):
            found.append("split has no effect here, since the data come with a split of their own.")
        return tuple(dict.fromkeys(found))

    @property
    def splits_by_settings(self) -> bool:
        splits = [each.split for each in self.data_plans if each.split]
        return bool(splits) and all(split.follows_settings for split in splits)


def _plan_data(config: Config, request: DataRequest, names: Names) -> DataPlan:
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
    if split and not split.follows_settings:
        dataset.warnings.append(
            f"The split in {split_file(request.name)} is used as it was saved. It is not the one "
            "that the settings under split give now, since they or the patients have changed. "
            "To split afresh, delete that file; the encoders are then trained again."
        )
    problems += leaks(videos, split_file(request.name) if split else None)
    if request.crops:
        videos = _with_boxes(dataset, videos, request.crops)
    if not problems and not any(video.split == "train" for video in videos):
        problems.append(f"No video of {request.name} is in the train split. Add one, or move one.")

    videos.sort(key=lambda video: video.name)
    stored = [_stored(config, request, dataset, video, names) for video in videos]
    problems += [
        f"{each.video.source} is gone, and its frames are not stored with these settings. "
        "Put it back, or take the video out of the study."
        for each in stored
        if not each.store.exists() and not dataset.can_read(each.video.own_source)
    ]
    label_downloads = _label_downloads(dataset, stored)
    index = _index(config, request, dataset, stored, tuple(job.output for job in label_downloads))
    if not index.output.exists():
        # A mistake in the labels should show now, not after hours of extraction.
        try:
            problems += dataset.check_labels(videos, request.task, of_boxes=bool(request.crops))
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


def _stored(
    config: Config, request: DataRequest, dataset: Dataset, video: Video, names: Names
) -> StoredVideo:
    facts = {
        "source": video.fingerprint,
        **picked(video, "fps", "picture", "pixels"),
        "size": config.frames.size or request.size,
        "quality": config.frames.quality,
    }
    frames = digest("frames", **facts)
    if not names.owns(frames, dataset.reader, lambda: _misread(dataset, video, names, frames)):
        frames = digest("frames", **facts, reader=dataset.reader)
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
        store=names.store(slug(video.name), frames),
        labels=Path(paths.LABELS.format(name=f"{slug(video.name)}-{labels}")),
    )


def _misread(dataset: Dataset, video: Video, names: Names, content: str) -> str | None:
    """The first release did not note who had read a store, but its frame numbers tell."""
    path = names.store(slug(video.name), content)
    if video.pixels or video.picture or video.fps or not path.exists():
        return None  # No two readers ever gave one name to these.
    from endostride.formats.frames import FrameStore

    try:
        numbers = FrameStore(path).numbers
    except DamagedFile:
        return None
    if len(numbers) < 2 or (step := numbers[1] - numbers[0]) == dataset.frame_step:
        return None
    return (
        f"{path} holds one frame in {step} of {video.source}, and this data set takes one in "
        f"{dataset.frame_step}. It is extracted again, and what rests on it is redone."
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
                    rule="download", name=each.store.stem, files=files, inputs={"turn": earlier}
                )
            )
            downloading.append(each.store)
            waits_for.append(jobs[-1].output)
        jobs.append(
            ExtractJob(
                rule="extract_frames",
                name=each.store.stem,
                inputs={"archive": waits_for},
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
    downloads: tuple[Path, ...],
) -> IndexJob:
    described = [
        (picked(each.video, "name", "patient", "site", "split"), each.labels.name)
        for each in stored
    ]
    identity = digest(
        "dataset", name=request.name, videos=described, lesions=dataset.lesion_fingerprint()
    )
    return IndexJob(
        rule="index_dataset",
        name=f"{slug(request.name)}-{identity}",
        inputs={"frames": [each.store for each in stored], "annotations": downloads},
        dataset=request.name,
        source=config.datasets[request.name],
        task=request.task,
        crops=request.crops,
        videos=tuple(stored),
    )
