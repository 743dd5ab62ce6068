"""Defines the blocks of a page, such as tables and figures, and encodes pictures for them.

A contact sheet is a strip of small frames from one video. A data set's index lists its videos and
classes, and a video's store is the file of its frames.
"""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simplejpeg

from endostride.data.images import resize
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.movies import write_movie
from endostride.report.table import Table
from endostride.tasks.samples import frame_labels
from endostride.tasks.task import Task

_CONTACT_FRAMES = 10
_CONTACT_SIDE = 96
_SHOWN_PER_SECOND = 4


class Shot(NamedTuple):
    """A small picture or movie, as a data URL, with the text under it."""

    source: str
    label: str


class Picture(NamedTuple):
    """A figure, whose `source` is its PNG as a data URL."""

    source: str
    caption: str
    file: str
    """Its PDF, under the results folder."""


class Folded(NamedTuple):
    """A table that opens on a click."""

    title: str
    table: Table


class Movies(NamedTuple):
    """Rows of clips that play, each row under its title."""

    rows: dict[str, list[Shot]]
    caption: str
    file: str


class ContactSheets(NamedTuple):
    """A few frames of each video."""

    title: str
    sheets: Sequence[tuple[IndexedVideo, list[Shot]]]


Block = Table | Picture | Folded | Movies | ContactSheets


def picture(path: Path) -> str:
    """Returns a PNG file as a data URL."""
    return _data_url(path.read_bytes(), "image/png")


def movie(video: IndexedVideo, positions: np.ndarray) -> str:
    """Returns these frames as a data URL of a movie, slow enough to see each."""
    frames = FrameStore(video.store).decode([*positions, positions[-1]])
    content = io.BytesIO()
    timed = ((number / _SHOWN_PER_SECOND, frame) for number, frame in enumerate(frames))
    write_movie(content, timed)
    return _data_url(content.getvalue(), "video/mp4")


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def contact_sheets(
    task: Task, index: DatasetIndex, title: str = "", most: int | None = None
) -> ContactSheets:
    """Returns ten frames of each of the first `most` videos, with their labels for `task`."""
    sheets = [(video, _contact_sheet(task, index, video)) for video in index.videos[:most]]
    return ContactSheets(title, sheets)


def _contact_sheet(task: Task, index: DatasetIndex, video: IndexedVideo) -> list[Shot]:
    """Returns evenly spaced frames of a video, each with its time and its labels."""
    store = FrameStore(video.store)
    labels = frame_labels(task, index, video) if task.labels.columns else np.empty((len(store), 0))
    positions = np.unique(np.linspace(0, len(store) - 1, _CONTACT_FRAMES).astype(int))
    shots = []
    for position, frame in zip(positions, store.decode(positions), strict=True):
        words = [f"{store.times[position]:.1f} s"]
        label = labels[position]
        if task.labels.classes:
            words += [index.classes[int(number)] for number in label[~np.isnan(label)]]
        else:
            words += [task.labels.flags[number] for number in np.flatnonzero(label == 1)]
        if np.isnan(store.brightness[position]):
            words.append("excluded")
        jpeg = simplejpeg.encode_jpeg(resize(frame, _CONTACT_SIDE), 75)
        shots.append(Shot(_data_url(jpeg, "image/jpeg"), ", ".join(words)))
    return shots
