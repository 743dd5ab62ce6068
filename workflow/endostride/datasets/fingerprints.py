"""Takes fingerprints of sources, which depend on their content but not on their place or date.

A source is a file or a folder that a data set is read from. Its fingerprint is a hash of samples
of it, which is quick to take, and enters the names of the results that are made from it.

An edit can miss every sample, so a study also keeps a checksum of every byte. The first content
that it meets is the *owner* of the plain fingerprint. Any other content with the same samples
gets its checksum added.
"""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from endostride.datasets.contents import Contents
from endostride.datasets.file_hashes import FileHashes
from endostride.errors import DamagedFile, listed
from endostride.formats.dataset import Download
from endostride.formats.versions import Document

log = logging.getLogger(__name__)
_EDITED = "+edited-"
_XML = ".xml"
_LOST = "unknown"
"""Stands for the checksum of an owner that was overwritten before it had been read."""
_LONG_READ_BYTES = 200_000_000
"""Reading more than this is announced, and its result is saved at once."""
_BLOCK = 1 << 16
_BLOCKS_READ = 16
SAMPLED_BYTES = _BLOCK * _BLOCKS_READ
"""The samples cover every byte of a file that is no larger than this."""
FILES_SIZED = 512
"""Of so many files in a folder, the size enters its fingerprint."""
_FILES_READ = 8
"""Of so many files in a folder, the content does."""


