"""Reads a folder and a .tar.gz alike, without unpacking anything."""

from __future__ import annotations

import gzip
import os
import pickle
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from endostride.data.prefetch import map_ahead
from endostride.errors import StudyError

if TYPE_CHECKING:
    from endostride.formats.frames import StoredFrame

MAX_MEMBER_BYTES = 200_000_000
_READER_THREADS = 32
"""A network file system can take 65 ms for each file, but serves many at once."""
_FILES_PER_TASK = 8
_CHUNK_BYTES = 1 << 20

NumberOf = Callable[[str], int | None]
"""Returns the frame number in a file's base name, or None if the file is not wanted."""


class Member(NamedTuple):
    """One file of a folder or an archive, with the frame number in its name."""

    number: int
    place: str
    """Names the file in an error."""
    content: bytes


def numbered_files(source: Path, number_of: NumberOf) -> Iterator[Member]:
    """Yields the files whose base name has a number, in the order that is quickest to read."""
    if source.is_dir():
        yield from _files_in_folder(source, number_of)
    else:
        yield from _files_in_archive(source, number_of)


def _files_in_folder(folder: Path, number_of: NumberOf) -> Iterator[Member]:
    with os.scandir(folder) as entries:
        numbered = ((number_of(entry.name), entry.path) for entry in entries)
        files = ((number, path) for number, path in numbered if number is not None)
        groups = iter(lambda: list(islice(files, _FILES_PER_TASK)), [])
        for group in map_ahead(_read_files, groups, _READER_THREADS):
            yield from group


def _read_files(files: list[tuple[int, str]]) -> list[Member]:
    return [Member(number, path, Path(path).read_bytes()) for number, path in files]


def _files_in_archive(source: Path, number_of: NumberOf) -> Iterator[Member]:
    reached = "its start"
    try:
        with gzip.open(source) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            while member := archive.next():
                # tarfile would otherwise keep the header of every member in memory.
                archive.members.clear()  # type: ignore[attr-defined]
                reached = member.name
                _, _, base_name = member.name.rpartition("/")
                number = number_of(base_name)
                if number is None or not member.isfile():
                    continue
                if member.size > MAX_MEMBER_BYTES:
                    raise tarfile.ReadError(f"it is over {MAX_MEMBER_BYTES:,} bytes")
                file = archive.extractfile(member)
                assert file is not None
                yield Member(number, f"{source}: {member.name}", file.read())
            # gzip compares its checksum only on reaching the end.
            while stream.read(_CHUNK_BYTES):
                pass
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise StudyError(
            f"{source} is truncated or damaged at {reached} ({error}). Download it again."
        ) from error


def in_order(
    frames: Iterable[StoredFrame], count: int, source: Path, scratch: Path
) -> Iterator[StoredFrame]:
    """Yields the `frames` in the order of their numbers, which must be exactly 0 to `count` - 1.

    They wait in a temporary file in `scratch`, since a long video outgrows the memory. `source`
    names the video in an error.
    """
    spooled: dict[int, int] = {}
    with tempfile.TemporaryFile(dir=scratch) as spool:
        for frame in frames:
            number = frame.frame
            if number in spooled or number >= count:
                fault = "twice" if number in spooled else f"but should end at {count - 1}"
                raise StudyError(f"{source} has frame {number} {fault}. Download it again.")
            spooled[number] = spool.tell()
            pickle.dump(frame, spool)  # The file has no name, and ends with this process.
        if len(spooled) < count:
            first = next(number for number in range(count) if number not in spooled)
            raise StudyError(
                f"{source} lacks {count - len(spooled):,} of its {count:,} frames, "
                f"the first being {first}. Unpack or download it again."
            )
        for number in range(count):
            spool.seek(spooled[number])
            yield pickle.load(spool)
