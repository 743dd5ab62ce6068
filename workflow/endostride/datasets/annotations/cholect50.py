"""Reads CholecT50's JSON, which has a file for each operation.

An *instance* is one instrument at work. Its *triplet* is that instrument, a verb and a target.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from endostride.config.base import MOST_FPS
from endostride.datasets.annotations.files import FAIL_FAST, Number, Part, checked
from endostride.datasets.annotations.records import MOST_FRAMES, AnnotatedVideo, Export, Mark
from endostride.datasets.annotations.shapes import Boxed
from endostride.errors import StudyError

_TOOL = "CholecT50"
_ID_AT = {"triplet": 0, "instrument": 1, "verb": 7, "target": 8, "phase": 14}
"""Where each id is among the numbers of an instance."""
_BOX_AT = {"instrument": 3, "target": 10}
"""Where left, top, width and height begin. They are shares of the frame."""
_YES_OR_NO = ("instrument", "verb", "target", "triplet")
_NONE = -1

_Instance = Annotated[list[Number], Field(min_length=15, max_length=15), FAIL_FAST]


class _Operation(Part):
    video: str = ""
    fps: Annotated[float, Field(ge=1 / MOST_FPS, le=MOST_FPS)] = 1
    categories: dict[str, dict[str, Annotated[str, Field(pattern=r"\S")]]]
    annotations: dict[str, Annotated[list[_Instance], FAIL_FAST]]


def is_cholect50(content: Any) -> bool:
    """Tells whether the content of a JSON file is the labels of one of CholecT50's operations."""
    if not isinstance(content, dict):
        return False
    categories = content.get("categories")
    return isinstance(categories, dict) and "triplet" in categories and "annotations" in content


def read_cholect50(path: Path, content: Any) -> Export:
    """Returns the operation, with a label for each instrument, verb, target and triplet."""
    operation = checked(_Operation, content, str(path))
    names = {
        kind: {
            number: name.replace(",", "_")
            for number, name in operation.categories.get(kind, {}).items()
        }
        for kind in _ID_AT
    }
    seen = set()
    marks: list[Mark] = []
    for key, instances in operation.annotations.items():
        if not (key.isdecimal() and len(key) < 20 and int(key) <= MOST_FRAMES):
            raise StudyError(
                f"{path}: a key of 'annotations' is not a frame from 0 to {MOST_FRAMES:,}. "
                "Download the file again."
            )
        seen.add(int(key))
        for instance in instances:
            marks += _marks(instance, int(key), names, f"{path}, frame {key}")
    labels = tuple(name for kind in _YES_OR_NO for name in names[kind].values())
    video_names = (f"VID{operation.video:0>2}", f"video{operation.video:0>2}")
    video = AnnotatedVideo(
        _TOOL,
        str(path),
        video_names if operation.video.isdecimal() else (),
        labels,
        marks,
        "samples",
        seen=sorted(seen),
        rate=operation.fps,
    )
    return Export(videos=[video])


def _marks(
    instance: list[float], frame: int, names: dict[str, dict[str, str]], place: str
) -> Iterator[Mark]:
    """Yields a mark for each part of an instance. All of them have the phase."""
    named = {}
    for kind, position in _ID_AT.items():
        number = f"{instance[position]:g}"
        if instance[position] == _NONE:
            continue
        if number not in names[kind]:
            raise StudyError(
                f"{place}: {kind} {number} is not in 'categories'. Download the file again."
            )
        named[kind] = names[kind][number]
    phase = (("phase", named.pop("phase")),) if "phase" in named else ()
    if not named:
        yield Mark("", frame, frame + 1, attributes=phase)
    for kind, label in named.items():
        shape = _box(instance, _BOX_AT[kind]) if kind in _BOX_AT else None
        # With these, a task can ask what the instrument in a box is doing.
        attributes = (*named.items(), *phase) if shape else phase
        yield Mark(label, frame, frame + 1, shape, attributes=attributes)


def _box(instance: list[float], first: int) -> Boxed | None:
    left, top, width, height = instance[first : first + 4]
    if width <= 0 or height <= 0:
        return None
    return Boxed((left, top, left + width, top + height), is_in_shares=True)
