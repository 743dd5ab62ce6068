"""Builds a job's model as the job would, with frames to try it on, for `endostride check --gpu`.

A recipe is a model with its batches and its loss, which is all that a training step needs.
"""

from functools import cache
from pathlib import Path

import numpy as np
import torch

from endostride.config.parts import objective_named
from endostride.data.embedding import VideoClips
from endostride.data.images import Packer, resize
from endostride.formats.encoder import CARD
from endostride.formats.frames import FrameStore, StoredFrame, StoreInfo, write_frames
from endostride.jobs.records import BaselineJob, EmbedJob, FitJob, PretrainJob
from endostride.models.encoders import ClipEncoder, as_clip_encoder, encoder_of, open_encoder
from endostride.objectives import BuiltObjective, ObjectiveInputs
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.attentive.recipe import AttentiveRecipe
from endostride.probes.finetune.recipe import FinetuneRecipe
from endostride.probes.frames import sampler_of
from endostride.running.plans import Plan
from endostride.training.recipe import Recipe
from endostride.training.supervised import Trial

FRAMES = 512
"""The number of made-up frames."""
_FPS = 30
_JPEG_QUALITY = 90
_NOISE_SIDE = 24
"""A made-up frame is noise of this many pixels a side, enlarged to the study's size."""
_CLASSES = 2


class NotYetFetched(Exception):
    """A model needs weights that are not in the study's folder yet."""


class Rehearsal:
    """Builds the models of a plan's jobs. It keeps its made-up frames in the folder `scratch`."""

    def __init__(self, plan: Plan, scratch: Path) -> None:
        self._jobs_by_folder = {job.output.parent: job for job in plan.jobs}
        self._scratch = scratch
        self._size = max(data.size for data in plan.data)
        self.store = cache(self._make_up_frames)
        """Returns the store of made-up frames, which its first call writes."""

    def _make_up_frames(self) -> FrameStore:
        rng = np.random.default_rng(0)
        noise = rng.integers(0, 256, (FRAMES, _NOISE_SIDE, _NOISE_SIDE, 3), np.uint8)
        packer = Packer(self._size, _JPEG_QUALITY)
        packed = (packer.pack(resize(image, self._size)) for image in noise)
        frames = (
            StoredFrame(number, number / _FPS, brightness, jpeg)
            for number, (brightness, jpeg) in enumerate(packed)
        )
        path = self._scratch / "frames.arrow"
        write_frames(path, StoreInfo(self._size, _FPS), frames)
        return FrameStore(path)

    def real_clips(self, job: EmbedJob, frames: int, count: int) -> VideoClips | None:
        """Returns `count` clips spread over one of the job's videos, or None if none is stored."""
        for path in job.stores.values():
            if not path.exists():
                continue
            store = FrameStore(path)
            shown = np.flatnonzero(~np.isnan(store.brightness))
            if len(shown) >= frames:
                # The very start and end of a recording are often blank.
                starts = np.linspace(0, len(shown) - frames, count + 2)[1:-1].astype(int)
                return VideoClips(store, shown[starts[:, None] + np.arange(frames)])
        return None

    def _build_objective(self, job: PretrainJob, **changes: int) -> BuiltObjective:
        """Builds the job's objective on the made-up frames, with `changes` to its settings."""
        if job.start and not (job.start / CARD).exists():
            raise NotYetFetched
        objective = objective_named(job.card.kind)
        card = job.card
        if card.stride:  # The made-up video may be too short for the job's own.
            card = card.model_copy(update={"stride": 1})
        settings = job.settings | changes
        if "frame_budget" in settings:
            settings["frame_budget"] = None
        material = ObjectiveInputs(card, [self.store()], job.start, job.plugin, 1)
        return objective.build(material, objective.Settings(**settings))

    def encoder(self, folder: Path, plugin: str | None) -> ClipEncoder:
        """Returns the encoder of `folder`, with its starting weights if it is still to be trained.

        Raises NotYetFetched if it needs weights that are not there.
        """
        if (folder / CARD).exists():
            return open_encoder(folder, plugin)
        job = self._jobs_by_folder.get(folder)
        if isinstance(job, PretrainJob):
            built = self._build_objective(job)
            return as_clip_encoder(built.encoder, built.card)
        if isinstance(job, BaselineJob) and job.card:
            return encoder_of(job.card, folder)
        raise NotYetFetched

    def recipe(self, job: PretrainJob | FitJob, batch_size: int | None = None) -> Recipe:
        """Returns the job's recipe on the made-up frames, by default at the job's batch size."""
        batch_size = batch_size or job.settings["batch_size"]
        if isinstance(job, PretrainJob):
            return self._build_objective(job, batch_size=batch_size).recipe
        torch.manual_seed(0)
        encoder = self.encoder(job.encoder, job.plugin)
        positions = self.clips(encoder.frames or job.parts[0].sampling.frames, FRAMES)
        clips = {split: [VideoClips(self.store(), positions)] for split in ("train", "val")}
        target = np.arange(FRAMES) % _CLASSES
        trial = Trial(learning_rate=1e-5, weight_decay=0, epochs=99, seed=0, merit=np.mean)
        if job.probe == "finetune":
            sampler = sampler_of(clips["train"], batch_size, 0)
            return FinetuneRecipe(encoder, sampler, target, clips, _CLASSES, trial)
        settings = AttentiveSettings(**job.settings | {"batch_size": batch_size})
        trials = [trial] * len(settings.learning_rate) * len(settings.weight_decay)
        recipe = AttentiveRecipe(encoder, clips, target, _CLASSES, settings, trials)
        recipe.keeps_tokens = False
        return recipe

    @staticmethod
    def clips(frames: int, count: int) -> np.ndarray:
        """Returns clips as frame numbers [count, frames], which share as few frames as they can."""
        return np.arange(count * frames).reshape(count, frames) % FRAMES
