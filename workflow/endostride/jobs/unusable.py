"""Keeps the unusable stretches of each store in a small file, so that they are found only once.

A store is the file of one video's decoded frames.
"""

from contextlib import suppress
from pathlib import Path

from endostride.data.unusable import find_unusable, frame_edges
from endostride.errors import DamagedFile
from endostride.formats.damage import reading
from endostride.formats.frames import FrameStore
from endostride.formats.unusable import DETECTOR_VERSION, FoundStretches
from endostride.jobs import paths


def unusable_in(store: Path) -> FoundStretches:
    """Returns the stretches of a store. It finds and saves them, unless that was done before."""
    file = paths.stretches_of(store)
    with reading(store):
        store_bytes = store.stat().st_size
    if file.exists():
        with suppress(DamagedFile):
            saved = FoundStretches.read(file)
            if (saved.detector, saved.store_bytes) == (DETECTOR_VERSION, store_bytes):
                return saved
    frames = FrameStore(store)
    clock = frame_edges(frames)
    found = FoundStretches(
        detector=DETECTOR_VERSION,
        store_bytes=store_bytes,
        seconds=clock[-1] - clock[0],
        stretches=find_unusable(frames),
    )
    found.write(file)
    return found
