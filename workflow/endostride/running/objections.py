"""Finds the problems that show only once the videos are opened. They stop `check` and a run.

Whatever lets a study run to its end, if only with undefined scores, is a warning instead.

A plan is every job of one study. A store is the file of one video's decoded frames. A clip's frames
are a stride apart, and a hop is the distance from one clip to the next.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from endostride.config.base import parts_of
from endostride.datasets.fingerprints import holds_content
from endostride.datasets.sheet import SheetDataset
from endostride.errors import DamagedFile, StudyError, listed
from endostride.jobs.records import ExtractJob, IndexJob, Job, PretrainJob, StoredVideo, Stride
from endostride.running.plans import Plan
from endostride.study.data import DataPlan


class Length(NamedTuple):
    """How long a video is. `gaps` are the ranges of frames that are excluded."""

    frames: int
    fps: float
    gaps: tuple[tuple[int, int], ...] = ()
    is_still: bool = False

    def clips(self, frames: int, stride: Stride, hop: Stride) -> int:
        """Returns how many clips of that many `frames` fit into it, `hop` apart."""
        from endostride.data.clips import ClipGrid

        return len(ClipGrid.of(self, frames, stride, hop).centres)


@dataclass
class Examination:
    """What opening the videos has shown."""

    lengths: dict[Path, Length] = field(default_factory=dict)
    """By frame store. It is an estimate for a video that is not stored yet."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def objections(plan: Plan, running: Sequence[Job]) -> list[str]:
    """Returns what must stop a run of these jobs.

    Once the data are stored and the encoders are trained, no video is opened.
    """
    if any(isinstance(job, ExtractJob | IndexJob | PretrainJob) for job in running):
        return examine(plan).problems
    return []


def examine(plan: Plan) -> Examination:
    """Opens each video that is not stored yet, and decodes its first frame."""
    found = Examination()
    _measure(plan, found)
    found.problems += _label_faults(plan, found.lengths)
    found.problems += _too_short_to_train_on(plan, found.lengths)
    return found


def _measure(plan: Plan, found: Examination) -> None:
    """Adds each video's length to `found`, or why it cannot be read."""
    # A video may be stored at several sizes.
    copies: dict[tuple[str, str], list[tuple[DataPlan, StoredVideo]]] = {}
    for data in plan.data:
        for video in data.videos:
            if video.row is not None:
                found.lengths[video.store] = Length(frames=1, fps=1, is_still=True)
                continue
            key = video.dataset or data.request.name, video.video.name
            copies.setdefault(key, []).append((data, video))
    names_by_warning: dict[str, list[str]] = {}
    for stored in copies.values():
        data, video = max(stored, key=lambda copy: _tells_the_length(*copy))
        warnings: list[str] = []
        try:
            if length := _length(data, video, warnings):
                found.lengths |= {copy.store: length for _, copy in stored}
        except DamagedFile as error:
            found.warnings.append(str(error))  # A run sets it aside, and makes it anew.
        except StudyError as error:
            found.problems.append(str(error))
        for warning in warnings:
            names_by_warning.setdefault(warning, []).append(video.listed.name)
    found.warnings += [f"{listed(names)}: {text}" for text, names in names_by_warning.items()]


def _tells_the_length(data: DataPlan, video: StoredVideo) -> tuple[bool, bool]:
    """Ranks the copies of a video. Whole frames tell its length best, and stored ones exactly."""
    return not data.request.crops, video.store.exists()


def _length(data: DataPlan, stored: StoredVideo, warnings: list[str]) -> Length | None:
    """Returns a video's length, from its store or else its source. None if neither can be read.

    What opening the source warns of is added to `warnings`.
    """
    from endostride.data.images import Packer
    from endostride.formats.frames import FrameStore

    if stored.store.exists():
        store = FrameStore(stored.store)
        return Length(len(store), store.fps, store.gaps)
    dataset = data.dataset_of(stored)
    if not dataset.can_read(stored.video.own_source):
        return None
    if isinstance(dataset, SheetDataset):
        info, frames = dataset.frames(stored.video, Packer(32, 50), Path())
        next(frames)
        warnings += info.warnings
    return Length(*dataset.length(stored.video))


def _label_faults(plan: Plan, lengths: dict[Path, Length]) -> Iterator[str]:
    """Yields the faults of the labels that are still to be stored. Boxes are checked elsewhere."""
    wanted = {
        video.labels: (data, video)
        for data in plan.data
        if not data.request.crops
        for video in data.videos
        if video.store in lengths and video.row is None
    }
    for labels, (data, video) in wanted.items():
        if not labels.exists() and holds_content(video.video.own_source):
            yield from data.dataset_of(video).label_faults(video.video, data.index.labels)


def _too_short_to_train_on(plan: Plan, lengths: dict[Path, Length]) -> Iterator[str]:
    """Yields a problem for each pre-training none of whose videos is long enough for a clip."""
    for job in plan.jobs:
        if not isinstance(job, PretrainJob) or job.output.exists():
            continue
        if not (job.card.frames and job.card.stride and job.stores):
            continue
        frames = job.card.frames
        stride = parts_of(job.card.stride)[-1]
        known = map(lengths.get, job.stores)
        if all(
            length and length.frames and not length.clips(frames, stride, 1) for length in known
        ):
            yield (
                f"No training video is long enough for {frames} frames at stride {stride}. Lower "
                "the stride or clip.frames."
            )
