"""Reads a folder of YOLO files, each of which is named as its image.

A line has a class's number, and then either the centre and size of a box or the corners of a
polygon, all in shares of the image. An empty file says that the image shows none of the classes.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import yaml

from endostride.datasets.image_annotations.records import AnnotatedImage, Drawn
from endostride.datasets.image_folders import first_bytes, split_named
from endostride.errors import StudyError, raise_all

MOST_BYTES = 5_000_000
MOST_BYTES_OF_NAMES = 200_000
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names")
_NOT_LABELS = re.compile("readme.*|licen[cs]e.*|classes")
_LEVELS_ABOVE = 2
"""data.yaml lies this far above train/labels."""
_OVERSHOOT = 0.1
"""Tools let a shape reach a little past the image."""
_FIRST_LINE = re.compile(rb"\s*\d+(\.0*)?\s+[-+.\d]")

Names = Mapping[int, str]
"""The name of each class, by its number."""


def read_yolo(folder: Path, files: Sequence[str]) -> list[AnnotatedImage] | None:
    """Reads the label files among the `files` under `folder`. Returns None if it has none."""
    label_files = _label_files(files)
    names_for = cache(partial(_nearest_names, folder))
    has_names = label_files and names_for(label_files[0].rpartition("/")[0])
    if not has_names and not _look_like_labels(folder, label_files):
        return None

    images = []
    problems = []
    for file in label_files:
        names = names_for(file.rpartition("/")[0])
        path = folder / file
        try:
            shapes = _shapes_in(path, names)
        except StudyError as error:
            problems.append(str(error))
            continue
        images.append(AnnotatedImage(file[: -len(".txt")], None, shapes, (), str(path)))
    raise_all(problems)

    drawn_labels = sorted({drawn.label for image in images for drawn in image.shapes})
    labels_for = cache(lambda subfolder: list(names_for(subfolder).values()) or drawn_labels)
    return [image._replace(labels=labels_for(image.name.rpartition("/")[0])) for image in images]


def _label_files(files: Sequence[str]) -> list[str]:
    """Returns the text files but for notes, and the lists of classes and of each split's images."""
    found = []
    for file in files:
        stem, _, suffix = file.rpartition("/")[2].lower().rpartition(".")
        if suffix == "txt" and not (_NOT_LABELS.fullmatch(stem) or split_named(stem)):
            found.append(file)
    in_label_folders = [file for file in found if "/labels/" in f"/{file.lower()}"]
    return in_label_folders or found


def _look_like_labels(folder: Path, files: Sequence[str]) -> bool:
    """Tells whether any of the files begins with a class's number and another number."""
    heads = (first_bytes(folder / file, 100).removeprefix(b"\xef\xbb\xbf") for file in files)
    return any(map(_FIRST_LINE.match, heads))


def _nearest_names(folder: Path, subfolder: str) -> Names:
    """Returns the classes that are listed in `subfolder`, or nearest above it. It may be none."""
    start = (folder / subfolder).absolute()
    levels = len(Path(subfolder).parts) + _LEVELS_ABOVE
    for above in (start, *start.parents[:levels]):
        for name in _NAME_LISTS:
            if (above / name).is_file():
                lines = _text_of(above / name, MOST_BYTES_OF_NAMES).rstrip().splitlines()
                return _checked_names(dict(enumerate(lines)), above / name)
        for name in ("data.yaml", "data.yml", "dataset.yaml"):
            if (above / name).is_file():
                return _names_in_yaml(above / name)
    return {}


def _names_in_yaml(path: Path) -> Names:
    try:
        # This loader leaves all values as text, so that a class called "no" keeps its name.
        content = yaml.load(_text_of(path, MOST_BYTES_OF_NAMES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise StudyError(f"{place}: this is not valid YAML. Correct it.") from error
    if isinstance(content, dict) and "kpt_shape" in content:
        raise StudyError(f"{path} describes key points, which are not read. Export the boxes.")
    names = content.get("names") if isinstance(content, dict) else None
    if isinstance(names, list):
        return _checked_names(dict(enumerate(names)), path)
    if isinstance(names, dict) and all(re.fullmatch("[0-9]{1,6}", key) for key in names):
        return _checked_names({int(key): name for key, name in names.items()}, path)
    raise StudyError(f"{path} does not list the classes. Add them, as in names: [polyp, tool].")


def _checked_names(names: Mapping[int, object], path: Path) -> Names:
    for number, name in names.items():
        if not (isinstance(name, str) and name.strip()):
            raise StudyError(f"{path} has no name for the class {number}. Give it one.")
    return {number: str(name).strip() for number, name in names.items()}


def _text_of(path: Path, most_bytes: int) -> str:
    content = first_bytes(path, most_bytes + 1)
    if len(content) > most_bytes:
        raise StudyError(f"{path} is over {most_bytes:,} bytes, as no YOLO file is. Move it away.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise StudyError(f"{path} is not UTF-8 text. Save it as that.") from error


def _shapes_in(path: Path, names: Names) -> list[Drawn]:
    shapes = []
    for number, line in enumerate(_text_of(path, MOST_BYTES).splitlines(), 1):
        if line.strip():
            try:
                shapes.append(_shape(line, names))
            except ValueError as error:
                raise StudyError(f"{path}, line {number}: {error}") from error
    return shapes


def _shape(line: str, names: Names) -> Drawn:
    """Returns the box or the polygon of one line. Raises a ValueError that says what is wrong."""
    try:
        number, *shares = map(float, line.split())
    except ValueError:
        raise ValueError("write only numbers, with decimal points and spaces between.") from None
    if not (number.is_integer() and number >= 0):
        raise ValueError("it must begin with the number of a class, from 0.")
    if names and number not in names:
        raise ValueError(
            f"the class {number:g} is not among the {len(names)} that have a name. Classes count "
            "from 0: correct it, or add its name to the list."
        )
    label = names.get(int(number), f"class_{number:g}")
    if len(shares) == 5:
        del shares[-1]  # A model's confidence.
    if len(shares) < 4 or len(shares) % 2:
        raise ValueError(
            f"it has {len(shares)} number(s) after the class. Write x, y, width and height of a "
            "box, or x and y of three corners or more."
        )
    if not all(-_OVERSHOOT <= share <= 1 + _OVERSHOOT for share in shares):
        raise ValueError("its numbers are not from 0 to 1. Divide pixels by the image's size.")

    if len(shares) == 4:
        x, y, width, height = shares
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        polygon: tuple[float, ...] = ()
    else:
        box = (min(shares[0::2]), min(shares[1::2]), max(shares[0::2]), max(shares[1::2]))
        polygon = tuple(shares)
    if max(box[0], 0) >= min(box[2], 1) or max(box[1], 0) >= min(box[3], 1):
        raise ValueError("its shape covers nothing of the image. Correct it, or remove the line.")
    return Drawn(label, box, in_shares=True, polygon=polygon)
