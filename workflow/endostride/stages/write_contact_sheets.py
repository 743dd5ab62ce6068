"""Shows what was stored, before any training."""

from functools import cache
from pathlib import Path

from natsort import natsorted, ns

from endostride.formats.atomic import write_text
from endostride.formats.dataset import DatasetIndex
from endostride.jobs import paths
from endostride.report.blocks import Sheet
from endostride.report.contact_sheets import sheets_of_study, unusable_shots
from endostride.report.page import render
from endostride.report.provenance import provenance
from endostride.report.unusable import survey
from endostride.report.wording import joined
from endostride.stages.finals import read_final_job
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Writes frames.html: stored frames of every data set, and its unusable stretches."""
    job, study, presentation = read_final_job(file)
    read_index = cache(DatasetIndex.read)
    whole_frames = job.inputs.get("whole_frames", ())
    datasets = sheets_of_study(study, read_index, presentation.unusable, whole_frames)
    surveyed = survey(whole_frames, study.config.dataset).values()
    indices = [read_index(task.index) for task in study.tasks.values()]
    title = joined(dataset.title for dataset in datasets)
    section = render(
        "frames.html",
        title=title,
        synthetic=any(index.synthetic for index in indices),
        warnings=list(dict.fromkeys(warning for index in indices for warning in index.warnings)),
        datasets=datasets,
        unusable=[
            Sheet(video.name, video.in_words, unusable_shots(video.store, video.found.stretches))
            for video in natsorted(surveyed, lambda video: video.name, alg=ns.IGNORECASE)
            if video.found.stretches
        ],
    )
    page = render(
        "page.html", title=title, sections=[section], provenance=provenance(), config=None
    )
    write_text(paths.CONTACT_SHEETS, page)
