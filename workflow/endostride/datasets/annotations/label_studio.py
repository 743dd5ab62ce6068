"""Reads the video rectangles and the timeline labels of Label Studio's JSON.

A *task* is one video, an *annotation* is one person's pass through it, and each of its *results*
describes a *region*. Label Studio counts frames from 1, at the frame rate in the project's
labelling configuration. That need not be the video's, so here they are called ticks, from 0.
"""

import base64
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring
from pydantic import Field

from endostride.config.base import MOST_FPS
from endostride.datasets.annotations.files import FAIL_FAST, Number, Part, checked
from endostride.datasets.annotations.records import (
    MOST_FRAMES,
    AnnotatedVideo,
    Attributes,
    Export,
    Mark,
)
from endostride.datasets.annotations.shapes import RectangleInShares
from endostride.errors import StudyError, listed

_TOOL = "Label Studio"
_DEFAULT_RATE = 24.0
"""What Label Studio takes if the configuration has no frame rate."""
_LONGEST_CONFIGURATION = 1_000_000
_MOST_LABELS_OF_A_REGION = 20
_VIDEO_SUFFIXES = (".mp4", ".webm", ".mov", ".mkv", ".avi", ".m4v", ".ogv")
_Frame = Annotated[int, Field(ge=0, le=MOST_FRAMES)]


class _KeyFrame(Part):
    frame: _Frame
    enabled: bool = True
    """Whether the box goes on after this frame."""
    x: Number
    y: Number
    width: Number
    height: Number
    rotation: Number = 0
    time: Number | None = None

    @property
    def shape(self) -> RectangleInShares:
        per_cent = (self.x, self.y, self.width, self.height)
        x, y, width, height = (number / 100 for number in per_cent)
        return RectangleInShares(x, y, width, height, self.rotation)


class _Range(Part):
    start: _Frame
    end: _Frame


class _Value(Part):
    sequence: Annotated[list[_KeyFrame], FAIL_FAST] = Field(default_factory=list)
    ranges: Annotated[list[_Range], FAIL_FAST] = Field(default_factory=list)
    labels: Annotated[list[str], FAIL_FAST] = Field(default_factory=list)
    timelinelabels: Annotated[list[str], FAIL_FAST] = Field(default_factory=list)
    choices: Annotated[list[str], FAIL_FAST] = Field(default_factory=list)
    number: float | None = None
    rating: int | None = None
    frames_count: Annotated[float | None, Field(alias="framesCount", ge=0, le=MOST_FRAMES)] = None
    duration: Number | None = None


class _Result(Part):
    id: str = ""
    type: str = ""
    from_name: str = ""
    value: _Value = Field(default_factory=_Value)


class _Annotation(Part):
    result: Annotated[list[_Result], FAIL_FAST]
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(Part):
    id: Any = None
    data: dict[str, Any] = Field(default_factory=dict)
    file_upload: Any = None
    annotations: Annotated[list[_Annotation], FAIL_FAST] = Field(default_factory=list)


class _Configuration(NamedTuple):
    """What a project's labelling configuration says. Most exports lack it."""

    labels: tuple[str, ...] = ()
    rate: str | None = None
    """A number, or $ and the key of the task's data that holds one."""
    video_key: str = "video"


def is_label_studio(content: Any) -> bool:
    """Tells whether the content of a JSON file is a list of tasks, one task, or one annotation."""
    first = content[0] if isinstance(content, list) and content else content
    if not isinstance(first, dict) or "images" in first:  # COCO has annotations too.
        return False
    if isinstance(first.get("annotations"), list) or isinstance(first.get("result"), list):
        return True
    return isinstance(first.get("annotation"), dict)


