"""Embeds every evaluation clip with one encoder. A retry goes on from the video it had reached."""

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
from endostride.formats.encoder import read_card
from endostride.formats.frames import FrameStore
from endostride.formats.origins import claim, embedding_file, settled_precision
from endostride.jobs.receipts import made_from
from endostride.jobs.records import EmbedJob, Order
from endostride.progress import Progress
from endostride.stages.launch import Allocation

log = logging.getLogger(__name__)
_IMAGES_FOR_A_CLIP = 8
"""A GPU would wait for launches if its batches of images were as small as those of clips."""
_CLIPS_THAT_REPAY_COMPILING = 50_000
_ONE_PASS: tuple[Order, ...] = ("layers", "natural")


class _Due(NamedTuple):
    name: str
    clips: VideoClips
    starts: np.ndarray
    files: dict[Order, Path]
    """One for each of the clips' orders; or that of the layers, perhaps with the natural one."""


def run(file: Path, allocation: Allocation) -> None:
    job = EmbedJob.read(file)
    stores = {name: FrameStore(path) for name, path in job.stores.items()}
    card, weights, pending = read_card(job.encoder), made_from(job), list[_Due]()
    if not job.trailing and card.frames not in (None, job.frames):
        raise StudyError(
            f"{job.encoder} takes clips of {card.frames} frames. Set clip.frames to that; or, for "
            "a checkpoint or a V-JEPA 2, give its entry the option frames."
        )
    for each in job.sets:
        short = []
        for folder in each.folders.values():
            claim(folder, weights)
        for name, store in stores.items():
            grid = encoder_grid(
                card, store, job.frames, each.stride, job.hop, job.trailing, each.trailing_stride
            )
            files = {
                order: embedding_file(path, store.path) for order, path in each.folders.items()
            }
            missing = {order: path for order, path in files.items() if not path.exists()}
            if not len(grid.centres):
                short.append(name)
                continue
            clips = VideoClips(store, grid.positions(grid.centres))
            if "layers" in missing:  # One pass serves for both.
                both = {order: missing.pop(order) for order in _ONE_PASS if order in missing}
                pending.append(_Due(name, clips, grid.keys, both))
            if missing:
                pending.append(_Due(name, clips._replace(orders=list(missing)), grid.keys, missing))
        if short:
            log.warning("Too short for a clip at stride %s: %s.", each.stride, listed(short))
    progress = Progress("clips", sum(len(due.starts) for due in pending))
    for embedder, share, batch_size, threads, widths in (
        _streams(job, allocation, pending) if pending else ()
    ):
        stream = embed_videos(embedder, [due.clips for due in share], batch_size, threads, progress)
        for (name, clips, starts, files_due), results in zip(share, stream, strict=True):
            results += [results[0][:, -widths[-1] :]] if widths else []
            for (order, path), vectors in zip(files_due.items(), results, strict=False):
                layers = widths if order == "layers" else ()
                write_embeddings(path, name, starts, clips.store.times[starts], vectors, layers)
    log.info("Embedded %s.", progress.summary())
    write_text(job.output, "".join(f"{p}\n" for each in job.sets for p in each.folders.values()))


def _streams(
    job: EmbedJob, allocation: Allocation, pending: list[_Due]
) -> Iterator[tuple[Embedder, list[_Due], int, int, list[int]]]:
    """The work, each part with its batch size, its threads, and a list that the layers' widths
    will be put in. Layers are a part of their own, and so is a folder that an earlier attempt began
    in another precision."""
    batch_size = job.compute.embed_batch_size
    if read_card(job.encoder).kind == "colour":
        from endostride.models.colour import ColourStatistics

        yield ColourStatistics(), pending, batch_size, allocation.threads, []
        return
    from endostride.models.encoders import EveryLayer, open_encoder
    from endostride.training.compiling import COMPILE_CACHE
    from endostride.training.devices import choose_device, precision_on
    from endostride.training.inference import DeviceEncoder

    device = choose_device(job.device, allocation.gpus)
    encoder, on_gpu = open_encoder(job.encoder, job.plugin), device.type == "cuda"
    if on_gpu and pending[0].clips.positions.shape[1] == 1:
        batch_size *= _IMAGES_FOR_A_CLIP
    shares: dict[tuple[str, bool], list[_Due]] = {}
    for folders in (set(each.folders.values()) for each in job.sets):
        if own := [due for due in pending if next(iter(due.files.values())).parent in folders]:
            precision = settled_precision(folders, precision_on(device, job.precision))
            for due in own:
                shares.setdefault((precision, "layers" in due.files), []).append(due)
    for (precision, by_layer), share in shares.items():
        layers = EveryLayer(encoder)
        embedder = DeviceEncoder(layers if by_layer else encoder, device, precision)
        clips = sum(len(due.starts) * len(due.clips.orders) for due in share)
        if on_gpu and job.compute.compile and clips > _CLIPS_THAT_REPAY_COMPILING:
            embedder.compile(COMPILE_CACHE)
        yield embedder, share, batch_size, allocation.threads if on_gpu else 1, layers.widths
