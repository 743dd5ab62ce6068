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
from endostride.objectives import BuiltObjective, ObjectiveInputs
from endostride.objectives.image_network import image_network
from endostride.objectives.msn.collapse import collapse_warning
from endostride.objectives.msn.model import LOGGED, Msn
from endostride.training.augmentation import ViewMaker, to_planes
from endostride.training.layer_rates import LayerRates
from endostride.training.recipe import Recipe, Update, adamw, set_weight_decay
from endostride.training.schedules import cosine, warm_cosine

_HORIZON = 1.25
"""The official schedules are laid out for a longer run, and so never reach their end values."""
_BETAS = (0.9, 0.999)
_PEAK_OVER_FIRST_RATE = 5
_FINAL_RATE = 1e-6
_IMAGES_SHOWN = 4
_OFFICIAL_MOMENTUM = 0.996
_LEAST_MOMENTUM = 0.9
_RENEWALS = 5
"""The least steps x (1 - momentum) that the automatic momentum allows. The target then keeps about
a twentieth of the weights that it began with."""


@dataclass(frozen=True)
class MsnBatches:
    """Makes the inputs of `Msn.forward`. Their random numbers depend on the step and position."""

    sampler: ImageSampler
    augmentation: Augmentation
    focal_views: int
    patches: int
    kept_patches: int

    def __call__(
        self, step: int, positions: range, canvas: Canvas = PLAIN
    ) -> dict[str, np.ndarray]:
        """Returns these positions of the step's global batch. `canvas` holds their pixels."""
        seed = self.sampler.seed
        areas = [GLOBAL_AREA] * 2 + [FOCAL_AREA] * self.focal_views
        draws = []
        patch_orders = []
        for position in positions:
            crop_rng = keyed_rng(seed, Purpose.CROP, step, position)
            draws.append(self.augmentation.draw(crop_rng, areas))
            mask_rng = keyed_rng(seed, Purpose.MASK, step, position)
            patch_orders.append(mask_rng.permutation(self.patches))
        return {
            "images": self.sampler.images(self.sampler.items(step, positions), canvas),
            "draws": np.stack(draws),
            "kept": np.sort(np.stack(patch_orders)[:, : self.kept_patches]),
        }


class MsnRecipe(Recipe):
    """Trains MSN for a number of epochs, with the official schedules."""

    model: Msn
    logged = LOGGED
    unit = "images"

    def __init__(
        self, trunk: ImageViT, card: EncoderCard, settings: MsnSettings, sampler: ImageSampler
    ) -> None:
        self.settings = settings
        self.batch_size = settings.batch_size
        self.steps = math.ceil(settings.epochs * len(sampler) / settings.batch_size)
        augmentation = Augmentation(settings.jitter, settings.flip, settings.blur)
        torch.manual_seed(sampler.seed + 1)  # The seed itself made the trunk.
        self.model = Msn(trunk, settings, ViewMaker(augmentation, card.mean, card.std))
        patches = trunk.architecture.side**2
        # The small addition keeps a whole number from being rounded down by a float's error.
        kept = max(1, int(patches * (1 - settings.mask_ratio) + 1e-9))
        self.batches = MsnBatches(sampler, augmentation, settings.focal_views, patches, kept)
        self._horizon = _HORIZON * self.steps
        self.layer_rates = LayerRates(trunk, settings, self.steps, settings.warmup)

    @property
    def momentum(self) -> float:
        """Returns the target's first momentum. The automatic one is lower in a short run."""
        if self.settings.momentum is not None:
            return self.settings.momentum
        renewing = round(1 - _RENEWALS / self.steps, 3)
        return min(max(renewing, _LEAST_MOMENTUM), _OFFICIAL_MOMENTUM)

    def optimiser(self) -> torch.optim.Optimizer:
        """Returns AdamW, which does not decay the prototypes."""
        first_decay, _ = self.settings.weight_decay
        return adamw(self.model, first_decay, _BETAS, {"prototypes"}, self.layer_rates)

    def learning_rate(self, step: int) -> float:
        """Returns a rate that rises from a fifth of its peak, and then falls as a cosine."""
        peak = self.settings.learning_rate
        return warm_cosine(
            step,
            math.ceil(self._horizon),
            warmup=round(self.settings.warmup * self.steps),
            start=peak / _PEAK_OVER_FIRST_RATE,
            peak=peak,
            end=min(_FINAL_RATE, peak),
        )

    @torch.no_grad()
    def update(self, optimiser: Update, step: int) -> None:
        """Applies the gradients with the step's weight decay, and moves the target branch."""
        settings = self.settings
        progress = step / self._horizon
        anchor = list(self.model.anchor.parameters())
        target = list(self.model.target.parameters())
        if settings.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(anchor, settings.max_gradient_norm)
        set_weight_decay(optimiser, cosine(progress, *settings.weight_decay))
        optimiser.step()
        # The momentum rises linearly towards 1.
        anchor_share = (1 - self.momentum) * (1 - progress)
        torch._foreach_lerp_(target, anchor, anchor_share)  # type: ignore[arg-type]

    def warning(self, means: dict[str, float]) -> str | None:
        """Returns a warning if recent batches have used too few prototypes."""
        return collapse_warning(means["prototypes_used"], self.settings.prototypes, self.batch_size)

    def picture(self, batch: dict[str, Tensor]) -> np.ndarray:
        """Returns a picture of up to four images, each with its views in a row."""
        maker = self.model.views
        images = to_planes(batch["images"][:_IMAGES_SHOWN])
        views = maker(images, batch["draws"][:_IMAGES_SHOWN], self.model.size)
        pixels = (255 * (views * maker.std + maker.mean)).clamp(0, 255).byte()
        return pixels.permute(1, 3, 0, 4, 2).flatten(2, 3).flatten(0, 1).cpu().numpy()


def build(material: ObjectiveInputs, settings: MsnSettings) -> BuiltObjective:
    """Returns MSN's recipe. The encoder that is saved is the target network."""
    trunk, card = image_network(material, settings.model)
    assert card.seed is not None
    frames = [single_frames(store, material.every) for store in material.stores]
    sampler = ImageSampler(material.stores, frames, settings.batch_size, card.seed)
    recipe = MsnRecipe(trunk, card, settings, sampler)
    as_used = {"momentum": recipe.momentum, "focal_size": recipe.model.focal_size}
    card = card.model_copy(update={"training": as_used})
    return BuiltObjective(recipe, recipe.model.target.trunk, card)
