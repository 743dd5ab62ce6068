"""Lists the files that show the EndoSSL study's results: CSV files, tables and figures.

A `View` is one table, figure or part of report.html. It names the function that makes it as
"module:name", then its section of the page, and then the condition under which a study has it. In
those conditions, a row is an encoder, a panel is an ablation, and an entry is one planned fit of a
probe.
"""

from endostride.jobs import paths
from endostride.report.catalogue import DATA, FEWER_LABELS, general_view, has_low_shot, shows_pixels
from endostride.report.presentation import VERDICT_COLUMNS, FinalRules, Presentation, Section, View
from endostride.study.record import StudyRecord

_HERE = "endostride.presets.endossl"
_SCORES = Section(
    "paper",
    "Phases and polyp types",
    "An encoder turns a frame into features, and a probe learns to predict a class from them. "
    "Δ is a difference on the same patients, and brackets hold 95% intervals.",
)
_ABLATIONS = Section("ablations", "Ablations", "Each changes one setting of pre-training.")
_RUN = "encoder family panel seed task protocol fraction draw split"
_WHO = "family encoder panel task protocol split metric"
_INTERVAL = "synthetic mean sd low high note"


def _has_phases(study: StudyRecord) -> bool:
    return "phases" in study.tasks


def _has_ablations(study: StudyRecord) -> bool:
    return any(row.panel for row in study.rows)


def _has_fewer_labels(study: StudyRecord) -> bool:
    return any(entry.scores and not entry.subset.is_whole for entry in study.entries)


def _compares_fewer_labels_with_all(study: StudyRecord) -> bool:
    return any(pair.first.fraction != pair.second.fraction for pair in study.comparisons)


def _trains_msn(study: StudyRecord) -> bool:
    return bool(study.own_encoders())


def _is_on_the_papers_data(study: StudyRecord) -> bool:
    config = study.config
    names = (task.dataset or config.dataset for task in config.msn.tasks.values())
    return any(config.datasets[name].kind in ("cholec80", "polypsset") for name in names)


_VIEWS = (
    View("table1", "table", f"{_HERE}.table1:table", _SCORES),
    View("published", "page", f"{_HERE}.published:page", _SCORES, _is_on_the_papers_data),
    general_view("table", "verdicts", _SCORES),
    View("scores", "table", f"{_HERE}.scores:table", _SCORES),
    View("segments", "table", f"{_HERE}.scores:segments_table", _SCORES, _has_phases),
    general_view("table", "external", _SCORES),
    general_view("table", "subgroups", _SCORES),
    general_view("figure", "subgroups", _SCORES),
    View("ribbons", "figure", f"{_HERE}.ribbons:figure", _SCORES, _has_phases),
    View("confusion", "figure", f"{_HERE}.confusion:figure", _SCORES),
    View(
        "fewer_labels",
        "table",
        f"{_HERE}.low_shot:table",
        FEWER_LABELS,
        _compares_fewer_labels_with_all,
    ),
    View("low_shot", "table", "endostride.report.views.low_shot:table", FEWER_LABELS, has_low_shot),
    View("low_shot", "figure", f"{_HERE}.low_shot:figure", FEWER_LABELS, _has_fewer_labels),
    View("table2", "table", f"{_HERE}.ablations:table", _ABLATIONS, _has_ablations),
    View("prototypes", "figure", f"{_HERE}.prototypes:figure", _ABLATIONS, _trains_msn),
    View("contact_sheets", "page", f"{_HERE}.text:contact_sheets_by_task", DATA, shows_pixels),
)

ENDOSSL = Presentation(
    title="EndoSSL study",
    folder=paths.FOLDER["msn"],
    tables_folder=paths.FOLDER["msn"],
    figures_folder=paths.FOLDER["msn"],
    rules=FinalRules(
        scores="write_msn_tables",
        tables="write_msn_tables",
        figures="draw_msn_figures",
        named_table="write_named_msn_table",
        named_figure="draw_named_msn_figure",
        page="write_msn_report",
    ),
    columns={
        "metrics": f"{_RUN} metric value predictions note frames=clips patients dataset synthetic "
        "fold",
        "intervals": f"{_WHO} {_INTERVAL} lead_low fraction dataset fold",
        "differences": f"{_WHO} against against_family against_protocol primary {_INTERVAL} "
        f"fraction p p_holm detectable from_patients dataset fold {VERDICT_COLUMNS}",
        "trials": f"{_RUN} trial f_f1=value note synthetic fold",
    },
    views=_VIEWS,
    macro_prefix="Msn",
    in_per_cent=True,
    findings=[f"{_HERE}.low_shot:half_the_labels", f"{_HERE}.text:chosen_on_val"],
    warnings=[f"{_HERE}.text:about_seeds"],
    methods={"Encoders": f"{_HERE}.text:about_encoders", "Probes": f"{_HERE}.text:about_probes"},
    exports=[f"{_HERE}.phase_export:export_phases"],
)
