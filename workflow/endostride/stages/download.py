"""Fetches published archives."""

from pathlib import Path

from endostride.datasets.downloaded import mark_as_downloaded
from endostride.datasets.figshare import fetch
from endostride.formats.atomic import write_text
from endostride.jobs.records import DownloadJob
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Fetches the archives of the job in `file`, and lists their paths in its output."""
    job = DownloadJob.read(file)
    for path, download in job.files.items():
        was_there = path.exists()
        fetch(download, path)
        if not was_there:
            mark_as_downloaded(path)
    write_text(job.output, "".join(f"{path}\n" for path in job.files))
