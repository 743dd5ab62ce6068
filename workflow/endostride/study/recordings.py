"""Settles how a data set's recordings are read, and objects where that would do harm."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from endostride.config.parts import Level
from endostride.config.reading import Reading, reading_of
from endostride.data.traits import Traits
from endostride.datasets.base import Dataset
from endostride.datasets.box_faults import BoxFindings, box_messages, examine_boxes
from endostride.datasets.boxes import chosen_boxes
from endostride.datasets.fingerprints import holds_content, whole_file
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Crops, LabelColumns, Video
from endostride.formats.sheets import class_key
from endostride.formats.workbooks import is_workbook
from endostride.jobs.identity import digest
from endostride.jobs.names import Names
from endostride.jobs.records import IndexJob, StoredVideo
from endostride.study.numbering import Numbering
from endostride.study.other_readings import objections_to_reading_again
from endostride.study.source import Source
from endostride.study.stores import traits_of
from endostride.tasks.reading import MOST_CLASSES, alike_classes

_FULL_DEPTH = 16
_WARNING_OF_BT601 = "It is read as BT.601"
"""The only trace of their reading in the stores of releases whose jobs did not record it."""


def as_read(source: Source, videos: Sequence[Video], names: Names) -> list[Video]:
    """Returns the `videos` of `source` with the data set's bit depth and frame numbers."""
    depth = _bit_depth(source, names)
    numbering = Numbering(source, names)
    source.dataset.warnings += [*numbering.warnings, *_unread_worksheets(source, names)]
    _tell_of_new_videos(source, names)
    settled = []
    for video in videos:
        reading = video.reading
        if reading and not reading.bit_depth:
            reading = reading.model_copy(update={"bit_depth": depth})
        file_numbers = numbering.file_numbers.get(video.name, ())
        settled.append(video.model_copy(update={"reading": reading, "file_numbers": file_numbers}))
    return settled


def _tell_of_new_videos(source: Source, names: Names) -> None:
    if not (names.is_of_earlier_readers and names.has_stores):
        return
    if added := source.dataset.videos_on_later_worksheets():
        names.notices.append(
            f"{listed(added)} of {source.name} are on worksheets that were not read before. They "
            "join the study, and what they take part in is redone, pre-training included. To "
            "leave them out, name the first worksheet in the option worksheets: {videos: [...]}."
        )


def _unread_worksheets(source: Source, names: Names) -> list[str]:
    """Opening a large workbook is slow, so the answer is kept until a sheet changes."""
    options = source.dataset.options
    sheets = [getattr(options, role, None) for role in ("videos", "labels")]
    books = [path for path in sheets if isinstance(path, Path) and is_workbook(path)]
    if not books:
        return []
    try:
        state = digest("labels", options=options, books=list(map(whole_file, books)))
        return names.reading(f"{source.name}/worksheets", state, source.dataset.unread_worksheets)
    except (StudyError, OSError):
        return []  # The check of the labels tells what is wrong with them.


def _bit_depth(source: Source, names: Names) -> int | None:
    """Returns the depth of the deep images for which none is stated: the largest of any folder."""
    depths, unstated, clipped = [], [], []
    for video in source.videos:
        own = (traits_of(video, names) or Traits()).bits
        if not (video.reading and own):
            continue
        stated = video.reading.bit_depth
        depths.append(stated if isinstance(stated, int) else own)
        if not stated:
            unstated.append(video.name)
        elif own > depths[-1]:
            clipped.append(video.name)
    depth = max(depths, default=None)
    if unstated and depth != _FULL_DEPTH:
        source.dataset.warnings.append(
            f"Image files do not say how many of their bits a camera used. By the data set's "
            f"brightest pixel, {listed(unstated)} are taken to have {depth}. State the camera's "
            f"bit_depth in datasets.{source.name}, so that a brighter folder cannot change it."
        )
    if clipped:
        source.dataset.warnings.append(
            f"Some pixels of {listed(clipped)} do not fit into the stated bit_depth, and become "
            "white. Raise it, unless those pixels are faulty."
        )
    return depth


