"""What the three protocols of a multi-class task share."""

from collections.abc import Callable
from pathlib import Path

from endostride.datasets.splits import encoder_leaks
from endostride.errors import raise_all
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import read_card
from endostride.formats.locks import owning
from endostride.formats.origins import claim
from endostride.formats.scores import Evaluation, write_evaluations
from endostride.formats.weights import weights_id
from endostride.plan.jobs import ClassifyJob
from endostride.plan.receipts import made_from
from endostride.protocols.frames import Frames


def for_each_subset(
    job: ClassifyJob, evaluate: Callable[[Frames, Path, Path | None], Evaluation]
) -> None:
    """`evaluate` gets the subset's frames, a folder for its trials, and its folder of features."""
    index = DatasetIndex.read(job.index)
    raise_all(encoder_leaks(read_card(job.encoder), job.encoder, index.name, index.videos))
    frames, groups = Frames.load(index, job.every), {}
    with owning(job.output.parent):
        claim(job.output.parent, made_from(job))  # Trials must not resume from other weights.
        for number, subset in enumerate(job.subsets):
            features = job.features[number] if job.features else None
            groups[str(subset)] = [
                evaluate(frames.subset(*subset), job.output.parent / str(subset), features)
            ]
        write_evaluations(job.output, groups, "subset", weights_id(job.encoder))
