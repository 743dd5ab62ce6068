"""Gives a baseline a folder like any other encoder's, fetching public weights if it has any."""

from pathlib import Path

from endostride.config.sources import ImageModelOptions
from endostride.formats.encoder import EncoderCard
from endostride.plan.jobs import BaselineJob
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    job = BaselineJob.read(file)
    if isinstance(job.options, ImageModelOptions):
        from endostride.models.public import fetch_public_model

        card = fetch_public_model(job.options, job.output.parent)
    elif job.options.kind == "untrained":
        card = EncoderCard(kind="untrained", architecture=job.architecture, seed=job.seed)
    else:
        card = EncoderCard(kind="colour")
    card.write(job.output)
