"""Decides which pixels and times of one video are hidden, in all that score and embed make of it.

Whatever the last run, the present settings or the flags hide is hidden. Only `none` takes away.

A listing is the videos of one data set: as the last run stored them, or as the sheets have them at
present. A row is one video in a listing. A `Picture` is a crop, masks and excluded times, and a
`Reading` is how a video is decoded.
"""

import logging
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from endostride.config.base import MOST_FPS
from endostride.config.picture import Picture, parse_crop, parse_ranges, parse_rectangles
from endostride.config.reading import Reading, TimesFrom, with_cells
from endostride.data.decoding import estimate_times, with_crop_found
from endostride.datasets.fingerprints import measure, sampled_part
from endostride.errors import StudyError
from endostride.formats.dataset import Video
from endostride.running.exposure import times_from
from endostride.running.listings import Listing

log = logging.getLogger(__name__)
Ranges = tuple[tuple[float, float | None], ...]
"""Stretches of a video as (start, stop) in seconds. A stop of None is the video's end."""


class Clock(NamedTuple):
    """What gives a video's frames their times."""

    fps: float | None
    times_from: TimesFrom


class Hidden(NamedTuple):
    """What is hidden of a video, with the frame rate and the reading that its times go by.

    The video must be decoded with all three, or other frames would be excluded.
    """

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
    without_the_video: list[Listing] = []
    if not present_rows:
        without_the_video += present
    if not rows:
        without_the_video += stored
    main_listings = [listing for listing in without_the_video if listing.is_main]
    shared = [_shared_picture(listing) for listing in main_listings]
    own = [row.picture or Picture() for row in rows]
    if not rows and arguments.crop is None and arguments.mask is None:
        _warn_of_own_pictures(main_listings)

    @cache
    def frame_times(by: Clock) -> np.ndarray:
        return estimate_times(video, by.fps, Reading(times_from=by.times_from))[0]

    excluded = [stretch for row in rows for stretch in _excluded_times(row, clock, frame_times)]
    masks = [mask for picture in (*own, *shared) for mask in picture.mask]
    picture = Picture(
        crop=_crop(arguments, own, shared),
        mask=_with_flag("mask", arguments.mask, masks, parse_rectangles),
        exclude=_with_flag("exclude", arguments.exclude, excluded, parse_ranges),
    )
    return Hidden(picture, fps, reading)


def _rows_of(video: Path, fingerprint: str, listings: Sequence[Listing]) -> list[Video]:
    """Returns the rows that are about `video`.

    A video is known by its content under any name, and by its place even if it was edited.
    """
    place = video.resolve()
    return [
        row
        for listing in listings
        for row in listing.videos
        if sampled_part(row.fingerprint) == fingerprint or row.source.resolve() == place
    ]


def _fps(arguments: Namespace, rows: Sequence[Video]) -> float | None:
    """Returns the frame rate of --fps, or else of the newest row. None leaves the video's times."""
    if arguments.fps is None:
        return rows[0].fps if rows else None
    if not 0 < arguments.fps <= MOST_FPS:
        raise StudyError(f"--fps must be above 0 and at most {MOST_FPS}.")
    return arguments.fps


def _reading(arguments: Namespace, rows: Sequence[Video], reading: Reading) -> Reading:
    """Lays what the video's newest row states over `reading`, and the flags over that."""
    if rows:
        stated = rows[0].reading or Reading()
        # --exclude counts from where the newest row does, even if the last run counted otherwise.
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
    common_crop = crops.pop() if len(crops) == 1 else None
    common_masks = tuple(
        mask for mask in pictures[0].mask if all(mask in picture.mask for picture in pictures)
    )
    of_every_video = Picture(crop=common_crop, mask=common_masks)
    options = listing.options
    of_dataset = Picture(crop=getattr(options, "crop", None), mask=getattr(options, "mask", ()))
    return of_dataset.with_own(of_every_video)


def _warn_of_own_pictures(listings: Sequence[Listing]) -> None:
    """Warns once if a listing's videos differ in their crops or masks."""
    for listing in listings:
        pictures = [video.picture or Picture() for video in listing.videos]
        if len({(picture.crop, frozenset(picture.mask)) for picture in pictures}) > 1:
            log.warning(
                "Warning: the study's videos have crops or masks of their own, so only those of "
                "the whole data set are applied. Give this video's with --crop and --mask."
            )
            return


def _excluded_times(row: Video, clock: Clock, frame_times: Callable[[Clock], np.ndarray]) -> Ranges:
    """Returns the times by `clock` of the frames that the row excludes by its own clock.

    `frame_times` gives every frame's time in seconds by any clock.
    """
    ranges = (row.picture or Picture()).exclude
    own_clock = Clock(row.fps, times_from(row))
    if not ranges or own_clock == clock:
        return ranges
    converted = []
    for stretch in ranges:
        picture = Picture(exclude=(stretch,))
        frames = np.flatnonzero([picture.excludes(time) for time in frame_times(own_clock)])
        if not len(frames):
            continue
        times = frame_times(clock)
        start = float(times[frames[0]])
        next_frame = frames[-1] + 1
        stop = float(times[next_frame]) if next_frame < len(times) else None
        converted.append((start, stop))
    return tuple(converted)


def _with_flag(
    name: str, text: str | None, settings: Sequence[Any], parse: Callable[[str], tuple]
) -> tuple:
    """Returns the `settings` with the items that --`name` gives in `text`, without repeats.

    If the text starts with `none`, its items replace the settings.
    """
    added = (text or "").strip().lower()
    if added.startswith("none"):
        added = added.removeprefix("none")
        settings = ()
    try:
        return tuple(dict.fromkeys((*settings, *parse(added))))
    except ValueError as error:
        raise StudyError(f"--{name} is '{text}': {error}.") from error


def _crop(arguments: Namespace, own: Sequence[Picture], shared: Sequence[Picture]) -> Any:
    """Returns the crop that keeps only what all crops keep, or None if nothing is cropped.

    `own` are the pictures of the video's rows, and `shared` those of whole data sets. As a row's
    crop does, --crop replaces the data set's.
    """
    text = (arguments.crop or "").strip().lower()
    if text == "none":
        return None
    given = [picture.crop for picture in own]
    if text:
        try:
            given.append(parse_crop(text))
        except ValueError as error:
            raise StudyError(f"--crop is '{arguments.crop}': {error}.") from error
    else:
        given += [picture.crop for picture in shared]
    crops = {crop for crop in given if crop}
    if not crops:
        return None
    if len(crops) == 1:
        return crops.pop()
    return _intersection(arguments.video, crops)


def _intersection(video: Path, crops: Iterable[Any]) -> tuple[int, int, int, int]:
    """Returns the box (x1, y1, x2, y2) inside all `crops`. For `auto` it looks at the video."""
    boxes: list[Any] = [with_crop_found(video, Picture(crop=crop)).crop for crop in crops]
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    if max(lefts) >= min(rights) or max(tops) >= min(bottoms):
        raise StudyError(
            f"The crops of {video} in the last run, the present settings and --crop have "
            "no pixel in common. Correct them, and run the study again."
        )
    return max(lefts), max(tops), min(rights), min(bottoms)
