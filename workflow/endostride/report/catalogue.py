"""Lists the views that any study can have, and says when each applies.

A view is one table, figure or part of report.html, and its code is in `views/`. The conditions look
at the study's entries. An entry is one planned fit of a probe, and has `scores` if it is run. Its
`cell` names the encoder, the task and the `protocol` (the probe).
"""

from dataclasses import replace

from endostride.report.presentation import Form, Section, View
from endostride.study.ranking import has_ranking
from endostride.study.record import StudyRecord

DISTANCES = ("euclidean", "mahalanobis")
"""The probes that give anomaly scores."""

SCORES = Section(
    "paper",
    "Scores",
    "An encoder turns pictures into features, and a probe learns to predict a label from them. "
    "Δ is a difference on the same patients, and brackets hold 95% intervals.",
)
FEWER_LABELS = Section(
    "low-shot",
    "Fewer labels",
    "Here each probe learns from only some of the labelled training patients.",
)
MATRIX = Section(
    "matrix",
    "Stride matrix",
    "A stride is the distance between a clip's frames. Here every encoder is scored on the clips "
    "of every stride, so that all meet the same labels.",
)
SUBGROUPS = Section(
    "subgroups",
    "Subgroups",
    "The same predictions, scored within groups of patients. Among many groups, some will differ "
    "by chance.",
)
BASELINES = Section("baselines", "Baselines")
DIAGNOSTICS = Section(
    "controls",
    "Diagnostics",
    "These ask whether a shortcut could explain the scores: the hospital, the video, or chance.",
)
ALARMS = Section("clinic", "Alarms")
DATA = Section("data", "Data")
PRETRAINING = Section("pre-training", "Pre-training")


def has_scores(study: StudyRecord) -> bool:
    """Tells whether any probe is run."""
    return any(entry.scores for entry in study.entries)


def has_verdicts(study: StudyRecord) -> bool:
    """Tells whether any difference is to be tested: the primary one, or a secondary one."""
    return bool(study.primary or study.family)


def has_other_hospitals(study: StudyRecord) -> bool:
    """Tells whether there are external videos, or folds that each leave out a site."""
    by_site = study.config.split.folds == "site"
    return by_site or any(entry.cell.external for entry in study.entries)


def has_subgroups(study: StudyRecord) -> bool:
    """Tells whether the scores are broken down by some column of the video sheet."""
    return bool(study.subgroups)


def has_curves(study: StudyRecord) -> bool:
    """Tells whether the first task's samples can be ranked by class."""
    return has_scores(study) and study.first_task.target_kind.has_classes


def has_regions(study: StudyRecord) -> bool:
    """Tells whether some probe is fitted on outlines or boxes."""
    return any(entry.scores and entry.task.target_kind.shape for entry in study.entries)


def shows_regions(study: StudyRecord) -> bool:
    """Tells whether there are outlines or boxes, and frames may be shown."""
    return has_regions(study) and study.config.report.pixels


def has_thresholds(study: StudyRecord) -> bool:
    """Tells whether some probe answers yes or no."""
    fitted = (entry for entry in study.entries if entry.scores and entry.decides)
    return any(entry.task.target_kind.has_thresholds for entry in fitted)


def has_probabilities(study: StudyRecord) -> bool:
    """Tells whether some probe answers with a class."""
    fitted = (entry for entry in study.entries if entry.scores and entry.decides)
    return any(entry.task.target_kind.has_classes and not entry.diagnostic for entry in fitted)


def has_layers(study: StudyRecord) -> bool:
    """Tells whether the blocks of some encoder are probed."""
    return bool(study.by_layer)


def has_labels_over_time(study: StudyRecord) -> bool:
    """Tells whether some task has classes that change during a video."""
    return any(task.is_over_time and task.target_kind.has_classes for task in study.tasks.values())


def has_distances(study: StudyRecord) -> bool:
    """Tells whether some task has anomaly scores."""
    return any(entry.scores and entry.cell.protocol in DISTANCES for entry in study.entries)


def has_distances_over_time(study: StudyRecord) -> bool:
    """Tells whether there are anomaly scores of clips or frames."""
    return has_distances(study) and bool(study.alarm_tasks)


def has_projection(study: StudyRecord) -> bool:
    """Tells whether UMAP is run."""
    return study.projection is not None


def has_several_strides(study: StudyRecord) -> bool:
    """Tells whether some task is scored at more than one stride."""
    by_stride = any(task.cells_have_stride for task in study.tasks.values())
    return by_stride and len(study.strides) > 1


def shows_clips_by_stride(study: StudyRecord) -> bool:
    """Tells whether there are several strides, and frames may be shown."""
    return has_several_strides(study) and study.config.report.pixels


