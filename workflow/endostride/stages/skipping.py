"""Leaves the unusable stretches that `pretrain.skip` names out of a job's training videos.

A store is the file of one video's decoded frames, and its gaps are the frames that no sampler
draws.
"""

import logging
from collections.abc import Sequence

from endostride.data.clips import single_frames
from endostride.data.sampling import ClipSampler
from endostride.errors import StudyError, listed
from endostride.formats.frames import FrameStore
from endostride.formats.unusable import frames_in
from endostride.jobs.records import PretrainJob
from endostride.jobs.unusable import unusable_in

log = logging.getLogger(__name__)


def training_videos(job: PretrainJob) -> list[FrameStore]:
    """Returns the stores of the job's videos, in which the skipped stretches are gaps.

    A video that is wholly skipped keeps its place, since the encoder's card lists them in order.
    """
    whole = [FrameStore(path) for path in job.stores]
    if not (job.skip and whole):
        return whole
    stores = []
    skipped = 0
    for store in whole:
        left_out = frames_in(unusable_in(store.path).stretches, job.skip, len(store))
        stores.append(store.without(left_out))
        skipped += int(left_out.sum())
    amount = f"{skipped:,} of the {sum(map(len, whole)):,} frames"
    log.info("pretrain.skip leaves out %s of the training videos.", amount)
    if not job.stills and not _have_samples(job, stores) and _have_samples(job, whole):
        raise StudyError(
            f"pretrain.skip: [{listed(job.skip)}] leaves nothing to train on. It takes out "
            f"{amount} of the training videos, and no whole sample lies between those. Look at "
            "results/frames.html, and then skip less, or add videos."
        )
    return stores


def _have_samples(job: PretrainJob, stores: Sequence[FrameStore]) -> bool:
    """Tells whether any clip, or any image, that the job trains on lies outside the gaps."""
    sampler = ClipSampler(
        stores,
        frames=job.card.frames or 1,
        size=stores[0].info.size,
        stride=job.card.stride or 1,
        seed=0,
        frame_budget=job.settings.get("frame_budget"),
    )
    has_frames = any(len(single_frames(store, job.every)) for store in stores)
    return has_frames and any(sampler.clip_counts)
