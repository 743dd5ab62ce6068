"""The names of a video's frame store and of its label file."""

from functools import partial
from pathlib import Path

from endostride.formats.dataset import LabelColumns, Video
from endostride.formats.sheets import REREAD, as_number
from endostride.plan import paths
from endostride.plan.identity import digest, picked, slug
from endostride.plan.jobs import StoredVideo
from endostride.plan.misread_stores import misread
from endostride.plan.names import Names
from endostride.plan.source import Source

POLYP = LabelColumns(flags=("polyp",))
"""What is stored for a data set of which no label is wanted, since the first release did so."""


def frames_identity(source: Source, size: int, video: Video, names: Names) -> str:
    """Returns the hash in the name of the video's frame store."""
    config, dataset = source.config, source.dataset
    facts = {
        "source": video.fingerprint,
        **picked(video, "fps", "picture", "pixels"),
        "size": size,
        "quality": config.frames.quality,
    }
    frames = digest("frames", **facts)
    if not names.owns(frames, dataset.reader, lambda: misread(dataset, video, names, frames)):
        frames = digest("frames", **facts, reader=dataset.reader)
    return frames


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
    )

    def file_of(identity: str) -> Path:
        return Path(paths.LABELS.format(name=f"{slug(video.name)}-{identity}"))

    labels = named(source=video.label_fingerprint)
    if own := source.own_labels(names).get(video.name):
        if own.endswith(REREAD):  # The first release's name stands for other labels.
            before, labels = labels, named(source=own)
            if file_of(before).exists() and not file_of(labels).exists():
                names.notices.append(
                    f"{video.label_source} has merged cells or times that were read otherwise "
                    "before. Its labels are stored again, and the probes are redone."
                )
        labels = names.first(named(source=own), labels)  # Another video's edit leaves it alone.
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


def _order_in_first_release(order: tuple[str, ...]) -> tuple[str, ...]:
    """Release 0.1.0 wrote numbers with at most six digits, and took + and - for placeholders."""
    if set(order) <= {"+", "-"}:
        return ()
    numbers = [as_number(name) for name in order]
    if None in numbers:
        return order
    return tuple(f"{float(number or 0):g}" for number in numbers)
