"""Takes the checksum of a video's files, and notes the sizes and dates that show later edits."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from endostride.data.prefetch import map_ahead

Result = TypeVar("Result")
_THREADS = 32
"""A network file system is slow to answer about one file, but serves many at once."""
_FILES_PER_TASK = 64


class Contents(NamedTuple):
    """A video file, or the images or annotations of a video, as they were when looked at."""

    path: Path
    names: tuple[str, ...]
    """The images within `path`, if the video is only some of them."""
    suffix: str
    """If it is given, the files within `path` that end in it count, and not the images."""
    state: str
    """Changes whenever a file is written, even if its modification date is then set back."""
    size: int
    """In bytes."""
    modified: int
    """The latest modification date, in nanoseconds."""

    @classmethod
    def at(cls, path: Path, names: Sequence[str] = (), suffix: str = "") -> Self:
        """Returns the contents of `path` by each file's size and dates. It opens no file."""
        state = hashlib.sha256()
        size = 0
        modified = 0
        for found in _of_each(os.stat, _files(path, names, suffix)):
            state.update(b"%d %d %d," % (found.st_size, found.st_mtime_ns, found.st_ctime_ns))
            size += found.st_size
            modified = max(modified, found.st_mtime_ns)
        return cls(path, tuple(names), suffix, state.hexdigest()[:20], size, modified)

    @property
    def key(self) -> str:
        """Returns a path that tells these files from the other sources of a study."""
        if self.names:
            return str(self.path / self.names[0])
        if self.suffix:
            return str(self.path / f"*{self.suffix}")
        return str(self.path)

    def checksum(self) -> str:
        """Returns a hash of every byte of the files."""
        whole = hashlib.sha256()
        for digest in _of_each(_digest, _files(self.path, self.names, self.suffix)):
            whole.update(digest)
        return whole.hexdigest()[:20]


def _digest(name: str) -> bytes:
    with Path(name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _of_each(function: Callable[[str], Result], files: list[str]) -> Iterator[Result]:
    """Yields `function` of each of the `files`, in their order. Many files get several threads."""
    starts = range(0, len(files), _FILES_PER_TASK)

    def of_group(start: int) -> list[Result]:
        return list(map(function, files[start : start + _FILES_PER_TASK]))

    for results in map_ahead(of_group, starts, min(_THREADS, len(starts))):
        yield from results


def _files(path: Path, names: Sequence[str], suffix: str) -> list[str]:
    """Returns `path` if it is a file, or else the paths of the files in it that count.

    They are text, since a Path for each frame is several times slower.
    """
    if not path.is_dir():
        return [str(path)]
    from endostride.data.folders import image_names

    folder = str(path)
    if suffix:
        visible = (name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
        names = sorted(name for name in visible if name.lower().endswith(suffix))
    elif not names:
        names = sorted(image_names(path))
    return [f"{folder}/{name}" for name in names]
