"""Gives a receipt to finished work that has none, so that it is not done again.

A receipt lists what a job was made from, and the files that it wrote. A stamp is the file in a
folder of embeddings, or of a trained probe, that says which weights they came from. A store is the
file of one video's decoded frames.

Release 0.1.0 left receipts only for scores and tables, and its first form left none at all. Work
that was copied without results/jobs is in the same state. Cheap work is simply done again.

`missing_receipt` only looks, so that a dry run tells the truth. `adopt` writes, when a run begins
and holds the lock. Each file is written whole or not at all, so a kill loses nothing.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from endostride.errors import DamagedFile
from endostride.formats.encoder import CARD, read_card
from endostride.formats.origins import ORIGIN, Origin, embedding_file, origin_of
from endostride.formats.weights import record_checksums, recorded_checksums, weight_files
from endostride.jobs.receipts import Receipt, made_from, read_receipt, receipt_for
from endostride.jobs.records import DownloadJob, EmbedJob, ExtractJob, FitJob, IndexJob, Job


def missing_receipt(job: Job, source: str) -> Receipt | None:
    """Returns the receipt that the job would have left, if its files show that it is finished.

    `source` is its `made_from`. Its outputs must exist.
    """
    match job:
        case DownloadJob():
            is_finished = all(path.exists() for path in job.files)
        case ExtractJob():
            is_finished = True  # A store gets its name only when it is whole.
        case IndexJob():
            is_finished = _lists_the_same_files(job)
        case EmbedJob():
            is_finished = _has_every_embedding(job, source)
        case FitJob():
            is_finished = not job.revision and _was_trained_from(job, source)
        case _:
            is_finished = False
    return receipt_for(job, source) if is_finished else None


def adopt(job: Job) -> Iterator[str]:
    """Writes the stamps and the receipt that the job's files lack. Yields notices for the user.

    That must happen before any job runs, since one that finds a folder without a stamp empties it.
    """
    if job.makes_an_encoder:
        folder = job.output.parent
        if weight_files(folder) and not recorded_checksums(folder):
            record_checksums(folder)
        return
    if not _has_left_files(job) or read_receipt(job):
        return
    if not all(path.exists() or weight_files(path.parent) for path in job.made_from):
        return  # What it was made from cannot be told.
    source = made_from(job)
    if isinstance(job, EmbedJob):
        yield from _stamp_embeddings(job, source)
    elif isinstance(job, FitJob) and _was_trained_from(job, source):
        Origin(made_from=source).write(job.output.parent / ORIGIN)
    if job.output.exists() and (receipt := missing_receipt(job, source)):
        receipt.write(job.receipt)


def _has_left_files(job: Job) -> bool:
    if isinstance(job, EmbedJob):
        return any(folder.exists() for folder in job.folders)
    if isinstance(job, FitJob):
        return job.trains and job.output.parent.exists()
    return job.output.exists()


def _lists_the_same_files(job: IndexJob) -> bool:
    """Tells whether the job's output lists the planned stores, and all its label files exist."""
    try:
        stores = [video["store"] for video in json.loads(job.output.read_bytes())["videos"]]
    except (ValueError, KeyError, TypeError):
        return False
    has_labels = all(video.labels.exists() for video in job.videos)
    return has_labels and stores == [str(video.store) for video in job.videos]


def _stamp_embeddings(job: EmbedJob, source: str) -> Iterator[str]:
    """Stamps each of the job's folders that has no stamp. Yields notices for the user.

    Embeddings there that are older than the weights are deleted first.
    """
    for folder in job.folders:
        if not folder.exists() or origin_of(folder):
            continue
        current = _current_files(job, folder, source)
        outdated = [file for file in folder.glob("*.parquet") if file.name not in current]
        for file in outdated:
            file.unlink()
        if outdated:
            yield f"{folder} held embeddings older than their weights. They are made again."
        Origin(made_from=source).write(folder / ORIGIN)


def _current_files(job: EmbedJob, folder: Path, source: str) -> set[str]:
    """Returns the names of the embeddings in `folder` that come from the present weights."""
    if not folder.exists():
        return set()
    if origin := origin_of(folder):
        return set(os.listdir(folder)) if origin.made_from == source else set()  # noqa: PTH208
    since = _date_of_weights(job.encoder)
    return {entry.name for entry in os.scandir(folder) if entry.stat().st_mtime >= since}


def _has_every_embedding(job: EmbedJob, source: str) -> bool:
    stores = {embedding_file(Path(), store).name: store for store in job.stores.values()}
    for embeddings in job.sets:
        for folder in embeddings.folders.values():
            for name in stores.keys() - _current_files(job, folder, source):
                is_outdated = (folder / name).exists()
                if is_outdated or not _is_too_short(job, stores[name], embeddings.stride):
                    return False
    return True


def _is_too_short(job: EmbedJob, store: Path, stride: int | str) -> bool:
    """Tells whether a video has not a single clip, and so no file of embeddings."""
    if not (store.exists() and (job.encoder / CARD).exists()):
        return False
    from endostride.data.clips import encoder_grid
    from endostride.formats.frames import FrameStore

    try:
        card = read_card(job.encoder)
        grid = encoder_grid(card, FrameStore(store), job.frames, stride, job.hop, job.trailing)
    except DamagedFile:
        return False
    return not len(grid.centres)


def _was_trained_from(job: FitJob, source: str) -> bool:
    """Tells by its stamp, or else by the files' dates, whether a trained probe is of `source`."""
    folder = job.output.parent
    if not (job.trains and folder.exists()):
        return False
    if origin := origin_of(folder):
        return origin.made_from == source
    weights = _date_of_weights(job.encoder)
    features = []
    if job.rule != "finetune":  # Fine-tuning writes its features, and reads none.
        features = [date for part in job.parts if part.features for date in _dates(part.features)]
    if min(features, default=weights) < weights:
        return False
    return min(_dates(folder), default=0) >= max(features, default=weights)


def is_newer_than_weights(embeddings: Path, encoder: Path) -> bool:
    """Tells by the files' dates whether a folder without a stamp is of the present weights."""
    return min(_dates(embeddings), default=0) >= _date_of_weights(encoder)


def _date_of_weights(encoder: Path) -> float:
    return max((file.stat().st_mtime for file in weight_files(encoder)), default=0)


def _dates(folder: Path) -> list[float]:
    files = (*folder.rglob("*.parquet"), *folder.rglob("*.safetensors"))
    return [file.stat().st_mtime for file in files]
