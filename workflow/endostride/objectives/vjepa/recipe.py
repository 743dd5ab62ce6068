"""How V-JEPA is trained: its masked batches, its schedules and its moving average."""

from dataclasses import dataclass

import numpy as np
from torch.nn.utils import clip_grad_norm_

from endostride.config.architectures import VideoArchitecture
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.sampling import ClipSampler, Purpose, keyed_rng
from endostride.objectives import BuiltObjective, ObjectiveInputs
from endostride.objectives.clip_recipe import ClipRecipe, clip_sampler, load_start
from endostride.objectives.vjepa import MASK_KINDS, VJepaSettings
from endostride.objectives.vjepa.masks import official_cut, whole_tubes
from endostride.objectives.vjepa.model import VJepa
from endostride.training.layer_rates import LayerRates
from endostride.training.recipe import Update, set_weight_decay
from endostride.training.schedules import cosine

_HORIZON = 1.25
"""Schedules are laid out over this many times the steps, so none reaches its end."""
_FIRST_RATE = 0.32
"""The learning rate that the warm-up starts from, as a share of the peak."""
_RENEWALS = 180
"""The official run's steps x (1 - momentum). The automatic momentum keeps to that product."""
_LEAST_MOMENTUM = 0.98


@dataclass(frozen=True)
class MaskedClips:
    """Makes the inputs of `VJepa.forward` at a step, for some positions of the global batch."""

    sampler: ClipSampler
    architecture: VideoArchitecture
    settings: VJepaSettings

    def __call__(
        self, step: int, positions: range, canvas: Canvas = PLAIN
    ) -> dict[str, np.ndarray]:
        """Returns the clips and each mask's indices. `canvas` gives the memory for the pixels."""
        # For the whole batch, so that the official cut does not depend on the number of GPUs.
        rngs = [
            keyed_rng(self.sampler.seed, Purpose.MASK, step, position)
            for position in range(self.settings.batch_size)
        ]
        draw_masks = whole_tubes if self.settings.masks == "tubes" else official_cut
        batch = {"clips": self.sampler.clips(step, positions, canvas)}
        for number, kind in enumerate(MASK_KINDS):
            context, targets = draw_masks(rngs, kind, self.architecture)
            batch[f"context{number}"] = context[positions]
            batch[f"targets{number}"] = targets[positions]
        return batch


class VJepaRecipe(ClipRecipe):
    """Trains V-JEPA, with schedules for the learning rate, the weight decay and the momentum."""

    model: VJepa
    settings: VJepaSettings

    def __init__(
        self, architecture: VideoArchitecture, settings: VJepaSettings, sampler: ClipSampler
    ) -> None:
        super().__init__(settings)
        self.model = VJepa(architecture, sampler.seed)
        self.batches = MaskedClips(sampler, architecture, settings)
        self.layer_rates = LayerRates(self.model.encoder, settings, self.steps, settings.warmup)
        self.has_static_shapes = settings.masks == "tubes"
        self._horizon = _HORIZON * self.steps
        self._warmup = round(settings.warmup * self.steps)

    def learning_rate(self, step: int) -> float:
        """Returns a rate that rises linearly to its peak, and then falls as a cosine."""
        peak = self.settings.learning_rate
        since_warmup = step + 1 - self._warmup
        if since_warmup < 0:
            return peak * (1 + (1 - _FIRST_RATE) * since_warmup / self._warmup)
        progress = since_warmup / (self._horizon - self._warmup)
        return cosine(progress, peak, self.settings.final_rate)

    def weight_decay(self, step: int) -> float:
        """Returns the step's weight decay, which moves as a cosine towards its final value."""
        progress = (step + 1) / self._horizon
        return cosine(progress, self.settings.weight_decay, self.settings.final_weight_decay)

    def momentum(self, step: int) -> float:
        """Returns the momentum of the moving average, which rises linearly towards 1."""
        first = self.settings.momentum
        if first is None:
            first = max(1 - _RENEWALS / self.steps, _LEAST_MOMENTUM)
        return first + (1 - first) * step / self._horizon

    def update(self, optimiser: Update, step: int) -> None:
        """Applies the gradients, clipped after the warm-up, and moves the target encoder."""
        limit = self.settings.max_gradient_norm
        if limit and step >= self._warmup:
            for network in (self.model.encoder, self.model.predictor):
                clip_grad_norm_(network.parameters(), limit)
        set_weight_decay(optimiser, self.weight_decay(step))
        optimiser.step()
        self.model.follow(self.momentum(step))


def build(material: ObjectiveInputs, settings: VJepaSettings) -> BuiltObjective:
    """Returns V-JEPA's recipe. The target encoder is what is saved, as the authors evaluate it."""
    assert material.card.architecture
    recipe = VJepaRecipe(material.card.architecture, settings, clip_sampler(material, settings))
    load_start(recipe.model.encoder, material, settings)
    recipe.model.follow(momentum=0)  # The target encoder begins from the start's weights too.
    return BuiltObjective(recipe, recipe.model.target, material.card)