def read_label_studio(path: Path, content: Any, stated_rate: float | None) -> Export:
    """Returns each task that has been annotated. `stated_rate` is for those that give no rate."""
    items = content if isinstance(content, list) else [content]
    configuration = _configuration(items[0], path)
    export = Export()
    annotated = []
    for number, item in enumerate(items, 1):
        own_id = item.get("id") if isinstance(item, dict) else None
        place = f"{path}, task {own_id if isinstance(own_id, int) else number}"
        task = checked(_Task, _as_task(item), place)
        if annotation := _chosen(task, place):
            annotated.append((task, annotation.result, place))
    results = [result for _, results, _ in annotated for result in results]
    marks = [list(_marks(results, place)) for _, results, place in annotated]
    used = (mark.label for of_task in marks for mark in of_task)
    labels = tuple(dict.fromkeys([*configuration.labels, *used]))
    if not labels:
        raise StudyError(
            f"{path} holds no video rectangles and no timeline labels, which is what is read of "
            "Label Studio. For images, export as COCO."
        )
    rates = [_own_rate(task, results, configuration) for task, results, _ in annotated]
    common_rate = _common(rates) or stated_rate
    for (task, own, place), of_task, own_rate in zip(annotated, marks, rates, strict=True):
        rate = own_rate or stated_rate or common_rate
        if of_task and not rate:
            raise StudyError(
                f"{place}: the export does not say at what rate its frames are counted. Give the "
                "data set label_studio_fps: the frameRate of <Video> in the project's labelling "
                f"configuration, or {_DEFAULT_RATE:g} if that has none."
            )
        rate = rate or _DEFAULT_RATE
        count = max((result.value.frames_count or 0 for result in own), default=0)
        span = (0, count / rate if count else math.inf)
        names = _video_names(task, configuration.video_key)
        export.videos.append(
            AnnotatedVideo(_TOOL, place, names, labels, of_task, "ticks", span=span, rate=rate)
        )
    if unread := _unread_kinds(results):
        export.warnings.append(
            f"{path} also has results of the type {listed(unread)}, which are not read. Labels of "
            "whole videos belong in the video sheet."
        )
    return export


def _as_task(item: Any) -> Any:
    """Returns a task as an export has it, also for a webhook's message or a bare annotation."""
    if not isinstance(item, dict) or "annotations" in item:
        return item
    task = item.get("task")
    described = task if isinstance(task, dict) else {}
    if "annotation" in item:
        return described | {"annotations": [item["annotation"]]}
    return described | {"annotations": [item]} if "result" in item else item


def _chosen(task: _Task, place: str) -> _Annotation | None:
    """Returns the task's one annotation, or None if nobody has finished one."""
    finished = [annotation for annotation in task.annotations if not annotation.was_cancelled]
    candidates = [annotation for annotation in finished if annotation.ground_truth] or finished
    if len(candidates) > 1:
        raise StudyError(
            f"{place} has {len(candidates)} annotations. In Label Studio, mark one as the ground "
            "truth or delete the others, and export again."
        )
    return candidates[0] if candidates else None


def _configuration(item: dict[str, Any], path: Path) -> _Configuration:
    project = item.get("project")
    text = project.get("label_config") if isinstance(project, dict) else None
    if not isinstance(text, str):
        return _Configuration()
    try:
        if len(text) > _LONGEST_CONFIGURATION:
            raise ValueError("too long")
        view = fromstring(text.strip(), forbid_dtd=True)
    except (ParseError, DefusedXmlException, ValueError, LookupError) as error:
        raise StudyError(
            f"{path}: its label_config is not valid XML of at most {_LONGEST_CONFIGURATION:,} "
            "characters. Export it again."
        ) from error
    video = next(view.iter("Video"), None)
    if video is None:
        return _Configuration()
    settings = {name.lower(): value for name, value in video.attrib.items()}
    names = (label.get("alias") or label.get("value") for label in view.iter("Label"))
    return _Configuration(
        labels=tuple(name for name in names if name),
        rate=settings.get("framerate", str(_DEFAULT_RATE)),
        video_key=settings.get("value", "video").removeprefix("$"),
    )


def _own_rate(task: _Task, results: Sequence[_Result], config: _Configuration) -> float | None:
    """Returns the rate at which a task's frames are counted, if the export tells."""
    candidates: list[Any] = []
    timed = [key for result in results for key in result.value.sequence if key.time and key.frame]
    if timed:
        last = max(timed, key=lambda key: key.frame)
        candidates.append(last.frame / (last.time or 1))
    if config.rate:
        is_in_data = config.rate.startswith("$")
        candidates.append(task.data.get(config.rate[1:]) if is_in_data else config.rate)
    for result in results:
        if result.value.frames_count and result.value.duration:
            candidates.append(result.value.frames_count / result.value.duration)
    for candidate in candidates:
        with suppress(TypeError, ValueError, OverflowError):
            if 1 / MOST_FPS <= float(candidate) <= MOST_FPS:
                return round(float(candidate), 6)
    return None


