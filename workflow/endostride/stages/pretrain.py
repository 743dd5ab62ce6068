"""Pre-trains one cell of the grid."""

import logging
from contextlib import nullcontext
from pathlib import Path

from endostride.data.sampling import ClipSampler
from endostride.errors import StudyError, listed
from endostride.formats.frames import FrameStore
from endostride.formats.locks import owning
from endostride.methods.videomae_recipe import VideoMAERecipe
from endostride.plan.jobs import PretrainJob
from endostride.stages.launch import Allocation
from endostride.training.devices import choose_device, joined_team
from endostride.training.export import save_encoder
from endostride.training.loop import LoopOptions, train

log = logging.getLogger(__name__)


def run(file: Path, allocation: Allocation) -> None:
    job = PretrainJob.read(file)
    folder, device = job.output.parent, choose_device(job.device, allocation.gpus)
    workers = job.compute.workers
    if workers is None:
        # On a CPU the cores are better spent on the network.
        workers = allocation.threads_per_process - 1 if device.type == "cuda" else 0
    options = LoopOptions(
        job.settings.precision, job.compute.compile, workers, job.compute.checkpoint_seconds
    )
    with joined_team(device) as team, owning(folder) if team.leads else nullcontext():
        team.agree(True)  # The others wait until the folder is ours.
        assert job.card.architecture
        recipe = VideoMAERecipe(job.card.architecture, job.settings, _sampler(job))
        outcome = train(recipe, folder, team, options)
        if team.leads:
            card = job.card.model_copy(update={"training": job.settings.model_dump()})
            save_encoder(folder, card, recipe.model.encoder, recipe, outcome)


def _sampler(job: PretrainJob) -> ClipSampler:
    card = job.card
    assert card.architecture and card.stride is not None and card.seed is not None
    sampler = ClipSampler(
        [FrameStore(path) for path in job.stores],
        frames=card.architecture.frames,
        size=card.architecture.size,
        stride=card.stride,
        seed=card.seed,
        repeats=job.settings.repeats,
        frame_budget=job.settings.frame_budget,
    )
    short = [seen.name for seen, n in zip(card.seen, sampler.clip_counts, strict=True) if not n]
    clip = f"{sampler.frames} frames at stride {card.stride}"
    if len(short) == len(card.seen):
        raise StudyError(
            f"No training video is long enough for {clip}; the longest gives "
            f"{max(map(len, sampler.windows))} frames. Lower the stride or clip.frames"
            + (", or raise pretrain.frame_budget." if job.settings.frame_budget else ".")
        )
    if short:
        log.warning("Too short for %s, and so not trained on: %s.", clip, listed(short))
    return sampler
