"""What the objectives on clips share: their clips, their start, their optimiser and schedule.

The start is a stored encoder that pre-training goes on from, in place of random weights.
"""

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
from endostride.objectives import ObjectiveInputs
from endostride.objectives.clip_settings import ClipTraining, StepTraining
from endostride.training.recipe import Recipe, Update, adamw
from endostride.training.schedules import warm_cosine

log = logging.getLogger(__name__)


class ClipRecipe(Recipe):
    """Trains by AdamW, with a warm-up and a cosine decay. A subclass adds the model and batches."""

    undecayed: Collection[str] = ()
    """The names of the parameters without weight decay, besides biases and norms."""

    def __init__(self, settings: StepTraining) -> None:
        self.settings = settings
        self.steps = settings.steps
        self.batch_size = settings.batch_size

    def optimiser(self) -> torch.optim.Optimizer:
        """Returns AdamW with the settings' weight decay and betas."""
        settings = self.settings
        return adamw(
            self.model, settings.weight_decay, settings.betas, self.undecayed, self.layer_rates
        )

    def learning_rate(self, step: int) -> float:
        """Returns a rate that rises from 0 to its peak, and then falls towards its minimum."""
        settings = self.settings
        return warm_cosine(
            step,
            settings.steps,
            warmup=round(settings.warmup * settings.steps),
            start=0.0,
            peak=settings.learning_rate,
            end=settings.final_rate,
        )

    def update(self, optimiser: Update, step: int) -> None:
        """Clips the gradients if the settings ask for that, and applies them."""
        if self.settings.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.max_gradient_norm)
        optimiser.step()


def load_start(encoder: VideoViT, material: ObjectiveInputs, settings: ClipTraining) -> None:
    """Loads the weights of the material's start into `encoder`, if there is a start."""
    if not material.start:
        return
    source = f"pretrain.start ({material.card.start}), as model: {settings.model},"
    network = open_encoder(material.start, material.plugin).network
    load_exactly(encoder, network.state_dict(), source)
    architecture = read_card(material.start).architecture
    if architecture:
        _require_same_function(architecture, encoder.architecture, source)


def _require_same_function(start: VideoArchitecture, ours: VideoArchitecture, source: str) -> None:
    """Refuses a start with other heads, and warns of one with other positions or final norm.

    Weights of the right shapes compute something else with another number of heads.
    """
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


def clip_sampler(material: ObjectiveInputs, settings: ClipTraining) -> ClipSampler:
    """Returns the sampler of training clips. It warns of videos that are too short for a clip.

    If all are too short, it raises a StudyError.
    """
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
    counts = zip(card.seen, sampler.clip_counts, strict=False)
    short = [video.name for video, count in counts if not count]
    widest_stride = parts_of(card.stride)[-1]
    clip = f"{sampler.frames} frames at stride {widest_stride}"
    if len(short) == len(material.stores):
        longest = max(len(window) for window in sampler.windows)
        advice = "Lower the stride or clip.frames"
        if settings.frame_budget:
            advice += ", or raise pretrain.frame_budget"
        raise StudyError(
            f"No training video is long enough for {clip}; the longest gives {longest} frames. "
            f"{advice}."
        )
    if short:
        if any(store.gaps for store in material.stores):
            clip += " outside what is excluded or skipped"
        log.warning("Too short for %s, and so not trained on: %s.", clip, listed(short))
    return sampler
