"""Lists the files that show the main study's results: CSV files, tables and figures.

A `Presentation` is such a list, with the Snakemake rules that write the files. A `View` is one
table, figure or part of report.html, and names the function that makes it as "module:name".
"""

from dataclasses import replace

from endostride.jobs import paths
from endostride.report.catalogue import SCORES, VIEWS
from endostride.report.presentation import VERDICT_COLUMNS, FinalRules, Presentation, View, always
from endostride.study.record import StudyRecord

_PAPER = "endostride.presets.stride.paper"
_WHO = "encoder stride eval_stride task protocol metric"
_INTERVAL = "mean sd low high note synthetic"
_WHERE = "split dataset fold"

BENCHMARK = Presentation(
    title="Main study",
    folder=paths.RESULTS,
    tables_folder=paths.RESULTS / "tables",
    figures_folder=paths.RESULTS / "figures",
    rules=FinalRules(
        scores="aggregate",
        tables="write_tables",
        figures="draw_figures",
        named_table="write_named_table",
        named_figure="draw_named_figure",
        alarms="score_clinical",
        contact_sheets="write_contact_sheets",
    ),
    columns={
        "metrics": "encoder stride seed eval_stride task protocol split metric value predictions "
        "note clips patients diagnostic dataset synthetic arm layer fold fraction draw step",
        "intervals": f"{_WHO} seeds {_INTERVAL} arm {_WHERE} lead_low layer fraction",
        "differences": f"{_WHO} against against_stride primary {_INTERVAL} arm against_arm "
        f"{_WHERE} p p_holm detectable from_patients fraction {VERDICT_COLUMNS}",
        "trials": f"{_WHO} seed split trial value note synthetic arm layer fold fraction draw",
    },
    views=VIEWS,
    lists_videos=True,
    blanks_whole_fraction=True,
)
"""The presentation for any encoders, tasks and probes."""


def _is_on_real_colon(study: StudyRecord) -> bool:
    return study.config.datasets[study.config.dataset].kind == "real-colon"


def _has_a_yes_or_no_polyp(study: StudyRecord) -> bool:
    return study.first_task.is_a_finding


def _papers_views() -> list[View]:
    """Returns the general views, three of them replaced by the paper's, and `published`."""
    own_functions = {
        ("table", "table1"): f"{_PAPER}:table1",
        ("table", "baselines"): f"{_PAPER}:baselines",
        ("figure", "stride_curves"): "endostride.presets.stride.curves:figure",
    }
    views = []
    for view in VIEWS:
        key = (view.form, view.name)
        view = replace(view, function=own_functions.get(key, view.function))
        if key in (("table", "anomaly"), ("table", "baselines")):  # Its Table 1 has neither.
            view = replace(view, is_on_page=always)
        views.append(view)
        if key == ("table", "anomaly"):
            views.append(
                View("published", "page", f"{_PAPER}:published", SCORES, _is_on_real_colon)
            )
    return views


STRIDE_PAPER = replace(
    BENCHMARK,
    title="Stride study",
    views=_papers_views(),
    findings=[f"{_PAPER}:about_one_stride"],
    warnings=[f"{_PAPER}:about_prevalence"],
    methods={"Tasks": f"{_PAPER}:about_the_protocol"},
    suits=_has_a_yes_or_no_polyp,
)
"""The presentation for a study that has the stride paper's objective, tasks and probes."""
