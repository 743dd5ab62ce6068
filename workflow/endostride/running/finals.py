"""Plans the jobs that write a study's tables, figures and pages. Their files keep fixed names.

Such a job is called final. A view is one table or figure, and it applies if it makes sense for the
study. A presentation is a study's set of views, with the Snakemake rules that write them. Its
summaries are the CSV files that the views read. A stage is a module that a job runs, and an index
is the file that lists a data set's videos.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from endostride.formats.encoder import CARD
from endostride.jobs import paths
from endostride.jobs.records import FinalJob, Job
from endostride.report.presentation import Presentation, View
from endostride.study.record import StudyRecord

_ALARM_FILES = (paths.BREAKDOWN, paths.POLYPS)


def made_views(study: StudyRecord, presentation: Presentation) -> list[View]:
    """Returns the tables and figures that a run makes without being asked for them by name.

    A study that `studies` does not list is planned only once one of its files is asked for. That
    is too late to tell Snakemake which views apply, and so it gets them all.
    """
    views = presentation.views_with_files
    if study.rule not in study.config.studies:
        return views
    return [view for view in views if view.applies(study)]


def final_jobs(study: StudyRecord, presentation: Presentation) -> list[FinalJob]:
    """Returns a job for each of the presentation's rules."""
    rules = presentation.rules
    views = made_views(study, presentation)
    files = presentation.files_by_rule(views)
    summaries = presentation.summaries
    scores = [entry.scores for entry in (*study.entries, *study.by_layer) if entry.scores]
    scores += [point.entry.scores for point in study.curves if point.entry.scores]
    tables = [view for view in views if view.form == "table"]
    figures = [view for view in views if view.form == "figure"]

    steps = [_job(rules.scores, study, ["aggregate"], scores=scores)]
    if rules.contact_sheets:
        steps.insert(0, _job(rules.contact_sheets, study, ["write_contact_sheets"]))
    steps.insert(0, _job(rules.unusable, study, ["write_unusable"]))
    if rules.alarms:
        of_alarms = [view for view in tables if view.needs == "alarms"]
        stages = ["score_clinical", "write_tables"]
        steps.append(_job(rules.alarms, study, stages, of_alarms, summaries=summaries))
    plain = [view for view in tables if view.needs != "alarms"]
    stages = ["write_tables", "write_prose"]
    inputs = _inputs_of(study, presentation, plain)
    steps.append(_job(rules.tables, study, stages, plain, **inputs))
    inputs = _inputs_of(study, presentation, figures)
    steps.append(_job(rules.figures, study, ["draw_figures"], figures, **inputs))
    if rules.page:
        shown = presentation.files_by_rule([view for view in views if view.applies(study)])
        parts = [*shown[rules.tables], *shown[rules.figures]]
        steps.append(_job(rules.page, study, ["write_report"], parts=parts))

    jobs: dict[str, FinalJob] = {}
    for step in steps:
        job = _joined(jobs[step.rule], step) if step.rule in jobs else step
        jobs[step.rule] = _writing(job, files[step.rule])
    return list(jobs.values())


def jobs_on_request(study: StudyRecord, presentation: Presentation) -> list[FinalJob]:
    """Returns a job for each view that does not apply. It runs only if its file is asked for."""
    made = made_views(study, presentation)
    jobs = []
    for view in presentation.views_with_files:
        if view in made:
            continue
        rule = presentation.rules.named_table
        stage = "write_tables"
        if view.form == "figure":
            rule = presentation.rules.named_figure
            stage = "draw_figures"
        job = _job(rule, study, [stage], [view], **_inputs_of(study, presentation, [view]))
        jobs.append(
            _writing(job.model_copy(update={"name": view.name}), presentation.files_of(view))
        )
    return jobs


def report_job(studies: Sequence[StudyRecord], finals: Iterable[Job]) -> FinalJob:
    """Returns the job of results/report.html, which shows all these studies."""
    parts = tuple(path for job in finals for path in job.outputs)
    indices = tuple(path for study in studies for path in study.indices)
    return FinalJob(
        rule="write_report",
        name=paths.CURRENT,
        files=(paths.REPORT,),
        studies={study.rule: study.file for study in studies},
        steps=("write_report",),
        inputs={"parts": parts, "index": indices},
        made_from=parts,
    )


def _inputs_of(
    study: StudyRecord, presentation: Presentation, views: Sequence[View]
) -> dict[str, Sequence[Path]]:
    """Returns the files that these views read, by the name that the rules give them."""
    needs = {view.needs for view in views}
    summaries = presentation.summaries
    if "alarms" in needs:
        summaries = [*summaries, *_ALARM_FILES]
    if presentation.ranks(study):
        summaries = [*summaries, presentation.ranking]
    inputs: dict[str, Sequence[Path]] = {"summaries": summaries}
    if any(view.form == "figure" for view in views):  # Some draw the history of training.
        folders = (folder for row in study.own_encoders().values() for folder in row)
        inputs["encoders"] = [folder / CARD for folder in folders]
    if "projection" in needs and study.projection:
        inputs["projection"] = [study.projection]
    return inputs


def _job(
    rule: str,
    study: StudyRecord,
    stages: Sequence[str],
    views: Sequence[View] = (),
    **inputs: Iterable[Path],
) -> FinalJob:
    """Returns a job that is still to be told its files."""
    named = {name: tuple(dict.fromkeys(given)) for name, given in inputs.items()}
    return FinalJob(
        rule=rule,
        name=paths.CURRENT,
        files=(),
        studies={study.rule: study.file},
        steps=tuple(stages),
        tables=tuple(view.name for view in views if view.form == "table"),
        figures=tuple(view.name for view in views if view.form == "figure"),
        inputs=named | {"index": tuple(study.indices)},
    )


def _joined(first: FinalJob, second: FinalJob) -> FinalJob:
    """Returns one job that does the work of both, for a rule that has several parts."""
    changes = {
        "steps": first.steps + second.steps,
        "tables": first.tables + second.tables,
        "figures": first.figures + second.figures,
        "inputs": first.inputs | second.inputs,
    }
    return first.model_copy(update=changes)


def _writing(job: FinalJob, files: Sequence[Path]) -> FinalJob:
    """Returns the job with these outputs. It is made from all its other inputs, but the index."""
    inputs = {
        name: tuple(path for path in given if path not in files)
        for name, given in job.inputs.items()
    }
    made_from = tuple(path for name, given in inputs.items() if name != "index" for path in given)
    return FinalJob(**dict(job) | {"files": files, "inputs": inputs, "made_from": made_from})
