"""MS-TCN on a video's sequence of features."""

from pathlib import Path

import numpy as np

from endostride.config.base import SPLITS
from endostride.config.msn import TemporalSettings
from endostride.formats.scores import Evaluation
from endostride.methods.search import best_of_grid
from endostride.methods.supervised import TemporalRecipe
from endostride.plan.jobs import ClassifyJob
from endostride.protocols.frames import Frames, trial_score
from endostride.stages.classify import for_each_subset
from endostride.stages.launch import Allocation
from endostride.training.devices import Team, choose_device
from endostride.training.loop import LoopOptions


def run(file: Path, allocation: Allocation) -> None:
    job = ClassifyJob.read(file)
    team, settings = Team(choose_device(job.device, allocation.gpus)), job.settings
    assert isinstance(settings, TemporalSettings)
    # Not compiled, since every video has a length of its own.
    options = LoopOptions(
        "float32", compile=False, checkpoint_seconds=job.compute.checkpoint_seconds
    )

    def evaluate(frames: Frames, folder: Path, source: Path | None) -> Evaluation:
        assert source
        features = {str(split): frames.features(source, split) for split in SPLITS}
        targets = [
            rows["target"].to_numpy(np.int64, copy=True) for _, rows in frames.by_video("train")
        ]
        best, trials = best_of_grid(
            lambda trial: TemporalRecipe(
                features, targets, len(frames.index.classes), settings, trial
            ),
            settings,
            job.seed,
            frames.merit,
            folder,
            team,
            options,
        )
        logits = best.logits(best.model.best, job.split)
        return frames.evaluation(
            job.task, "temporal", job.split, logits, [trial_score(*t) for t in trials]
        )

    for_each_subset(job, evaluate)
