"""Lists the files under a folder, and tells what the names of its subfolders say about them.

A subfolder may name a split (Train), say what it holds (images, masks), or else name a class. A
file's *name* is its path under the folder, with forward slashes.
"""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from endostride.config.base import Split
from endostride.data.folders import IMAGE_SUFFIXES
from endostride.errors import StudyError

MOST_FILES = 2_000_000
MOST_LEVELS = 30
_OWN_RESULTS = Path("results")
"""Where a study writes its figures, which are no images of a data set that lies around it."""
_FOLDERS_REMEMBERED = 1 << 16
_SPLIT = re.compile(r"(train|val|test)(?:ing|id|idate|idation)?[ _-]?(?:set|data|dataset|\d{4})?")
_SPLITS: dict[str, Split] = {"train": "train", "val": "val", "test": "test"}
_OUTLINES = (
    "masks?|ground[ _-]?truths?|gts?|outlines?|labels|annotations?|segmentation(?:s|class|object)?"
)
_IMAGES = r"images?|imgs?|jpegimages|originals?|frames"
_MASK_ENDING = re.compile(r"[ _.-](?:mask|gt|seg|segmentation|outline)$", re.IGNORECASE)

Content = Literal["images", "outlines"]


def files_under(folder: Path) -> list[str]:
    """Returns the names of all files under `folder`, sorted, without hidden ones.

    It follows links, but for one that leads back to a folder above it.
    """
    names: list[str] = []

    def walk(path: str, prefix: str, above: tuple[str, ...]) -> None:
        real = os.path.realpath(path)
        if real in above or (above and real == own_results):
            return
        if len(above) > MOST_LEVELS:
            raise StudyError(
                f"{folder} has over {MOST_LEVELS} levels of folders. Name a lower one."
            )
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name == "__MACOSX":
                    continue
                if entry.is_dir():
                    walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
                else:
                    names.append(prefix + entry.name)
                if len(names) > MOST_FILES:
                    raise StudyError(f"{folder} has over {MOST_FILES:,} files. Name a part of it.")

    own_results = os.path.realpath(_OWN_RESULTS)
    try:
        if folder.is_dir():
            walk(str(folder), "", ())
    except OSError as error:
        raise StudyError(
            f"{error.filename} cannot be read: {error.strerror}. Check its permissions."
        ) from error
    return sorted(names)


def first_bytes(path: Path, count: int) -> bytes:
    """Returns a file's content, or its first `count` bytes if it has more."""
    try:
        with path.open("rb") as file:
            return file.read(min(count, os.fstat(file.fileno()).st_size))
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def is_image(name: str) -> bool:
    """Tells whether a file's suffix is that of an image which can be read."""
    return name.lower().endswith(IMAGE_SUFFIXES)


def without_suffix(name: str) -> str:
    """Returns a name without an image's suffix. Any other dot is part of the name."""
    return name.rpartition(".")[0] if is_image(name) else name


def without_mask_ending(name: str) -> str | None:
    """Returns X for a name such as X_mask.jpg, and None for one without such an ending."""
    shorter, endings = _MASK_ENDING.subn("", without_suffix(name))
    return shorter if endings else None


def split_named(name: str) -> Split | None:
    """Returns the split that a name such as Train, valid or TestDataset stands for."""
    match = _SPLIT.fullmatch(name.lower())
    return _SPLITS[match[1]] if match else None


class Place(NamedTuple):
    """What the folders that a file lies in say about it. The innermost one decides."""

    split: Split | None
    content: Content | None
    classes: tuple[str, ...]
    """The names that say neither, from the outermost."""
    key: tuple[str, ...]
    """The same for train/images/a and Train/masks/A, and for images_C1 and masks_C1."""


def place_of(name: str) -> Place:
    """Returns what the folders in a file's `name` say about it."""
    return place_in(name.rpartition("/")[0])


@lru_cache(_FOLDERS_REMEMBERED)
def place_in(folder: str) -> Place:
    """Returns what the parts of a relative path say about the files in that folder."""
    split = None
    content = None
    classes = []
    key = []
    for part in folder.split("/"):
        holds, rest = _content_named(part)
        content = holds or content
        if own_split := split_named(rest):
            split = own_split
            key.append(str(own_split))
        elif rest.strip("."):
            classes.append(part)
            key.append(rest)
    return Place(split, content, tuple(classes), tuple(key))


def _content_named(folder: str) -> tuple[Content | None, str]:
    """Returns what a folder's name says that it holds, and the rest of the name in lower case."""
    name = folder.casefold()
    words: list[tuple[Content, str]] = [("outlines", _OUTLINES), ("images", _IMAGES)]
    # The last word goes first, since image_masks holds masks.
    for pattern in ("(?:(.+)[ _-])?(?:{})", "(?:{})[ _-](.+)"):
        for content, word in words:
            if match := re.fullmatch(pattern.format(word), name):
                return content, match[1] or ""
    return None, name
