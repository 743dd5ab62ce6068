"""Decodes and embeds a single video outside a study's run, for the commands embed and score.

The stride is the step between a clip's frames, and the hop is the step between clips. Either is a
number of frames, or seconds such as "0.5s". Shapes use N for clips and T for a clip's frames.
"""

import logging
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch

from endostride.cli.hiding import Hidden
from endostride.config.base import in_frames, parse_spacing
from endostride.data.clips import TrailingGrid, span
from endostride.data.decoding import decode_source
from endostride.data.embedding import VideoClips, embed_videos
from endostride.data.images import Packer
from endostride.data.unusable import find_unusable
from endostride.errors import StudyError
from endostride.formats.frames import FrameStore, write_frames
from endostride.formats.unusable import Stretch
from endostride.jobs.gpus import visible_gpus
from endostride.models.encoders import ClipEncoder
from endostride.progress import Progress
from endostride.training.devices import choose_device
from endostride.training.inference import DeviceEncoder

log = logging.getLogger(__name__)


_MOST_THREADS = 8
_GPU_BATCH_SIZE = 32
_CPU_BATCH_SIZE = 8


class NewVideo(NamedTuple):
    """One decoded video, as `score` hands it to a model."""

    source: Path
    store: FrameStore
    """Its frames at the study's size, cropped and masked. An excluded frame has no pixels."""
    hidden: Hidden
    hop: int | str
    """The step between the frames or clips to score."""
    model_name: str
    """The encoder, with its stride, seed and fold."""
    about_fold: str
    """A sentence on why this fold's model is used. It is empty without folds."""
    warnings: tuple[str, ...]
    """Such as that the model was trained on this video."""


class Embedded(NamedTuple):
    """One video's clips, with their embeddings."""

    positions: np.ndarray
    """[N, T] frame numbers."""
    times: np.ndarray
    """[N, T] seconds."""
    vectors: np.ndarray
    """[N, D] embeddings."""
    frame_times: np.ndarray
    """[frames] seconds."""
    kept: np.ndarray
    """bool [frames]: not excluded."""
    unusable: list[Stretch]
    """Where the video is blank, frozen or blurred."""


def spacing_flag(
    arguments: Namespace,
    name: str,
    default: int | str,
    parse: Callable[[str], int | str] = parse_spacing,
) -> int | str:
    """Returns the value of --stride or --hop, or `default` if that flag is not given."""
    given = getattr(arguments, name)
    if given is None:
        return default
    try:
        return parse(given)
    except ValueError as error:
        raise StudyError(f"--{name} is {given}: {error}.") from error


def device_of(arguments: Namespace) -> torch.device:
    """Returns the device that --device asks for."""
    return choose_device(arguments.device, min(1, len(visible_gpus())))


@contextmanager
def decoded(video: Path, hidden: Hidden, packer: Packer, folder: Path) -> Iterator[FrameStore]:
    """Yields the video's frames, stored as a study's are, without what is `hidden`.

    They lie in `folder` during the block, so that a patient's frames do not pass through /tmp.
    """
    folder.mkdir(parents=True, exist_ok=True)
    packer = Packer(packer.size, packer.quality, _threads())
    with TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
        path = Path(scratch, "frames.arrow")
        info, frames = decode_source(
            video, hidden.fps, packer, hidden.picture, reading=hidden.reading
        )
        write_frames(path, info, frames)
        store = FrameStore(path)
        for warning in store.warnings:
            log.warning("Warning: %s", warning)
        yield store


def clip_positions(
    video: Path,
    store: FrameStore,
    frames: int,
    stride: int | str,
    hop: int | str,
    trailing: bool = False,
) -> np.ndarray:
    """Returns the frames [N, T] of the clips that start at frame 0, and then every `hop`.

    With `trailing`, the clips end at those frames instead, as on a study's frame task.
    """
    stride_in_frames = in_frames(stride, store.fps)
    if trailing:
        grid = TrailingGrid.of(store, frames, stride, hop)
        positions = grid.positions(grid.centres)
    else:
        positions = _whole_clips(store, frames, stride_in_frames, in_frames(hop, store.fps))
    if not len(positions):
        raise StudyError(
            f"{video} has {len(store)} frames, and {frames} at stride {stride} need "
            f"{span(frames, stride_in_frames)}. Lower --stride, or take a model with shorter clips."
        )
    return positions


def embed_clips(
    encoder: ClipEncoder, device: torch.device, store: FrameStore, positions: np.ndarray
) -> Embedded:
    """Embeds the clips whose frames are at `positions` [N, T]."""
    on_gpu = device.type == "cuda"
    (vectors,) = embed_videos(
        DeviceEncoder(encoder, device),
        [VideoClips(store, positions)],
        batch_size=_GPU_BATCH_SIZE if on_gpu else _CPU_BATCH_SIZE,
        threads=_threads() if on_gpu else 1,
        progress=Progress("clips", len(positions)),
    )
    return Embedded(
        positions=positions,
        times=store.times[positions],
        vectors=vectors,
        frame_times=store.times,
        kept=~np.isnan(store.brightness),
        unusable=find_unusable(store),
    )


def _threads() -> int:
    return min(os.cpu_count() or 1, _MOST_THREADS)


def _whole_clips(store: FrameStore, frames: int, stride: int, hop: int) -> np.ndarray:
    """Returns the frame numbers [N, T] of each clip that fits, and spans no excluded frame."""
    length = span(frames, stride)
    starts = np.arange(0, len(store) - length + 1, hop)
    is_excluded = np.isnan(store.brightness)
    excluded_before = np.cumsum([0, *is_excluded])
    starts = starts[excluded_before[starts + length] == excluded_before[starts]]
    return starts[:, None] + stride * np.arange(frames)
