"""Computes every metric from the predictions, and works out the intervals."""

from pathlib import Path

from endostride.formats.results import write_results
from endostride.jobs import paths
from endostride.report.focus import labelled_task
from endostride.report.summary import write_summaries
from endostride.report.views.controls import videos_table
from endostride.stages.launch import Allocation
from endostride.study.record import study_of

_WHO = "encoder stride eval_stride task protocol metric"
_INTERVAL, _ADDED = "mean sd low high note synthetic", "arm layer fold"
_WHERE = "split dataset fold"
_COLUMNS = {
    "metrics": "encoder stride seed eval_stride task protocol split metric value predictions note "
    f"clips patients diagnostic dataset synthetic {_ADDED}",
    "intervals": f"{_WHO} seeds {_INTERVAL} arm {_WHERE} lead_low layer",
    "differences": f"{_WHO} against against_stride primary {_INTERVAL} arm against_arm "
    f"{_WHERE} p p_holm detectable from_patients",
    "trials": f"{_WHO} seed split trial value note synthetic {_ADDED}",
}


def run(file: Path, allocation: Allocation) -> None:
    study = study_of(file, "stride")
    write_summaries(study, paths.RESULTS, {name: each.split() for name, each in _COLUMNS.items()})
    write_results(paths.VIDEOS, videos_table(labelled_task(study.tasks)))