def _common(rates: Sequence[float | None]) -> float | None:
    """Returns the rate that all tasks with one agree on. It is then the project's."""
    known = {rate for rate in rates if rate}
    return known.pop() if len(known) == 1 else None


def _regions(results: Sequence[_Result]) -> list[list[_Result]]:
    """Groups the results by region. Some versions give its labels a result of their own."""
    regions: dict[str | int, list[_Result]] = {}
    for number, result in enumerate(results):
        regions.setdefault(result.id or number, []).append(result)
    return list(regions.values())


def _marks(results: Sequence[_Result], place: str) -> Iterator[Mark]:
    for number, region in enumerate(_regions(results), 1):
        drawn = [result for result in region if result.value.sequence or result.value.ranges]
        if not drawn:
            continue
        where = f"{place}, region {number}"
        values = [result.value for result in region]
        labels = [name for value in values for name in (*value.labels, *value.timelinelabels)]
        if not labels or not all(name.strip() for name in labels):
            raise StudyError(f"{where} has no label. Give it one in Label Studio, or delete it.")
        if len(set(labels)) > _MOST_LABELS_OF_A_REGION:
            raise StudyError(f"{where} has over {_MOST_LABELS_OF_A_REGION} labels. Correct it.")
        attributes = _attributes(region)
        stretches = _stretches(drawn[0].value, str(number), where)
        for label in dict.fromkeys(labels):
            for mark in stretches:
                yield mark._replace(label=label, attributes=attributes)


def _attributes(region: Sequence[_Result]) -> Attributes:
    """Returns the choices, numbers and ratings that were given for a region. Text is left out."""
    given = {}
    for result in region:
        number = result.value.rating if result.value.number is None else result.value.number
        if result.value.choices:
            given[result.from_name] = ", ".join(result.value.choices)
        elif number is not None:
            given[result.from_name] = str(number).removesuffix(".0")
    return tuple(given.items())


def _stretches(value: _Value, track: str, place: str) -> list[Mark]:
    """Returns a region's marks, still without a label."""
    if any(span.end < span.start for span in value.ranges):
        raise StudyError(f"{place}: a range ends before it starts. Correct it in Label Studio.")
    # A range includes both its ends.
    marks = [Mark("", span.start - 1, span.end) for span in value.ranges]
    keys = sorted(value.sequence, key=lambda key: key.frame)
    if len({key.frame for key in keys}) < len(keys):
        raise StudyError(f"{place}: it has two boxes in one frame. Export it again.")
    if len(keys) == 1 and not keys[0].enabled:
        track = ""
    for key, following in zip(keys, [*keys[1:], None], strict=False):
        next_shape = None
        if not key.enabled:
            stop: float = key.frame
        elif following:
            stop = following.frame - 1
            next_shape = following.shape
        else:
            stop = math.inf
        marks.append(Mark("", key.frame - 1, stop, key.shape, next_shape, track=track))
    return marks


def _unread_kinds(results: Sequence[_Result]) -> list[str]:
    """Returns the types of the results that belong to no rectangle and no range."""
    read = {result.id for result in results if result.value.sequence or result.value.ranges}
    kinds = {result.type for result in results if result.id not in read}
    return sorted(kind for kind in kinds - {"relation"} if re.fullmatch("[a-z]{1,30}", kind))


def _video_names(task: _Task, key: str) -> tuple[str, ...]:
    """Returns the paths in the task that may be its video's."""
    texts = {name: value for name, value in task.data.items() if isinstance(value, str)}
    paths = [_path_in(texts.pop(key, ""))]
    paths += [
        path for path in map(_path_in, texts.values()) if path.lower().endswith(_VIDEO_SUFFIXES)
    ]
    if isinstance(task.file_upload, str) and task.file_upload.lower().endswith(_VIDEO_SUFFIXES):
        paths.append(task.file_upload)
    return tuple(filter(None, paths))


def _path_in(address: str) -> str:
    """Returns the file's path in an address, also in those of local and of cloud storage."""
    with suppress(ValueError):
        parts = urlsplit(address)
        query = parse_qs(parts.query)
        if "fileuri" in query:
            stored = base64.urlsafe_b64decode(query["fileuri"][0]).decode()
            return unquote(urlsplit(stored).path)
        return query["d"][0] if "d" in query else unquote(parts.path)
    return ""
