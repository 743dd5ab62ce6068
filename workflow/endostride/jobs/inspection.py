"""Looks at the disk, and tells whether a job's files can be used as they are. It writes nothing."""

import json
import os
from functools import cache
from pathlib import Path

from endostride.errors import DamagedFile
from endostride.formats.encoder import CARD, CHECKPOINTS, HISTORY, WEIGHTLESS, read_card
from endostride.formats.origins import embedding_file, origin_of
from endostride.formats.weights import unsound_files, weight_files, weights_id
from endostride.jobs.receipts import content_id, made_from, read_receipt
from endostride.jobs.records import (
    BaselineJob,
    DownloadJob,
    EmbedJob,
    ExtractJob,
    FitJob,
    IndexJob,
    Job,
    PretrainJob,
)


class Inspector:
    """Each file is looked at once, so take a new one after the disk has changed."""

    def __init__(self) -> None:
        self._content_id = cache(content_id)

    def made_from(self, job: Job) -> str:
        return made_from(job, self._content_id)

    def is_sound(self, job: Job) -> bool:
        """What `job` is made from must itself be sound."""
        if not all(path.exists() for path in job.outputs):
            return False
        match job:
            case DownloadJob():
                return all(path.exists() for path in job.files)
            case ExtractJob():
                return True  # Too large to read here. Its readers verify what they use.
            case IndexJob():
                return _index_is_sound(job)
            case PretrainJob() | BaselineJob():
                return _encoder_is_sound(job.output.parent)
            case EmbedJob():
                return self._embeddings_are_sound(job)
        if not (receipt := read_receipt(job)):
            return self.is_adoptable(job)
        return (
            receipt.made_from == self.made_from(job)
            and receipt.revision == job.revision
            and all(self._content_id(path) == receipt.checksums.get(path) for path in job.outputs)
            and all(path.exists() and path.stat().st_size == n for path, n in receipt.sizes.items())
        )

    def is_adoptable(self, job: Job) -> bool:
        """Whether finished training that has no receipt, as the first release's, can be kept.

        Cheaper work is simply done again.
        """
        if not (isinstance(job, FitJob) and job.trains) or job.revision:
            return False
        if not job.output.parent.exists():
            return False
        if origin := origin_of(job.output.parent):
            return origin.made_from == self.made_from(job)
        since = weights_time(job.encoder)
        features = [part.features for part in job.parts if part.features]
        read = [] if job.rule == "finetune" else _times(*features)
        return min(read, default=since) >= since and (
            min(_times(job.output.parent), default=0) >= max(read, default=since)
        )

    def current_files(self, job: EmbedJob, folder: Path) -> set[str]:
        """The embeddings in `folder` that come from the encoder's present weights."""
        if not folder.exists():
            return set()
        if origin := origin_of(folder):
            current = origin.made_from == self.made_from(job)
            return set(os.listdir(folder)) if current else set()  # noqa: PTH208
        since = weights_time(job.encoder)
        return {entry.name for entry in os.scandir(folder) if entry.stat().st_mtime >= since}

    def _embeddings_are_sound(self, job: EmbedJob) -> bool:
        named = {embedding_file(Path(), store).name: store for store in job.stores.values()}
        return all(
            _is_too_short(job, named[file], each.stride)
            for each in job.sets
            for folder in each.folders.values()
            for file in named.keys() - self.current_files(job, folder)
        )


def is_current(embeddings: Path, encoder: Path) -> bool:
    """Whether nothing in that folder comes from other weights than the encoder's present ones."""
    if origin := origin_of(embeddings):
        return origin.made_from == weights_id(encoder)
    return min(_times(embeddings), default=0) >= weights_time(encoder)


def weights_time(encoder: Path) -> float:
    return max((file.stat().st_mtime for file in weight_files(encoder)), default=0)


def _times(*folders: Path) -> list[float]:
    return [
        file.stat().st_mtime
        for folder in folders
        for pattern in ("*.parquet", "*.safetensors")
        for file in folder.rglob(pattern)
    ]


def _index_is_sound(job: IndexJob) -> bool:
    try:
        stores = [video["store"] for video in json.loads(job.output.read_bytes())["videos"]]
    except (ValueError, KeyError, TypeError):
        return False
    return stores == [str(each.store) for each in job.videos] and all(
        each.labels.exists() for each in job.videos
    )


def _encoder_is_sound(folder: Path) -> bool:
    try:
        has_weights = read_card(folder).kind not in WEIGHTLESS
    except DamagedFile:
        return False
    faults = {file.name for file in unsound_files(folder)}
    if any(folder.glob(f"{CHECKPOINTS}/step*")):
        faults |= set() if (folder / HISTORY).exists() else {HISTORY}
    else:
        faults -= {HISTORY}  # Only training again could restore it.
    return not faults and (bool(weight_files(folder)) or not has_weights)


def _is_too_short(job: EmbedJob, store: Path, stride: int | str) -> bool:
    """A video without a single clip has no file."""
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
