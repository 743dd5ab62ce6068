"""The frame store: one memory-mapped Arrow file of JPEGs per video.

Each JPEG has a checksum that is verified when it is decoded, and each batch of rows has one for
all else, verified on opening. Stores of the first release have neither.
"""

import json
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import simplejpeg

from endostride.errors import DamagedFile
from endostride.formats.atomic import replacing
from endostride.formats.damage import reading
from endostride.formats.versions import check_stamp, stamp

_ROWS_PER_BATCH = 1024
_UNEVEN_RATE = 0.2
_COLUMNS = {
    "frame": pa.int64(),
    "time": pa.float64(),
    "brightness": pa.float32(),
    "jpeg": pa.large_binary(),
    "jpeg_crc32": pa.uint32(),
}


EXCLUDED = (float("nan"), b"")
"""The brightness and the JPEG of a frame that keeps its row, and so every number, but no pixels."""


class StoredFrame(NamedTuple):
    frame: int
    """Its number in the source, from 0."""
    time: float
    """Seconds, as a player counts them."""
    brightness: float
    """Mean of R, G and B, from 0 to 1."""
    jpeg: bytes


@dataclass(frozen=True)
class StoreInfo:
    size: int
    nominal_fps: float
    fps_assumed: bool = False
    warnings: list[str] = field(default_factory=list)
    """It may grow until the last frame has been decoded."""


def write_frames(path: Path, info: StoreInfo, frames: Iterable[StoredFrame]) -> None:
    metadata = {"format": stamp("frames"), "info": json.dumps(asdict(info))}
    schema = pa.schema(_COLUMNS, metadata=metadata)
    remaining = iter(frames)
    with replacing(path) as temporary, pa.ipc.new_file(str(temporary), schema) as writer:
        following = list(islice(remaining, 1))
        while following:
            rows = [*following, *islice(remaining, _ROWS_PER_BATCH - 1)]
            batch, following = (
                pa.record_batch(_columns(rows), schema=schema),
                list(islice(remaining, 1)),
            )
            told = {} if following else {"warnings": json.dumps(info.warnings)}
            writer.write_batch(batch, custom_metadata={"crc32": _checksum(batch), **told})


def _checksum(batch: pa.RecordBatch) -> bytes:
    """Of the numbers, the JPEGs' places and the store's description."""
    value = zlib.crc32(batch.schema.metadata[b"info"])
    for name, kind in _COLUMNS.items():
        size = 8 * (len(batch) + 1) if name == "jpeg" else kind.byte_width * len(batch)
        value = zlib.crc32(batch[name].buffers()[1][:size], value)
    return b"%08x" % value


def _columns(rows: list[StoredFrame]) -> list[pa.Array]:
    # Built from buffers because pa.array() imports pandas, a second's work in every job.
    numbers, times, brightness, jpegs = zip(*rows, strict=True)
    buffers: list[list[object]] = [
        [np.array(numbers, np.int64)],
        [np.array(times, np.float64)],
        [np.array(brightness, np.float32)],
        [np.cumsum([0, *map(len, jpegs)], dtype=np.int64), b"".join(jpegs)],
        [np.array(list(map(zlib.crc32, jpegs)), np.uint32)],
    ]
    return [
        pa.Array.from_buffers(kind, len(rows), [None, *map(pa.py_buffer, parts)])
        for kind, parts in zip(_COLUMNS.values(), buffers, strict=True)
    ]


