"""Decides which pixels and times of one video are hidden, in all that score and embed make of it.

Whatever the last run, the present settings or the flags hide is hidden. Only `none` takes away.
"""

import logging
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from endostride.config.base import MOST_FPS
from endostride.config.picture import Picture, parse_crop, parse_ranges, parse_rectangles
from endostride.config.reading import Reading, TimesFrom, with_cells
from endostride.data.decoding import _with_crop_found, estimate_times
from endostride.datasets.fingerprints import measure, sampled_part
from endostride.errors import StudyError
from endostride.formats.dataset import Video
from endostride.running.exposure import times_from
from endostride.running.listings import Listing

log = logging.getLogger(__name__)
Ranges = tuple[tuple[float, float | None], ...]


class Clock(NamedTuple):
    """What gives a video's frames their times."""

    fps: float | None
    times_from: TimesFrom


class Hidden(NamedTuple):
    """The video must be decoded with all three, since the excluded times go by the other two."""

    picture: Picture
    fps: float | None
    reading: Reading


def what_is_hidden(
    arguments: Namespace,
    stored: Sequence[Listing] = (),
    present: Sequence[Listing] = (),
    reading: Reading | None = None,
) -> Hidden:
    """Joins what the `stored` and the `present` listings say of `arguments.video` with the flags.

    `reading` is how the last run read this video, or would have.
    """
    video = arguments.video
    fingerprint = measure(video) if video.exists() else ""
    present_rows = _rows_of(video, fingerprint, present)
    rows = [*present_rows, *_rows_of(video, fingerprint, stored)]
    fps = _fps(arguments, rows)
    reading = _reading(arguments, rows, reading or Reading())
    clock = Clock(fps, reading.times_from or "player")

    # Settings that do not list the video treat it as they do their data set.
    unlisting: list[Listing] = []
    if not present_rows:
        unlisting += present
    if not rows:
        unlisting += stored
    main = [listing for listing in unlisting if listing.is_main]
    shared = list(map(_shared_picture, main))
    own = [row.picture or Picture() for row in rows]
    if not rows and arguments.crop is None and arguments.mask is None:
        _warn_of_own_pictures(main)

    @cache
    def times(by: Clock) -> np.ndarray:
        return estimate_times(video, by.fps, Reading(times_from=by.times_from))[0]

    excluded = [each for row in rows for each in _excluded_times(row, clock, times)]
    masks = [mask for picture in (*own, *shared) for mask in picture.mask]
    picture = Picture(
        crop=_crop(arguments, own, shared),
        mask=_with_flag("mask", arguments.mask, masks, parse_rectangles),
        exclude=_with_flag("exclude", arguments.exclude, excluded, parse_ranges),
    )
    return Hidden(picture, fps, reading)


def _rows_of(video: Path, fingerprint: str, listings: Sequence[Listing]) -> list[Video]:
    """A video is known by its content under any name, and by its place even if it was edited."""
    place = video.resolve()
    return [
        row
        for listing in listings
        for row in listing.videos
        if sampled_part(row.fingerprint) == fingerprint or row.source.resolve() == place
    ]


def _fps(arguments: Namespace, rows: Sequence[Video]) -> float | None:
    if arguments.fps is None:
        return rows[0].fps if rows else None
    if not 0 < arguments.fps <= MOST_FPS:
        raise StudyError(f"--fps must be above 0 and at most {MOST_FPS}.")
    return arguments.fps


def _reading(arguments: Namespace, rows: Sequence[Video], reading: Reading) -> Reading:
    """Lays what the video's newest row states over `reading`, and the flags over that."""
    if rows:
        stated = rows[0].reading or Reading()
        # --exclude counts as the sheet does now, even if an earlier release counted otherwise.
        changes = stated.model_dump(exclude_defaults=True) | {"times_from": stated.times_from}
        reading = reading.model_copy(update=changes)
    names = ("times_from", "colour_matrix", "bit_depth")
    try:
        return with_cells(reading, {name: getattr(arguments, name) for name in names})
    except ValueError as error:
        raise StudyError(f"--times-from, --colour-matrix or --bit-depth: {error}") from error


def _shared_picture(listing: Listing) -> Picture:
    """Returns the data set's crop and masks, and those that every one of its videos has."""
    pictures = [video.picture or Picture() for video in listing.videos] or [Picture()]
    crops = {picture.crop for picture in pictures}
    in_all = Picture(
        crop=crops.pop() if len(crops) == 1 else None,
        mask=tuple(mask for mask in pictures[0].mask if all(mask in p.mask for p in pictures)),
    )
    options = listing.options
    general = Picture(crop=getattr(options, "crop", None), mask=getattr(options, "mask", ()))
    return general.with_own(in_all)


def _warn_of_own_pictures(listings: Sequence[Listing]) -> None:
    for listing in listings:
        pictures = [video.picture or Picture() for video in listing.videos]
        if len({(picture.crop, frozenset(picture.mask)) for picture in pictures}) > 1:
            log.warning(
                "Warning: the study's videos have crops or masks of their own, so only those of "
                "the whole data set are applied. Give this video's with --crop and --mask."
            )
            return


def _excluded_times(row: Video, clock: Clock, times: Callable[[Clock], np.ndarray]) -> Ranges:
    """Returns the times by `clock` of the frames that the row excludes by its own clock."""
    ranges = (row.picture or Picture()).exclude
    own_clock = Clock(row.fps, times_from(row))
    if not ranges or own_clock == clock:
        return ranges
    converted = []
    for each in ranges:
        frames = np.flatnonzero(list(map(Picture(exclude=(each,)).excludes, times(own_clock))))
        if len(frames):
            after = frames[-1] + 1
            stop = float(times(clock)[after]) if after < len(times(clock)) else None
            converted.append((float(times(clock)[frames[0]]), stop))
    return tuple(converted)


def _with_flag(
    name: str, text: str | None, settings: Sequence[Any], parse: Callable[[str], tuple]
) -> tuple:
    """Adds the flag's items to the `settings`. After `none`, they replace them."""
    added = (text or "").strip().lower()
    if added.startswith("none"):
        added, settings = added.removeprefix("none"), ()
    try:
        return tuple(dict.fromkeys((*settings, *parse(added))))
    except ValueError as error:
        raise StudyError(f"--{name} is '{text}': {error}.") from error


def _crop(arguments: Namespace, own: Sequence[Picture], shared: Sequence[Picture]) -> Any:
    """Returns what all the crops keep. As a row's crop does, --crop replaces the data set's."""
    text = (arguments.crop or "").strip().lower()
    if text == "none":
        return None
    try:
        others = [parse_crop(text)] if text else [picture.crop for picture in shared]
    except ValueError as error:
        raise StudyError(f"--crop is '{arguments.crop}': {error}.") from error
    crops = {crop for crop in (*(picture.crop for picture in own), *others) if crop}
    if len(crops) < 2:
        return next(iter(crops), None)
    boxes: list[Any] = [
        _with_crop_found(arguments.video, Picture(crop=crop)).crop for crop in crops
    ]
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    if max(lefts) >= min(rights) or max(tops) >= min(bottoms):
        raise StudyError(
            f"The crops of {arguments.video} in the last run, the present settings and --crop have "
            "no pixel in common. Correct them, and run the study again."
        )
    return max(lefts), max(tops), min(rights), min(bottoms)
