"""How V-JEPA is trained: its masked batches, its schedules and its moving average."""

from dataclasses import dataclass

import numpy as np
from torch.nn.utils import clip_grad_norm_

from endostride.config.architectures import VideoArchitecture
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.sampling import ClipSampler, Purpose, keyed_rng
from endostride.objectives import Built, Material
from endostride.objectives.clip_recipe import ClipRecipe, clip_sampler, load_start
from endostride.objectives.vjepa import MASK_KINDS, VJepaSettings
from endostride.objectives.vjepa.masks import official_cut, whole_tubes
from endostride.objectives.vjepa.model import VJepa
from endostride.training.recipe import Update
from endostride.training.schedules import cosine

_HORIZON = 1.25
"""Schedules are laid out over this many times the steps, so none reaches its end."""
_FIRST_RATE = 0.32
"""Of the peak."""
_RENEWALS, _LEAST_MOMENTUM = 180, 0.98
"""In the official run, steps x (1 - momentum) is 180."""


@dataclass(frozen=True)
class MaskedClips:
    """The inputs of `VJepa.forward` at a step, for some positions of the global batch."""

    sampler: ClipSampler
    architecture: VideoArchitecture
    settings: VJepaSettings

    def __call__(
        self, step: int, positions: range, canvas: Canvas = PLAIN
    ) -> dict[str, np.ndarray]:
        # For the whole batch, so that the official cut does not depend on the number of GPUs.
        everyone = range(self.settings.batch_size)
        rngs = [keyed_rng(self.sampler.seed, Purpose.MASK, step, each) for each in everyone]
        draw = whole_tubes if self.settings.masks == "tubes" else official_cut
        batch = {"clips": self.sampler.clips(step, positions, canvas)}
        for number, kind in enumerate(MASK_KINDS):
            context, targets = (each[positions] for each in draw(rngs, kind, self.architecture))
            batch |= {f"context{number}": context, f"targets{number}": targets}
        return batch


class VJepaRecipe(ClipRecipe):
    model: VJepa
    settings: VJepaSettings

    def __init__(
        self, architecture: VideoArchitecture, settings: VJepaSettings, sampler: ClipSampler
    ) -> None:
        super().__init__(settings)
        self.model = VJepa(architecture, sampler.seed)
        self.batches = MaskedClips(sampler, architecture, settings)
        self.has_static_shapes = settings.masks == "tubes"
        self._horizon, self._warmup = _HORIZON * self.steps, round(settings.warmup * self.steps)

    def learning_rate(self, step: int) -> float:
        peak, since_warmup = self.settings.learning_rate, step + 1 - self._warmup
        if since_warmup < 0:
            return peak * (1 + (1 - _FIRST_RATE) * since_warmup / self._warmup)
        progress = since_warmup / (self._horizon - self._warmup)
        return cosine(progress, peak, self.settings.min_learning_rate)

    def weight_decay(self, step: int) -> float:
        ends = self.settings.weight_decay, self.settings.final_weight_decay
        return cosine((step + 1) / self._horizon, *ends)

    def momentum(self, step: int) -> float:
        if (first := self.settings.momentum) is None:
            first = max(1 - _RENEWALS / self.steps, _LEAST_MOMENTUM)
        return first + (1 - first) * step / self._horizon

    def update(self, optimiser: Update, step: int) -> None:
        if (limit := self.settings.max_gradient_norm) and step >= self._warmup:
            for network in (self.model.encoder, self.model.predictor):
                clip_grad_norm_(network.parameters(), limit)
        optimiser.param_groups[0]["weight_decay"] = self.weight_decay(step)
        optimiser.step()
        self.model.follow(self.momentum(step))


def build(material: Material, settings: VJepaSettings) -> Built:
    """The copy is what is kept, as in the authors' evaluation."""
    assert material.card.architecture
    recipe = VJepaRecipe(material.card.architecture, settings, clip_sampler(material, settings))
    load_start(recipe.model.encoder, material, settings)
    recipe.model.follow(0)
    return Built(recipe, recipe.model.target, material.card)
