"""Shows what was stored, before any training."""

from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.formats.dataset import DatasetIndex
from endostride.jobs import paths
from endostride.report.blocks import contact_sheets, unusable_shots
from endostride.report.page import render
from endostride.report.provenance import provenance
from endostride.report.unusable import origin_of, survey
from endostride.stages.finals import read_final_job
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Writes frames.html: a few stored frames of every video, and its unusable stretches."""
    job, study, _ = read_final_job(file)
    task = study.labelled_task
    index = DatasetIndex.read(task.index)
    surveyed = survey(job.inputs.get("whole_frames", ()), study.config.dataset)
    stretches = {
        video.name: surveyed[origin_of(index, video)].found.stretches
        for video in index.videos
        if origin_of(index, video) in surveyed
    }
    section = render(
        "frames.html",
        index=index,
        sheets=contact_sheets(task, index, unusable=stretches).sheets,
        unusable=[
            (video, unusable_shots(video.store, video.found.stretches))
            for video in surveyed.values()
            if video.found.stretches
        ],
    )
    page = render(
        "page.html", title=index.name, sections=[section], provenance=provenance(), config=None
    )
    write_text(paths.CONTACT_SHEETS, page)
