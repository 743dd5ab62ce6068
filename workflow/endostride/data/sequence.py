"""Stored frames as a PIMS sequence."""

from pathlib import Path

import numpy as np
import pims

from endostride.formats.frames import FrameStore


class StoredFrames(pims.FramesSequence):
    """Lazy and sliceable. Each frame is uint8 RGB, with its `time` in its metadata."""

    def __init__(self, path: Path | str) -> None:
        self._store = FrameStore(Path(path))

    def __len__(self) -> int:
        return len(self._store)

    def get_frame(self, index: int) -> pims.Frame:
        return pims.Frame(
            self._store.decode([index])[0],
            frame_no=int(self._store.numbers[index]),
            metadata={"time": float(self._store.times[index])},
        )

    @property
    def frame_rate(self) -> float:
        return self._store.fps

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return (self._store.info.size, self._store.info.size, 3)

    @property
    def pixel_type(self) -> type:
        return np.uint8
