"""How VideoMAE is trained: its batches, optimiser and schedule."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from endostride.config.architectures import VideoArchitecture
from endostride.config.schema import PretrainSettings
from endostride.data.sampling import ClipSampler, Purpose, keyed_rng
from endostride.methods.masks import running_cell_mask, token_indices, tube_mask
from endostride.methods.videomae import VideoMAE
from endostride.training.recipe import Recipe, adamw
from endostride.training.schedules import warm_cosine


@dataclass(frozen=True)
class MaskedClips:
    """The inputs of `VideoMAE.forward` at a step, for some positions of the global batch."""

    sampler: ClipSampler
    architecture: VideoArchitecture
    settings: PretrainSettings

    def __call__(self, step: int, positions: range) -> dict[str, np.ndarray]:
        return {"clips": self.sampler.clips(step, positions), **self.masks(step, positions)}

    def masks(self, step: int, positions: range) -> dict[str, np.ndarray]:
        grid, settings = self.architecture, self.settings
        hidden, skipped = [], []
        # Masks are drawn for the whole batch, since the loss divides by its count of tokens.
        for position in range(settings.batch_size):
            rng = keyed_rng(self.sampler.seed, Purpose.MASK, step, position)
            hidden.append(tube_mask(rng, grid, settings.mask_ratio))
            phase = int(rng.integers(4))
            skipped.append(running_cell_mask(phase, grid, settings.decoder_mask_ratio))
        indices = token_indices(np.stack(hidden), np.stack(skipped), grid.slices)
        in_loss = indices.pop("in_loss")
        processes = settings.batch_size // len(positions)  # Their gradients are averaged.
        indices["weights"] = (in_loss * processes / max(in_loss.sum(), 1)).astype(np.float32)
        return {name: array[positions.start : positions.stop] for name, array in indices.items()}


class VideoMAERecipe(Recipe):
    model: VideoMAE

    def __init__(
        self, architecture: VideoArchitecture, settings: PretrainSettings, sampler: ClipSampler
    ) -> None:
        self.settings, self.steps, self.batch_size = settings, settings.steps, settings.batch_size
        self.model = VideoMAE(architecture, sampler.seed, settings.normalise_targets)
        self.batches = MaskedClips(sampler, architecture, settings)

    def optimiser(self) -> torch.optim.Optimizer:
        return adamw(self.model, self.settings.weight_decay, self.settings.betas, {"mask_token"})

    def learning_rate(self, step: int) -> float:
        s = self.settings
        warmup = round(s.warmup * s.steps)
        return warm_cosine(step, s.steps, warmup, 0.0, s.learning_rate, s.min_learning_rate)

    def update(self, optimiser: torch.optim.Optimizer, step: int) -> None:
        if limit := self.settings.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), limit)
        optimiser.step()

    def picture(self, batch: dict[str, Tensor]) -> np.ndarray:
        rows = self.model.reconstruct(batch["clips"][0], batch["visible"][0])
        shown = rows[:, :: max(1, rows.shape[1] // 8)]
        return shown.permute(0, 2, 1, 3, 4).flatten(2, 3).flatten(0, 1).cpu().numpy()
