"""Encoders over arms, strides and seeds, and their baselines, on every task by every probe."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from endostride.config.parts import objective_named, probe_named
from endostride.config.plugins import require_fitting
from endostride.config.schema import Arm, Config
from endostride.errors import StudyError, suggest
from endostride.formats.encoder import CARD
from endostride.metrics import metric_named
from endostride.plan import paths
from endostride.plan.data import DataRequest
from endostride.plan.encoders import Setting, clip_encoder, named_encoder, ready_made
from endostride.plan.evaluations import Fitter
from endostride.plan.finals import final_job
from endostride.plan.identity import digest
from endostride.plan.jobs import FinalJob, Panel, ProjectJob
from endostride.plan.planning import Planning
from endostride.plan.study import Cell, Comparison, Entry, Row, Study, paired
from endostride.plan.tasks import metric_code, plan_tasks
from endostride.studies.stride.cells import EncoderCells, matrix_protocol
from endostride.tasks.task import Task

_SHAPING_THE_UNTRAINED = ("pretrain.model", "pretrain.tubelet")


def plan_study(planning: Planning) -> tuple[Study, list[FinalJob]]:
    config, fitter = planning.config, Fitter(planning, "stride", ("val", "test"))
    for options in config.probes.values():
        if ":" in options["kind"]:
            require_fitting(options["kind"], {k: v for k, v in options.items() if k != "kind"})
    sizes = [_stored_size(planning, arm) for arm in config.arms]
    by_size = {size: plan_tasks(planning, size) for size in dict.fromkeys(sizes)}
    planned: list[EncoderCells] = []
    baselines: dict[Row, list[EncoderCells]] = {}
    for arm, size in zip(config.arms, sizes, strict=True):
        tasks, data = by_size[size]
        for stride, seed in product(config.strides if arm.objective else (), config.seeds):
            encoder, row = clip_encoder(planning, arm, data, stride, seed), _own_row(arm, stride)
            planned.append(EncoderCells(planning, fitter, row, encoder, arm, tasks, stride))
        phases = config.msn.phases
        extra = None
        if phases and phases.unlabelled:
            size = config.frames.size or config.msn.size
            extra = DataRequest(phases.unlabelled, size, all_train=True)
        setting = Setting(data, arm, phases.every if phases else "1s", extra)
        for label in config.baselines:
            if (row := _baseline_row(config, label, arm)) in baselines:
                continue
            try:
                found = [named_encoder(planning, label, seed, setting) for seed in config.seeds]
            except StudyError as error:
                planning.problems.append(str(error))
                found = []
            baselines[row] = [
                EncoderCells(planning, fitter, row, encoder, arm, tasks, None)
                for encoder in {each.name: each for each in found}.values()
            ]
    planned += [each for row in baselines.values() for each in row]
    entries = [entry for each in planned for entry in each.entries]
    shown = {name: task for name, (task, _) in by_size[sizes[0]][0].items()}
    comparisons = tuple(paired(entries, dict.fromkeys(_pairs(config))))
    described: dict[str, Any] = {
        "tasks": shown,
        "entries": tuple(entries),
        "primary": _primary(planning, next(iter(shown.values())), comparisons),
        "projection": _projection(planning, planned).output,
        "warnings": planning.warnings,
    }
    unreported = {"studies", "compute", "device", "datasets", "encoders", "msn"}
    study = Study(
        rule="stride",
        name=digest(
            "study",
            config=config.model_dump(mode="json", exclude=unreported),
            code=metric_code(planning, list(shown.values())),
            **described,
        ),
        config=config,
        comparisons=comparisons,
        titles={
            a.objective: objective_named(a.objective).title for a in config.arms if a.objective
        },
        probes={name: _probe_title(name, each["kind"]) for name, each in config.probes.items()},
        caveats=planning.caveats,
        splits_by_settings=planning.splits_by_settings,
        **described,
    )
    return study, _finals(study)


def _probe_title(name: str, kind: str) -> str:
    return probe_named(kind).title if name.lower() == kind.lower() else name


def _stored_size(planning: Planning, arm: Arm) -> int:
    config = planning.config
    if config.frames.size or arm.objective:
        return config.frames.size or arm.clip.size
    sizes = []
    for label in config.baselines:
        try:
            is_ours = config.encoders[label].kind == "untrained"
            sizes.append(arm.clip.size if is_ours else ready_made(planning, label).size)
        except StudyError:
            continue  # Reported with its row.
    return max(filter(None, sizes), default=arm.clip.size)


def _own_row(arm: Arm, stride: int | str) -> Row:
    assert arm.objective
    return Row(arm.objective, str(stride), arm.label)


def _baseline_row(config: Config, label: str, arm: Arm) -> Row:
    """A baseline has a row for each arm that changes what it is, or what it sees."""
    shaping = _SHAPING_THE_UNTRAINED if config.encoders[label].kind == "untrained" else ()
    kept = {k: v for k, v in arm.coordinates.items() if k.startswith("clip.") or k in shaping}
    return Row(label, arm=arm.model_copy(update={"coordinates": kept}).label)


def _pairs(config: Config) -> Iterator[tuple[Row, Row]]:
    first, reference = config.arms[0], config.compared_strides[0]
    for arm in config.arms:
        baselines = [_baseline_row(config, label, arm) for label in config.baselines]
        for stride in config.strides if arm.objective else ():
            row = _own_row(arm, stride)
            others = [_own_row(arm, reference), _own_row(first, stride), *baselines]
            yield from ((row, other) for other in others if other != row)
        for row in () if arm.objective else baselines:
            others = [baselines[0], _baseline_row(config, row.encoder, first)]
            yield from ((row, other) for other in others if other != row)


def _primary_rows(config: Config) -> tuple[Row, Row] | None:
    (first, *arms), (reference, other) = config.arms, config.compared_strides
    baselines = [_baseline_row(config, label, first) for label in config.baselines]
    if not first.objective:
        rows = [*baselines, *(_baseline_row(config, config.baselines[0], arm) for arm in arms)]
        return (rows[1], rows[0]) if rows[1:] else None
    if reference != other:
        return _own_row(first, other), _own_row(first, reference)
    if arms:
        return _own_row(arms[0], reference), _own_row(first, reference)
    return (_own_row(first, reference), baselines[0]) if baselines else None


def _primary(
    planning: Planning, task: Task, comparisons: Sequence[Comparison]
) -> tuple[Comparison, str] | None:
    config = planning.config
    name, options = next(iter(config.probes.items()))
    probe, asked = probe_named(options["kind"]), config.statistics.primary.metric
    metrics = {each: metric_named(each, task.kind) for each in task.metrics}
    possible = [
        each
        for each, metric in metrics.items()
        if metric and metric.has_interval and (probe.decides or not metric.needs_decisions)
    ]
    usual = task.metric if task.kind != "binary" or config.tasks[task.name].metric else "auroc"
    metric = next((each for each in possible if each.lower() == (asked or usual).lower()), None)
    if asked and not metric and not planning.problems:
        raise StudyError(
            f"statistics.primary.metric: the first task and probe give no interval of '{asked}'. "
            + suggest(asked, possible)
        )
    if not (rows := _primary_rows(config)) or not possible:
        return None
    at = str(config.primary_eval_stride)
    cells = [Cell(rows[0], each, task.name, name) for each in (rows[0].stride, at, "")]
    if len(config.strides) > 1:
        cells.insert(0, Cell(rows[0], at, task.name, matrix_protocol(name)))
    candidates = {each.cell: each for each in comparisons if each.against.row == rows[1]}
    found = next((candidates[cell] for cell in cells if cell in candidates), None)
    return found and (found, metric or "auroc")


def _projection(planning: Planning, planned: Sequence[EncoderCells]) -> ProjectJob:
    """The first seed of each row that the study is about. One job, as UMAP is slow to start."""
    config = planning.config
    shown = [
        each
        for each in planned
        if each.is_subject and each.encoder.seed in (None, config.seeds[0]) and each.panels
    ]
    panels: list[Panel] = [panel for each in shown for panel in each.panels]
    cards = [each.encoder.card for each in shown]
    described = [(p.name, p.task.index.stem, p.task.name, p.sampling, p.features) for p in panels]
    job = ProjectJob(
        rule="project_umap",
        name=f"umap-{digest('projection', panels=described, umap=config.umap)}",
        inputs={
            "index": list(dict.fromkeys(panel.task.index for panel in panels)),
            "encoders": cards,
            "embeddings": [each.projected.output for each in shown],
        },
        made_from=[path for each in shown for path in each.encoder.user_fields["made_from"]],
        panels=tuple(panels),
        max_clips=config.umap.max_clips,
    )
    planning.jobs.append(job)
    return job


def _finals(study: Study) -> list[FinalJob]:
    assert study.projection
    entries: Sequence[Entry] = study.entries
    summaries = [paths.METRICS, paths.INTERVALS, paths.DIFFERENCES, paths.TRIALS, paths.VIDEOS]
    clinical = [paths.BREAKDOWN, paths.POLYPS, *paths.table_files("clinical")]
    tables = [*paths.table_files(*paths.TABLES), paths.MACROS]
    return [
        final_job("write_contact_sheets", [study], [paths.CONTACT_SHEETS]),
        final_job("aggregate", [study], summaries, scores=[e.scores for e in entries if e.scores]),
        final_job("score_clinical", [study], clinical, summaries=summaries),
        final_job("write_tables", [study], tables, summaries=summaries),
        final_job(
            "draw_figures",
            [study],
            [paths.figure(name, suffix) for name in paths.FIGURES for suffix in (".pdf", ".png")],
            summaries=summaries,
            projection=[study.projection],
            encoders=[e.encoder / CARD for e in entries if e.encoder and e.cell.row.stride],
        ),
    ]
