"""Puts a user's own method on the training loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from endostride.config.plugins import find_plugin
from endostride.data.canvas import PLAIN, Canvas
from endostride.data.sampling import ClipSampler, Purpose, keyed_rng
from endostride.errors import StudyError
from endostride.formats.encoder import EncoderCard
from endostride.models.image_vit import ImageViT
from endostride.models.video_vit import VideoViT, seeded_video_vit
from endostride.objectives import BuiltObjective, ObjectiveInputs
from endostride.objectives.clip_recipe import ClipRecipe, clip_sampler, load_start
from endostride.objectives.clip_settings import ClipTraining, StepTraining
from endostride.objectives.image_network import image_network
from endostride.objectives.plugin import own_arguments
from endostride.training.recipe import Update


class Method(nn.Module):
    """Derive your own way to pre-train from this, and give it a `forward`.

    `encoder` maps uint8 clips [B, T, H, W, 3] to float [B, encoder.width]. It is what the study
    saves and scores. Keep all that changes during training in parameters or buffers, so that it is
    resumed.
    """

    takes: ClassVar[str] = "clip"
    """With "image", `encoder` and `forward` take single images [B, H, W, 3], and there is no
    stride."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, clips: Tensor) -> Tensor:
        """Returns the loss, as one number, of uint8 RGB clips [B, T, H, W, 3], cropped at random.

        With `repeats: 2`, clips 0 and 1 are two crops of one clip, and so on. torch's random
        numbers are seeded by the step.
        """
        raise NotImplementedError

    def after_step(self, progress: float) -> None:
        """Runs without gradients after each update. `progress` rises to 1 at the last step."""


class _Logged(nn.Module):
    """Wraps a `Method` so that it returns its loss as [1], as the training loop expects."""

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def forward(self, clips: Tensor) -> Tensor:
        """Returns the method's loss on uint8 clips [B, T, H, W, 3], and checks it."""
        if self.method.takes == "image":
            clips = clips[:, 0]  # An image is sampled as a clip of one frame.
        loss = self.method(clips)
        if not (isinstance(loss, Tensor) and loss.numel() == 1):
            raise StudyError(f"{type(self.method).__name__}.forward must return one number.")
        return loss.reshape(1)


@dataclass(frozen=True)
class _Clips:
    """Makes batches that hold nothing but clips."""

    sampler: ClipSampler

    def __call__(
        self, step: int, positions: range, canvas: Canvas = PLAIN
    ) -> dict[str, np.ndarray]:
        return {"clips": self.sampler.clips(step, positions, canvas)}


class MethodRecipe(ClipRecipe):
    """Trains a user's `Method` by AdamW, with a warm-up and a cosine decay."""

    model: _Logged

    def __init__(self, method: Method, settings: StepTraining, sampler: ClipSampler) -> None:
        super().__init__(settings)
        self.model = _Logged(method)
        self.batches = _Clips(sampler)
        self.seed = sampler.seed

    def prepare(self, step: int) -> None:
        """Seeds torch by the step and the process, so that a resumed run draws the same numbers."""
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        rng = keyed_rng(self.seed, Purpose.DROPOUT, step, rank)
        torch.manual_seed(int(rng.integers(2**63)))

    def update(self, optimiser: Update, step: int) -> None:
        """Applies the gradients, and then calls the method's `after_step`."""
        super().update(optimiser, step)
        with torch.no_grad():
            self.model.method.after_step((step + 1) / self.steps)


def build_method(
    make: Callable[[VideoViT], Method], material: ObjectiveInputs, settings: ClipTraining
) -> BuiltObjective:
    """Returns the recipe for a `Method` that takes clips, with the encoder that is saved.

    `make` builds the method from the encoder, which has the weights that it starts from.
    """
    card = material.card
    sampler = clip_sampler(material, settings)
    assert card.architecture
    encoder = seeded_video_vit(card.architecture, sampler.seed)
    load_start(encoder, material, settings)
    torch.manual_seed(sampler.seed + 1)  # The seed itself made the encoder.
    return BuiltObjective(MethodRecipe(make(encoder), settings, sampler), encoder, card)


class _OnPixels(nn.Module):
    """An image transformer that takes uint8 RGB [B, H, W, 3], as the video transformer does."""

    def __init__(self, network: ImageViT, card: EncoderCard) -> None:
        super().__init__()
        self.network = network
        self.width = network.architecture.encoder.width
        self.mean = nn.Buffer(255 * torch.tensor(card.mean), persistent=False)
        self.std = nn.Buffer(255 * torch.tensor(card.std), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Standardises the images, and returns their features [B, width]."""
        return self.network(((images - self.mean) / self.std).permute(0, 3, 1, 2))


def build_image_method(
    make: Callable[[nn.Module], Method], material: ObjectiveInputs, settings: StepTraining
) -> BuiltObjective:
    """Does what `build_method` does, for a `Method` that takes images."""
    network, card = image_network(material, settings.model)
    assert card.image_size and card.seed is not None
    sampler = ClipSampler(
        material.stores,
        frames=1,
        size=card.image_size,
        stride=1,
        seed=card.seed,
        repeats=settings.repeats,
        frame_budget=settings.frame_budget,
    )
    torch.manual_seed(card.seed + 1)  # The seed itself made the encoder.
    method = make(_OnPixels(network, card))
    return BuiltObjective(MethodRecipe(method, settings, sampler), network, card)


def build(name: str, material: ObjectiveInputs, settings: StepTraining) -> BuiltObjective:
    """Builds the user's `Method` "my_module:Thing", with those of the settings that it asks for."""
    method_class = find_plugin(name)
    arguments = settings.model_dump(include=set(own_arguments(name)))
    make = partial(method_class, **arguments)
    if isinstance(settings, ClipTraining):
        return build_method(make, material, settings)
    return build_image_method(make, material, settings)
