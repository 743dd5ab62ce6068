"""Collects every score, and works out the intervals."""

from pathlib import Path

from endostride.formats.dataset import DatasetIndex
from endostride.formats.results import write_results
from endostride.plan import paths
from endostride.plan.jobs import stride_study_of
from endostride.report import summary
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    study = stride_study_of(file)
    index = DatasetIndex.read(study.index)
    scores = summary.gather_scores(study, index)
    samples = summary.samples_of(scores)
    tables = {
        paths.METRICS: summary.metrics_table(scores),
        paths.INTERVALS: summary.intervals_table(samples, study.config),
        paths.DIFFERENCES: summary.differences_table(samples, study.config),
        paths.VIDEOS: summary.videos_table(index),
    }
    for path, table in tables.items():
        write_results(path, table.assign(synthetic=index.synthetic))
