"""The names of a video's frame store and of its label file."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from endostride.config.parts import Level
from endostride.data.traits import Marks, Traits, measure_traits, possible_marks
from endostride.datasets.fingerprints import holds_content, sampled_part
from endostride.errors import StudyError
from endostride.formats.dataset import LabelColumns, Video
from endostride.formats.sheets import REREAD, as_number
from endostride.jobs import paths
from endostride.jobs.identity import digest, picked, slug
from endostride.jobs.names import Names
from endostride.jobs.records import StoredVideo
from endostride.study.source import Source
from endostride.upgrade.misread_stores import misread

POLYP = LabelColumns(flags=("polyp",))
"""What is stored for a data set of which no label is wanted, since the first release did so."""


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
    for marks in possible_marks(traits_of(video, names)) if names.has_stores else ():
        hashes = _hashes(source, size, video, marks)
        # Asking for a name claims it, so only those of existing stores are asked for.
        if any(names.has_store(each + _edit_suffix(video)) for each in hashes):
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
    """It ends the hash, so that an edited video sorts as it would in a fresh folder."""
    is_edited = video.fingerprint != sampled_part(video.fingerprint)
    return digest("frames", source=video.fingerprint) if is_edited else ""


def _identity(source: Source, size: int, video: Video, marks: Marks, names: Names) -> str:
    usual, with_reader = _hashes(source, size, video, marks)
    objection = partial(misread, source.dataset, video, names, usual)
    is_ours = names.owns(usual, source.dataset.reader, objection)
    return (usual if is_ours else with_reader) + _edit_suffix(video)


def stored_video(
    source: Source, size: int, wanted: LabelColumns, video: Video, names: Names
) -> StoredVideo:
    """Returns the video with the paths of its frames, `size` pixels wide, and of its labels."""
    config, dataset = source.config, source.dataset
    frames = frames_identity(source, size, video, names)
    cells = {
        column: cell
        for column in (wanted.columns if wanted.of_video else ())
        for cell in dataset.cells_of(video, column, "video") or ()
    }
    respelled = _respelled(source, wanted, names).get(video.name)
    named = partial(
        digest,
        "labels",
        frames=frames,
        video=video.name,
        unlisted=getattr(config.datasets[source.name], "unlisted", None),
        task=wanted.classes,
        flags=None if wanted == POLYP else wanted.flags or None,
        order=wanted.order or None,
        cells=cells if wanted.of_video else None,
        file_numbers=None if wanted.of_video else video.file_numbers or None,
        # The classes of a video sheet, and listed ones, are spelled as in `order`.
        respelled=None if wanted.order else respelled,
    )

    def file_of(identity: str) -> Path:
        return Path(paths.LABELS.format(name=f"{slug(video.name)}-{identity}"))

    labels = named(source=video.label_fingerprint)
    reasons = []
    if own := source.own_labels(names).get(video.name):
        if own.endswith(REREAD):  # An earlier release's name stands for other labels.
            labels = named(source=own)
            reasons.append("merged cells, times or worksheets")
        labels = names.first(named(source=own), labels)  # Another video's edit leaves it alone.
    if video.file_numbers:
        reasons.append("frame numbers")
    if respelled is not None:
        reasons.append(f"spaces in the classes of '{wanted.classes}'")
    if reasons and names.is_of_earlier_readers and not file_of(labels).exists():
        any_labels = file_of("?" * len(labels))
        if any(any_labels.parent.glob(any_labels.name)):
            names.notices.append(
                f"The labels of {source.name} have {' and '.join(reasons)} that were read "
                "otherwise before. They are stored again, and the probes and fine-tunings that "
                "use them are redone."
            )
    former_order = _order_in_first_release(wanted.order)
    if former_order != wanted.order and not file_of(labels).exists():
        former = named(source=video.label_fingerprint, order=former_order or None)
        if own:
            former = names.first(named(source=own, order=former_order or None), former)
        if file_of(former).exists():
            names.notices.append(
                f"The classes of '{wanted.classes}' were read otherwise before. Its labels are "
                "stored again, and its probes and fine-tunings are redone."
            )
    return StoredVideo(
        cells=cells,
        video=video,
        store=names.store(slug(video.name), frames),
        labels=file_of(labels),
    )


def _respelled(source: Source, wanted: LabelColumns, names: Names) -> dict[str, list[str]]:
    """Returns, by video, the classes that are one with another class but for their spaces."""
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


def _order_in_first_release(order: tuple[str, ...]) -> tuple[str, ...]:
    """Release 0.1.0 wrote numbers with at most six digits, and took + and - for placeholders."""
    if set(order) <= {"+", "-"}:
        return ()
    numbers = [as_number(name) for name in order]
    if None in numbers:
        return order
    return tuple(f"{float(number or 0):g}" for number in numbers)
