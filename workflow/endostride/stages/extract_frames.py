"""Decodes one video, or many still images, into frame stores: files of resized JPEGs."""

import logging
from collections.abc import Iterator, Sequence

from endostride.data.images import Packer
from endostride.datasets import open_dataset
from endostride.datasets.boxes import cut_out
from endostride.datasets.downloaded import delete_if_downloaded
from endostride.formats.frames import StoredFrame, write_stores
from endostride.jobs import paths
from endostride.jobs.records import ExtractJob
from endostride.jobs.unusable import unusable_in
from endostride.progress import Progress
from endostride.stages.launch import Allocation

log = logging.getLogger(__name__)


def store(jobs: Sequence[ExtractJob], allocation: Allocation) -> None:
    """Stores the frames, or the crops, of jobs that differ only in their size.

    Their source is decoded once. If it was downloaded, it may then be deleted.
    """
    job, *others = jobs
    dataset = open_dataset(job.source)
    video = job.video
    dataset.require_unchanged(video, video.source, video.fingerprint)
    scratch = paths.PHANTOM_VIDEOS if dataset.synthetic else job.output.parent
    scratch.mkdir(parents=True, exist_ok=True)
    other_sizes = tuple(other.size for other in others)
    packer = Packer(job.size, job.quality, allocation.threads, other_sizes)
    if job.stills:
        info, frames = dataset.stills(job.stills, packer)
        expected = len(job.stills)
    elif job.crops:
        info, frames = cut_out(dataset, video, job.crops, packer, scratch)
        expected = None
    else:
        info, frames = dataset.frames(video, packer, scratch)
        expected = dataset.length(video)[0]
    progress = Progress("frames stored", expected)

    def counted() -> Iterator[StoredFrame]:
        for frame in frames:
            progress.advance()
            yield frame

    stores = {sized.output: sized.size for sized in jobs}
    write_stores(stores, info, counted())
    log.info("Stored %d frames of %s.", progress.done, job.name if job.stills else video.name)
    if not (job.stills or job.crops):
        for path in stores:
            unusable_in(path)  # Here, its frames are still in memory.
    if job.delete_source and all(path.exists() for path in job.stores_of_source):
        delete_if_downloaded(video.source)
