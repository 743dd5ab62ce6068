"""Makes and reads the receipt of a finished job: what it was made from, and what it wrote.

A job is finished for as long as its receipt holds. The receipt of an encoder is the file SHA256SUMS
in its folder, since that folder must stay checkable when it is copied elsewhere.

An encoder's card is the JSON file that describes it. A store is the file of one video's decoded
frames, and an `IndexJob` lists a data set's videos. A `FinalJob` writes tables, figures or pages.
"""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from endostride.errors import DamagedFile
from endostride.formats.damage import checksum
from endostride.formats.encoder import CARD
from endostride.formats.origins import ORIGIN, embedding_file
from endostride.formats.versions import Document
from endostride.formats.weights import NO_WEIGHTS, weights_id
from endostride.jobs import paths
from endostride.jobs.records import DownloadJob, EmbedJob, ExtractJob, FinalJob, IndexJob, Job


class Receipt(Document):
    """The files of a finished job. Each is checked as closely as is quick enough for every run."""

    KIND = "receipt"

    made_from: str
    """The hash of the job's inputs, from the function `made_from`."""
    checksums: dict[Path, str]
    sizes: dict[Path, int]
    """The files that are checked by their size alone, in bytes."""
    present: tuple[Path, ...] = ()
    """Files that are too large or too many to look into. Their readers verify what they use."""
    revision: str = ""
    """Anything else that the outputs depend on, and that the job's name leaves out."""

    def covers(self, files: Iterable[Path]) -> bool:
        """Tells whether it lists all these files."""
        return all(path in self.checksums or path in self.present for path in files)


def content_id(path: Path) -> str:
    """Returns the checksum of a file. An encoder's card stands for its weights."""
    return weights_id(path.parent) if path.name == CARD else checksum(path)


def made_from(job: Job, identify: Callable[[Path], str] = content_id) -> str:
    """Returns a hash of those inputs of a job that its name does not stand for.

    For a job that depends on nothing but an encoder, this is the id of the weights.
    """
    parts = [identify(path) for path in job.made_from]
    if isinstance(job, FinalJob):
        parts += map(str, job.studies.values())
    elif isinstance(job, IndexJob):  # A store may have kept the name of a renamed video.
        parts += (f"{video.store} {video.labels}" for video in job.videos)
    elif len(parts) < 2:
        return parts[0] if parts else NO_WEIGHTS
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:20]


def receipt_for(job: Job, source: str) -> Receipt:
    """Returns the receipt of the job's files as they are now. `source` is its `made_from`."""
    checked = list(job.outputs)
    measured: list[Path] = []
    present: list[Path] = []
    if isinstance(job, DownloadJob):
        present = list(job.files)
    elif isinstance(job, ExtractJob):
        checked = []
        present = [job.output]
    elif isinstance(job, IndexJob):
        present = list(dict.fromkeys(video.labels for video in job.videos))
    elif isinstance(job, EmbedJob):
        # A video that is too short for a clip has no file.
        files = (
            embedding_file(folder, store) for folder in job.folders for store in job.stores.values()
        )
        present = list(filter(Path.exists, files))
        checked += filter(Path.exists, (folder / ORIGIN for folder in job.folders))
    elif job.output.is_relative_to(paths.EVALUATIONS):
        measured = list(job.output.parent.rglob("*.parquet"))
    elif isinstance(job, FinalJob) and "aggregate" in job.steps:
        files = (file for study in job.studies for file in paths.predictions(study).rglob("*"))
        measured = list(filter(Path.is_file, files))
    return Receipt(
        made_from=source,
        checksums={path: checksum(path) for path in checked},
        sizes={path: path.stat().st_size for path in measured},
        present=tuple(present),
        revision=job.revision,
    )


def read_receipt(job: Job) -> Receipt | None:
    """Returns the job's receipt, or None if it has none that can be read."""
    try:
        return Receipt.read(job.receipt) if job.receipt.exists() else None
    except DamagedFile:
        return None
