"""Checks extracted videos and their labels as a whole."""

from collections import Counter
from collections.abc import Sequence

from natsort import natsorted

from endostride.data.duplicates import pairs_to_compare, shared_footage
from endostride.errors import listed
from endostride.formats.dataset import IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_classes


def footage_leaks(videos: Sequence[IndexedVideo], stores: Sequence[FrameStore]) -> list[str]:
    across_splits = pairs_to_compare(stores, [video.split for video in videos])
    return [
        f"Leakage: {videos[a].name} ({videos[a].split}) and {videos[b].name} ({videos[b].split}) "
        "show the same footage. Take one of them out of the study."
        for a, b in shared_footage(stores, across_splits)
    ]


def classes_of(videos: Sequence[IndexedVideo], order: Sequence[str]) -> tuple[tuple[str, ...], int]:
    """The classes, in `order` if there is one; and how many frames have none."""
    counts = Counter(name for video in videos for name in read_classes(video.labels))
    # Two data sets may write a class in different letter case.
    spellings = {name.casefold(): name for name in reversed([*order, *filter(None, counts)])}
    others = natsorted(set(spellings.values()) - set(order))
    return (*order, *others), counts[None]


def data_warnings(
    videos: Sequence[IndexedVideo], stores: Sequence[FrameStore], flags: Sequence[str]
) -> list[str]:
    names_by_warning: dict[str, list[str]] = {}
    for video, store in zip(videos, stores, strict=True):
        for warning in store.warnings:
            names_by_warning.setdefault(warning, []).append(video.name)
    warnings = [f"{listed(names)}: {warning}" for warning, names in names_by_warning.items()]
    labelled = sum(video.labelled_frames for video in videos)
    kept = [video.frames - sum(stop - start for start, stop in video.gaps) for video in videos]
    partly = [v.name for v, frames in zip(videos, kept, strict=True) if v.labelled_frames < frames]
    if flags and labelled and partly:
        unknown = sum(kept) - labelled
        warnings.append(
            f"{unknown:,} frames have no {listed(flags)} label, in {listed(partly)}. Clips "
            "whose label they leave open are not scored. If a sheet lists only the positive "
            "frames, give the data set the option unlisted: negative."
        )
    return warnings
