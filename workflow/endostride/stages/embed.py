"""Embeds every evaluation clip with one encoder, and runs it on nothing that it has seen before.

A job has a set of embeddings for each stride. A set has a folder for each order, with a file for
each video. An order is how a clip's frames are arranged, such as "natural". The order "layers"
stands for the natural clip's embeddings after each block of the encoder.

A pass is one run of the encoder: a video encoder's on a clip, and an image encoder's on a frame. A
retry goes on from the video that it had reached.
"""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from endostride.data.clips import encoder_grid, reorder
from endostride.data.embedding import Embedder, VideoClips, embed_videos
from endostride.data.pooling import PooledClips
from endostride.errors import StudyError, listed
from endostride.formats.atomic import write_text
from endostride.formats.embeddings import write_embeddings
from endostride.formats.encoder import EncoderCard, read_card
from endostride.formats.frames import FrameStore
from endostride.formats.kept import kept_folders
from endostride.formats.kept_frames import keep_frames
from endostride.formats.origins import Origin, claim, embedding_file, settled_precision
from endostride.jobs.receipts import made_from
from endostride.jobs.records import EmbeddingSet, EmbedJob
from endostride.progress import Progress
from endostride.stages.launch import Allocation
from endostride.stages.stored_passes import Passes, StoredPasses

if TYPE_CHECKING:
    import torch

    from endostride.models.encoders import ClipEncoder

log = logging.getLogger(__name__)
_IMAGES_FOR_A_CLIP = 8
"""A GPU would wait for launches if its batches of images were as small as those of clips."""
_PASSES_THAT_REPAY_COMPILING = 50_000
_PASSES_IN_A_PIECE = 4096
"""Results are fetched a piece at a time, so that memory need not hold those of every frame."""


class _Due(NamedTuple):
    """A file that is still to be written: one video's clips at one stride and in one order."""

    path: Path
    video: str
    starts: np.ndarray
    """[N] frame numbers, by which the file identifies the clips."""
    positions: np.ndarray
    """[N, T]: the frames of the clips, in that order."""
    by_layer: bool


def run(file: Path, allocation: Allocation) -> None:
    """Writes the embeddings that the job in `file` lacks, and lists their folders in its output."""
    job = EmbedJob.read(file)
    stores = {name: FrameStore(path) for name, path in job.stores.items()}
    card = read_card(job.encoder)
    weights = made_from(job)
    if not job.trailing and card.frames not in (None, job.frames):
        raise StudyError(
            f"{job.encoder} takes clips of {card.frames} frames. Set clip.frames to that; or, for "
            "a checkpoint or a V-JEPA 2, give its entry the option frames."
        )
    network = _Network(job, card, allocation)
    by_precision: dict[str | None, list[_Due]] = {}
    for embeddings in job.sets:
        for folder in embeddings.folders.values():
            claim(folder, weights)
        if pending := _still_due(job, embeddings, card, stores):
            by_precision.setdefault(network.precision_in(embeddings), []).extend(pending)

    for precision, pending in by_precision.items():
        origin = Origin(made_from=weights, precision=precision)
        for by_layer in (True, False):  # A pass for every block gives the usual embedding too.
            if files := [due for due in pending if due.by_layer == by_layer]:
                _Stream(network, stores, origin, by_layer).write(files)
    write_text(job.output, "".join(f"{folder}\n" for folder in job.folders))


def _still_due(
    job: EmbedJob, embeddings: EmbeddingSet, card: EncoderCard, stores: dict[str, FrameStore]
) -> list[_Due]:
    """Returns the files that one set still needs, and warns of videos too short for a clip."""
    pending = []
    too_short = []
    for video, store in stores.items():
        grid = encoder_grid(
            card,
            store,
            job.frames,
            embeddings.stride,
            job.hop,
            job.trailing,
            embeddings.trailing_stride,
        )
        if not len(grid.centres):
            too_short.append(video)
            continue
        for order, folder in embeddings.folders.items():
            path = embedding_file(folder, store.path)
            if not path.exists():
                positions = reorder(grid.positions(grid.centres), order)
                pending.append(_Due(path, video, grid.keys, positions, order == "layers"))
    if too_short:
        log.warning("Too short for a clip at stride %s: %s.", embeddings.stride, listed(too_short))
    return pending


