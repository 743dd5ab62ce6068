"""Settles how a data set's recordings are read, and objects where that would do harm.

A `Reading` is the choices that a video's file leaves open: its clock, its colour matrix, its bit
depth and how its frames are numbered. A source is a data set with its videos listed, and sheets are
the user's tables of videos and labels. A store is the file of one video's decoded frames.
`names.reading` is something else: a cache that keeps a slow result until its `state` changes.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from endostride.config.parts import Level
from endostride.config.reading import Reading, reading_of
from endostride.data.traits import Traits
from endostride.datasets.base import Dataset
from endostride.datasets.box_faults import BoxFindings, box_messages, examine_boxes
from endostride.datasets.boxes import chosen_boxes
from endostride.datasets.fingerprints import holds_content, whole_file
from endostride.datasets.sheet_files import label_tables
from endostride.datasets.sheet_options import SheetOptions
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
from endostride.upgrade.recordings import UNRECORDED_READING, tell_of_new_videos, were_read_as_bt601

_FULL_DEPTH = 16


def as_read(source: Source, videos: Sequence[Video], names: Names) -> list[Video]:
    """Returns the `videos` of `source` with the data set's bit depth and frame numbers."""
    depth = _bit_depth(source, names)
    numbering = Numbering(source, names)
    source.dataset.warnings += [*numbering.warnings, *_unread_worksheets(source, names)]
    tell_of_new_videos(names, source.name, source.dataset)
    settled = []
    for video in videos:
        reading = video.reading
        if reading and not reading.bit_depth:
            reading = reading.model_copy(update={"bit_depth": depth})
        file_numbers = numbering.file_numbers.get(video.name, ())
        settled.append(video.model_copy(update={"reading": reading, "file_numbers": file_numbers}))
    return settled


def _unread_worksheets(source: Source, names: Names) -> list[str]:
    """Returns a warning for each worksheet that is left out. That is slow, and so remembered."""
    options = source.dataset.options
    if not isinstance(options, SheetOptions):
        return []
    try:
        books = list(filter(is_workbook, [options.videos, *label_tables(options)]))
        if not books:
            return []
        state = digest("labels", options=options, books=list(map(whole_file, books)))
        return names.reading(f"{source.name}/worksheets", state, source.dataset.unread_worksheets)
    except (StudyError, OSError):
        return []  # The check of the labels tells what is wrong with them.


def _bit_depth(source: Source, names: Names) -> int | None:
    """Returns the bit depth to assume for images of more than 8 bits, where none is stated.

    That is the largest depth of any folder in the data set.
    """
    depths = []
    unstated = []
    clipped = []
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
    videos = [planned.video for planned in stored]
    problems = [*Numbering(source, names).problems]
    problems += objections_to_reading_again(source, size, stored, names)
    if crops and videos and not source.dataset.synthetic:
        problems += _box_problems(source, videos, crops, names)
    if labels.regions:
        problems += _marked_box_problems(source, videos, labels.flags, names)
    if labels.classes:
        level: Level = "box" if crops else "clip"
        if labels.of_video:
            level = "video"
        source.dataset.warnings += _alike_classes(source, labels.classes, level, names)
    return problems


def _box_problems(source: Source, videos: list[Video], crops: Crops, names: Names) -> list[str]:
    """Returns which boxes cannot be in pixels of their frames. Doubts become warnings."""
    findings = {}
    for video in videos:
        is_there = holds_content(video.own_source)
        state = digest("frames", source=video.fingerprint, picture=video.picture, there=is_there)
        read = partial(_examined, source.dataset, video, crops, is_there)
        found = names.reading(f"{source.name}/boxes/{video.name}/{video.pixels}", state, read)
        findings[video.name] = BoxFindings(**found)
    problems, warnings = box_messages(_origin(source, videos), findings)
    source.dataset.warnings += warnings
    return problems


def _origin(source: Source, videos: Sequence[Video]) -> str:
    """Returns the files of the labels, as a message names them."""
    options = source.dataset.options
    if isinstance(options, SheetOptions) and options.label_paths:
        return listed(list(map(str, options.label_paths)))
    return str(videos[0].label_source or source.name)


def _marked_box_problems(
    source: Source, videos: list[Video], columns: Sequence[str], names: Names
) -> list[str]:
    """Returns the faults in a task's boxes that only all the videos together can tell.

    Doubts become warnings. `Dataset.label_faults` gives the faults that one video is enough for.
    """

    def read(video: Video) -> dict | None:
        with suppress(StudyError):  # The check of its labels tells what is wrong with them.
            findings = source.dataset.box_findings(video, columns)
            return dict(findings.doubtful) if findings else None
        return None

    findings = {}
    for video in videos:
        own_rows = source.own_labels(names).get(video.name)
        if not own_rows:
            continue
        state = digest("labels", rows=own_rows, video=video.fingerprint, runs=video.file_numbers)
        what = f"{source.name}/marked boxes/{video.name}/{' '.join(columns)}"
        if found := names.reading(what, state, partial(read, video)):
            findings[video.name] = BoxFindings(**found)
    if not findings:
        return []
    problems, warnings = box_messages(_origin(source, videos), findings)
    source.dataset.warnings += warnings
    return problems


def _examined(dataset: Dataset, video: Video, crops: Crops, is_there: bool) -> dict:
    """Returns what is found on checking a video's boxes, as the fields of `BoxFindings`."""
    boxes = chosen_boxes(dataset, video, crops)
    sizes = None
    if is_there:
        with suppress(StudyError):  # The check of the video tells what is wrong with it.
            sizes = dataset.frame_sizes(video, boxes)
    crop = video.picture.crop if video.picture else None
    return dict(examine_boxes(boxes, sizes, None if crop == "auto" else crop))


def _alike_classes(source: Source, column: str, level: Level, names: Names) -> list[str]:
    """Returns a warning for each group of classes that may be one, spelled in several ways."""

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
    """Returns how the study of `job` read the video with that `fingerprint`.

    For a new video, that is how it reads its own data set.
    """
    for stored in job.videos:
        if stored.video.fingerprint == fingerprint:
            return stored.video.reading or UNRECORDED_READING
    reading = reading_of(job.source)
    own = [stored for stored in job.videos if not stored.dataset]
    readings = [stored.video.reading for stored in own if stored.video.reading]
    depths = [used.bit_depth for used in readings if isinstance(used.bit_depth, int)]
    if depths and not reading.bit_depth:
        reading = reading.model_copy(update={"bit_depth": max(depths)})
    if not reading.colour_matrix:
        reading = reading.model_copy(update={"colour_matrix": _common_matrix(own)})
    return reading


def _common_matrix(videos: Sequence[StoredVideo]) -> str | None:
    """Returns the colour matrix that the sheet states in every row, or that the stores have."""
    stated = {(stored.video.reading or Reading()).colour_matrix for stored in videos}
    if len(stated) == 1 and None not in stated:
        return stated.pop()
    return "bt601" if were_read_as_bt601(stored.store for stored in videos) else None
