"""Offers a frame store as a PIMS sequence."""

from pathlib import Path

import numpy as np
import pims

from endostride.formats.frames import FrameStore


class StoredFrames(pims.FramesSequence):
    """One stored video, as a sequence that can be sliced and is decoded on demand."""

    def __init__(self, path: Path | str) -> None:
        self._store = FrameStore(Path(path))

    def __len__(self) -> int:
        return len(self._store)

    def get_frame(self, index: int) -> pims.Frame:
        """Returns a frame as uint8 RGB [size, size, 3], with its `time` in its metadata."""
        return pims.Frame(
            self._store.decode([index])[0],
            frame_no=int(self._store.numbers[index]),
            metadata={"time": float(self._store.times[index])},
        )

    @property
    def frame_rate(self) -> float:
        """Returns the mean number of frames a second."""
        return self._store.fps

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        """Returns the height, width and channels of a frame."""
        return (self._store.info.size, self._store.info.size, 3)

    @property
    def pixel_type(self) -> type:
        """Returns the type of the pixels, which is always uint8."""
        return np.uint8
