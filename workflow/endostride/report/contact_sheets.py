"""Chooses the frames and still images that the contact sheets show.

A contact sheet is a strip of small pictures. Each video has one. Still images have one for each
split and class. An index lists a data set's videos, with any external ones that are only scored.
Regions are boxes and outlines.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from natsort import natsorted, ns

from endostride.data.images import resize
from endostride.formats.dataset import DatasetIndex
from endostride.formats.frames import FrameStore
from endostride.formats.results import read_results
from endostride.formats.unusable import Stretch
from endostride.report.blocks import ContactSheets, Sheet, Shot, jpeg
from endostride.report.stored_pictures import SIDE, Listed, StoredPictures
from endostride.report.views.data import labelled_tasks
from endostride.report.wording import counted, joined
from endostride.study.record import StudyRecord
from endostride.tasks.task import Task

_PICTURES = 10
_WITH_REGIONS = 5
"""A sheet has at least this many pictures with regions, if there are as many."""
_PAIRS_OF_COPIES = 5
_ROUNDING = 0.00051
"""unusable.csv has whole milliseconds."""
_SPLITS_IN_ORDER = {"train": 0, "val": 1, "test": 2}


class _Span(NamedTuple):
    """An unusable stretch, in seconds."""

    start: float
    end: float
    reason: str


_Unusable = Mapping[tuple[str, str], Sequence[_Span]]
"""By the names of the data set and of the video."""


def sheets_of_study(
    study: StudyRecord,
    read_index: Callable[[Path], DatasetIndex],
    unusable_file: Path,
    further: Iterable[Path] = (),
    most: int | None = None,
) -> list[ContactSheets]:
    """Returns at most that many sheets for each data set that a task reads, or is tested on.

    The `further` indices add the videos that no task reads.
    """
    on_frames = [task for task in study.tasks.values() if task.level != "box"]
    sources = [(task, read_index(task.index)) for task in (*labelled_tasks(study), *on_frames)]
    listings = [Listed(video, index, task) for task, index in sources for video in index.videos]
    # A data set that is also another's external test is shown with its own splits.
    listings.sort(key=lambda listed: bool(listed.video.dataset))
    for index in map(read_index, further):
        listings += [Listed(video, index, None) for video in index.videos]
    datasets: dict[str, dict[str, Listed]] = {}
    for listed in listings:
        dataset, name = listed.origin
        datasets.setdefault(dataset, {}).setdefault(name, listed)

    shown = study.config.report.shown
    marked = [(task, read_index(task.index)) for task in on_frames if task.labels.regions]
    pictures = StoredPictures(marked, shown)
    unusable = read_unusable(unusable_file, study.config.dataset)
    return [
        _sheets(name, shown(name), list(videos.values()), pictures, unusable, most)
        for name, videos in datasets.items()
    ]


def sheets_of_task(
    task: Task, index: DatasetIndex, title: str, most: int, unusable: _Unusable | None = None
) -> ContactSheets:
    """Returns at most that many sheets of one task's frames, or of the boxes that it cuts out."""
    videos = [Listed(video, index, task) for video in index.videos]
    pictures = StoredPictures([(task, index)] if task.labels.regions else [])
    return _sheets(task.name, title, videos, pictures, unusable or {}, most)


def read_unusable(file: Path, main_dataset: str) -> _Unusable:
    """Returns the stretches in unusable.csv."""
    spans: dict[tuple[str, str], list[_Span]] = {}
    for row in read_results(file).to_dict("records"):
        dataset = row["dataset"]
        name = row["video"]
        if dataset != main_dataset:
            name = name.removeprefix(f"{dataset}/")
        span = _Span(row["start"] - _ROUNDING, row["end"] - _ROUNDING, row["reason"])
        spans.setdefault((dataset, name), []).append(span)
    return spans


def _sheets(
    key: str,
    title: str,
    listings: Sequence[Listed],
    pictures: StoredPictures,
    unusable: _Unusable,
    most: int | None,
) -> ContactSheets:
    """Returns the sheets of one data set: those of its still images, and then of its videos."""
    images = [listed for listed in listings if listed.video.is_still]
    videos = [listed for listed in listings if not listed.video.is_still]
    makers: list[Callable[[], Sheet]] = []
    if any(image.video.copy_of for image in images):
        makers.append(partial(_sheet_of_copies, images, pictures))
    for name, group in _groups(images, pictures):
        makers.append(partial(_sheet_of_images, name, group, pictures))
    for listed in natsorted(videos, lambda listed: listed.video.name, alg=ns.IGNORECASE):
        makers.append(partial(_sheet_of_video, listed, pictures, unusable.get(listed.origin, ())))
    sheets = [make() for make in makers[:most]]
    amounts = {"video": len(videos), "image": len(images)}
    holds = joined(counted(amount, noun) for noun, amount in amounts.items() if amount)
    colours = pictures.colours(listings)
    return ContactSheets(key, title, holds, sheets, colours, len(makers) - len(sheets))


