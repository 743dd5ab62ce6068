"""Reads a folder and a .tar.gz alike, without unpacking anything."""

import gzip
import os
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from endostride.data.prefetch import map_ahead
from endostride.errors import StudyError

MAX_MEMBER_BYTES = 200_000_000
_READERS, _FILES_FOR_A_THREAD = 32, 8
"""A network file system can take 65 ms for each file, but serves many at once."""


class Member(NamedTuple):
    number: int
    place: str
    """Names the file in an error."""
    content: bytes


def _read(files: list[tuple[int, str]]) -> list[Member]:
    return [Member(number, path, Path(path).read_bytes()) for number, path in files]


def numbered_files(source: Path, number_of: Callable[[str], int | None]) -> Iterator[Member]:
    """The files whose base name has a number, in the order that is quickest to read."""
    if source.is_dir():
        with os.scandir(source) as entries:
            numbered = ((number_of(entry.name), entry.path) for entry in entries)
            files = ((number, path) for number, path in numbered if number is not None)
            groups = iter(lambda: list(islice(files, _FILES_FOR_A_THREAD)), [])
            for group in map_ahead(_read, groups, _READERS):
                yield from group
        return
    last = "its start"
    try:
        with gzip.open(source) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                last, number = member.name, number_of(member.name.rpartition("/")[2])
                if number is None or not member.isfile():
                    continue
                if member.size > MAX_MEMBER_BYTES:
                    raise tarfile.ReadError(f"it is over {MAX_MEMBER_BYTES:,} bytes")
                file = archive.extractfile(member)
                assert file is not None
                yield Member(number, f"{source}: {member.name}", file.read())
            # gzip compares its checksum only on reaching the end.
            while stream.read(1 << 20):
                pass
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise StudyError(
            f"{source} is truncated or damaged at {last} ({error}). Download it again."
        ) from error


def in_order(
    frames: Iterable[tuple[int, float, bytes]], count: int, source: Path, scratch: Path
) -> Iterator[tuple[int, float, bytes]]:
    """Sorts (number, brightness, JPEG) through a file, since a long video outgrows the memory.

    The numbers must be exactly 0 to `count` - 1.
    """
    spooled: dict[int, tuple[float, int, int]] = {}
    with tempfile.TemporaryFile(dir=scratch) as spool:
        for number, brightness, jpeg in frames:
            if number in spooled or number >= count:
                fault = "twice" if number in spooled else f"but should end at {count - 1}"
                raise StudyError(f"{source} has frame {number} {fault}. Download it again.")
            spooled[number] = brightness, spool.tell(), spool.write(jpeg)
        if len(spooled) < count:
            first = next(number for number in range(count) if number not in spooled)
            raise StudyError(
                f"{source} lacks {count - len(spooled):,} of its {count:,} frames, "
                f"the first being {first}. Unpack or download it again."
            )
        spool.flush()
        for number in range(count):
            brightness, offset, size = spooled[number]
            yield number, brightness, os.pread(spool.fileno(), size, offset)
