"""How MSN is trained: its batches, optimiser and schedules."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from endostride.config.endossl import MsnSettings
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.clips import single_frames
from endostride.data.sampling import ImageSampler, Purpose, keyed_rng
from endostride.data.view_draws import FOCAL_AREA, GLOBAL_AREA, Augmentation
from endostride.formats.encoder import EncoderCard
from endostride.models.image_vit import ImageViT
from endostride.objectives import Built, Material
from endostride.objectives.image_network import image_network
from endostride.objectives.msn.collapse import collapse_warning
from endostride.objectives.msn.model import LOGGED, Msn
from endostride.training.augmentation import ViewMaker, to_planes
from endostride.training.recipe import Recipe, Update, adamw
from endostride.training.schedules import cosine, warm_cosine

_HORIZON = 1.25
"""The official schedules are laid out for a longer run, and so never reach their end values."""


@dataclass(frozen=True)
class MsnBatches:
    sampler: ImageSampler
    augmentation: Augmentation
    focal_views: int
    patches: int
    kept_patches: int

    def __call__(
        self, step: int, positions: range, canvas: Canvas = PLAIN
    ) -> dict[str, np.ndarray]:
        seed, areas = self.sampler.seed, [GLOBAL_AREA] * 2 + [FOCAL_AREA] * self.focal_views
        draws = [
            self.augmentation.draw(keyed_rng(seed, Purpose.CROP, step, p), areas) for p in positions
        ]
        orders = [
            keyed_rng(seed, Purpose.MASK, step, p).permutation(self.patches) for p in positions
        ]
        return {
            "images": self.sampler.images(self.sampler.items(step, positions), canvas),
            "draws": np.stack(draws),
            "kept": np.sort(np.stack(orders)[:, : self.kept_patches]),
        }


class MsnRecipe(Recipe):
    model: Msn
    logged, unit = LOGGED, "images"

    def __init__(
        self, trunk: ImageViT, card: EncoderCard, settings: MsnSettings, sampler: ImageSampler
    ) -> None:
        self.settings, self.batch_size = settings, settings.batch_size
        self.steps = math.ceil(settings.epochs * len(sampler) / settings.batch_size)
        augmentation = Augmentation(settings.jitter, settings.flip, settings.blur)
        torch.manual_seed(sampler.seed + 1)  # The seed itself made the trunk.
        self.model = Msn(trunk, settings, ViewMaker(augmentation, card.mean, card.std))
        patches = trunk.architecture.side**2
        kept = max(1, int(patches * (1 - settings.mask_ratio) + 1e-9))
        self.batches = MsnBatches(sampler, augmentation, settings.focal_views, patches, kept)
        self._horizon = _HORIZON * self.steps

    def optimiser(self) -> torch.optim.Optimizer:
        return adamw(self.model, self.settings.weight_decay[0], (0.9, 0.999), {"prototypes"})

    def learning_rate(self, step: int) -> float:
        peak, warmup = self.settings.learning_rate, round(self.settings.warmup * self.steps)
        return warm_cosine(step, math.ceil(self._horizon), warmup, peak / 5, peak, min(1e-6, peak))

    @torch.no_grad()
    def update(self, optimiser: Update, step: int) -> None:
        settings, progress = self.settings, step / self._horizon
        anchor, target = (
            list(branch.parameters()) for branch in (self.model.anchor, self.model.target)
        )
        if settings.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(anchor, settings.max_gradient_norm)
        optimiser.param_groups[0]["weight_decay"] = cosine(progress, *settings.weight_decay)
        optimiser.step()
        torch._foreach_lerp_(target, anchor, (1 - settings.momentum) * (1 - progress))  # type: ignore[arg-type]

    def warning(self, means: dict[str, float]) -> str | None:
        return collapse_warning(means["prototypes_used"], self.settings.prototypes, self.batch_size)

    def picture(self, batch: dict[str, Tensor]) -> np.ndarray:
        """Up to four images, each with its views in a row."""
        maker = self.model.views
        views = maker(to_planes(batch["images"][:4]), batch["draws"][:4], self.model.size)
        pixels = (255 * (views * maker.std + maker.mean)).clamp(0, 255).byte()
        return pixels.permute(1, 3, 0, 4, 2).flatten(2, 3).flatten(0, 1).cpu().numpy()


def build(material: Material, settings: MsnSettings) -> Built:
    """Returns MSN's recipe. The encoder that is saved is the target network."""
    trunk, card = image_network(material, settings.model)
    assert card.seed is not None
    frames = [single_frames(store, material.every) for store in material.stores]
    sampler = ImageSampler(material.stores, frames, settings.batch_size, card.seed)
    recipe = MsnRecipe(trunk, card, settings, sampler)
    return Built(recipe, recipe.model.target.trunk, card)
