"""Plans the downloads of a data set's archives, so that each is fetched only once.

A store is the file of one video's decoded frames, at one size. Several may come from one archive.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from endostride.jobs.records import TURN, DownloadJob, ExtractJob, Job
from endostride.study.data import DataPlan, download_job


def archive_downloads(plans: Sequence[DataPlan]) -> list[DownloadJob]:
    """Returns a job for each archive of which a store is missing.

    Where archives are deleted, a download waits for every store of an earlier archive. That is
    what bounds the number of archives on the disk.
    """
    jobs: dict[Path, DownloadJob] = {}
    stores: dict[Path, dict[Path, None]] = {}
    queues: dict[str, list[Path]] = {}
    earlier: dict[Path, Path] = {}
    for data in plans:
        for stored in data.videos:
            dataset = data.dataset_of(stored)
            archive = stored.video.source
            job = download_job(dataset, stored)
            if not job:
                continue
            stores.setdefault(archive, {})[stored.store] = None
            if archive in jobs:
                continue
            jobs[archive] = job
            if getattr(dataset.options, "delete_archives", False):
                held = getattr(dataset.options, "archives_on_disk", 1)
                queue = queues.setdefault(stored.dataset or data.request.name, [])
                if len(queue) >= held:
                    earlier[archive] = queue[-held]
                queue.append(archive)
    for archive, before in earlier.items():
        inputs = {TURN: tuple(stores[before])}
        jobs[archive] = jobs[archive].model_copy(update={"inputs": inputs})
    return list(jobs.values())


def sharing_an_archive(jobs: Iterable[Job]) -> list[ExtractJob]:
    """Returns those of `jobs` that would delete an archive which another still has to read.

    Each is a copy whose `stores_of_source` lists the stores that must exist before it deletes.
    """
    readers: dict[Path, dict[Path, ExtractJob]] = {}
    for job in jobs:
        if isinstance(job, ExtractJob) and job.delete_source and not job.output.exists():
            readers.setdefault(job.video.source, {})[job.output] = job
    return [
        job.model_copy(update={"stores_of_source": tuple(by_store)})
        for by_store in readers.values()
        if len(by_store) > 1
        for job in by_store.values()
    ]
