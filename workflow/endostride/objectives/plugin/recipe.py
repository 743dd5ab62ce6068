"""Puts a user's own method on the training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from endostride.config.plugins import find_plugin
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.sampling import ClipSampler, Purpose, keyed_rng
from endostride.errors import StudyError
from endostride.models.video_vit import VideoViT, seeded_video_vit
from endostride.objectives import Built, Material
from endostride.objectives.clip_recipe import ClipRecipe, clip_sampler, load_start
from endostride.objectives.clip_settings import ClipTraining
from endostride.objectives.plugin import own_arguments
from endostride.training.recipe import Update


class Method(nn.Module):
    """Derive your own way to pre-train from this, and give it a `forward`.

    `encoder` maps uint8 clips [B, T, H, W, 3] to float [B, encoder.width]. It is what the study
    saves and scores. Keep all that changes during training in parameters or buffers, so that it is
    resumed.
    """

    def __init__(self, encoder: VideoViT) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, clips: Tensor) -> Tensor:
        """The loss, as one number, of uint8 RGB clips [B, T, H, W, 3] that are cropped at random.

        With `repeats: 2`, clips 0 and 1 are two crops of one clip, and so on. torch's random
        numbers are seeded by the step.
        """
        raise NotImplementedError

    def after_step(self, progress: float) -> None:
        """Called without gradients after each update. `progress` goes from 0 to 1."""


class _Logged(nn.Module):
    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def forward(self, clips: Tensor) -> Tensor:
        loss = self.method(clips)
        if not (isinstance(loss, Tensor) and loss.numel() == 1):
            raise StudyError(f"{type(self.method).__name__}.forward must return one number.")
        return loss.reshape(1)


@dataclass(frozen=True)
class _Clips:
    sampler: ClipSampler

    def __call__(
        self, step: int, positions: range, canvas: Canvas = PLAIN
    ) -> dict[str, np.ndarray]:
        return {"clips": self.sampler.clips(step, positions, canvas)}


class MethodRecipe(ClipRecipe):
    model: _Logged

    def __init__(self, method: Method, settings: ClipTraining, sampler: ClipSampler) -> None:
        super().__init__(settings)
        self.model, self.batches, self.seed = _Logged(method), _Clips(sampler), sampler.seed

    def prepare(self, step: int) -> None:
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        torch.manual_seed(int(keyed_rng(self.seed, Purpose.DROPOUT, step, rank).integers(2**63)))

    def update(self, optimiser: Update, step: int) -> None:
        super().update(optimiser, step)
        with torch.no_grad():
            self.model.method.after_step((step + 1) / self.steps)


def build_method(
    make: Callable[[VideoViT], Method], material: Material, settings: ClipTraining
) -> Built:
    """`make` gets the encoder, with the weights that it starts from."""
    card, sampler = material.card, clip_sampler(material, settings)
    assert card.architecture
    encoder = seeded_video_vit(card.architecture, sampler.seed)
    load_start(encoder, material, settings)
    torch.manual_seed(sampler.seed + 1)  # The seed itself made the encoder.
    return Built(MethodRecipe(make(encoder), settings, sampler), encoder, card)


def build(name: str, material: Material, settings: ClipTraining) -> Built:
    arguments = settings.model_dump(include=set(own_arguments(name)))
    return build_method(partial(find_plugin(name), **arguments), material, settings)
