"""Pre-trains one cell of the grid."""

import logging
from contextlib import nullcontext
from pathlib import Path

from torch import nn

from endostride.config.architectures import VideoArchitecture, image_architecture
from endostride.config.msn import MsnSettings
from endostride.config.schema import PretrainSettings
from endostride.data.clips import single_frames
from endostride.data.sampling import ClipSampler, ImageSampler
from endostride.errors import StudyError, listed
from endostride.formats.encoder import CHECKPOINTS, KEPT_WEIGHTS, EncoderCard, read_card
from endostride.formats.frames import FrameStore
from endostride.formats.locks import owning
from endostride.methods.msn_recipe import MsnRecipe
from endostride.methods.videomae_recipe import VideoMAERecipe
from endostride.models.encoders import open_encoder
from endostride.models.foreign import load_exactly
from endostride.models.image_vit import seeded_image_vit
from endostride.models.starts import image_start
from endostride.plan.jobs import PretrainJob
from endostride.stages.launch import Allocation
from endostride.training.checkpoints import newest_whole
from endostride.training.devices import choose_device, joined_team
from endostride.training.export import restore_encoder, save_encoder
from endostride.training.loop import loop_options, train
from endostride.training.recipe import Recipe

log = logging.getLogger(__name__)


def run(file: Path, allocation: Allocation) -> None:
    job = PretrainJob.read(file)
    folder, device = job.output.parent, choose_device(job.device, allocation.gpus)
    with joined_team(device) as team, owning(folder) if team.leads else nullcontext():
        team.agree(True)  # The others wait until the folder is ours.
        settings = job.settings
        recipe, encoder, card = (
            _msn(job, settings) if isinstance(settings, MsnSettings) else _videomae(job, settings)
        )
        card = card.model_copy(update={"training": settings.model_dump()})
        if job.start:  # What the start had seen, this encoder has seen.
            seen = dict.fromkeys((*card.seen, *read_card(job.start).seen))
            card = card.model_copy(update={"seen": tuple(seen)})
        only_weights = (folder / KEPT_WEIGHTS).exists() and not newest_whole(folder / CHECKPOINTS)
        if team.agree(only_weights)[0]:
            if team.leads:
                restore_encoder(folder, card)
            return
        options = loop_options(
            job.compute, settings.precision, device, allocation.threads_per_process
        )
        outcome = train(recipe, folder, team, options)
        if team.leads:
            save_encoder(folder, card, encoder, recipe, outcome)


def _videomae(
    job: PretrainJob, settings: PretrainSettings
) -> tuple[Recipe, nn.Module, EncoderCard]:
    assert job.card.architecture
    recipe = VideoMAERecipe(job.card.architecture, settings, _sampler(job, settings))
    if job.start:
        source = f"pretrain.start ({job.card.start}), as model: {settings.model},"
        network = open_encoder(job.start, job.plugin).network
        load_exactly(recipe.model.encoder, network.state_dict(), source)
        if shape := read_card(job.start).architecture:
            _require_same_function(shape, job.card.architecture, source)
    return recipe, recipe.model.encoder, job.card


def _require_same_function(start: VideoArchitecture, ours: VideoArchitecture, source: str) -> None:
    """Weights of the right shapes compute something else with another number of heads."""
    if start.encoder.heads != ours.encoder.heads:
        raise StudyError(
            f"{source} has {start.encoder.heads} attention heads, and the network to be trained "
            f"{ours.encoder.heads}. Choose a start and a model that agree; for a bare checkpoint, "
            "check its option heads."
        )
    if start.final_norm != ours.final_norm:
        log.warning(
            "%s pools and normalises its tokens in another order than the network to be trained, "
            "so the embeddings differ from the first step on.",
            source,
        )


def _msn(job: PretrainJob, settings: MsnSettings) -> tuple[Recipe, nn.Module, EncoderCard]:
    card, size, seed = job.card, job.card.image_size, job.card.seed
    assert size and seed is not None
    if job.start:
        trunk, origin = image_start(job.start, size)
        card = card.model_copy(update={"mean": origin.mean, "std": origin.std})
    else:
        trunk = seeded_image_vit(image_architecture(settings.model, size), seed)
    card = card.model_copy(
        update={"image_architecture": trunk.architecture, "image_size": trunk.architecture.size}
    )
    stores = [FrameStore(path) for path in job.stores]
    frames = [single_frames(store, job.every) for store in stores]
    recipe = MsnRecipe(
        trunk, card, settings, ImageSampler(stores, frames, settings.batch_size, seed)
    )
    return recipe, recipe.model.target.trunk, card


def _sampler(job: PretrainJob, settings: PretrainSettings) -> ClipSampler:
    card = job.card
    assert card.architecture and card.stride is not None and card.seed is not None
    sampler = ClipSampler(
        [FrameStore(path) for path in job.stores],
        frames=card.architecture.frames,
        size=card.architecture.size,
        stride=card.stride,
        seed=card.seed,
        repeats=settings.repeats,
        frame_budget=settings.frame_budget,
    )
    short = [seen.name for seen, n in zip(card.seen, sampler.clip_counts, strict=False) if not n]
    clip = f"{sampler.frames} frames at stride {card.stride}"
    if len(short) == len(job.stores):
        raise StudyError(
            f"No training video is long enough for {clip}; the longest gives "
            f"{max(map(len, sampler.windows))} frames. Lower the stride or clip.frames"
            + (", or raise pretrain.frame_budget." if settings.frame_budget else ".")
        )
    if short:
        log.warning("Too short for %s, and so not trained on: %s.", clip, listed(short))
    return sampler
