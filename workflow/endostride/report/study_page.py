"""The study's part of the report."""

from endostride.formats.results import read_results
from endostride.jobs import paths
from endostride.presets.stride import tables
from endostride.report.alarms.mistakes import worst_mistakes
from endostride.report.captions import figure_captions
from endostride.report.findings import findings
from endostride.report.focus import labelled_task, short_name
from endostride.report.page import Numbering, contact_sheets, movie, picture, render
from endostride.report.results import Results
from endostride.report.views import controls as control_tables
from endostride.report.views.clinical import breakdown_tables, clinical_table
from endostride.report.views.primary import external_table, primary_table, verdicts_table
from endostride.report.views.segments import segments_table

TABLES = (
    *(tables.table1, tables.anomaly_table, tables.baselines_table, tables.matrix_table),
    *(control_tables.controls_table, control_tables.data_table, external_table, verdicts_table),
    primary_table,
    segments_table,
)
_MOST_LISTS_PLAYED = 10


def section(results: Results, number: Numbering) -> str:
    breakdown, task = read_results(paths.BREAKDOWN), labelled_task(results.study.tasks)
    index, papers = results.indices[task.name], results.study.follows_the_paper
    shown = [build(results) for build in (*TABLES, control_tables.training_table)]
    shown.append(clinical_table(results, breakdown))
    if papers and index.kind == "real-colon":
        shown.append(tables.published_table(results))
    pixels = results.config.report.pixels
    return render(
        "stride.html",
        title=results.data_name(),
        papers=papers,
        by_layer=bool(results.study.by_layer),
        by_stride=papers or len(results.strides) > 1,
        number=number,
        opening=findings(results, breakdown),
        pixels=pixels,
        mistakes={
            f"{short_name(results, view)}: {kind}": [
                (movie(each.video, each.positions), f"{each.video.name}, {each.time}")
                for each in mistakes
            ]
            for (view, kind), mistakes in list(worst_mistakes(results).items())[:_MOST_LISTS_PLAYED]
            if pixels
        },
        tables={
            table.name: table
            for table in shown
            if any(table.sections) or table.name == "table1" or papers
        },
        breakdowns=list(breakdown_tables(results, breakdown)),
        figures={name: picture(paths.figure(name, ".png")) for name in paths.FIGURES},
        captions=figure_captions(results),
        contact_sheets=contact_sheets(task, index) if pixels else [],
    )
