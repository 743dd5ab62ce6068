"""What a finished job was made from and what it left, for outputs whose names cannot say."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from endostride.errors import DamagedFile
from endostride.formats.damage import checksum
from endostride.formats.encoder import CARD
from endostride.formats.versions import Document
from endostride.formats.weights import NO_WEIGHTS, weights_id
from endostride.jobs import paths
from endostride.jobs.records import FinalJob, Job


class Receipt(Document):
    KIND = "receipt"

    made_from: str
    checksums: dict[Path, str]
    """Of the rule's outputs."""
    sizes: dict[Path, int]
    """Of the files beside them, in bytes."""
    revision: str = ""


def content_id(path: Path) -> str:
    """An encoder's card stands for its weights."""
    return weights_id(path.parent) if path.name == CARD else checksum(path)


def made_from(job: Job, identify: Callable[[Path], str] = content_id) -> str:
    """For a job that depends on nothing but an encoder, this is the id of the weights."""
    parts = [identify(path) for path in job.made_from]
    if isinstance(job, FinalJob):
        parts += map(str, job.studies.values())
    elif len(parts) < 2:
        return parts[0] if parts else NO_WEIGHTS
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:20]


def write_receipt(job: Job, source: str) -> None:
    Receipt(
        made_from=source,
        revision=job.revision,
        checksums={path: checksum(path) for path in job.outputs},
        sizes={path: path.stat().st_size for path in _side_files(job)},
    ).write(job.receipt)


def read_receipt(job: Job) -> Receipt | None:
    try:
        return Receipt.read(job.receipt) if job.receipt.exists() else None
    except DamagedFile:
        return None


def _side_files(job: Job) -> Iterable[Path]:
    if job.output.is_relative_to(paths.EVALUATIONS):
        return job.output.parent.rglob("*.parquet")
    if isinstance(job, FinalJob) and "aggregate" in job.steps:
        files = (file for study in job.studies for file in paths.predictions(study).rglob("*"))
        return filter(Path.is_file, files)
    return ()