def recording_problems(
    source: Source,
    size: int,
    labels: LabelColumns,
    crops: Crops | None,
    stored: Sequence[StoredVideo],
    names: Names,
) -> list[str]:
    """Returns why these videos must not be stored as planned. Doubts become warnings."""
    videos = [each.video for each in stored]
    problems = [*Numbering(source, names).problems]
    problems += objections_to_reading_again(source, size, stored, names)
    if crops and videos and not source.dataset.synthetic:
        problems += _box_problems(source, videos, crops, names)
    if labels.classes:
        level: Level = "video" if labels.of_video else "box" if crops else "clip"
        source.dataset.warnings += _alike_classes(source, labels.classes, level, names)
    return problems


def _box_problems(source: Source, videos: list[Video], crops: Crops, names: Names) -> list[str]:
    findings = {}
    for video in videos:
        is_there = holds_content(video.own_source)
        state = digest("frames", source=video.fingerprint, picture=video.picture, there=is_there)
        read = partial(_examined, source.dataset, video, crops, is_there)
        found = names.reading(f"{source.name}/boxes/{video.name}/{video.pixels}", state, read)
        findings[video.name] = BoxFindings(**found)
    problems, warnings = box_messages(str(videos[0].label_source or source.name), findings)
    source.dataset.warnings += warnings
    return problems


def _examined(dataset: Dataset, video: Video, crops: Crops, is_there: bool) -> dict:
    boxes = chosen_boxes(dataset, video, crops)
    sizes = None
    if is_there:
        with suppress(StudyError):  # The check of the video tells what is wrong with it.
            sizes = dataset.frame_sizes(video, boxes)
    crop = video.picture.crop if video.picture else None
    return dict(examine_boxes(boxes, sizes, None if crop == "auto" else crop))


def _alike_classes(source: Source, column: str, level: Level, names: Names) -> list[str]:
    def read() -> list[list[str]]:
        if column not in source.dataset.label_columns(level):
            return []
        return alike_classes(islice(source.dataset.label_cells(column, level), 5 * MOST_CLASSES))

    try:
        what = f"{source.name}/alike/{level}/{column}"
        groups = read() if level == "video" else names.reading(what, source.state, read)
    except StudyError:
        return []  # The check of the labels tells what is wrong with them.
    confirmed = {class_key(name) for task in source.config.tasks.values() for name in task.classes}
    return [
        f"""In '{column}', {" and ".join(map(repr, group))} count as different classes. If they """
        "are one, spell them alike; if not, list the task's classes under tasks."
        for group in groups
        if not confirmed.issuperset(map(class_key, group))
    ]


def reading_for(job: IndexJob, fingerprint: str) -> Reading:
    """Returns how the study of `job` read the video with that `fingerprint`; or for a new video,
    how it reads its own data set."""
    for each in job.videos:
        if each.video.fingerprint == fingerprint:
            plain = Reading(times_from="first_picture", colour_matrix="bt601")
            return each.video.reading or plain
    reading = reading_of(job.source)
    own = [each for each in job.videos if not each.dataset]
    readings = [each.video.reading for each in own if each.video.reading]
    depths = [each.bit_depth for each in readings if isinstance(each.bit_depth, int)]
    if depths and not reading.bit_depth:
        reading = reading.model_copy(update={"bit_depth": max(depths)})
    if not reading.colour_matrix:
        reading = reading.model_copy(update={"colour_matrix": _common_matrix(own)})
    return reading


def _common_matrix(videos: Sequence[StoredVideo]) -> str | None:
    """Returns the matrix that the video sheet states in every row, or that old stores have."""
    from endostride.formats.frames import FrameStore

    stated = {(each.video.reading or Reading()).colour_matrix for each in videos}
    if len(stated) == 1 and None not in stated:
        return stated.pop()
    for each in videos:
        warnings = FrameStore(each.store).info.warnings if each.store.exists() else []
        if any(_WARNING_OF_BT601 in warning for warning in warnings):
            return "bt601"
    return None
