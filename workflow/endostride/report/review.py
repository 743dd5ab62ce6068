"""Writes a page on which to watch a new video beside its scores.

The page's media lie in a folder beside it. Its timeline has a lane for each class or label. A lane
sounds in the clips where the model answers yes to it, and a stretch is an unbroken run of those.
Shapes use N for the video's clips.
"""

import base64
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import cv2
import numpy as np

from endostride.data.decoding import SourceImage
from endostride.formats.atomic import replacing, write_text
from endostride.formats.movies import write_movie
from endostride.formats.regions import Corners
from endostride.formats.unusable import Stretch
from endostride.metrics.alarms import runs
from endostride.progress import Progress, moment
from endostride.report.blocks import jpeg
from endostride.report.page import render
from endostride.report.timeline import RESEARCH_ONLY, UNUSABLE_COLOURS

_PICTURE_WIDTH = 240
"""The width of a stretch's small picture, in pixels."""
_MOST_POINTS = 2000
"""About how many points a lane's curve has at most."""
_TICKS = 5
_LAST_INSTANT = 0.002
"""Seconds. With it, the last answer still stands when the video has ended."""


class Lane(NamedTuple):
    """One class or label over time."""

    name: str
    scores: np.ndarray
    """[N] from 0 to 1."""
    sounds: np.ndarray
    """bool [N]: whether the model answers yes."""
    threshold: float = np.nan


class Outlines(NamedTuple):
    """What is drawn over the video, in the pixels of its frames after their crop."""

    width: int
    height: int
    hidden: Sequence[Corners]
    """The rectangles that are blacked out."""
    paths: Sequence[Sequence[str]]
    """[N][lanes]: each outline as the data of an SVG path, which is empty if there is none."""
    colours: Sequence[str]
    """Each lane's CSS colour."""


class Review(NamedTuple):
    """All that the page shows, besides the video itself."""

    title: str
    about: str
    """Which model this is."""
    warnings: Sequence[str]
    noun: str
    """What the stretches in which a lane sounds are called."""
    lanes: Sequence[Lane]
    ends: np.ndarray
    """[N]: each clip's last frame, at which its answer arrives."""
    times: np.ndarray
    """Of every frame, in seconds."""
    kept: np.ndarray
    """bool [frames]: not excluded."""
    attention: np.ndarray | None
    """[N, side, side]: where an attentive probe looked in each clip, if that is known."""
    unusable: Sequence[Stretch] = ()
    """Where the video is blank, frozen or blurred."""
    is_calibrated: bool = False
    """Whether the lanes' scores are probabilities."""
    outlines: Outlines | None = None

    @property
    def measure(self) -> str:
        """Returns what to call the lanes' numbers."""
        return "probability" if self.is_calibrated else "score"


class _Stretch(NamedTuple):
    """A run of clips in which one lane sounds. Its three numbers are positions among the clips."""

    first: int
    last: int
    strongest: int
    """The clip with the highest score."""
    lane: Lane


def media_folder(page: Path) -> Path:
    """Returns the folder beside `page` that holds its movie and its table of scores."""
    return page.with_name(f"{page.stem}_files")


def movie_of(page: Path) -> Path:
    """Returns the path of the movie that `page` plays."""
    return media_folder(page) / "video.mp4"


def write_review(page: Path, review: Review, images: Iterable[SourceImage]) -> None:
    """Writes the page and its movie. `images` are the kept frames, as they may be shown."""
    clip_times = review.times[review.ends]
    pieces = _pieces(review)
    stretches = _stretches(review.lanes, pieces)
    pictures = {int(review.ends[stretch.strongest]): "" for stretch in stretches}
    movie = movie_of(page)
    with replacing(movie) as temporary:
        write_movie(temporary, _as_played(review, images, pictures))

    length = _one_step_after(review.times) or 1.0
    until = np.concatenate([_held_until(review, piece) for piece in pieces])
    text = render(
        "review.html",
        review=review,
        data=_script_data(review, until, length),
        notice=RESEARCH_ONLY,
        movie=quote(str(movie.relative_to(page.parent))),
        ticks=[moment(time) for time in np.linspace(0, length, _TICKS)],
        excluded=[review.times[[run[0], run[-1]]].tolist() for run in runs(~review.kept)],
        unusable_colours=UNUSABLE_COLOURS,
        lanes=[_lane_drawing(lane, clip_times, pieces, stretches) for lane in review.lanes],
        stretches=[_list_item(review, stretch, until, pictures) for stretch in stretches],
    )
    write_text(page, text)


def _pieces(review: Review) -> list[np.ndarray]:
    """Returns the clips' positions, split wherever excluded frames lie between two clips."""
    excluded_before = np.cumsum(~review.kept)[review.ends]
    return np.split(np.arange(len(review.ends)), np.flatnonzero(np.diff(excluded_before)) + 1)


def _stretches(lanes: Sequence[Lane], pieces: Sequence[np.ndarray]) -> list[_Stretch]:
    """Returns the stretches of all lanes in the order of time. None reaches across two pieces."""
    stretches = []
    for lane in lanes:
        for piece in pieces:
            for run in runs(lane.sounds[piece]):
                clips = piece[run]
                strongest = clips[lane.scores[clips].argmax()]
                stretches.append(_Stretch(clips[0], clips[-1], strongest, lane))
    return sorted(stretches, key=lambda stretch: stretch.first)


