"""Looks at the disk, and tells whether a job's files can be used as they are. It writes nothing.

A finished job leaves a receipt, which lists what it was made from and the files that it wrote. The
job is sound while both still match. An encoder has a file of checksums in its folder instead,
beside its card, the JSON file that describes it.
"""

import os
from functools import cache
from pathlib import Path

from endostride.errors import DamagedFile
from endostride.formats.encoder import CHECKPOINTS, HISTORY, WEIGHTLESS, read_card
from endostride.formats.origins import origin_of
from endostride.formats.weights import unsound_files, weight_files, weights_id
from endostride.jobs.receipts import Receipt, content_id, made_from, read_receipt
from endostride.jobs.records import Job
from endostride.upgrade.receipts import is_newer_than_weights, missing_receipt


class Inspector:
    """Checks jobs against their receipts. It remembers what it saw, so take a new one later."""

    def __init__(self) -> None:
        self._content_id = cache(content_id)
        self._names_in = cache(_names_in)

    def made_from(self, job: Job) -> str:
        """Returns the hash of what the job would be made from now."""
        return made_from(job, self._content_id)

    def is_sound(self, job: Job) -> bool:
        """Tells whether the job is finished. What it is made from must itself be sound."""
        if not all(path.exists() for path in job.outputs):
            return False
        if job.makes_an_encoder:
            return _encoder_is_sound(job.output.parent)
        source = self.made_from(job)
        receipt = read_receipt(job) or missing_receipt(job, source)
        if not receipt or (receipt.made_from, receipt.revision) != (source, job.revision):
            return False
        return self._files_match(receipt) and receipt.covers(job.outputs)

    def _files_match(self, receipt: Receipt) -> bool:
        for path, expected in receipt.checksums.items():
            if not path.exists() or self._content_id(path) != expected:
                return False
        for path, size in receipt.sizes.items():
            if not path.exists() or path.stat().st_size != size:
                return False
        return all(path.name in self._names_in(path.parent) for path in receipt.present)


def _names_in(folder: Path) -> set[str]:
    """Lists a folder. On a shared disk, that is far quicker than to ask for each of its files."""
    return set(os.listdir(folder)) if folder.is_dir() else set()  # noqa: PTH208


def is_current(embeddings: Path, encoder: Path) -> bool:
    """Tells whether all in a folder of embeddings comes from the encoder's present weights."""
    if origin := origin_of(embeddings):
        return origin.made_from == weights_id(encoder)
    return is_newer_than_weights(embeddings, encoder)


def _encoder_is_sound(folder: Path) -> bool:
    """Checks an encoder's folder against the checksums in it."""
    try:
        has_weights = read_card(folder).kind not in WEIGHTLESS
    except DamagedFile:
        return False
    if has_weights and not weight_files(folder):
        return False
    faults = {file.name for file in unsound_files(folder)}
    if not any(folder.glob(f"{CHECKPOINTS}/step*")):
        return not faults - {HISTORY}  # Only training again could restore the history.
    return not faults and (folder / HISTORY).exists()