def evenly_spaced(items: Sequence, count: int) -> list:
    """Returns at most `count` evenly spaced items, the first and the last among them."""
    if len(items) <= count:
        return list(items)
    last = len(items) - 1
    return [items[step * last // (count - 1)] for step in range(count)]


def whole_file(path: Path) -> str:
    """Returns a fingerprint of every byte of a file."""
    with path.open("rb") as file:
        return "file-" + hashlib.file_digest(file, "sha256").hexdigest()[:20]


def sampled_file(path: Path) -> str:
    """Returns a fingerprint of a file's size and of blocks from all over it."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in evenly_spaced(range(0, size, _BLOCK), _BLOCKS_READ):
            digest.update(os.pread(file.fileno(), _BLOCK, offset))
    return "file-" + digest.hexdigest()[:20]


def sampled_folder(folder: Path, names: Sequence[str]) -> str:
    """Returns a fingerprint of all `names`, the sizes of many files and the content of a few."""
    digest = hashlib.sha256(os.fsencode("/".join(names)))
    for name in evenly_spaced(names, FILES_SIZED):
        digest.update(b"%d," % (folder / name).stat().st_size)
    for name in evenly_spaced(names, _FILES_READ):
        digest.update(sampled_file(folder / name).encode())
    return "folder-" + digest.hexdigest()[:20]


def measure(path: Path) -> str:
    """Returns the plain fingerprint of a file, or of the images in a folder."""
    if not path.is_dir():
        return sampled_file(path)
    from endostride.data.folders import image_names

    return sampled_folder(path, sorted(image_names(path)))


def sampled_part(fingerprint: str) -> str:
    """Returns the plain part of a fingerprint, which is what `measure` gives.

    A source shares it with slightly edited versions of itself.
    """
    plain, _, _ = fingerprint.partition(_EDITED)
    return plain


def holds_content(path: Path) -> bool:
    """Tells whether `path` is a file with bytes, or a folder with images or XML files.

    A user may have emptied a source, rather than deleted it, to free the space.
    """
    if not path.is_dir():
        return path.exists() and path.stat().st_size > 0
    from endostride.data.folders import IMAGE_SUFFIXES

    with os.scandir(path) as entries:
        names = (entry.name.lower() for entry in entries if not entry.name.startswith("."))
        return any(name.endswith((*IMAGE_SUFFIXES, _XML)) for name in names)


def _published(download: Download) -> str:
    """Returns the fingerprint of a file that is known by what its publisher lists."""
    return f"published-{download.size}-{download.md5}-{download.name}"


def _is_published_copy(path: Path, fingerprint: str) -> bool:
    """Tells whether `fingerprint` is that of a published file of the size that `path` has."""
    return fingerprint.startswith(f"published-{path.stat().st_size}-")


def _needs_measuring(path: Path, known: str | None) -> bool:
    """Tells whether what is at `path` decides its fingerprint, rather than the `known` one."""
    if not known:
        return path.exists()
    return holds_content(path) and not _is_published_copy(path, known)


def still_matches(path: Path, recorded: str, measured: str) -> bool:
    """Tells whether the source at `path`, which now gives `measured`, is the `recorded` one."""
    # A folder cannot be compared with the archive that it was unpacked from.
    unpacked_since = path.is_dir() != recorded.startswith("folder-")
    has_same_samples = sampled_part(recorded) == measured
    return has_same_samples or unpacked_since or _is_published_copy(path, recorded)


class _Record(Document):
    """What a study remembers of its sources."""

    KIND = "sources"

    fingerprints: dict[str, str] = Field(default_factory=dict)
    """By path."""
    checksums: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """By path: the sizes and dates at the last reading, and the checksum that it gave."""
    owners: dict[str, str] = Field(default_factory=dict)
    """By plain fingerprint: the checksum of the content that has it."""


def _remembered(record: Path) -> _Record:
    """Returns what the file `record` holds, or an empty record if it is missing or damaged."""
    try:
        return _Record.read(record) if record.exists() else _Record()
    except DamagedFile:
        return _Record()  # Sources that are there are measured again, and the others are asked for.


class Fingerprints:
    """Remembers each source's fingerprint, so that a finished study outlives its sources.

    A source is read in full when a run first uses it, and then only if its size or dates change.
    With `samples_only` it never is, and a small edit does not show.
    """

    def __init__(self, record: Path, samples_only: bool = False) -> None:
        self._record = record
        self._samples_only = samples_only
        remembered = _remembered(record)
        self._known = remembered.fingerprints
        self._checksums = remembered.checksums
        self._spare_record = record.with_suffix(".edited.json")
        """A second copy of the owners, once a source has been edited. Were they lost, that source
        would get the plain fingerprint, and with it the frames from before the edit."""
        self._owners = _remembered(self._spare_record).owners | remembered.owners
        self._earlier = dict(remembered.fingerprints)
        """By path: the fingerprints as the last run saved them."""
        self._saved_at = record.stat().st_mtime_ns if self._earlier else 0
        self._used: dict[str, str] = {}
        """By path: the fingerprints that `of` has returned."""
        self._unread: dict[str, Contents] = {}
        """By plain fingerprint: the first source to have it, until its checksum is taken."""
        self._unsaved_bytes = 0
        self.files = FileHashes(record.with_name("files.json"))
        """The fingerprints of still images and of their outlines."""

    def knows(self, path: Path) -> bool:
        """Tells whether the study has met a source at `path`, in this run or an earlier one."""
        return str(path) in self._known

    def of(
        self,
        path: Path,
        measure: Callable[[Path], str] = measure,
        download: Download | None = None,
    ) -> str | None:
        """Returns the fingerprint of the source at `path`. `measure` takes the plain one.

        A source that is gone keeps the fingerprint that it had. Returns None if `path` is not
        there, never was, and is not to be downloaded.
        """
        fingerprint = self._known.get(str(path))
        if not fingerprint and download:
            fingerprint = _published(download)
        if _needs_measuring(path, fingerprint):
            # A download that is there in part is still going to be the published file.
            if download and path.stat().st_size != download.size:
                fingerprint = _published(download)
            else:
                fingerprint = self._exact(measure(path), path)
        if not fingerprint:
            return None
        self._known[str(path)] = fingerprint
        self._used[str(path)] = fingerprint
        return fingerprint

    def of_images(self, folder: Path, names: Sequence[str]) -> str:
        """Returns the fingerprint of a video that is only some of the images in `folder`."""
        return self._exact(sampled_folder(folder, names), folder, names)

    def of_annotations(self, source: Path, fingerprint: str) -> str:
        """Returns the `fingerprint` that `of` gave, so that it covers every XML file of a folder.

        That takes a look at each file, so it is done only on request, and once for each folder.
        """
        if self._samples_only or not fingerprint.startswith("folder-"):
            return fingerprint
        key = str(source / f"*{_XML}")
        if key in self._used:
            return self._used[key]
        exact = self._known.get(key, fingerprint)
        if holds_content(source):
            contents = Contents.at(source, suffix=_XML)
            owned = fingerprint + _XML
            if self._is_newer_than_its_record(contents, fingerprint):
                # Labels are cheap to redo, so without a checksum the date decides.
                self._owners.setdefault(owned, _LOST)
            exact = fingerprint + self._mark_of_an_edit(owned, contents)
        elif sampled_part(exact) != fingerprint:
            exact = fingerprint
        self._used[key] = exact
        return exact

    def _exact(self, plain: str, path: Path, names: Sequence[str] = ()) -> str:
        """Returns `plain`, with a checksum added if another content has it already."""
        samples_cover_it = not path.is_dir() and path.stat().st_size <= SAMPLED_BYTES
        if self._samples_only or samples_cover_it:
            return plain
        return plain + self._mark_of_an_edit(plain, Contents.at(path, names))

    def _mark_of_an_edit(self, plain: str, contents: Contents) -> str:
        """Returns what is added to the fingerprint of `contents`: nothing, if they own `plain`."""
        if plain not in self._owners:
            # Its bytes do not decide its name, so only a run has to read them, when it saves.
            first = self._unread.setdefault(plain, contents)
            if first == contents:
                return ""
            self._owners[plain] = self._checksum(self._unread.pop(plain))
        checksum = self._checksum(contents)
        self._save_a_long_read()
        return "" if checksum == self._owners[plain] else f"{_EDITED}{checksum}"

    def _is_newer_than_its_record(self, contents: Contents, plain: str) -> bool:
        """Tells whether the last run saved `plain` for a source, which was written afterwards."""
        if self._earlier.get(str(contents.path)) != plain:
            return False
        return contents.modified > self._saved_at

    def _checksum(self, contents: Contents) -> str:
        """Returns the checksum, and reads the files only if their sizes or dates changed."""
        state, checksum = self._checksums.get(contents.key, ("", ""))
        if state != contents.state:
            if contents.size > _LONG_READ_BYTES:
                log.warning(
                    "Reading %s (%.1f GB) for its checksum.", contents.path, contents.size / 1e9
                )
            checksum = contents.checksum()
            self._checksums[contents.key] = contents.state, checksum
            self._unsaved_bytes += contents.size
        return checksum

    def _save_a_long_read(self) -> None:
        """Saves the checksums after much reading, so that no dry or broken run read in vain."""
        if self._unsaved_bytes > _LONG_READ_BYTES:
            with suppress(OSError):  # A study may be looked at by someone who cannot write to it.
                self._write({})

    def save(self) -> None:
        """Takes the checksums that are still missing, and writes the record."""
        self.files.save()
        self._warn_of_unchecked_edits()
        size = sum(contents.size for contents in self._unread.values())
        if size > _LONG_READ_BYTES:
            log.warning(
                "Reading %d source(s), %.1f GB in all, so that a later edit is noticed. This is "
                "done once, and goes on where it was if it is interrupted.",
                len(self._unread),
                size / 1e9,
            )
        for plain in list(self._unread):
            self._owners[plain] = self._checksum(self._unread.pop(plain))
            self._save_a_long_read()
        if self._used or self._checksums:
            self._write(self._used)

    def _warn_of_unchecked_edits(self) -> None:
        """Warns of sources that are newer than a record which has no checksum of them.

        Without a checksum, only a date can speak against a source.
        """
        written_later = [
            str(contents.path)
            for plain, contents in self._unread.items()
            if self._is_newer_than_its_record(contents, plain)
        ]
        if written_later:
            log.warning(
                "Warning: these sources were copied or written after an earlier release had read "
                "them, and it kept no checksum to compare them with: %s. If you edited their "
                "frames, run again with: -R extract_frames embed embed_colour",
                listed(written_later),
            )

    def _write(self, fingerprints: dict[str, str]) -> None:
        """Adds `fingerprints`, the checksums and the owners to the saved record."""
        saved = _remembered(self._record)  # Another data set of this study may have saved since.
        owners = self._owners | saved.owners
        _Record(
            fingerprints=saved.fingerprints | fingerprints,
            checksums=saved.checksums | self._checksums,
            owners=owners,
        ).write(self._record)
        if any(_EDITED in fingerprint for fingerprint in fingerprints.values()):
            _Record(owners=owners).write(self._spare_record)
        self._unsaved_bytes = 0
