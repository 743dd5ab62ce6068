"""The study's part of the report."""

from endostride.formats.results import read_results
from endostride.plan import paths
from endostride.report.page import contact_sheets, picture, render
from endostride.report.results import Results
from endostride.studies.stride import control_tables, tables
from endostride.studies.stride.alarm_tables import breakdown_tables, clinical_table
from endostride.studies.stride.findings import findings
from endostride.studies.stride.focus import is_the_papers, labelled_task
from endostride.studies.stride.segment_table import segments_table
from endostride.studies.stride.verdict_tables import external_table, verdicts_table

TABLES = (
    *(tables.table1, tables.anomaly_table, tables.baselines_table, tables.matrix_table),
    *(control_tables.controls_table, control_tables.data_table, external_table, verdicts_table),
    segments_table,
)


def section(results: Results) -> str:
    breakdown, task = read_results(paths.BREAKDOWN), labelled_task(results.study.tasks)
    index, papers = results.indices[task.name], is_the_papers(results)
    shown = [build(results) for build in (*TABLES, control_tables.training_table)]
    shown.append(clinical_table(results, breakdown))
    if papers and index.kind == "real-colon":
        shown.append(tables.published_table(results))
    warnings = [*results.warnings, *control_tables.too_short(results)]
    return render(
        "stride.html",
        title=results.data_name(),
        papers=papers,
        by_layer=bool(results.study.by_layer),
        by_stride=papers or len(results.strides) > 1,
        findings=findings(results, breakdown),
        warnings=list(dict.fromkeys(warnings)),
        tables={
            table.name: table
            for table in shown
            if any(table.sections) or table.name == "table1" or papers
        },
        breakdowns=list(breakdown_tables(results, breakdown)),
        figures={name: picture(paths.figure(name, ".png")) for name in paths.FIGURES},
        contact_sheets=contact_sheets(task, index),
    )
