"""How VideoMAE is trained: its masked batches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from endostride.config.architectures import VideoArchitecture
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.sampling import ClipSampler, Purpose, keyed_rng
from endostride.objectives import BuiltObjective, ObjectiveInputs
from endostride.objectives.clip_recipe import ClipRecipe, clip_sampler, load_start
from endostride.objectives.videomae import VideoMaeSettings
from endostride.objectives.videomae.masks import (
    CELL_PLACES,
    running_cell_mask,
    token_indices,
    tube_mask,
)
from endostride.objectives.videomae.model import VideoMAE
from endostride.training.layer_rates import LayerRates

_FRAMES_SHOWN = 8
"""A picture shows about this many frames of a long clip."""


@dataclass(frozen=True)
class MaskedClips:
    """Makes the inputs of `VideoMAE.forward` at a step, for some positions of the global batch."""

    sampler: ClipSampler
    architecture: VideoArchitecture
    settings: VideoMaeSettings

    def __call__(
        self, step: int, positions: range, canvas: Canvas = PLAIN
    ) -> dict[str, np.ndarray]:
        """Returns the clips and their `masks`. `canvas` gives the memory for the pixels."""
        return {"clips": self.sampler.clips(step, positions, canvas), **self.masks(step, positions)}

    @cached_property
    def _skipped_by_phase(self) -> np.ndarray:
        """Returns the decoder's mask in each of its phases, bool [CELL_PLACES, N]."""
        ratio = self.settings.decoder_mask_ratio
        phases = range(CELL_PLACES)
        return np.stack([running_cell_mask(phase, self.architecture, ratio) for phase in phases])

    def masks(self, step: int, positions: range) -> dict[str, np.ndarray]:
        """Returns `visible`, `queries` and `weights`, with a row for each of the positions."""
        grid = self.architecture
        settings = self.settings
        hidden = []
        phases = []
        # Masks are drawn for the whole batch, since the loss divides by its count of tokens.
        for position in range(settings.batch_size):
            rng = keyed_rng(self.sampler.seed, Purpose.MASK, step, position)
            hidden.append(tube_mask(rng, grid, settings.mask_ratio))
            phases.append(rng.integers(CELL_PLACES))
        indices = token_indices(np.stack(hidden), self._skipped_by_phase[phases], grid.slices)
        in_loss = indices.pop("in_loss")
        processes = settings.batch_size // len(positions)  # Their gradients are averaged.
        indices["weights"] = (in_loss * processes / max(in_loss.sum(), 1)).astype(np.float32)
        return {name: array[positions.start : positions.stop] for name, array in indices.items()}


class VideoMAERecipe(ClipRecipe):
    """Trains VideoMAE by AdamW, with a warm-up and a cosine decay."""

    model: VideoMAE
    undecayed = ("mask_token",)

    def __init__(
        self, architecture: VideoArchitecture, settings: VideoMaeSettings, sampler: ClipSampler
    ) -> None:
        super().__init__(settings)
        self.model = VideoMAE(architecture, sampler.seed, settings.normalise_targets)
        self.batches = MaskedClips(sampler, architecture, settings)
        self.layer_rates = LayerRates(self.model.encoder, settings, self.steps, settings.warmup)

    def picture(self, batch: dict[str, Tensor]) -> np.ndarray:
        """Returns a picture with three rows: a clip, its visible part and its reconstruction."""
        rows = self.model.reconstruct(batch["clips"][0], batch["visible"][0])
        frames_apart = max(1, rows.shape[1] // _FRAMES_SHOWN)
        shown = rows[:, ::frames_apart]
        return shown.permute(0, 2, 1, 3, 4).flatten(2, 3).flatten(0, 1).cpu().numpy()


def build(material: ObjectiveInputs, settings: VideoMaeSettings) -> BuiltObjective:
    """Returns VideoMAE's recipe. Only its encoder is loaded from a start, and saved."""
    assert material.card.architecture
    recipe = VideoMAERecipe(material.card.architecture, settings, clip_sampler(material, settings))
    load_start(recipe.model.encoder, material, settings)
    return BuiltObjective(recipe, recipe.model.encoder, material.card)
