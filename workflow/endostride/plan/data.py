"""The jobs that turn a data set into stored frames and labels."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from endostride.config.schema import Config, TaskSettings
from endostride.datasets import open_dataset
from endostride.datasets.base import Dataset
from endostride.datasets.boxes import chosen_boxes, geometry
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.splits import SavedSplit, assign_splits, leaks
from endostride.errors import DamagedFile, StudyError, listed
from endostride.formats.dataset import Crops, LabelColumns, Video
from endostride.formats.sheets import as_flag, column_name
from endostride.plan import paths
from endostride.plan.identity import digest, picked, slug
from endostride.plan.jobs import DownloadJob, ExtractJob, IndexJob, Job, StoredVideo
from endostride.plan.names import Names
from endostride.tasks.reading import as_class
from endostride.tasks.task import BRIGHTNESS

POLYP = LabelColumns(flags=("polyp",))
"""What is stored for a data set of which no label is wanted, since the first release did so."""
_SHORT_VIDEOS_TOGETHER = 10
_THREADS_FOR_LONG_VIDEOS = 4


@dataclass
class DataPlan:
    dataset: Dataset
    size: int
    """The side of the stored frames, in pixels."""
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
    labels: LabelColumns = POLYP
    crops: Crops | None = None
    all_train: bool = False


def columns_of(name: str, settings: TaskSettings) -> list[str]:
    """A task's columns as the sheets are read. Brightness has none."""
    return list(map(column_name, settings.columns or ([] if name == BRIGHTNESS else [name])))


class Source:
    """A data set, listed once for all that a study wants of it."""

    def __init__(self, config: Config, name: str) -> None:
        self.config, self.name = config, name
        self.dataset, self.fingerprints = (
            open_dataset(config.datasets[name]),
            Fingerprints(paths.SOURCES),
        )
        self.videos = self.dataset.videos(self.fingerprints)

    @cached_property
    def split(self) -> SavedSplit:
        """For a data set that brings none."""
        split = assign_splits(self.videos, self._findings, self.config.split, split_file(self.name))
        if not split.follows_settings:
            self.dataset.warnings.append(
                f"The split in {split_file(self.name)} is used as it was saved. It is not the one "
                "that the settings under split give now, since they or the patients have changed. "
                "To split afresh, delete that file; the encoders are then trained again."
            )
        return split

    def _findings(self, video: Video) -> set[str]:
        """In the first task that has labels. It is the same for every study, as the split is."""
        tasks = self.config.tasks if self.name == self.config.dataset else {}
        labelled = ((columns_of(name, settings), settings) for name, settings in tasks.items())
        columns, task = next((each for each in labelled if each[0]), (["polyp"], TaskSettings()))
        has_classes, found = task.classes or task.kind in ("multiclass", "ordinal"), set()
        for column in columns:
            for cell in self.dataset.cells_of(video, column, task.level) or ():
                if has_classes or as_flag(cell) is None:
                    found.add((as_class(cell, task.classes) or "").casefold())
                elif as_flag(cell):
                    found.add(column)
        return found - {""}


def plan_data(source: Source, request: DataRequest, names: Names) -> DataPlan:
    """Problems are collected rather than raised, where the rest can still be checked."""
    config, dataset, videos, split = source.config, source.dataset, source.videos, None
    problems = list(dataset.problems)
    if request.all_train:
        videos = [video.model_copy(update={"split": "train"}) for video in videos]
    if any(video.split is None for video in videos):
        try:
            split = source.split
            videos = [v.model_copy(update={"split": split.videos[v.name].split}) for v in videos]
        except StudyError as error:
            problems = problems or [str(error)]  # Rows that failed may be all that it lacks.
    problems += leaks(videos, split_file(request.name) if split else None)
    if request.crops:
        videos = _with_boxes(dataset, videos, request.crops)
    if not problems and not any(video.split == "train" for video in videos):
        problems.append(f"No video of {request.name} is in the train split. Add one, or move one.")

    videos = sorted(videos, key=lambda video: video.name)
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
            problems += dataset.check_labels(
                videos, index.class_column, of_boxes=bool(request.crops)
            )
        except StudyError as error:
            problems.append(str(error))
    jobs = [*_extractions(config, request, dataset, stored), *label_downloads, index]
    return DataPlan(
        dataset, request.size, stored, jobs, index, problems, source.fingerprints, split
    )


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
        "size": request.size,
        "quality": config.frames.quality,
    }
    frames = digest("frames", **facts)
    if not names.owns(frames, dataset.reader, lambda: _misread(dataset, video, names, frames)):
        frames = digest("frames", **facts, reader=dataset.reader)
    wanted = request.labels
    cells = {
        column: cell
        for column in (wanted.columns if wanted.of_video else ())
        for cell in dataset.cells_of(video, column, "video") or ()
    }
    labels = digest(
        "labels",
        frames=frames,
        video=video.name,
        source=video.label_fingerprint,
        unlisted=getattr(config.datasets[request.name], "unlisted", None),
        task=wanted.classes,
        flags=None if wanted == POLYP else wanted.flags or None,
        order=wanted.order or None,
        cells=cells if wanted.of_video else None,
    )
    return StoredVideo(
        cells=cells,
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
    held, deleting = (
        getattr(source, "archives_on_disk", 0),
        getattr(source, "delete_archives", False),
    )
    short = [
        each.store.stem
        for each in stored
        if not each.store.exists() and not dataset.download_of(each.video.source)
        if dataset.is_short(each.video)
    ]
    batches = {name: short[n - n % _SHORT_VIDEOS_TOGETHER] for n, name in enumerate(short)}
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
                batch=batches.get(each.store.stem),
                threads=1 if dataset.synthetic else _THREADS_FOR_LONG_VIDEOS,
                source=source,
                video=each.video,
                size=request.size,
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
        labels=request.labels,
        crops=request.crops,
        videos=tuple(stored),
    )