def has_low_shot(study: StudyRecord) -> bool:
    """Tells whether probes are fitted on shares of the training patients."""
    return any(entry.subset.is_shared for entry in study.entries)


def has_matrix(study: StudyRecord) -> bool:
    """Tells whether encoders are scored at every stride."""
    return any(entry.in_matrix for entry in study.entries)


def has_controls(study: StudyRecord) -> bool:
    """Tells whether any diagnostic is run."""
    return any(entry.diagnostic for entry in study.entries)


def has_alarms(study: StudyRecord) -> bool:
    """Tells whether some probe answers yes or no about clips or frames."""
    tasks = {task.name for task in study.alarm_tasks}
    fitted = (entry for entry in study.entries if entry.scores and entry.decides)
    return any(entry.cell.task in tasks for entry in fitted)


def shows_mistakes(study: StudyRecord) -> bool:
    """Tells whether there are alarms, and frames may be shown."""
    return has_alarms(study) and study.config.report.pixels


def shows_pixels(study: StudyRecord) -> bool:
    """Tells whether frames may be shown."""
    return study.config.report.pixels


def pretrains(study: StudyRecord) -> bool:
    """Tells whether the study trains encoders of its own."""
    return bool(study.own_rows)


def has_checkpoints(study: StudyRecord) -> bool:
    """Tells whether encoders are kept and scored along their runs."""
    return bool(study.curves)


def never(study: StudyRecord) -> bool:
    """Returns False, as the condition of a view that the page leaves out."""
    return False


def _view(name: str, form: Form, section: Section, **options: object) -> View:
    """Returns the view whose code is the function `form` in the module `name`."""
    function = f"endostride.report.views.{name}:{form}"
    return View(name, form, function, section, **options)  # type: ignore[arg-type]


VIEWS = (
    _view("table1", "table", SCORES),
    _view("primary", "table", SCORES),
    _view("verdicts", "table", SCORES, applies=has_verdicts),
    _view("ranking", "table", SCORES, applies=has_ranking, needs="ranking"),
    _view("ranking", "figure", SCORES, applies=has_ranking, needs="ranking"),
    _view("external", "table", SCORES, applies=has_other_hospitals),
    _view("comparison", "figure", SCORES),
    _view("outlines", "table", SCORES, applies=has_regions),
    _view("outlines", "figure", SCORES, applies=shows_regions),
    _view("subgroups", "table", SUBGROUPS, applies=has_subgroups, summary="subgroups.csv"),
    _view("subgroups", "figure", SUBGROUPS, applies=has_subgroups),
    _view("curves", "figure", SCORES, applies=has_curves),
    _view("operating_point", "table", SCORES, applies=has_thresholds),
    _view("calibration", "figure", SCORES, applies=has_probabilities),
    _view("layers", "figure", SCORES, applies=has_layers),
    _view("segments", "table", SCORES, applies=has_labels_over_time),
    _view("anomaly", "table", SCORES, applies=has_distances, is_on_page=never),
    _view("anomaly_roc", "figure", SCORES, applies=has_distances),
    _view("anomaly_timeline", "figure", SCORES, applies=has_distances_over_time),
    _view("umap", "figure", SCORES, applies=has_projection, needs="projection"),
    _view("frames", "figure", SCORES, applies=shows_clips_by_stride),
    _view("low_shot", "table", FEWER_LABELS, applies=has_low_shot),
    _view("low_shot", "figure", FEWER_LABELS, applies=has_low_shot),
    _view("matrix", "table", MATRIX, applies=has_matrix),
    _view("matrix", "figure", MATRIX, applies=has_matrix),
    _view("baselines", "table", BASELINES, is_on_page=has_several_strides),
    _view("stride_curves", "figure", BASELINES, applies=has_several_strides),
    _view("controls", "table", DIAGNOSTICS, applies=has_controls),
    _view("clinical", "table", ALARMS, applies=has_alarms, needs="alarms"),
    _view("breakdowns", "page", ALARMS, applies=has_alarms),
    _view("worst_clips", "figure", ALARMS, applies=shows_mistakes, is_on_page=never),
    _view("worst_clips", "page", ALARMS, applies=shows_mistakes),
    _view("data", "table", DATA),
    _view("cohort", "table", DATA, summary="cohort.csv"),
    _view("contact_sheets", "page", DATA, applies=shows_pixels),
    _view("training", "page", PRETRAINING, applies=pretrains),
    _view("training", "figure", PRETRAINING, applies=has_checkpoints),
    _view("loss", "figure", PRETRAINING, applies=pretrains),
)


def general_view(form: Form, name: str, section: Section) -> View:
    """Returns one of VIEWS, for another section of the page."""
    view = next(view for view in VIEWS if (view.form, view.name) == (form, name))
    return replace(view, section=section)
