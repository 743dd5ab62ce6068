"""A page on which to watch a new video beside its scores. Its media lie in a folder beside it."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import cv2
import numpy as np
import simplejpeg

from endostride.data.decoding import SourceImage
from endostride.formats.atomic import replacing, write_text
from endostride.formats.movies import write_movie
from endostride.metrics.alarms import runs
from endostride.progress import Progress, moment
from endostride.report.page import render
from endostride.report.timeline import RESEARCH_ONLY

_PICTURE_WIDTH, _MOST_POINTS = 240, 2000


class Lane(NamedTuple):
    """One class or label over time."""

    name: str
    scores: np.ndarray
    """[N] from 0 to 1."""
    sounds: np.ndarray
    """bool [N]."""
    threshold: float = np.nan


class Review(NamedTuple):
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
    """[N, side, side]."""


class _Stretch(NamedTuple):
    first: int
    last: int
    strongest: int
    """These three are clips."""
    lane: Lane


def media_folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}_files")


def movie_of(page: Path) -> Path:
    return media_folder(page) / "video.mp4"


def write_review(page: Path, review: Review, images: Iterable[SourceImage]) -> None:
    """`images` are the frames that are kept, as they may be shown."""
    at, pieces = review.times[review.ends], _pieces(review)
    stretches = sorted(
        (
            _Stretch(
                piece[run[0]], piece[run[-1]], piece[run][lane.scores[piece[run]].argmax()], lane
            )
            for lane in review.lanes
            for piece in pieces
            for run in runs(lane.sounds[piece])
        ),
        key=lambda each: each.first,
    )
    pictures = dict.fromkeys((int(review.ends[each.strongest]) for each in stretches), "")
    with replacing(movie := movie_of(page)) as temporary:
        write_movie(temporary, _as_played(review, images, pictures))
    length = 2 * review.times[-1] - review.times[-2:][0] or 1.0
    data = {"times": at.tolist(), "length": length, "side": 0}
    data["until"] = np.concatenate([_held_until(at[piece]) for piece in pieces]).tolist()
    data["lanes"] = [
        [lane.name, lane.scores.astype(float).round(2).tolist()] for lane in review.lanes
    ]
    if (maps := review.attention) is not None:
        levels = (255 * maps / maps.max(axis=(1, 2), keepdims=True).clip(1e-30)).astype(np.uint8)
        data |= {"side": maps.shape[1], "attention": base64.b64encode(levels.tobytes()).decode()}
    text = render(
        "review.html",
        review=review,
        data=data,
        notice=RESEARCH_ONLY,
        movie=quote(str(movie.relative_to(page.parent))),
        ticks=[moment(each) for each in np.linspace(0, length, 5)],
        excluded=[review.times[[run[0], run[-1]]].tolist() for run in runs(~review.kept)],
        lanes=[
            {
                "lane": lane,
                "lines": [_points(at[piece], lane.scores[piece], len(at)) for piece in pieces],
                "spans": [(at[s.first], at[s.last]) for s in stretches if s.lane is lane],
            }
            for lane in review.lanes
        ],
        stretches=[
            {
                "time": at[each.first],
                "clip": each.strongest,
                "when": " to ".join(dict.fromkeys(map(moment, at[[each.first, each.last]]))),
                "what": f"{each.lane.name}, score up to {each.lane.scores[each.strongest]:.2f}",
                "picture": pictures[int(review.ends[each.strongest])],
            }
            for each in stretches
        ],
    )
    write_text(page, text)


def _pieces(review: Review) -> list[np.ndarray]:
    """The clips, split wherever an excluded stretch lies between two."""
    excluded_before = np.cumsum(~review.kept)[review.ends]
    return np.split(np.arange(len(review.ends)), np.flatnonzero(np.diff(excluded_before)) + 1)


def _held_until(times: np.ndarray) -> np.ndarray:
    """An answer stands until the next one, and the last for as long as the one before it did."""
    return np.append(times[1:], 2 * times[-1] - times[-2:][0] + 1e-3)


def _points(times: np.ndarray, scores: np.ndarray, of: int) -> str:
    """A long video keeps the highest score of each few clips."""
    firsts = np.arange(0, len(times), -(-of // _MOST_POINTS))
    pairs = zip(times[firsts], np.maximum.reduceat(scores, firsts), strict=True)
    return " ".join(f"{time:.3f},{1 - score:.3f}" for time, score in pairs)


def _as_played(
    review: Review, images: Iterable[SourceImage], pictures: dict[int, str]
) -> Iterator[tuple[float, np.ndarray]]:
    """Excluded frames are black. It fills in the `pictures`, by frame, as it passes them."""
    due, progress = 0, Progress("frames for the page", int(review.kept.sum()))
    for number, time, image in images:
        if not due and review.times[0] > 0:  # The picture starts late, and the copy's clock too.
            yield 0.0, np.zeros_like(image)
        if number > due:
            yield from ((each, np.zeros_like(image)) for each in _ends(review.times[due:number]))
        if number in pictures:
            size = _PICTURE_WIDTH, max(1, _PICTURE_WIDTH * len(image) // image.shape[1])
            jpeg = simplejpeg.encode_jpeg(cv2.resize(image, size, interpolation=cv2.INTER_AREA), 80)
            pictures[number] = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        yield time, image
        due = number + 1
        progress.advance()
    yield from ((each, np.zeros_like(image)) for each in _ends(review.times[due:]))


def _ends(times: np.ndarray) -> list[float]:
    return sorted({*times[:1], *times[-1:]})
