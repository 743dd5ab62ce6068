"""Embeds every evaluation clip with one encoder. A retry goes on from the video it had reached."""

import logging
from pathlib import Path

from endostride.data.clips import ClipGrid, TrailingGrid
from endostride.data.embedding import Embed, embed_clips
from endostride.errors import StudyError, listed
from endostride.formats.atomic import write_text
from endostride.formats.embeddings import embedding_file, write_embeddings
from endostride.formats.encoder import EncoderCard, read_card
from endostride.formats.frames import FrameStore
from endostride.plan.jobs import EmbedJob
from endostride.progress import Progress
from endostride.stages.launch import Allocation

log = logging.getLogger(__name__)


def run(file: Path, allocation: Allocation) -> None:
    job = EmbedJob.read(file)
    stores = {name: FrameStore(path) for name, path in job.stores.items()}
    card, pending = read_card(job.encoder), []
    for each in job.sets:
        short = []
        for name, store in stores.items():
            grid = _grid(job, card, store, each.stride)
            files = {
                order: embedding_file(path, store.path) for order, path in each.folders.items()
            }
            missing = {order: path for order, path in files.items() if not path.exists()}
            if not len(grid.centres):
                short.append(name)
            elif missing:
                pending.append((name, grid, missing))
        if short:
            log.warning("Too short for a clip at stride %s: %s.", each.stride, listed(short))
    if pending:
        embed, size, threads = _encoder(job, allocation)
    progress = Progress("clips", sum(len(grid.centres) for _, grid, _ in pending))
    for name, grid, missing in pending:
        store, positions = stores[name], grid.positions(grid.centres)
        results = embed_clips(
            embed,
            store,
            positions,
            list(missing),
            size=size,
            batch_size=job.compute.embed_batch_size,
            threads=threads,
            progress=progress,
        )
        for path, vectors in zip(missing.values(), results, strict=True):
            write_embeddings(path, name, grid.keys, store.times[grid.keys], vectors)
    log.info("Embedded %s.", progress.summary())
    write_text(job.output, "".join(f"{p}\n" for each in job.sets for p in each.folders.values()))


def _grid(job: EmbedJob, card: EncoderCard, store: FrameStore, stride: int | str) -> ClipGrid:
    frames = card.architecture.frames if card.architecture else job.frames
    if job.trailing:
        return TrailingGrid.of(store, frames, card.stride or stride, job.hop)
    if frames != job.frames:
        raise StudyError(f"{job.encoder} takes clips of {frames} frames. Set clip.frames to that.")
    return ClipGrid.of(store, frames, stride, job.hop)


def _encoder(job: EmbedJob, allocation: Allocation) -> tuple[Embed, int | None, int]:
    """The encoder, the size of its frames, and how many threads should decode for it."""
    if read_card(job.encoder).kind == "colour":
        from endostride.models.colour import colour_statistics

        return colour_statistics, None, allocation.threads
    from endostride.models.encoders import open_encoder
    from endostride.training.devices import choose_device
    from endostride.training.inference import DeviceEncoder

    device, encoder = choose_device(job.device, allocation.gpus), open_encoder(job.encoder)
    threads = allocation.threads if device.type == "cuda" else 1
    return DeviceEncoder(encoder, device, job.precision), encoder.size, threads
