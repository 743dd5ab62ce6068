"""Embeds every evaluation clip with one encoder. A retry goes on from the video it had reached."""

import logging
from collections.abc import Callable
from pathlib import Path

from endostride.data.clips import encoder_grid
from endostride.data.embedding import Embed, embed_clips
from endostride.errors import StudyError, listed
from endostride.formats.atomic import write_text
from endostride.formats.embeddings import write_embeddings
from endostride.formats.encoder import read_card
from endostride.formats.frames import FrameStore
from endostride.formats.origins import claim, embedding_file, settled_precision
from endostride.plan.jobs import EmbeddingSet, EmbedJob
from endostride.plan.receipts import made_from
from endostride.progress import Progress
from endostride.stages.launch import Allocation

log = logging.getLogger(__name__)


def run(file: Path, allocation: Allocation) -> None:
    job = EmbedJob.read(file)
    stores = {name: FrameStore(path) for name, path in job.stores.items()}
    card, weights, pending = read_card(job.encoder), made_from(job), []
    if not job.trailing and card.architecture and card.architecture.frames != job.frames:
        raise StudyError(
            f"{job.encoder} takes clips of {card.architecture.frames} frames. "
            "Set clip.frames to that."
        )
    for each in job.sets:
        short = []
        for folder in each.folders.values():
            claim(folder, weights)
        for name, store in stores.items():
            grid = encoder_grid(card, store, job.frames, each.stride, job.hop, job.trailing)
            files = {
                order: embedding_file(path, store.path) for order, path in each.folders.items()
            }
            missing = {order: path for order, path in files.items() if not path.exists()}
            if not len(grid.centres):
                short.append(name)
            elif missing:
                pending.append((name, grid, each, missing))
        if short:
            log.warning("Too short for a clip at stride %s: %s.", each.stride, listed(short))
    if pending:
        embedder, size, threads = _encoder(job, allocation)
    progress = Progress("clips", sum(len(grid.centres) for _, grid, _, _ in pending))
    for name, grid, each, missing in pending:
        store, positions = stores[name], grid.positions(grid.centres)
        results = embed_clips(
            embedder(each),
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


def _encoder(
    job: EmbedJob, allocation: Allocation
) -> tuple[Callable[[EmbeddingSet], Embed], int | None, int]:
    """The encoder for a set, the size of its frames, and how many threads should decode for it."""
    if read_card(job.encoder).kind == "colour":
        from endostride.models.colour import colour_statistics

        return lambda each: colour_statistics, None, allocation.threads
    from endostride.models.encoders import open_encoder
    from endostride.training.devices import choose_device, uses_bf16
    from endostride.training.inference import DeviceEncoder

    device, encoder = (
        choose_device(job.device, allocation.gpus),
        open_encoder(job.encoder, job.plugin),
    )
    natural = "bf16" if uses_bf16(job.precision, device) else "float32"

    def embedder(each: EmbeddingSet) -> Embed:
        return DeviceEncoder(encoder, device, settled_precision(each.folders.values(), natural))

    return embedder, encoder.size, allocation.threads if device.type == "cuda" else 1
