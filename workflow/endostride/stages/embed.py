"""Embeds every evaluation clip with one encoder. A retry goes on from the video it had reached.

A job has a set of embeddings for each stride. A set has a folder for each order, with a file for
each video. An order is how a clip's frames are arranged, such as "natural". The order "layers"
stands for the natural clip's embeddings after each block of the encoder.
"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from endostride.data.clips import encoder_grid
from endostride.data.embedding import Embedder, VideoClips, embed_videos
from endostride.errors import StudyError, listed
from endostride.formats.atomic import write_text
from endostride.formats.embeddings import write_embeddings
from endostride.formats.encoder import EncoderCard, read_card
from endostride.formats.frames import FrameStore
from endostride.formats.origins import claim, embedding_file, settled_precision
from endostride.jobs.receipts import made_from
from endostride.jobs.records import EmbeddingSet, EmbedJob, Order
from endostride.progress import Progress
from endostride.stages.launch import Allocation

log = logging.getLogger(__name__)
_IMAGES_FOR_A_CLIP = 8
"""A GPU would wait for launches if its batches of images were as small as those of clips."""
_CLIPS_THAT_REPAY_COMPILING = 50_000
_ONE_PASS: tuple[Order, ...] = ("layers", "natural")
"""One pass serves for both, since the last block's embedding is the natural one."""


class _Due(NamedTuple):
    """One video's clips at one stride, and the files that one pass over them has to write."""

    video: str
    clips: VideoClips
    starts: np.ndarray
    """[N] frame numbers, by which the files identify the clips."""
    files: dict[Order, Path]
    """One for each of the clips' orders; or that of the layers, perhaps with the natural one."""

    @property
    def folder(self) -> Path:
        """Returns the folder of its first file, which tells the set that it belongs to."""
        return next(iter(self.files.values())).parent


class _Stream(NamedTuple):
    """Work that one embedder does without a pause."""

    embedder: Embedder
    work: list[_Due]
    batch_size: int
    threads: int
    layer_widths: list[int]
    """An embedder of all layers fills this in when it runs. Otherwise it stays empty."""


def run(file: Path, allocation: Allocation) -> None:
    """Writes the embeddings that the job in `file` lacks, and lists their folders in its output."""
    job = EmbedJob.read(file)
    stores = {name: FrameStore(path) for name, path in job.stores.items()}
    card = read_card(job.encoder)
    origin = made_from(job)
    if not job.trailing and card.frames not in (None, job.frames):
        raise StudyError(
            f"{job.encoder} takes clips of {card.frames} frames. Set clip.frames to that; or, for "
            "a checkpoint or a V-JEPA 2, give its entry the option frames."
        )
    pending: list[_Due] = []
    for embeddings in job.sets:
        for folder in embeddings.folders.values():
            claim(folder, origin)
        pending += _still_due(job, embeddings, card, stores)

    progress = Progress("clips", sum(len(due.starts) for due in pending))
    if pending:
        for stream in _streams(job, card, allocation, pending):
            _embed(stream, progress)
    log.info("Embedded %s.", progress.summary())
    write_text(job.output, "".join(f"{folder}\n" for folder in job.folders))


def _still_due(
    job: EmbedJob, embeddings: EmbeddingSet, card: EncoderCard, stores: dict[str, FrameStore]
) -> list[_Due]:
    """Returns the passes that one set still needs, and warns of videos too short for a clip."""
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
        files = {
            order: embedding_file(folder, store.path)
            for order, folder in embeddings.folders.items()
        }
        missing = {order: path for order, path in files.items() if not path.exists()}
        clips = VideoClips(store, grid.positions(grid.centres))
        if "layers" in missing:
            together = {order: missing.pop(order) for order in _ONE_PASS if order in missing}
            pending.append(_Due(video, clips, grid.keys, together))
        if missing:
            pending.append(_Due(video, clips._replace(orders=list(missing)), grid.keys, missing))
    if too_short:
        log.warning("Too short for a clip at stride %s: %s.", embeddings.stride, listed(too_short))
    return pending


def _embed(stream: _Stream, progress: Progress) -> None:
    """Embeds the stream's videos, and writes each one's files as soon as it is done."""
    clips = [due.clips for due in stream.work]
    results = embed_videos(stream.embedder, clips, stream.batch_size, stream.threads, progress)
    for due, vectors_by_order in zip(stream.work, results, strict=True):
        if stream.layer_widths:
            all_layers = vectors_by_order[0]
            last_layer = all_layers[:, -stream.layer_widths[-1] :]
            vectors_by_order.append(last_layer)
        times = due.clips.store.times[due.starts]
        # Not strict, since the last layer is not needed if the natural file is there already.
        for (order, path), vectors in zip(due.files.items(), vectors_by_order, strict=False):
            widths = stream.layer_widths if order == "layers" else ()
            write_embeddings(path, due.video, due.starts, times, vectors, widths)


def _streams(
    job: EmbedJob, card: EncoderCard, allocation: Allocation, pending: list[_Due]
) -> Iterator[_Stream]:
    """Divides the `pending` work among embedders.

    Layers are a stream of their own, and so is a set that an earlier attempt began in another
    precision.
    """
    batch_size = job.compute.embed_batch_size
    if card.kind == "colour":
        from endostride.models.colour import ColourStatistics

        yield _Stream(ColourStatistics(), pending, batch_size, allocation.threads, [])
        return
    from endostride.models.encoders import EveryLayer, open_encoder
    from endostride.training.compiling import COMPILE_CACHE
    from endostride.training.devices import choose_device, precision_on
    from endostride.training.inference import DeviceEncoder

    device = choose_device(job.device, allocation.gpus)
    on_gpu = device.type == "cuda"
    threads = allocation.threads if on_gpu else 1
    encoder = open_encoder(job.encoder, job.plugin)
    frames_in_a_clip = pending[0].clips.positions.shape[1]
    if on_gpu and frames_in_a_clip == 1:
        batch_size *= _IMAGES_FOR_A_CLIP

    groups: dict[tuple[str, bool], list[_Due]] = {}
    for embeddings in job.sets:
        folders = set(embeddings.folders.values())
        in_set = [due for due in pending if due.folder in folders]
        if not in_set:
            continue
        precision = settled_precision(folders, precision_on(device, job.precision))
        for due in in_set:
            groups.setdefault((precision, "layers" in due.files), []).append(due)

    for (precision, by_layer), work in groups.items():
        layers = EveryLayer(encoder)
        embedder = DeviceEncoder(layers if by_layer else encoder, device, precision)
        clips = sum(len(due.starts) * len(due.clips.orders) for due in work)
        if on_gpu and job.compute.compile and clips > _CLIPS_THAT_REPAY_COMPILING:
            embedder.compile(COMPILE_CACHE)
        yield _Stream(embedder, work, batch_size, threads, layers.widths)
