"""Decodes one video, or many still images, into a frame store: one file of resized JPEGs."""

import logging
from collections.abc import Iterator
from pathlib import Path

from endostride.data.images import Packer
from endostride.datasets import open_dataset
from endostride.datasets.boxes import cut_out
from endostride.datasets.downloaded import delete_if_downloaded
from endostride.formats.frames import StoredFrame, write_frames
from endostride.jobs import paths
from endostride.jobs.records import ExtractJob
from endostride.jobs.unusable import unusable_in
from endostride.progress import Progress
from endostride.stages.launch import Allocation

log = logging.getLogger(__name__)


def run(file: Path, allocation: Allocation) -> None:
    """Stores the frames of the job in `file`, or its crops. May delete a downloaded source."""
    job = ExtractJob.read(file)
    dataset = open_dataset(job.source)
    video = job.video
    dataset.require_unchanged(video, video.source, video.fingerprint)
    scratch = paths.PHANTOM_VIDEOS if dataset.synthetic else job.output.parent
    scratch.mkdir(parents=True, exist_ok=True)
    packer = Packer(job.size, job.quality, allocation.threads)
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

    write_frames(job.output, info, counted())
    log.info("Stored %d frames of %s.", progress.done, job.name if job.stills else video.name)
    if not (job.stills or job.crops):
        unusable_in(job.output)  # Here, its frames are still in memory.
    if job.delete_source and all(store.exists() for store in job.stores_of_source):
        delete_if_downloaded(video.source)
