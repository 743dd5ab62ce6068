"""The EndoSSL study's numbers, tables, macros and exported predictions."""

import shutil
from pathlib import Path

from endostride.formats.atomic import write_text
from endostride.jobs import paths
from endostride.presets.endossl.low_shot import fewer_labels
from endostride.presets.endossl.methods import paragraphs
from endostride.presets.endossl.phase_export import export_phases
from endostride.presets.endossl.tables import scores_table, segments_table, table1, table2
from endostride.report.macros import macros
from endostride.report.methods.statistics import write_methods
from endostride.report.results import Results
from endostride.report.summary import write_summaries
from endostride.report.table_files import save_table
from endostride.stages.launch import Allocation
from endostride.study.record import study_of

_RUN = "encoder family panel seed task protocol fraction draw split"
_WHO, _INTERVAL = (
    "family encoder panel task protocol split metric",
    "synthetic mean sd low high note",
)
_COLUMNS = {
    "metrics": f"{_RUN} metric value predictions note frames=clips patients dataset synthetic",
    "intervals": f"{_WHO} {_INTERVAL} lead_low",
    "differences": f"{_WHO} against against_family against_protocol primary {_INTERVAL} "
    "fraction p p_holm detectable from_patients",
    "trials": f"{_RUN} trial f_f1=value note synthetic",
}


def run(file: Path, allocation: Allocation) -> None:
    study = study_of(file, "msn")
    write_summaries(study, paths.MSN, {name: each.split() for name, each in _COLUMNS.items()})
    results = Results(study)
    for build in (table1, table2, scores_table, fewer_labels, segments_table):
        table = build(results)
        save_table(table, paths.MSN / f"{table.name.removeprefix('msn-')}.tex", study.config.report)
    write_text(paths.MSN_MACROS, macros(results, {}, "Msn", per_cent=True))
    write_methods(results, paragraphs(results))
    shutil.rmtree(paths.MSN_PREDICTIONS, ignore_errors=True)
    export_phases(results, paths.MSN_PREDICTIONS)