class _Network:
    """A job's encoder on its device. It is loaded only if a pass is missing, as that is slow."""

    def __init__(self, job: EmbedJob, card: EncoderCard, allocation: Allocation) -> None:
        self.job = job
        self.card = card
        self._allocation = allocation
        self._is_colour = card.kind == "colour"

    @cached_property
    def _device(self) -> "torch.device":
        from endostride.training.devices import choose_device

        return choose_device(self.job.device, self._allocation.gpus)

    @cached_property
    def _encoder(self) -> "ClipEncoder":
        from endostride.models.encoders import open_encoder

        return open_encoder(self.job.encoder, self.job.plugin)

    def precision_in(self, embeddings: EmbeddingSet) -> str | None:
        """Returns the precision of a set: that of an earlier attempt, or else the device's."""
        if self._is_colour:
            return None
        from endostride.training.devices import precision_on

        preferred = precision_on(self._device, self.job.precision)
        return settled_precision(embeddings.folders.values(), preferred)

    def passes(
        self, pieces: Sequence[VideoClips], precision: str | None, by_layer: bool
    ) -> Iterator[Passes]:
        """Runs the encoder over the `pieces` without a pause, and yields the results of each."""
        count = sum(len(piece.positions) for piece in pieces)
        takes_images = pieces[0].positions.shape[1] == 1
        embedder, layers = self._embedder(precision, by_layer, count)
        batch_size = self.job.compute.embed_batch_size
        threads = self._allocation.threads
        if not self._is_colour and self._device.type == "cpu":
            threads = 1  # The cores are better spent on the network.
        elif not self._is_colour and takes_images:
            batch_size *= _IMAGES_FOR_A_CLIP
        progress = Progress("frames" if takes_images else "clips", count)
        results = embed_videos(embedder, pieces, batch_size, threads, progress)
        for piece, vectors in zip(pieces, results, strict=True):
            if piece is pieces[-1]:
                log.info("Embedded %s.", progress.summary())
            yield Passes(piece.positions, vectors, layers)

    def _embedder(
        self, precision: str | None, by_layer: bool, passes: int
    ) -> tuple[Embedder, list[int]]:
        """Returns the embedder, and a list that it fills with the blocks' widths if `by_layer`."""
        if self._is_colour:
            from endostride.models.colour import ColourStatistics

            return ColourStatistics(), []
        from endostride.models.encoders import EveryLayer
        from endostride.training.compiling import COMPILE_CACHE
        from endostride.training.inference import DeviceEncoder

        assert precision
        layers = EveryLayer(self._encoder)
        embedder = DeviceEncoder(layers if by_layer else self._encoder, self._device, precision)
        may_compile = self._device.type == "cuda" and self.job.compute.compile
        if may_compile and passes > _PASSES_THAT_REPAY_COMPILING:
            embedder.compile(COMPILE_CACHE)
        return embedder, layers.widths


class _Stream:
    """Writes files of one precision, which all have every block's embedding or all the last's."""

    def __init__(
        self, network: _Network, stores: dict[str, FrameStore], origin: Origin, by_layer: bool
    ) -> None:
        job = network.job
        self._network = network
        self._stores = stores
        self._origin = origin
        self._by_layer = by_layer
        self._pools = network.card.pools_frames and job.frames > 1
        folders = sorted(filter(Path.is_dir, job.root.iterdir()))
        if job.afresh:  # These were emptied of its videos when the run began.
            folders = [*job.folders, *kept_folders(job.root)]
        self._stored = StoredPasses(folders, network.card, origin)

    def write(self, files: Sequence[_Due]) -> None:
        """Writes each video's files as soon as its missing passes are done."""
        by_video: dict[str, list[_Due]] = {}
        for due in files:
            by_video.setdefault(due.video, []).append(due)
        pieces = {video: self._missing(own) for video, own in by_video.items()}
        every_piece = [piece for own in pieces.values() for piece in own]
        if not every_piece:
            log.info("All that %d files need was embedded before.", len(files))
        fresh = self._network.passes(every_piece, self._origin.precision, self._by_layer)
        for video, own in by_video.items():
            self._write_video(own, (self._keep(video, next(fresh)) for _ in pieces[video]))

    def _clips_of(self, files: Sequence[_Due]) -> PooledClips:
        return PooledClips([due.positions for due in files], self._pools)

    def _missing(self, files: Sequence[_Due]) -> list[VideoClips]:
        """Returns the passes that one video's files need and that no stored file has, in pieces."""
        store = self._stores[files[0].video]
        clips = self._clips_of(files)
        for passes in self._stored.of(store.path, self._by_layer):
            clips.tick_off(passes.inputs)
        return VideoClips(store, clips.missing).pieces(_PASSES_IN_A_PIECE)

    def _keep(self, video: str, passes: Passes) -> Passes:
        """Stores the vectors of single frames for other strides and tasks, and returns them."""
        if self._pools:  # Else the files themselves hold what the encoder gave.
            root = self._network.job.root
            frames = passes.inputs[:, 0]
            store = self._stores[video]
            keep_frames(root, self._origin, store, frames, passes.vectors, passes.layers)
        return passes

    def _write_video(self, files: Sequence[_Due], fresh: Iterator[Passes]) -> None:
        """Writes one video's files, from the stored passes and the `fresh` ones."""
        store = self._stores[files[0].video]
        clips = self._clips_of(files)
        for passes in chain(self._stored.of(store.path, self._by_layer), fresh):
            clips.add(passes.inputs, passes.vectors)
        for due, vectors in zip(files, clips.embeddings(), strict=True):
            times = store.times[due.starts]
            inputs = None if self._pools else due.positions
            write_embeddings(due.path, due.video, due.starts, times, vectors, passes.layers, inputs)
