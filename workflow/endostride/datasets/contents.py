"""Takes the checksum of a video's files, and notes the sizes and dates that show later edits."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self


class Contents(NamedTuple):
    """A video file, or the images of a video, as they were when they were looked at."""

    path: Path
    names: tuple[str, ...]
    """The images within `path`, if the video is only some of them."""
    state: str
    """Changes whenever a file is written, even if its modification date is then set back."""
    size: int
    """In bytes."""
    modified: int
    """The latest modification date, in nanoseconds."""

    @classmethod
    def at(cls, path: Path, names: Sequence[str] = ()) -> Self:
        """Returns the contents of `path` by each file's size and dates. It opens no file."""
        state = hashlib.sha256()
        size = 0
        modified = 0
        for file in _files(path, names):
            found = os.stat(file)  # noqa: PTH116  (a Path per frame is several times slower)
            state.update(b"%d %d %d," % (found.st_size, found.st_mtime_ns, found.st_ctime_ns))
            size += found.st_size
            modified = max(modified, found.st_mtime_ns)
        return cls(path, tuple(names), state.hexdigest()[:20], size, modified)

    @property
    def key(self) -> str:
        """Returns a path that tells this video from the other videos of a study."""
        if self.names:
            return str(self.path / self.names[0])
        return str(self.path)

    def checksum(self) -> str:
        """Returns a hash of every byte of the files."""
        whole = hashlib.sha256()
        for name in _files(self.path, self.names):
            with Path(name).open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:20]


def _files(path: Path, names: Sequence[str]) -> list[str]:
    """Returns `path` if it is a file, or else the paths of `names` or of all images in it."""
    if not path.is_dir():
        return [str(path)]
    from endostride.data.folders import image_names

    folder = str(path)
    return [f"{folder}/{name}" for name in names or sorted(image_names(path))]
