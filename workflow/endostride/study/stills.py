"""Packs still images into a few stores, and names each store and its file of labels.

A pack is the images that share a store, in which each has a row. An image's pack and its place in
it follow from its fingerprint, the hash of its bytes. So renaming an image, or moving it to another
split, stores and embeds nothing again, and a new image changes only one pack.
"""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from endostride.formats.dataset import LabelColumns, Video
from endostride.jobs import paths
from endostride.jobs.identity import digest, slug
from endostride.jobs.names import Names
from endostride.jobs.records import StoredVideo
from endostride.study.source import Source

IMAGES_IN_A_PACK = 8192
"""About the most. Beyond it, the number of packs doubles."""
_LEADING_DIGITS = 8


def packs_of(images: Sequence[Video]) -> list[list[Video]]:
    """Divides the images into packs. All packs in turn give them in the order of their content."""
    count = 1 << ((len(images) - 1) // IMAGES_IN_A_PACK).bit_length()
    packs: dict[int, list[Video]] = {}
    for image in sorted(images, key=lambda image: (image.fingerprint, image.name)):
        leading = int(image.fingerprint.partition("-")[2][:_LEADING_DIGITS], 16)
        packs.setdefault(leading * count // 16**_LEADING_DIGITS, []).append(image)
    return list(packs.values())


def _hash_of(facts: Iterable[object]) -> str:
    """Returns one hash for a fact about each image. `digest` would be slow on so many."""
    return hashlib.sha256("\n".join(map(repr, facts)).encode()).hexdigest()


def content_of_images(images: Iterable[Video]) -> str:
    """Returns a hash of the images' pixels as they are cropped and masked, in this order."""
    return _hash_of(
        (image.fingerprint, image.picture and (image.picture.crop, image.picture.mask))
        for image in images
    )


def stored_stills(
    source: Source, size: int, wanted: LabelColumns, images: Sequence[Video], names: Names
) -> list[StoredVideo]:
    """Returns the images pack by pack, each with its row, its store and its file of labels."""
    stored = []
    for pack in packs_of(images):
        quality = source.config.frames.quality
        frames = digest("frames", stills=content_of_images(pack), size=size, quality=quality)
        store = names.store(slug(source.name), frames)
        cells = [_cells(source, image, wanted) for image in pack]
        markings = [source.markings_state(image) if wanted.regions else None for image in pack]
        identity = digest(
            "labels", frames=frames, wanted=wanted, cells=_hash_of([*cells, *markings])
        )
        labels = Path(paths.LABELS.format(name=f"{slug(source.name)}-{identity}"))
        stored += [
            StoredVideo(
                video=image,
                store=store,
                labels=labels,
                cells=cells[row],
                markings=markings[row],
                row=row,
            )
            for row, image in enumerate(pack)
        ]
    return stored


def _cells(source: Source, image: Video, wanted: LabelColumns) -> dict[str, str]:
    """Returns the image's labels as they are written, by column."""
    if wanted.regions:
        return {}
    return {
        column: cell
        for column in (*wanted.columns, *wanted.id_columns)
        for cell in source.dataset.cells_of(image, column, "frame") or ()
    }
