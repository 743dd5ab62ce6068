"""A linear probe on frozen features, for phases or polyp types."""

from pathlib import Path

from endostride.config.base import ProbeSettings
from endostride.formats.scores import Evaluation
from endostride.plan.jobs import ClassifyJob
from endostride.protocols.classify import linear_probe
from endostride.protocols.frames import Frames
from endostride.stages.classify import for_each_subset
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    job = ClassifyJob.read(file)

    def evaluate(frames: Frames, folder: Path, features: Path | None) -> Evaluation:
        assert features and isinstance(job.settings, ProbeSettings)
        return linear_probe(frames, features, job.task, job.split, job.settings)

    for_each_subset(job, evaluate)
