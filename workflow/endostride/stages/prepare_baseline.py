"""Gives a baseline a folder like any other encoder's, fetching public weights if it has any."""

from pathlib import Path

from endostride.formats.weights import record_checksums
from endostride.jobs.records import BaselineJob
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Writes the baseline's card, which describes it, after its weights if it imports any."""
    job = BaselineJob.read(file)
    if job.card:
        job.card.write(job.output)
        return
    from endostride.models.importing import import_encoder

    card = import_encoder(job.options, job.output.parent)
    record_checksums(job.output.parent)
    card.write(job.output)
