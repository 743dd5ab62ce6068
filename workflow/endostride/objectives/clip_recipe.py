"""What the objectives on clips share: their clips, their start, their optimiser and schedule."""

import logging
from collections.abc import Collection

import torch

from endostride.config.architectures import VideoArchitecture
from endostride.config.base import parts_of
from endostride.data.sampling import ClipSampler
from endostride.errors import StudyError, listed
from endostride.formats.encoder import read_card
from endostride.models.encoders import open_encoder
from endostride.models.foreign import load_exactly
from endostride.models.video_vit import VideoViT
from endostride.objectives import Material
from endostride.objectives.clip_settings import ClipTraining, StepTraining
from endostride.training.recipe import Recipe, Update, adamw
from endostride.training.schedules import warm_cosine

log = logging.getLogger(__name__)


class ClipRecipe(Recipe):
    undecayed: Collection[str] = ()

    def __init__(self, settings: StepTraining) -> None:
        self.settings, self.steps, self.batch_size = settings, settings.steps, settings.batch_size

    def optimiser(self) -> torch.optim.Optimizer:
        return adamw(self.model, self.settings.weight_decay, self.settings.betas, self.undecayed)

    def learning_rate(self, step: int) -> float:
        s = self.settings
        warmup = round(s.warmup * s.steps)
        return warm_cosine(step, s.steps, warmup, 0.0, s.learning_rate, s.min_learning_rate)

    def update(self, optimiser: Update, step: int) -> None:
        if limit := self.settings.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), limit)
        optimiser.step()


def load_start(encoder: VideoViT, material: Material, settings: ClipTraining) -> None:
    if not material.start:
        return
    source = f"pretrain.start ({material.card.start}), as model: {settings.model},"
    network = open_encoder(material.start, material.plugin).network
    load_exactly(encoder, network.state_dict(), source)
    if shape := read_card(material.start).architecture:
        _require_same_function(shape, encoder.architecture, source)


def _require_same_function(start: VideoArchitecture, ours: VideoArchitecture, source: str) -> None:
    """Weights of the right shapes compute something else with another number of heads."""
    if start.encoder.heads != ours.encoder.heads:
        raise StudyError(
            f"{source} has {start.encoder.heads} attention heads, and the network to be trained "
            f"{ours.encoder.heads}. Choose a start and a model that agree; for a bare checkpoint, "
            "check its option heads."
        )
    if (start.final_norm, start.family) != (ours.final_norm, ours.family):
        log.warning(
            "%s places, pools or normalises its tokens otherwise than the network to be trained, "
            "so the embeddings differ from the first step on.",
            source,
        )


def clip_sampler(material: Material, settings: ClipTraining) -> ClipSampler:
    card = material.card
    assert card.architecture and card.stride is not None and card.seed is not None
    sampler = ClipSampler(
        material.stores,
        frames=card.architecture.frames,
        size=card.architecture.size,
        stride=card.stride,
        seed=card.seed,
        repeats=settings.repeats,
        frame_budget=settings.frame_budget,
    )
    short = [seen.name for seen, n in zip(card.seen, sampler.clip_counts, strict=False) if not n]
    clip = f"{sampler.frames} frames at stride {parts_of(card.stride)[-1]}"
    if len(short) == len(material.stores):
        raise StudyError(
            f"No training video is long enough for {clip}; the longest gives "
            f"{max(map(len, sampler.windows))} frames. Lower the stride or clip.frames"
            + (", or raise pretrain.frame_budget." if settings.frame_budget else ".")
        )
    if short:
        log.warning("Too short for %s, and so not trained on: %s.", clip, listed(short))
    return sampler
