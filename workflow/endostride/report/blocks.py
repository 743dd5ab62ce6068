"""Defines the blocks of a page, such as tables and figures, and encodes pictures for them.

A contact sheet is a strip of small frames from one video. A data set's index lists its videos and
classes, and a video's store is the file of its frames.
"""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simplejpeg

from endostride.data.images import resize
from endostride.formats.dataset import DatasetIndex, IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.movies import write_movie
from endostride.formats.unusable import Stretch, reasons_at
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
    task: Task,
    index: DatasetIndex,
    title: str = "",
    most: int | None = None,
    unusable: Mapping[str, Sequence[Stretch]] | None = None,
) -> ContactSheets:
    """Returns ten frames of each of the first `most` videos, with their labels for `task`.

    `unusable` has the stretches that are to be marked, by the name of their video.
    """
    unusable = unusable or {}
    sheets = [
        (video, _contact_sheet(task, index, video, unusable.get(video.name, ())))
        for video in index.videos[:most]
    ]
    return ContactSheets(title, sheets)


def _contact_sheet(
    task: Task, index: DatasetIndex, video: IndexedVideo, unusable: Sequence[Stretch]
) -> list[Shot]:
    """Returns evenly spaced frames of a video, each with its time and its labels."""
    store = FrameStore(video.store)
    labels = frame_labels(task, index, video) if task.labels.columns else np.empty((len(store), 0))
    positions = np.unique(np.linspace(0, len(store) - 1, _CONTACT_FRAMES).astype(int))
    reasons = reasons_at(unusable, store.times[positions])
    shots = []
    for position, frame, reason in zip(positions, store.decode(positions), reasons, strict=True):
        words = [f"{store.times[position]:.1f} s"]
        label = labels[position]
        if task.labels.classes:
            words += [index.classes[int(number)] for number in label[~np.isnan(label)]]
        else:
            words += [task.labels.flags[number] for number in np.flatnonzero(label == 1)]
        if np.isnan(store.brightness[position]):
            words.append("excluded")
        if reason:
            words.append(reason)
        shots.append(_small_shot(frame, ", ".join(words)))
    return shots


def unusable_shots(store: Path, stretches: Sequence[Stretch]) -> list[Shot]:
    """Returns the middle frame of a video's ten longest unusable stretches, in order of time."""
    longest_first = sorted(stretches, key=lambda stretch: stretch.start - stretch.end)
    shown = sorted(longest_first[:_CONTACT_FRAMES], key=lambda stretch: stretch.start)
    frames = FrameStore(store).decode((stretch.first + stretch.stop) // 2 for stretch in shown)
    return [
        _small_shot(frame, f"{stretch.reason}, {stretch.start:.1f} to {stretch.end:.1f} s")
        for stretch, frame in zip(shown, frames, strict=True)
    ]


def _small_shot(frame: np.ndarray, label: str) -> Shot:
    jpeg = simplejpeg.encode_jpeg(resize(frame, _CONTACT_SIDE), 75)
    return Shot(_data_url(jpeg, "image/jpeg"), label)
