"""Names a video's frame store and its label file, each by a hash of what it is made from.

A store is the file of one video's decoded frames. A video's traits are what its file leaves open,
such as its colour matrix. A reading settles them, and its marks are the settings in which it
differs from the plain one. A fingerprint is a hash of a file's content, and a data set's reader is
the kind of code that decodes it. A cell is one value in the user's sheet of videos or labels.

`Names` remembers between runs which content has claimed a name, and (`names.reading`) slow results.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from endostride.config.parts import Level
from endostride.data.traits import Marks, Traits, measure_traits, possible_marks
from endostride.datasets.fingerprints import holds_content, sampled_part
from endostride.errors import StudyError
from endostride.formats.dataset import LabelColumns, Video
from endostride.jobs import paths
from endostride.jobs.identity import digest, picked, slug
from endostride.jobs.names import Names
from endostride.jobs.records import StoredVideo
from endostride.study.source import Source
from endostride.upgrade.misread_stores import misread
from endostride.upgrade.reread_labels import is_reread, tell_of_other_classes, tell_of_other_reading

POLYP = LabelColumns(flags=("polyp",))
"""The labels that are stored unless a task asks for others."""


def traits_of(video: Video, names: Names) -> Traits | None:
    """Returns what the video leaves open. It is remembered, so that a study outlives its sources.

    None if its data set has only one way to read it, or if it was gone before anyone looked.
    """

    def measure() -> dict:
        if not holds_content(video.source):
            raise FileNotFoundError(video.source)
        try:
            return dict(measure_traits(video.source))
        except StudyError:
            return {}  # Its check and its extraction say what is wrong with it.

    if video.reading:
        with suppress(OSError):
            return Traits(**names.reading(f"traits/{video.fingerprint}", "measured", measure))
    return None


def frames_identity(source: Source, size: int, video: Video, names: Names) -> str:
    """Returns the hash in the name of the video's frame store."""
    traits = traits_of(video, names)
    marks = traits.marks(video.reading) if traits and video.reading else {}
    frames = _identity(source, size, video, marks, names)
    if not video.reading or names.has_store(frames) or holds_content(video.own_source):
        return frames
    # It cannot be read again, so it is used as it was read.
    return next((identity for _, identity in stored_readings(source, size, video, names)), frames)


def stored_readings(
    source: Source, size: int, video: Video, names: Names
) -> Iterator[tuple[Marks, str]]:
    """Yields each reading of the video that is stored, with the hash in its store's name."""
    if not names.has_stores:
        return
    for marks in possible_marks(traits_of(video, names)):
        hashes = _hashes(source, size, video, marks)
        # Asking for a name claims it, so only those of existing stores are asked for.
        if any(names.has_store(identity + _edit_suffix(video)) for identity in hashes):
            identity = _identity(source, size, video, marks, names)
            if names.has_store(identity):
                yield marks, identity


def _hashes(source: Source, size: int, video: Video, marks: Marks) -> tuple[str, str]:
    """Returns a store's usual hash, and the one to take if another reader has that."""
    facts = {
        "source": sampled_part(video.fingerprint),
        **picked(video, "fps", "picture", "pixels"),
        "size": size,
        "quality": source.config.frames.quality,
        "reading": marks or None,
    }
    return digest("frames", **facts), digest("frames", **facts, reader=source.dataset.reader)


def _edit_suffix(video: Video) -> str:
    """Returns what is added to the hash of a video that was edited, or "" for any other.

    It goes at the end, so that videos that are sorted by their hashes keep their order.
    """
    is_edited = video.fingerprint != sampled_part(video.fingerprint)
    return digest("frames", source=video.fingerprint) if is_edited else ""


def _identity(source: Source, size: int, video: Video, marks: Marks, names: Names) -> str:
    """Returns the hash of one reading, and claims it for the data set's reader."""
    usual, with_reader = _hashes(source, size, video, marks)
    objection = partial(misread, source.dataset, video, names, usual)
    is_ours = names.owns(usual, source.dataset.reader, objection)
    return (usual if is_ours else with_reader) + _edit_suffix(video)


def stored_video(
    source: Source, size: int, wanted: LabelColumns, video: Video, names: Names
) -> StoredVideo:
    """Returns the video with the paths of its frames, `size` pixels wide, and of its labels."""
    frames = frames_identity(source, size, video, names)
    cells = {}
    if wanted.of_video:
        for column in (*wanted.columns, *wanted.id_columns):
            for cell in source.dataset.cells_of(video, column, "video") or ():
                cells[column] = cell
    respelled = _respelled(source, wanted, names).get(video.name)
    own_rows = source.own_labels(names).get(video.name)
    markings = source.markings_state(video) if wanted.regions else None
    facts = {
        "frames": frames,
        "video": video.name,
        "unlisted": getattr(source.dataset.options, "unlisted", None),
        "task": wanted.classes,
        "flags": None if wanted == POLYP else wanted.flags or None,
        "cells": cells if wanted.of_video else None,
        "file_numbers": None if wanted.of_video else video.file_numbers or None,
        # The classes of a video sheet, and listed ones, are spelled as in `order`.
        "respelled": None if wanted.order else respelled,
        "number": wanted.number,
        "regions": wanted.regions,
        "markings": markings,
        # The numbers may be those of a file that describes the lesions.
        "lesions": source.dataset.lesion_fingerprint() if wanted.number else None,
    }

    def file_with(order: tuple[str, ...]) -> Path:
        """Returns the video's label file, for classes in that order."""
        named = partial(digest, "labels", order=order or None, **facts)
        identity = named(source=video.label_fingerprint)
        if own_rows:
            # It keeps the name that its own rows first got, whatever other videos' do.
            by_rows = named(source=own_rows)
            identity = names.first(by_rows, by_rows if is_reread(own_rows) else identity)
        return Path(paths.LABELS.format(name=f"{slug(video.name)}-{identity}"))

    labels = file_with(wanted.order)
    respelled_column = None if respelled is None else wanted.classes
    tell_of_other_reading(names, source.name, video, labels, own_rows, respelled_column)
    tell_of_other_classes(names, wanted, labels, file_with)
    store = names.store(slug(video.name), frames)
    return StoredVideo(cells=cells, markings=markings, video=video, store=store, labels=labels)


def _respelled(source: Source, wanted: LabelColumns, names: Names) -> dict[str, list[str]]:
    """Returns, by video, the classes that differ from another class only in their spaces."""
    if not wanted.classes:
        return {}
    level: Level = "video" if wanted.of_video else "clip"
    read = partial(source.dataset.respelled_classes, wanted.classes, level)
    # The state of the labels does not follow the video sheet, which is quick to go through.
    if wanted.of_video:
        return read()
    try:
        return names.reading(f"{source.name}/respelled/{wanted.classes}", source.state, read)
    except StudyError:
        return {}  # The check of the labels tells what is wrong with them.
