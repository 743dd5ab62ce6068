"""A job's model, built as the job would build it, with frames to try it on."""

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
from endostride.objectives import Built, Material
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.attentive.recipe import AttentiveRecipe
from endostride.probes.finetune.recipe import FinetuneRecipe
from endostride.probes.frames import sampler_of
from endostride.running.plans import Plan
from endostride.training.recipe import Recipe
from endostride.training.supervised import Trial

FRAMES = 512


class NotYetFetched(Exception):
    pass


class Rehearsal:
    def __init__(self, plan: Plan, scratch: Path) -> None:
        self._makers = {job.output.parent: job for job in plan.jobs}
        self._scratch, self._size = scratch, max(data.size for data in plan.data)
        self.store = cache(self._store)

    def _store(self) -> FrameStore:
        rng, packer = np.random.default_rng(0), Packer(self._size, 90)
        coarse = rng.integers(0, 256, (FRAMES, 24, 24, 3), np.uint8)
        packed = (packer.pack(resize(image, self._size)) for image in coarse)
        rows = (StoredFrame(n, n / 30, *each) for n, each in enumerate(packed))
        write_frames(self._scratch / "frames.arrow", StoreInfo(self._size, 30), rows)
        return FrameStore(self._scratch / "frames.arrow")

    def real_clips(self, job: EmbedJob, frames: int, count: int) -> VideoClips | None:
        """`count` clips spread over one of the job's videos, or None if none is stored yet."""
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

    def _built(self, job: PretrainJob, **changes: int) -> Built:
        if job.start and not (job.start / CARD).exists():
            raise NotYetFetched
        objective = objective_named(job.card.kind)
        card = job.card.model_copy(update={"stride": 1}) if job.card.stride else job.card
        given = job.settings | changes
        if "frame_budget" in given:
            given["frame_budget"] = None
        material = Material(card, [self.store()], job.start, job.plugin, 1)
        return objective.build(material, objective.Settings(**given))

    def encoder(self, folder: Path, plugin: str | None) -> ClipEncoder:
        """One that is still to be trained has the weights that it starts from."""
        maker = self._makers.get(folder)
        if (folder / CARD).exists():
            return open_encoder(folder, plugin)
        if isinstance(maker, PretrainJob):
            _, network, card = self._built(maker)
            return as_clip_encoder(network, card)
        if isinstance(maker, BaselineJob) and maker.card:
            return encoder_of(maker.card, folder)
        raise NotYetFetched

    def recipe(self, job: PretrainJob | FitJob, batch_size: int | None = None) -> Recipe:
        batch_size = batch_size or job.settings["batch_size"]
        if isinstance(job, PretrainJob):
            return self._built(job, batch_size=batch_size).recipe
        torch.manual_seed(0)
        encoder = self.encoder(job.encoder, job.plugin)
        positions = self.clips(encoder.frames or job.parts[0].sampling.frames, FRAMES)
        clips = {split: [VideoClips(self.store(), positions)] for split in ("train", "val")}
        target, trial = np.arange(FRAMES) % 2, Trial(1e-5, 0, 99, 0, np.mean)
        if job.probe == "finetune":
            sampler = sampler_of(clips["train"], batch_size, 0)
            return FinetuneRecipe(encoder, sampler, target, clips, 2, trial)
        settings = AttentiveSettings(**job.settings | {"batch_size": batch_size})
        trials = [trial] * len(settings.learning_rate) * len(settings.weight_decay)
        recipe = AttentiveRecipe(encoder, clips, target, 2, settings, trials)
        recipe.keeps_tokens = False
        return recipe

    @staticmethod
    def clips(frames: int, count: int) -> np.ndarray:
        """[count, frames], which share as few frames as they can."""
        return np.arange(count * frames).reshape(count, frames) % FRAMES
