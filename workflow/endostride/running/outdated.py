"""Tells whether a study's results are still those of its data, without planning it again.

A finished job leaves a receipt, which holds a hash of what it was made from. Sheets are the user's
tables of videos and of labels. An `IndexJob` lists a data set's videos as the last run found them.
"""

from contextlib import suppress

from endostride.datasets.fingerprints import sampled_part
from endostride.errors import StudyError
from endostride.formats.dataset import Video
from endostride.jobs import paths
from endostride.jobs.receipts import made_from, read_receipt
from endostride.jobs.records import FinalJob, IndexJob
from endostride.presets import presentation_of
from endostride.running.listings import present_listings
from endostride.study.record import StudyRecord


def is_of_the_last_run(study: StudyRecord) -> bool:
    """Tells whether the study's CSV files are of the data, settings and scores of the last run."""
    rule = presentation_of(study).rules.scores
    try:
        job = FinalJob.read(paths.job_file(rule, paths.CURRENT))
    except StudyError:
        return True  # Nothing speaks against it.
    receipt = read_receipt(job)
    if not receipt:
        return True
    if all(path.exists() for path in job.made_from):
        return receipt.made_from == made_from(job)
    # The scores are still to be made, or have been deleted since. A job's file is written again
    # only when the job changes.
    return job.file.stat().st_mtime <= job.receipt.stat().st_mtime


def edited_since_the_run(study: StudyRecord) -> list[str]:
    """Returns the names of the videos whose rows or labels the sheets give otherwise now."""
    jobs = []
    for index in study.indices:
        with suppress(StudyError):
            jobs.append(IndexJob.read(paths.job_file("index_dataset", index.stem)))
    edited = set()
    for listing in present_listings(None, study.config):
        if not listing.videos or listing.problems:
            continue
        now = {_what_counts(video) for video in listing.videos if not video.is_archived}
        for job in jobs:
            # A task on boxes leaves out the videos that have none.
            if job.source == listing.options and not job.crops:
                own = (stored.video for stored in job.videos if not stored.dataset)
                before = {_what_counts(video) for video in own if not video.is_archived}
                edited |= {name for name, *_ in now ^ before}
    return sorted(edited)


def _what_counts(video: Video) -> tuple:
    """Returns the facts of a video by which an edit is noticed. The first is its name."""
    content = sampled_part(video.fingerprint)
    return video.name, video.patient, video.fps, video.picture, content, video.label_fingerprint