class FrameStore:
    """Random access to one video. Only the frames that are asked for are read from the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, pa.ArrowException, KeyError, TypeError):
            file = pa.ipc.open_file(pa.memory_map(str(path)))
            metadata, batches = file.schema.metadata or {}, []
            check_stamp(metadata.get(b"format", b"").decode(), "frames", path)
            self.info = StoreInfo(**json.loads(metadata[b"info"]))
            self.has_checksums = len(file.schema) == len(_COLUMNS)
            for number in range(file.num_record_batches):
                batch, extras = file.get_batch_with_custom_metadata(number)
                batch.validate()
                if self.has_checksums and extras[b"crc32"] != _checksum(batch):
                    raise ValueError("its times or numbers differ from their checksum")
                batches.append(batch)
                self.info.warnings.extend(json.loads(dict(extras or {}).get(b"warnings", "[]")))
            self.info.warnings[:] = dict.fromkeys(self.info.warnings)
            self._table = pa.Table.from_batches(batches)

    def __len__(self) -> int:
        return self._table.num_rows

    def _column(self, name: str) -> np.ndarray:
        return np.concatenate([np.from_dlpack(chunk) for chunk in self._table[name].chunks])

    @cached_property
    def numbers(self) -> np.ndarray:
        return self._column("frame")

    @cached_property
    def times(self) -> np.ndarray:
        return self._column("time")

    @cached_property
    def brightness(self) -> np.ndarray:
        return self._column("brightness")

    @cached_property
    def _jpegs(self) -> tuple[list[int], list[tuple[memoryview, memoryview, memoryview]]]:
        """Each batch's first row; and its offsets, bytes and checksums. Arrow's own scalars would
        hold Python's lock for several times as long, which the decoding threads share."""
        firsts, views = [0], []
        for batch in self._table.to_batches():
            _, offsets, content = (memoryview(each or b"") for each in batch["jpeg"].buffers())
            sums = memoryview(batch["jpeg_crc32"].buffers()[1] if self.has_checksums else b"")
            views.append((offsets.cast("B").cast("q"), content.cast("B"), sums.cast("B").cast("I")))
            firsts.append(firsts[-1] + len(batch))
        return firsts, views

    @property
    def frames(self) -> int:
        return len(self)

    @cached_property
    def gaps(self) -> tuple[tuple[int, int], ...]:
        """The first row of each excluded stretch, and the row after its last."""
        edges = np.flatnonzero(np.diff(np.isnan(self.brightness), prepend=False, append=False))
        return tuple((start, stop) for start, stop in edges.reshape(-1, 2).tolist())

    @cached_property
    def fps(self) -> float:
        """The mean rate of the frames that were decoded; container headers can be wrong."""
        duration = self.times[-1] - self.times[0]
        return float((len(self) - 1) / duration) if duration > 0 else self.info.nominal_fps

    @property
    def warnings(self) -> list[str]:
        usual = 1 / np.median(np.diff(self.times)) if len(self) > 2 else self.fps
        if abs(self.fps / usual - 1) < _UNEVEN_RATE:
            return self.info.warnings
        uneven = (
            f"most frames come at {usual:.3g} a second, but the mean is {self.fps:.3g}. Strides "
            "and hops in seconds go by the mean, so better give them in frames."
        )
        return [*self.info.warnings, uneven]

    def decode(self, positions: Iterable[int], out: np.ndarray | None = None) -> np.ndarray:
        """uint8 RGB [N, size, size, 3]. An excluded frame is black."""
        jpegs, side = self._verified(positions), self.info.size
        pixels = np.empty((len(jpegs), side, side, 3), np.uint8) if out is None else out
        for image, (position, jpeg) in zip(pixels, jpegs, strict=True):
            self._unpack(position, jpeg, image)
        return pixels

    def in_turn(self, positions: Iterable[int]) -> tuple[np.ndarray, Iterator[np.ndarray]]:
        """One image [size, size, 3], and an iterator that puts each next frame into it. Whatever
        reads a frame at once then finds it in the CPU's cache."""
        side = self.info.size
        # At an odd address, because libjpeg-turbo writes to an aligned one past the cache.
        image = np.empty(side * side * 3 + 1, np.uint8)[1:].reshape(side, side, 3)
        return image, (self._unpack(*each, image) for each in self._verified(positions))

    def _verified(self, positions: Iterable[int]) -> list[tuple[int, memoryview]]:
        (firsts, views), found = self._jpegs, []
        for position in map(int, positions):
            if not -firsts[-1] <= position < firsts[-1]:
                raise IndexError(f"{self.path} has no frame {position}")
            batch = bisect_right(firsts, position := position % firsts[-1]) - 1
            (offsets, content, sums), row = views[batch], position - firsts[batch]
            jpeg = content[offsets[row] : offsets[row + 1]]
            if self.has_checksums and zlib.crc32(jpeg) != sums[row]:
                raise self._damaged(position, "it differs from its checksum")
            found.append((position, jpeg))
        return found

    def _unpack(self, position: int, jpeg: memoryview, image: np.ndarray) -> np.ndarray:
        try:
            if jpeg:
                simplejpeg.decode_jpeg(jpeg, buffer=image)
            else:
                image[:] = 0
        except ValueError as error:
            raise self._damaged(position, str(error)) from error
        return image

    def _damaged(self, position: int, how: str) -> DamagedFile:
        return DamagedFile(self.path, f"frame {position} is damaged ({how})")
