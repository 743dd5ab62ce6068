"""Checks extracted videos and their labels as a whole."""

from collections import Counter
from collections.abc import Sequence

from natsort import natsorted

from endostride.errors import listed
from endostride.formats.dataset import IndexedVideo, LabelColumns
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_classes
from endostride.formats.sheets import class_key


def classes_of(videos: Sequence[IndexedVideo], order: Sequence[str]) -> tuple[tuple[str, ...], int]:
    """Returns the videos' classes, and how many frames have none.

    The classes in `order` come first, and any others follow in natural order.
    """
    files = dict.fromkeys(video.labels for video in videos)
    counts = Counter(name for file in files for name in read_classes(file))
    # Two data sets may write a class in different letter case or spacing.
    spellings: dict[str, str] = {}
    for name in [*order, *filter(None, counts)]:
        spellings.setdefault(class_key(name), name)
    others = natsorted(set(spellings.values()) - set(order))
    return (*order, *others), counts[None]


def data_warnings(
    videos: Sequence[IndexedVideo], wanted: LabelColumns, unlisted_is_negative: bool
) -> list[str]:
    """Returns the warnings from decoding the videos, and one about frames without a label."""
    names_by_warning: dict[str, list[str]] = {}
    warnings = []
    for video in videos:
        if not video.is_still:
            for warning in FrameStore(video.store).warnings:
                names_by_warning.setdefault(warning, []).append(video.name)
    for store in dict.fromkeys(video.store for video in videos if video.is_still):
        warnings += FrameStore(store).info.warnings
    warnings += [f"{listed(names)}: {warning}" for warning, names in names_by_warning.items()]
    labelled = sum(video.labelled_frames for video in videos)
    partly_labelled = [
        video.name for video in videos if video.labelled_frames < _kept_frames(video)
    ]
    if not wanted.classes and labelled and partly_labelled:
        unknown = sum(map(_kept_frames, videos)) - labelled
        columns = listed(wanted.columns)
        if all(video.is_still for video in videos):
            warnings.append(
                f"{unknown:,} images have no {columns} label, and are not scored: "
                f"{listed(partly_labelled)}."
            )
        else:
            advice = _advice_on_unlabelled_frames(videos, unlisted_is_negative)
            if wanted.regions or wanted.number:
                advice = "Label them if they should be."
            warnings.append(
                f"{unknown:,} frames have no {columns} label, in {listed(partly_labelled)}. "
                f"Clips whose label they leave open are not scored. {advice}"
            )
    return warnings


def _kept_frames(video: IndexedVideo) -> int:
    """Returns how many of the video's frames are not excluded."""
    return video.frames - sum(stop - start for start, stop in video.gaps)


def _advice_on_unlabelled_frames(videos: Sequence[IndexedVideo], unlisted_is_negative: bool) -> str:
    if unlisted_is_negative:
        return (
            "unlisted: negative fills in only the frames that no row covers. An empty cell in "
            "a row about something else stays unknown: write 0 there if it means no."
        )
    if all(video.labelled_frames for video in videos):
        return (
            "If a sheet lists only the positive frames, give the data set the option "
            "unlisted: negative."
        )
    return (
        "Only if every video was looked through, those without a label too, and a sheet "
        "lists just the positive frames, give the data set the option unlisted: negative."
    )
