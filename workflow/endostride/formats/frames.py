"""Reads and writes the frame store: one memory-mapped Arrow file of JPEGs per video.

A frame's position is its row in the store, and its number is its place in the source. A frame that
the user has excluded keeps its row, but has no pixels.

Each JPEG has a checksum that is verified when it is decoded, and each batch of rows has one for all
else, verified on opening. A store without the column `jpeg_crc32` has neither.

A store of still images has a row for each, and the further column `thumbnail`.
"""

import copy
import json
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import simplejpeg

from endostride.errors import DamagedFile
from endostride.formats.atomic import replacing
from endostride.formats.damage import reading
from endostride.formats.versions import check_stamp, stamp

_ROWS_PER_BATCH = 1024
_UNEVEN_RATE = 0.2
"""A mean frame rate that differs from the usual one by this share gets a warning."""
_BYTES_PER_OFFSET = 8
_COLUMNS = {
    "frame": pa.int64(),
    "time": pa.float64(),
    "brightness": pa.float32(),
    "jpeg": pa.large_binary(),
    "jpeg_crc32": pa.uint32(),
}
THUMBNAIL_SIDE = 32
_OF_STILLS = {"thumbnail": pa.binary(THUMBNAIL_SIDE**2)}

EXCLUDED = (float("nan"), b"")
"""The brightness and the JPEG of a frame that keeps its row, and so every number, but no pixels."""


class StoredFrame(NamedTuple):
    """One row of a frame store."""

    frame: int
    """Its number in the source, from 0."""
    time: float
    """Seconds, as a player counts them."""
    brightness: float
    """Mean of R, G and B, from 0 to 1."""
    jpeg: bytes
    thumbnail: bytes = b""
    """For a still image: THUMBNAIL_SIDE rows of grey pixels, the same at every size of store."""
    at_other_sizes: tuple[tuple[float, bytes], ...] = ()
    """Its brightness and its JPEG for each further store that is written with this one."""

    def at_size(self, number: int) -> "StoredFrame":
        """Returns its row in one of those stores. The first store has the `number` 0."""
        if number == 0 or not self.jpeg:  # An excluded frame is the same in all.
            return self
        brightness, jpeg = self.at_other_sizes[number - 1]
        return StoredFrame(self.frame, self.time, brightness, jpeg, self.thumbnail)


@dataclass(frozen=True)
class StoreInfo:
    """What a store says about its video as a whole."""

    size: int
    """The side of the square frames, in pixels."""
    nominal_fps: float
    """The frame rate as it was known before decoding."""
    fps_assumed: bool = False
    """Whether that rate is a default, because neither the source nor the user gave one."""
    warnings: list[str] = field(default_factory=list)
    """It may grow until the last frame has been decoded."""
    stills: bool = False
    """Whether its rows are separate images, and no video."""


def write_frames(path: Path, info: StoreInfo, frames: Iterable[StoredFrame]) -> None:
    """Writes a frame store, with only one batch of rows in memory at a time."""
    write_stores({path: info.size}, info, frames)


def write_stores(sizes: Mapping[Path, int], info: StoreInfo, frames: Iterable[StoredFrame]) -> None:
    """Writes a store at each path in `sizes`, which lists the sizes in the `frames`' own order."""
    schemas = [_schema(replace(info, size=size)) for size in sizes.values()]
    remaining = iter(frames)
    with ExitStack() as stack:
        writers = []
        for path, schema in zip(sizes, schemas, strict=True):
            temporary = stack.enter_context(replacing(path))
            writers.append(stack.enter_context(pa.ipc.new_file(str(temporary), schema)))
        next_frame = next(remaining, None)
        while next_frame is not None:
            rows = [next_frame, *islice(remaining, _ROWS_PER_BATCH - 1)]
            next_frame = next(remaining, None)
            for number, (writer, schema) in enumerate(zip(writers, schemas, strict=True)):
                columns = _columns([row.at_size(number) for row in rows], schema)
                batch = pa.record_batch(columns, schema=schema)
                metadata: dict[str, bytes | str] = {"crc32": _checksum(batch)}
                if next_frame is None:  # The warnings are complete only after the last frame.
                    metadata["warnings"] = json.dumps(info.warnings)
                writer.write_batch(batch, custom_metadata=metadata)


