"""Checks extracted videos and their labels as a whole."""

from collections import Counter
from collections.abc import Sequence

from natsort import natsorted

from endostride.errors import listed
from endostride.formats.dataset import IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_classes
from endostride.formats.sheets import class_key


def classes_of(videos: Sequence[IndexedVideo], order: Sequence[str]) -> tuple[tuple[str, ...], int]:
    """The classes, in `order` if there is one; and how many frames have none."""
    counts = Counter(name for video in videos for name in read_classes(video.labels))
    # Two data sets may write a class in different letter case or spacing.
    spellings = {class_key(name): name for name in reversed([*order, *filter(None, counts)])}
    others = natsorted(set(spellings.values()) - set(order))
    return (*order, *others), counts[None]


def data_warnings(
    videos: Sequence[IndexedVideo],
    stores: Sequence[FrameStore],
    flags: Sequence[str],
    unlisted_is_negative: bool,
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
        if unlisted_is_negative:
            advice = (
                "unlisted: negative fills in only the frames that no row covers. An empty cell in "
                "a row about something else stays unknown: write 0 there if it means no."
            )
        elif all(video.labelled_frames for video in videos):
            advice = (
                "If a sheet lists only the positive frames, give the data set the option "
                "unlisted: negative."
            )
        else:
            advice = (
                "Only if every video was looked through, those without a label too, and a sheet "
                "lists just the positive frames, give the data set the option unlisted: negative."
            )
        warnings.append(
            f"{unknown:,} frames have no {listed(flags)} label, in {listed(partly)}. Clips "
            f"whose label they leave open are not scored. {advice}"
        )
    return warnings
