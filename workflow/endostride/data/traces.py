"""Makes traces: what an encoder's card keeps of each training video, to recognise a copy of it.

That is the time and the mean brightness of every frame, and grey thumbnails of 8 x 8 pixels of some
frames.
"""

import base64
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from endostride.data.images import resize
from endostride.formats.encoder import EncoderCard, StoredTrace, training_stores
from endostride.formats.frames import FrameStore

SIDE = 8
_BRIGHTNESS_LEVELS = 4096
_TICKS_PER_SECOND = 1000
_THUMBNAILS_IN_A_CARD = 32768
_FEWEST_THUMBNAILS = 32
_MOST_THUMBNAILS = 2048
_THUMBNAILS_PER_SECOND = 2


class Trace:
    """A stored trace, unpacked. It has the attributes of a `FrameStore` that a comparison needs."""

    def __init__(self, stored: StoredTrace) -> None:
        self.fps = stored.fps
        self.fps_assumed = stored.fps_assumed
        self.times = _unpack_numbers(stored.times) / _TICKS_PER_SECOND
        self.brightness = _unpack_numbers(stored.brightness) / _BRIGHTNESS_LEVELS
        self.positions = _unpack_numbers(stored.positions)
        self._thumbnails = np.frombuffer(_unpack(stored.thumbnails), np.uint8).reshape(-1, SIDE**2)

    def __len__(self) -> int:
        return len(self.times)

    def thumbnails(self, positions: np.ndarray) -> np.ndarray:
        """Returns [N, SIDE * SIDE] for some of `self.positions`."""
        return self._thumbnails[np.searchsorted(self.positions, positions)].astype(float)


def grey_thumbnails(store: FrameStore, positions: np.ndarray, side: int) -> np.ndarray:
    """Returns the frames at `positions` as grey thumbnails [N, side * side], from 0 to 255."""
    _, frames = store.in_turn(positions)
    grey = [resize(frame, side).mean(axis=2) for frame in frames]
    return np.array(grey).reshape(len(positions), side * side)


def trace_stores(stores: Mapping[str, Path]) -> dict[str, StoredTrace]:
    """Returns the traces for one card, under the keys of `stores`."""
    share = _THUMBNAILS_IN_A_CARD // max(len(stores), 1)
    most = min(share, _MOST_THUMBNAILS)
    return {key: _trace(FrameStore(path), most) for key, path in stores.items()}


def traces_in(card: EncoderCard, folder: Path) -> dict[str, StoredTrace]:
    """Returns a card's traces. If it has none, they are made from the stores its study has."""
    return card.traces or trace_stores(training_stores(card, folder))


def _trace(store: FrameStore, most: int) -> StoredTrace:
    """Returns a video's trace. `most` limits its thumbnails, but not below the fewest."""
    seconds = len(store) / store.fps
    count = max(_FEWEST_THUMBNAILS, min(most, round(seconds * _THUMBNAILS_PER_SECOND)))
    positions = np.unique(np.linspace(0, len(store) - 1, count).round().astype(int))
    thumbnails = grey_thumbnails(store, positions, SIDE).round().astype(np.uint8)
    return StoredTrace(
        fps=store.fps,
        fps_assumed=store.info.fps_assumed,
        times=_pack_numbers(store.times * _TICKS_PER_SECOND),
        brightness=_pack_numbers(np.nan_to_num(store.brightness) * _BRIGHTNESS_LEVELS),
        positions=_pack_numbers(positions),
        thumbnails=_pack(thumbnails.tobytes()),
    )


def _pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def _unpack(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


def _pack_numbers(values: np.ndarray) -> str:
    """Returns the values as compressed text, rounded to whole numbers.

    It stores their differences, which are small and so compress far better.
    """
    steps = np.diff(np.rint(values), prepend=0)
    return _pack(steps.astype("<i4").tobytes())


def _unpack_numbers(text: str) -> np.ndarray:
    return np.cumsum(np.frombuffer(_unpack(text), "<i4"), dtype=np.int64)
