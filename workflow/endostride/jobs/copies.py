"""Finds the held-out still images that are copies, or near copies, of images seen earlier.

A probe sees train when it is fitted, and val when its settings are chosen. A copy of such an image
would flatter it, so the index leaves that copy unscored. Training itself does not change.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from endostride.formats.frames import FrameStore
from endostride.jobs.records import StoredVideo


def copies_across_splits(stills: Sequence[StoredVideo]) -> dict[str, str]:
    """Returns the name of each copy, with that of the earlier image which it nearly equals."""

    def of(*splits: str) -> list[StoredVideo]:
        return [image for image in stills if image.video.split in splits]

    # Other folds train on this fold's test images, and all folds score the same external ones.
    trained_elsewhere = [image for image in of("test") if image.fold]
    pairs = [
        *copies_of(of("train"), of("val")),
        *copies_of(trained_elsewhere, of("external")),
        *copies_of(of("train", "val"), of("test", "external")),
    ]
    return {copy.listed.name: original.listed.name for copy, original in pairs}


def copies_of(
    earlier: Sequence[StoredVideo], later: Sequence[StoredVideo]
) -> Iterator[tuple[StoredVideo, StoredVideo]]:
    """Yields each of the `later` images that is a copy, with the one of `earlier` that it shows."""
    if not (earlier and later):
        return
    from endostride.data.near_copies import near_copies

    thumbnails = cache(lambda store: FrameStore(store).thumbnails)
    pictures = [
        np.stack([thumbnails(image.store)[image.row] for image in images])
        for images in (earlier, later)
    ]
    by_content = {image.video.fingerprint: image for image in earlier}
    for image, nearest in zip(later, near_copies(*pictures).tolist(), strict=True):
        if same_file := by_content.get(image.video.fingerprint):
            yield image, same_file
        elif nearest >= 0:
            yield image, earlier[nearest]