def _schema(info: StoreInfo) -> pa.Schema:
    """Returns a store's columns, with its stamp and its description."""
    described = asdict(info)
    if not info.stills:
        del described["stills"]  # A video's store stays as version 1 of the format has it.
    metadata = {"format": stamp("frames"), "info": json.dumps(described)}
    return pa.schema(_COLUMNS | (_OF_STILLS if info.stills else {}), metadata=metadata)


def _checksum(batch: pa.RecordBatch) -> bytes:
    """Returns a CRC-32 of the store's description and all of a batch but the JPEGs' own bytes."""
    value = zlib.crc32(batch.schema.metadata[b"info"])
    for name, kind in zip(batch.schema.names, batch.schema.types, strict=True):
        # A column's second buffer holds its numbers, or for the JPEGs their offsets.
        if name == "jpeg":
            size = _BYTES_PER_OFFSET * (len(batch) + 1)
        else:
            size = kind.byte_width * len(batch)
        value = zlib.crc32(batch[name].buffers()[1][:size], value)
    return b"%08x" % value


def _columns(rows: list[StoredFrame], schema: pa.Schema) -> list[pa.Array]:
    """Returns the rows as one Arrow array for each column of `schema`."""
    # Built from buffers because pa.array() imports pandas, a second's work in every job.
    numbers, times, brightness, jpegs, thumbnails, _ = zip(*rows, strict=True)
    buffers: list[list[object]] = [
        [np.array(numbers, np.int64)],
        [np.array(times, np.float64)],
        [np.array(brightness, np.float32)],
        [np.cumsum([0, *map(len, jpegs)], dtype=np.int64), b"".join(jpegs)],
        [np.array(list(map(zlib.crc32, jpegs)), np.uint32)],
        [b"".join(thumbnails)],
    ]
    return [
        pa.Array.from_buffers(kind, len(rows), [None, *map(pa.py_buffer, parts)])
        for kind, parts in zip(schema.types, buffers, strict=False)
    ]


