"""Computes the alarms, and the scores by video, site and polyp, from the stored predictions."""

from pathlib import Path

from endostride.formats.results import write_results
from endostride.jobs import paths
from endostride.report.alarms.breakdown import breakdown_and_events
from endostride.report.results import Results
from endostride.stages.finals import read_final_job
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    """Writes breakdown.csv and polyps.csv for the study that the job in `file` is about."""
    _, study, _ = read_final_job(file)
    breakdown, events = breakdown_and_events(Results(study))
    write_results(paths.BREAKDOWN, breakdown)
    write_results(paths.POLYPS, events)
