"""Pre-trains one encoder under one seed; or makes one of that run's checkpoints an encoder.

An encoder's card describes it, and is the job's output. The team is the job's processes, of which
the one that leads writes the encoder's files.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import nn

from endostride.config.parts import objective_named
from endostride.data.traces import trace_stores, traces_in
from endostride.errors import StudyError
from endostride.formats.encoder import CHECKPOINTS, KEPT_WEIGHTS, EncoderCard
from endostride.formats.frames import FrameStore
from endostride.formats.locks import owning
from endostride.jobs.checkpoints import CheckpointedJob, step_at
from endostride.jobs.records import PretrainJob
from endostride.objectives import ObjectiveInputs
from endostride.stages.launch import Allocation
from endostride.stages.skipping import training_videos
from endostride.training.checkpoints import newest_undamaged
from endostride.training.devices import choose_device, joined_process_group
from endostride.training.loading import read_ahead
from endostride.training.loop import loop_options, train
from endostride.training.saving import keep_weights, restore_encoder, save_encoder
from endostride.training.watching import FeatureWatch

log = logging.getLogger(__name__)


def run(file: Path, allocation: Allocation) -> None:
    """Trains the encoder of the job in `file`, going on from what an earlier attempt has left."""
    job = CheckpointedJob.read(file)
    folder = job.output.parent
    device = choose_device(job.device, allocation.gpus)
    if job.wants_gpu and device.type == "cpu":
        log.info("This job was given no GPU, so it trains on the CPU.")
    with joined_process_group(device) as team, owning(folder) if team.leads else nullcontext():
        team.agree(True)  # The others wait until the folder is ours.
        objective = objective_named(job.card.kind)
        stores = training_videos(job)
        stores += [_only(FrameStore(path), rows) for path, rows in job.stills.items()]
        recipe, encoder, card = objective.build(
            ObjectiveInputs(job.card, stores, job.start, job.plugin, job.every),
            objective.Settings(**job.settings),
        )
        card = card.model_copy(update={"training": job.settings | card.training})
        last_step = step_at(job.share, recipe.steps)
        if job.share < 1:
            card = card.model_copy(update={"step": last_step, "steps": recipe.steps})

        # A finished run whose outputs were deleted is restored, and not trained again.
        only_weights = (folder / KEPT_WEIGHTS).exists() and not (
            job.trains and newest_undamaged(folder / CHECKPOINTS)
        )
        (any_found_only_weights,) = team.agree(only_weights)
        if any_found_only_weights:
            if team.leads:
                restore_encoder(folder, _with_traces(card, job))
            return
        if not job.trains:
            raise StudyError(
                f"The run has left no weights in {folder}. Start the workflow again: it then "
                f"replays the first {last_step} steps, and leaves the finished encoder as it is."
            )

        options = loop_options(
            job.compute, job.settings["precision"], device, allocation.threads_per_process
        )
        after_steps = _keeping(job, encoder, recipe.steps)
        options = replace(options, last_step=last_step, after_steps=after_steps)
        if options.workers and not device.index:  # One process of each node.
            read_ahead([store.path for store in stores])
        outcome = train(recipe, folder, team, options, FeatureWatch(encoder, card, stores))
        if team.leads:
            save_encoder(folder, _with_traces(card, job), encoder, recipe, outcome)


def _keeping(job: CheckpointedJob, encoder: nn.Module, steps: int) -> dict[int, Callable[[], None]]:
    """Returns what leaves the encoder's weights for the job's checkpoints, by their steps."""
    folders: dict[int, list[Path]] = {}
    for folder, share in job.keeps.items():
        folders.setdefault(step_at(share, steps), []).append(folder)
    return {step: partial(keep_weights, own, encoder) for step, own in folders.items()}


def _only(store: FrameStore, rows: Sequence[int]) -> FrameStore:
    """Returns a store of still images in which all but these rows are left out."""
    return store.without(~np.isin(np.arange(len(store)), rows))


def _with_traces(card: EncoderCard, job: PretrainJob) -> EncoderCard:
    """Returns the card with traces, by which later studies recognise its training videos.

    Those include the videos of the encoder that it started from.
    """
    # `seen` begins with the videos of the stores, and goes on with any stills and the start's.
    fingerprints = [video.fingerprint for video in job.card.seen]
    traces = trace_stores(dict(zip(fingerprints, job.stores, strict=False)))
    if job.start_card:
        traces = traces_in(EncoderCard.read(job.start_card), job.start_card.parent) | traces
    return card.model_copy(update={"traces": traces})
