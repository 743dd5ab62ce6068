"""What embed and score share: from a video that is in no study to its embeddings."""

import logging
import os
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from endostride.cli.hiding import Hidden
from endostride.config.base import MOST_FRAMES, in_frames, parse_spacing
from endostride.data.clips import TrailingGrid, span
from endostride.data.decoding import decode_source
from endostride.data.embedding import VideoClips, embed_videos
from endostride.data.images import Packer
from endostride.errors import StudyError
from endostride.formats.frames import FrameStore, write_frames
from endostride.jobs.gpus import visible_gpus
from endostride.models.colour import ColourStatistics
from endostride.models.encoders import ClipEncoder
from endostride.progress import Progress
from endostride.training.devices import choose_device
from endostride.training.inference import DeviceEncoder

log = logging.getLogger(__name__)


class Embedded(NamedTuple):
    positions: np.ndarray
    """[N, T] frame numbers."""
    times: np.ndarray
    """[N, T] seconds."""
    vectors: np.ndarray
    frame_times: np.ndarray
    """[frames] seconds."""
    kept: np.ndarray
    """bool [frames]: not excluded."""


def flag(
    arguments: Namespace,
    name: str,
    default: int | str,
    parse: Callable[[str], int | str] = parse_spacing,
) -> int | str:
    """--stride or --hop."""
    given = getattr(arguments, name)
    try:
        return default if given is None else parse(given)
    except ValueError as error:
        raise StudyError(f"--{name} is {given}: {error}.") from error


def _whole_clips(store: FrameStore, frames: int, stride: int, hop: int) -> np.ndarray:
    """[N, T]: the frames of each clip that fits, and that has no excluded frame."""
    length = span(frames, stride)
    starts = np.arange(0, len(store) - length + 1, hop)
    excluded = np.cumsum([0, *np.isnan(store.brightness)])
    starts = starts[excluded[starts + length] == excluded[starts]]
    return starts[:, None] + stride * np.arange(frames)


def embed_video(
    arguments: Namespace,
    encoder: ClipEncoder | None,
    packer: Packer,
    frames: int,
    stride: int | str,
    hop: int | str,
    hidden: Hidden,
    trailing: bool = False,
) -> Embedded:
    """Embeds clips that start at frame 0 and then every `hop`; or with `trailing`, that end at
    those frames, as on a study's frame task. Frames take the same way as in a study.

    No `encoder` means the colour statistics.
    """
    if not 0 < frames <= MOST_FRAMES:
        raise StudyError(f"--frames must be 1 to {MOST_FRAMES}.")
    device = choose_device(arguments.device, min(1, len(visible_gpus())))
    threads = min(os.cpu_count() or 1, 8)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    # Beside the output, so that a patient's frames do not pass through a shared /tmp.
    with TemporaryDirectory(dir=arguments.out.parent, ignore_cleanup_errors=True) as scratch:
        path, packer = Path(scratch, "frames.arrow"), Packer(packer.size, packer.quality, threads)
        decoded = decode_source(
            arguments.video, hidden.fps, packer, hidden.picture, reading=hidden.reading
        )
        write_frames(path, *decoded)
        store = FrameStore(path)
        for warning in store.warnings:
            log.warning("Warning: %s", warning.replace("fps in the sheet", "--fps"))
        step = in_frames(stride, store.fps)
        if trailing:
            grid = TrailingGrid.of(store, frames, stride, hop)
            positions = grid.positions(grid.centres)
        else:
            positions = _whole_clips(store, frames, step, in_frames(hop, store.fps))
        if not len(positions):
            raise StudyError(
                f"{arguments.video} has {len(store)} frames, and {frames} at stride {stride} need "
                f"{span(frames, step)}. Lower --stride."
            )
        ((vectors,),) = embed_videos(
            DeviceEncoder(encoder, device) if encoder else ColourStatistics(),
            [VideoClips(store, positions)],
            batch_size=32 if device.type == "cuda" else 8,
            threads=threads if device.type == "cuda" else 1,
            progress=Progress("clips", len(positions)),
        )
        return Embedded(
            positions,
            store.times[positions],
            vectors,
            store.times,
            ~np.isnan(store.brightness),
        )
