"""Defines the blocks of a page, such as tables and figures, and encodes pictures for them."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from endostride.formats.dataset import IndexedVideo
from endostride.formats.frames import FrameStore
from endostride.formats.movies import write_movie
from endostride.report.table import Table

_JPEG_QUALITY = 80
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
    width: int
    height: int
    """In pixels. The page keeps that room free, so that a link lands where it should."""


class Folded(NamedTuple):
    """A table that opens on a click."""

    title: str
    table: Table


class Movies(NamedTuple):
    """Rows of clips that play, each row under its title."""

    rows: dict[str, list[Shot]]
    caption: str
    file: str


class Sheet(NamedTuple):
    """A strip of small pictures: frames of one video, or some of a group of still images."""

    name: str
    about: str
    shots: Sequence[Shot]


class ContactSheets(NamedTuple):
    """The sheets of one data set."""

    key: str
    """Tells its anchors from those of the page's other sheets."""
    title: str
    holds: str
    """How much the data set has, such as "15 videos"."""
    sheets: Sequence[Sheet]
    colours: Mapping[str, str]
    """The CSS colour in which each label's boxes or outlines are drawn."""
    left_out: int = 0
    """How many further sheets there is no room for."""


Block = Table | Picture | Folded | Movies | ContactSheets


def picture(png: Path, caption: str, file: str) -> Picture:
    """Returns the figure in a PNG file."""
    with Image.open(png) as image:
        width, height = image.size
    return Picture(_data_url(png.read_bytes(), "image/png"), caption, file, width, height)


def jpeg(image: np.ndarray) -> str:
    """Returns a uint8 RGB image [H, W, 3] as a data URL."""
    return _data_url(simplejpeg.encode_jpeg(image, _JPEG_QUALITY), "image/jpeg")


def movie(video: IndexedVideo, positions: np.ndarray) -> str:
    """Returns these frames as a data URL of a movie, slow enough to see each."""
    frames = FrameStore(video.store).decode([*positions, positions[-1]])
    content = io.BytesIO()
    timed = ((number / _SHOWN_PER_SECOND, frame) for number, frame in enumerate(frames))
    write_movie(content, timed)
    return _data_url(content.getvalue(), "video/mp4")


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
