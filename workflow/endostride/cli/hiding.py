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

from endostride.cli.study import config_of
from endostride.config.base import MOST_FPS
from endostride.config.picture import Picture, parse_crop, parse_ranges, parse_rectangles
from endostride.config.reading import Reading, TimesFrom, with_cells
from endostride.data.decoding import estimate_times, with_crop_found
from endostride.datasets.fingerprints import sampled_part
from endostride.errors import StudyError, raise_all
from endostride.formats.dataset import Video
from endostride.probes.model_card import HiddenOfVideo, Hiding, content_key
from endostride.running.exposure import times_from
from endostride.running.listings import (
    Listing,
    index_job,
    listed_in,
    present_listings,
    stored_listings,
)
from endostride.study.record import StudyRecord
from endostride.tasks.task import Task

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


class Stated(NamedTuple):
    """What a study, or a model that was exported from it, says about one video."""

    rows: Sequence[Video] = ()
    """The video's own rows, the newest first."""
    shared: Sequence[Picture] = ()
    """The pictures of whole data sets, where those apply to it."""
    videos_differ: bool = False
    """Whether the data set's videos have crops or masks of their own."""


_NOTHING_STATED = Stated()


def stated_by_study(
    video: Path, fingerprint: str, stored: Sequence[Listing], present: Sequence[Listing]
) -> Stated:
    """Returns what the `stored` and the `present` listings say of the video."""
    present_rows = _rows_of(video, fingerprint, present)
    rows = [*present_rows, *_rows_of(video, fingerprint, stored)]
    # Settings that do not list the video treat it as they do their data set.
    without_the_video: list[Listing] = []
    if not present_rows:
        without_the_video += present
    if not rows:
        without_the_video += stored
    main_listings = [listing for listing in without_the_video if listing.is_main]
    shared = [_shared_picture(listing) for listing in main_listings]
    return Stated(rows, shared, _videos_differ(main_listings))


def what_is_hidden(
    arguments: Namespace,
    video: Path,
    stated: Stated = _NOTHING_STATED,
    reading: Reading | None = None,
) -> Hidden:
    """Joins what is `stated` of the video with the flags.

    `reading` is how the last run read this video, or would have.
    """
    rows, shared, videos_differ = stated
    fps = _fps(arguments, rows)
    reading = _reading(arguments, rows, reading or Reading())
    clock = Clock(fps, reading.times_from or "player")
    own = [row.picture or Picture() for row in rows]
    if videos_differ and not rows and arguments.crop is None and arguments.mask is None:
        log.warning(
            "Warning: the study's videos have crops or masks of their own, so only those of the "
            "whole data set are applied to %s. Give its own with --crop and --mask.",
            video.name,
        )

    @cache
    def frame_times(by: Clock) -> np.ndarray:
        return estimate_times(video, by.fps, Reading(times_from=by.times_from))[0]

    excluded = [stretch for row in rows for stretch in _excluded_times(row, clock, frame_times)]
    masks = [mask for picture in (*own, *shared) for mask in picture.mask]
    picture = Picture(
        crop=_crop(arguments, video, own, shared),
        mask=_with_flag("mask", arguments.mask, masks, parse_rectangles),
        exclude=_with_flag("exclude", arguments.exclude, excluded, parse_ranges),
    )
    return Hidden(picture, fps, reading)


def require_valid_flags(arguments: Namespace) -> None:
    """Raises a StudyError if a flag is mistyped. With nothing else stated, no video is opened."""
    what_is_hidden(arguments, Path())


def listings_for(
    studies: Sequence[StudyRecord], files: list[Path], task: Task, refusal: str | None
) -> tuple[list[Listing], list[Listing]]:
    """Returns the videos as the `studies` stored them, and as the settings list them at present.

    The data set of `task` counts as a main one. A mistake in the settings or the sheets may conceal
    a mask, so it raises a StudyError that begins with `refusal`, if that is given.
    """
    config = None
    problems = []
    try:
        config = config_of(files) if files else None
    except StudyError as error:
        problems.append(str(error))
    present = present_listings(config, studies[0].config)
    problems += [problem for listing in present for problem in listing.problems]
    if problems and refusal:
        raise_all([f"{refusal}, since it is not clear what the study hides:", *problems])
    stored = [listing for study in studies for listing in stored_listings(study)]
    of_task = index_job(studies[0], task.index).source

    def marked(listing: Listing) -> Listing:
        place = listed_in(of_task)
        has_same_place = bool(place) and listed_in(listing.options) == place
        is_of_task = listing.options == of_task or has_same_place
        return listing._replace(is_main=listing.is_main or is_of_task)

    return list(map(marked, stored)), list(map(marked, present))


def carried_hiding(stored: Sequence[Listing], present: Sequence[Listing]) -> Hiding:
    """Returns all that the listings hide, in a form that names no video."""
    listings = [*present, *stored]
    main_listings = [listing for listing in listings if listing.is_main]
    shared = dict.fromkeys(map(_shared_picture, main_listings))
    by_video: dict[str, dict[HiddenOfVideo, None]] = {}
    for listing in listings:
        for row in listing.videos:
            if row.picture and row.picture != Picture() and row.picture not in shared:
                own = HiddenOfVideo(picture=row.picture, fps=row.fps, reading=row.reading)
                by_video.setdefault(content_key(sampled_part(row.fingerprint)), {})[own] = None
    return Hiding(
        shared=tuple(shared),
        # Sorted, so that not even their order tells which videos they are.
        by_video={key: tuple(by_video[key]) for key in sorted(by_video)},
        videos_differ=_videos_differ(main_listings),
    )


def stated_by_model(video: Path, fingerprint: str, hiding: Hiding) -> Stated:
    """Returns what an exported model's `hiding` says of the video."""
    rows = [
        Video(name="", patient="", source=video, fingerprint=fingerprint, **dict(own))
        for own in hiding.by_video.get(content_key(fingerprint), ())
    ]
    shared = hiding.shared
    if any(row.picture and row.picture.crop for row in rows):  # It replaces the data set's.
        shared = tuple(Picture(mask=picture.mask) for picture in shared)
    return Stated(rows, shared, hiding.videos_differ)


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


def _videos_differ(listings: Sequence[Listing]) -> bool:
    """Tells whether any listing's videos differ in their crops or masks."""
    for listing in listings:
        pictures = [video.picture or Picture() for video in listing.videos]
        if len({(picture.crop, frozenset(picture.mask)) for picture in pictures}) > 1:
            return True
    return False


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


def _crop(
    arguments: Namespace, video: Path, own: Sequence[Picture], shared: Sequence[Picture]
) -> Any:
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
    return _intersection(video, crops)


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
