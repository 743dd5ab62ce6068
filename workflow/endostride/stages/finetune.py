"""Trains an image encoder end to end, and stores the best one's features for MS-TCN."""

from pathlib import Path

from endostride.config.base import SPLITS
from endostride.config.msn import FinetuneSettings
from endostride.data.sampling import ImageSampler
from endostride.errors import StudyError
from endostride.formats.embeddings import write_embeddings
from endostride.formats.frames import FrameStore
from endostride.formats.origins import claim, embedding_file
from endostride.formats.scores import Evaluation
from endostride.methods.search import best_of_grid
from endostride.methods.supervised import FinetuneRecipe, Trial
from endostride.models.encoders import ImageClipEncoder, open_encoder
from endostride.plan.jobs import ClassifyJob
from endostride.protocols.frames import Frames, trial_score
from endostride.stages.classify import for_each_subset
from endostride.stages.launch import Allocation
from endostride.training.checkpoints import tensors_checksum
from endostride.training.devices import Team, choose_device
from endostride.training.loop import loop_options


def run(file: Path, allocation: Allocation) -> None:
    job = ClassifyJob.read(file)
    team, settings = Team(choose_device(job.device, allocation.gpus)), job.settings
    assert isinstance(settings, FinetuneSettings)
    options = loop_options(job.compute, settings.precision, team.device, allocation.threads)

    def evaluate(frames: Frames, folder: Path, features: Path | None) -> Evaluation:
        videos = {
            s: [(FrameStore(path), rows) for path, rows in frames.by_video(s)] for s in SPLITS
        }
        labelled = [rows.query("target >= 0")["start"].to_numpy() for _, rows in videos["train"]]
        sampler = ImageSampler(
            [store for store, _ in videos["train"]], labelled, settings.batch_size, job.seed
        )
        target = frames.of("train").query("target >= 0")["target"].to_numpy()
        scored = {
            str(s): [(store, rows["start"].to_numpy()) for store, rows in videos[s]] for s in SPLITS
        }

        def make(trial: Trial) -> FinetuneRecipe:
            encoder = open_encoder(job.encoder)
            if not isinstance(encoder, ImageClipEncoder):
                raise StudyError(
                    f"{job.encoder} takes video. Move it from msn.supervised to msn.frozen."
                )
            classes = len(frames.index.classes)
            return FinetuneRecipe(encoder, sampler, target, scored, classes, trial, options.workers)

        best, trials = best_of_grid(
            make,
            settings,
            job.seed,
            frames.merit,
            folder,
            team,
            options,
        )
        if features:  # A trial that was trained again may have ended elsewhere.
            claim(features, tensors_checksum(best.model.best.state_dict()))
        for store, rows in (video for split in SPLITS for video in videos[split]):
            if features and not (path := embedding_file(features, store.path)).exists():
                starts = rows["start"].to_numpy()
                vectors = best.features(best.model.best, store, starts)
                write_embeddings(path, rows["video"].iloc[0], starts, store.times[starts], vectors)
        logits = best.logits(best.model.best, job.split)
        return frames.evaluation(
            job.task, "finetune", job.split, logits, [trial_score(*t) for t in trials]
        )

    for_each_subset(job, evaluate)