def _script_data(review: Review, until: np.ndarray, length: float) -> dict[str, Any]:
    """Returns what the page's script needs to show the scores and the overlay at any time."""
    data: dict[str, Any] = {
        "times": review.times[review.ends].tolist(),
        "measure": review.measure,
        "outlines": review.outlines._asdict() if review.outlines else None,
        "length": length,
        "side": 0,
        "until": until.tolist(),
        "lanes": [
            [lane.name, lane.scores.astype(float).round(2).tolist()] for lane in review.lanes
        ],
    }
    maps = review.attention
    if maps is not None:
        highest = maps.max(axis=(1, 2), keepdims=True).clip(1e-30)
        levels = (255 * maps / highest).astype(np.uint8)
        data["side"] = maps.shape[1]
        data["attention"] = base64.b64encode(levels.tobytes()).decode()
    return data


def _lane_drawing(
    lane: Lane, clip_times: np.ndarray, pieces: Sequence[np.ndarray], stretches: Sequence[_Stretch]
) -> dict[str, Any]:
    """Returns a lane for the template: a curve for each piece, and the times of its stretches."""
    clips_per_point = math.ceil(len(clip_times) / _MOST_POINTS)
    return {
        "lane": lane,
        "has_threshold": not math.isnan(lane.threshold),
        "lines": [
            _points(clip_times[piece], lane.scores[piece], clips_per_point) for piece in pieces
        ],
        "spans": [
            (clip_times[stretch.first], clip_times[stretch.last])
            for stretch in stretches
            if stretch.lane is lane
        ],
    }


def _list_item(
    review: Review, stretch: _Stretch, until: np.ndarray, pictures: Mapping[int, str]
) -> dict[str, Any]:
    """Returns a stretch for the template's list, with the picture of its highest score."""
    frames = review.ends[[stretch.first, stretch.strongest, stretch.last]]
    start, peak, end = map(moment, review.times[frames])
    highest = stretch.lane.scores[stretch.strongest]
    return {
        "start": review.times[frames[0]],
        "until": until[stretch.last],
        "clip": stretch.strongest,
        "when": start if start == end else f"{start} to {end}",
        "peak": peak,
        "what": f"{stretch.lane.name}, {review.measure} up to {highest:.2f}",
        "picture": pictures[int(frames[1])],
    }


def _one_step_after(times: np.ndarray) -> float:
    """Returns the time that would follow the last of `times`. If there is only one, it is that."""
    before_last = times[-2] if len(times) > 1 else times[-1]
    return 2 * times[-1] - before_last


def _held_until(review: Review, piece: np.ndarray) -> np.ndarray:
    """Returns until when each answer of a piece stands: until the next, and the last for a step.

    The last stands for at least its own frame, and never into excluded time.
    """
    ends = review.ends[piece]
    step = ends[-1] - ends[-2] if len(ends) > 1 else 1
    following = review.kept[ends[-1] : ends[-1] + step]
    stop = ends[-1] + int(np.logical_and.accumulate(following).sum())
    after_the_video = _one_step_after(review.times) + _LAST_INSTANT
    last = review.times[stop] if stop < len(review.times) else after_the_video
    return np.append(review.times[ends[1:]], last)


def _points(times: np.ndarray, scores: np.ndarray, clips_per_point: int) -> str:
    """Returns the points of an SVG polyline. Each shows the highest score of its clips."""
    firsts = np.arange(0, len(times), clips_per_point)
    pairs = zip(times[firsts], np.maximum.reduceat(scores, firsts), strict=True)
    return " ".join(f"{time:.3f},{1 - score:.3f}" for time, score in pairs)


def _as_played(
    review: Review, images: Iterable[SourceImage], pictures: dict[int, str]
) -> Iterator[tuple[float, np.ndarray]]:
    """Yields the movie's frames, each with its time. Excluded times are black.

    It fills in the `pictures`, whose keys are frame numbers, as it passes those frames.
    """
    progress = Progress("frames for the page", int(review.kept.sum()))
    expected = 0
    for number, time, image in images:
        # The picture starts late, and the copy's clock too.
        if expected == 0 and review.times[0] > 0:
            yield 0.0, np.zeros_like(image)
        if number > expected:
            yield from _black_frames(review.times[expected:number], image)
        if number in pictures:
            pictures[number] = _small_picture(image)
        yield time, image
        expected = number + 1
        progress.advance()
    if expected < len(review.times):
        yield from _black_frames(review.times[expected:], image)


def _black_frames(times: np.ndarray, like: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Yields a black frame at the first and at the last of `times`, which covers those between."""
    for time in sorted({*times[:1], *times[-1:]}):
        yield time, np.zeros_like(like)


def _small_picture(image: np.ndarray) -> str:
    """Returns a shrunken uint8 RGB image [H, W, 3] as the data URL of a JPEG."""
    height, width, _ = image.shape
    size = (_PICTURE_WIDTH, max(1, _PICTURE_WIDTH * height // width))
    return jpeg(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