def stretches(marked: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Returns the first row of each run of True in bool `marked` [N], and the row after it."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return tuple((start, stop) for start, stop in edges.reshape(-1, 2).tolist())


class _JpegBuffers(NamedTuple):
    """The JPEGs of one batch of rows, as views into the file."""

    offsets: memoryview
    content: memoryview
    checksums: memoryview


class FrameStore:
    """Random access to one video. Only the frames that are asked for are read from the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, pa.ArrowException, KeyError, TypeError):
            file = pa.ipc.open_file(pa.memory_map(str(path)))
            metadata = file.schema.metadata or {}
            check_stamp(metadata.get(b"format", b"").decode(), "frames", path)
            self.info = StoreInfo(**json.loads(metadata[b"info"]))
            self.has_checksums = "jpeg_crc32" in file.schema.names
            batches = []
            for number in range(file.num_record_batches):
                batch, batch_metadata = file.get_batch_with_custom_metadata(number)
                batch.validate()
                if self.has_checksums and batch_metadata[b"crc32"] != _checksum(batch):
                    raise ValueError("its times or numbers differ from their checksum")
                batches.append(batch)
                warnings = dict(batch_metadata or {}).get(b"warnings", "[]")
                self.info.warnings.extend(json.loads(warnings))
            # The last batch repeats the warnings that the header already has.
            self.info.warnings[:] = dict.fromkeys(self.info.warnings)
            self._table = pa.Table.from_batches(batches)

    def __len__(self) -> int:
        return self._table.num_rows

    def _column(self, name: str) -> np.ndarray:
        return np.concatenate([np.from_dlpack(chunk) for chunk in self._table[name].chunks])

    @cached_property
    def numbers(self) -> np.ndarray:
        """Returns int64 [N]: each frame's number in the source."""
        return self._column("frame")

    @cached_property
    def times(self) -> np.ndarray:
        """Returns float64 [N]: each frame's time in seconds."""
        return self._column("time")

    @cached_property
    def brightness(self) -> np.ndarray:
        """Returns float32 [N]: each frame's mean brightness from 0 to 1, or NaN if excluded."""
        return self._column("brightness")

    @cached_property
    def _jpegs(self) -> tuple[list[int], list[_JpegBuffers]]:
        """Returns each batch's first row, followed by the number of rows; and each batch's JPEGs.

        Arrow's own scalars would hold the GIL, which the decoding threads share, for several times
        as long.
        """
        first_rows = [0]
        buffers = []
        for batch in self._table.to_batches():
            _, offsets, content = batch["jpeg"].buffers()
            checksums = batch["jpeg_crc32"].buffers()[1] if self.has_checksums else b""
            buffers.append(
                _JpegBuffers(
                    offsets=memoryview(offsets or b"").cast("B").cast("q"),
                    content=memoryview(content or b"").cast("B"),
                    checksums=memoryview(checksums).cast("B").cast("I"),
                )
            )
            first_rows.append(first_rows[-1] + len(batch))
        return first_rows, buffers

    @property
    def frames(self) -> int:
        """Returns the number of frames, with the excluded ones."""
        return len(self)

    @property
    def is_still(self) -> bool:
        """Tells whether its rows are separate images."""
        return self.info.stills

    @cached_property
    def gaps(self) -> tuple[tuple[int, int], ...]:
        """Returns the first row of each excluded stretch, and the row after its last."""
        return stretches(np.isnan(self.brightness))

    def without(self, left_out: np.ndarray) -> Self:
        """Returns the same store, in which the rows of bool `left_out` [N] are among the `gaps`."""
        narrowed = copy.copy(self)
        narrowed.gaps = stretches(np.isnan(self.brightness) | left_out)
        return narrowed

    @property
    def thumbnails(self) -> np.ndarray:
        """Returns the still images in grey, as uint8 [N, THUMBNAIL_SIDE, THUMBNAIL_SIDE]."""
        content = b"".join(self._table["thumbnail"].to_pylist())
        return np.frombuffer(content, np.uint8).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)

    @cached_property
    def fps(self) -> float:
        """Returns the mean rate of the stored frames, since a container's header can be wrong."""
        duration = self.times[-1] - self.times[0]
        return float((len(self) - 1) / duration) if duration > 0 else self.info.nominal_fps

    @property
    def warnings(self) -> list[str]:
        """Returns the warnings from decoding, and one more if the frame rate is uneven."""
        usual = 1 / np.median(np.diff(self.times)) if len(self) > 2 else self.fps
        if abs(self.fps / usual - 1) < _UNEVEN_RATE:
            return self.info.warnings
        uneven = (
            f"most frames come at {usual:.3g} a second, but the mean is {self.fps:.3g}. Strides "
            "and hops in seconds go by the mean, so better give them in frames."
        )
        return [*self.info.warnings, uneven]

    def decode(self, positions: Iterable[int], out: np.ndarray | None = None) -> np.ndarray:
        """Returns the frames at `positions` as uint8 RGB [N, size, size, 3], in `out` if given.

        An excluded frame is black.
        """
        jpegs = self._verified(positions)
        side = self.info.size
        pixels = np.empty((len(jpegs), side, side, 3), np.uint8) if out is None else out
        for image, (position, jpeg) in zip(pixels, jpegs, strict=True):
            self._decode_into(position, jpeg, image)
        return pixels

    def in_turn(self, positions: Iterable[int]) -> tuple[np.ndarray, Iterator[np.ndarray]]:
        """Returns one uint8 image [size, size, 3], and an iterator that decodes frames into it.

        Each step overwrites the image with the next frame. A caller that reads it at once then
        finds it in the CPU's cache.
        """
        side = self.info.size
        # At an odd address, because libjpeg-turbo writes to an aligned one past the cache.
        image = np.empty(side * side * 3 + 1, np.uint8)[1:].reshape(side, side, 3)
        jpegs = self._verified(positions)
        return image, (self._decode_into(position, jpeg, image) for position, jpeg in jpegs)

    def _verified(self, positions: Iterable[int]) -> list[tuple[int, memoryview]]:
        """Returns each position's row and checked JPEG. Negative ones count from the end."""
        first_rows, buffers = self._jpegs
        count = first_rows[-1]
        jpegs = []
        for position in map(int, positions):
            if not -count <= position < count:
                raise IndexError(f"{self.path} has no frame {position}")
            position %= count
            batch = bisect_right(first_rows, position) - 1
            offsets, content, checksums = buffers[batch]
            row = position - first_rows[batch]
            jpeg = content[offsets[row] : offsets[row + 1]]
            if self.has_checksums and zlib.crc32(jpeg) != checksums[row]:
                raise self._damaged(position, "it differs from its checksum")
            jpegs.append((position, jpeg))
        return jpegs

    def _decode_into(self, position: int, jpeg: memoryview, image: np.ndarray) -> np.ndarray:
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