def _evenly(items: np.ndarray, count: int) -> np.ndarray:
    """Returns at most `count` of the `items`, evenly spaced from the first to the last."""
    return items[np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def _chosen(has_regions: np.ndarray) -> list[int]:
    """Returns evenly spaced positions in bool `has_regions` [N], of which enough have regions."""
    chosen = _evenly(np.arange(len(has_regions)), _PICTURES)
    lacking = max(0, _WITH_REGIONS - int(has_regions[chosen].sum()))
    others = np.setdiff1d(np.flatnonzero(has_regions), chosen)
    return np.union1d(chosen, _evenly(others, lacking)).tolist()


def _sheet_of_video(listed: Listed, pictures: StoredPictures, unusable: Sequence[_Span]) -> Sheet:
    """Returns frames from all over a video, each with its time and its labels."""
    video = listed.video
    store = pictures.store(video.store)
    shots = []
    for position in _chosen(pictures.has_regions(listed)):
        time = store.times[position]
        words = [f"{time:.1f} s", *pictures.words(listed, position)]
        if np.isnan(store.brightness[position]):
            words.append("excluded")
        words += [span.reason for span in unusable if span.start <= time < span.end]
        shots.append(Shot(jpeg(pictures.picture(listed, position)), ", ".join(words)))
    role = video.role if listed.task else "not scored"
    frames = counted(video.frames, "frame")
    about = f"patient {video.patient}, {role}, {frames} at {video.fps:.4g} fps"
    return Sheet(listed.origin[1], about, shots)


def _groups(
    images: Sequence[Listed], pictures: StoredPictures
) -> Iterator[tuple[str, list[Listed]]]:
    """Yields the name and the still images of each split and class. Copies are in none."""
    groups: dict[tuple[int, str, str], list[Listed]] = {}
    for image in images:
        if image.video.copy_of:
            continue
        role = image.video.role if image.task else "not scored"
        place = _SPLITS_IN_ORDER.get(role, len(_SPLITS_IN_ORDER))
        for name in pictures.classes(image):
            groups.setdefault((place, role, name), []).append(image)
    for place, role, name in natsorted(groups, alg=ns.IGNORECASE):
        yield f"{role}, {name}" if name else role, groups[place, role, name]


def _sheet_of_images(name: str, images: Sequence[Listed], pictures: StoredPictures) -> Sheet:
    """Returns some of a group of still images, each with its name and its labels."""
    has_regions = np.concatenate([pictures.has_regions(image) for image in images])
    shots = []
    for position in _chosen(has_regions):
        image = images[position]
        words = [image.origin[1], *pictures.words(image, 0)]
        shots.append(Shot(jpeg(pictures.picture(image, 0)), ", ".join(words)))
    return Sheet(name, f"{len(shots)} of {counted(len(images), 'image')}", shots)


def _sheet_of_copies(images: Sequence[Listed], pictures: StoredPictures) -> Sheet:
    """Returns some of the images that are left out as copies, each after the one that it equals."""
    copies = [image for image in images if image.video.copy_of]
    chosen = [copies[position] for position in _evenly(np.arange(len(copies)), _PAIRS_OF_COPIES)]
    shots = []
    for copy in chosen:
        original = next(video for video in copy.dataset.videos if video.name == copy.video.copy_of)
        for image, start in ((copy._replace(video=original), ""), (copy, "Its copy: ")):
            label = f"{start}{image.video.name}, {image.video.role}"
            shots.append(Shot(jpeg(pictures.picture(image, 0)), label))
    about = f"{len(chosen)} of {counted(len(copies), 'image')}, each after the one that it equals"
    return Sheet("Left out as copies", about, shots)


def unusable_shots(store: Path, stretches: Sequence[Stretch]) -> list[Shot]:
    """Returns the middle frame of a video's ten longest unusable stretches, in order of time."""
    longest_first = sorted(stretches, key=lambda stretch: stretch.start - stretch.end)
    shown = sorted(longest_first[:_PICTURES], key=lambda stretch: stretch.start)
    frames = FrameStore(store).decode((stretch.first + stretch.stop) // 2 for stretch in shown)
    shots = []
    for stretch, frame in zip(shown, frames, strict=True):
        label = f"{stretch.reason}, {stretch.start:.1f} to {stretch.end:.1f} s"
        shots.append(Shot(jpeg(resize(frame, SIDE)), label))
    return shots
