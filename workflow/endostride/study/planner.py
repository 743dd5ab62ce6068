"""Encoders over arms, strides and seeds, and their baselines, on every task by every probe."""

from collections.abc import Mapping, Sequence
from itertools import chain, product
from typing import Any, NamedTuple

from endostride.config.parts import objective_named, probe_named
from endostride.config.plugins import require_fitting
from endostride.config.schema import Arm, Config
from endostride.errors import StudyError
from endostride.formats.encoder import CARD
from endostride.jobs import paths
from endostride.jobs.identity import digest
from endostride.jobs.records import FinalJob, Panel, ProjectJob, Stride
from endostride.study.builder import PlanBuilder
from endostride.study.cells import EncoderCells, follows_the_paper
from endostride.study.comparisons import (
    baseline_row,
    compared,
    family_of,
    own_row,
    primary_of,
)
from endostride.study.data import DataPlan, DataRequest
from endostride.study.encoders import Setting, clip_encoder, named_encoder
from endostride.study.evaluations import Fitter
from endostride.study.finals import final_job
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.primary import earlier_primaries
from endostride.study.ready_made import ready_made
from endostride.study.record import Entry, Row, StudyRecord
from endostride.study.tasks import metric_code, plan_tasks
from endostride.tasks.task import Task


class _Scored(NamedTuple):
    """An encoder that gets cells."""

    row: Row
    encoder: PlannedEncoder
    arm: Arm
    size: int
    """The side of its arm's stored frames, in pixels."""
    stride: Stride | None
    """That of its pre-training. None for a baseline."""
    fold: str


def plan_study(builder: PlanBuilder) -> tuple[StudyRecord, list[FinalJob]]:
    config, fitter = builder.config, Fitter(builder, "stride", ("val", "test"))
    for options in config.probes.values():
        if ":" in options["kind"]:
            require_fitting(options["kind"], {k: v for k, v in options.items() if k != "kind"})
    sizes = [_stored_size(builder, arm) for arm in config.arms]
    folds = builder.folds
    by_size = {each: plan_tasks(builder, *each) for each in dict.fromkeys(product(sizes, folds))}
    own: list[_Scored] = []
    baselines: dict[tuple[Row, str], list[_Scored]] = {}
    for (arm, size), fold in product(zip(config.arms, sizes, strict=True), folds):
        data = by_size[size, fold][1]
        for stride, seed in product(config.training_strides if arm.objective else (), config.seeds):
            encoder = clip_encoder(builder, arm, data, stride, seed)
            own.append(_Scored(own_row(arm, stride), encoder, arm, size, stride, fold))
        for label in config.baselines:
            if ((row := baseline_row(config, label, arm)), fold) not in baselines:
                baselines[row, fold] = [
                    _Scored(row, encoder, arm, size, None, fold)
                    for encoder in _baseline(builder, label, arm, data)
                ]
    scored = [*own, *chain.from_iterable(baselines.values())]
    tasks = {key: found for key, (found, _) in by_size.items()}
    if len(config.strides) > 1 and any(each.encoder.takes_video for each in scored):
        tasks = {key: _with_frames_at_each_stride(found) for key, found in tasks.items()}
    planned = [
        EncoderCells(builder, fitter, row, encoder, arm, tasks[size, fold], stride, fold)
        for row, encoder, arm, size, stride, fold in scored
    ]
    entries = [entry for each in planned for entry in each.entries]
    shown = {name: task for name, (task, _) in tasks[sizes[0], folds[0]].items()}
    comparisons = tuple(compared(config, entries))
    primary = primary_of(builder, next(iter(shown.values())), comparisons)
    facts: dict[str, Any] = {
        "tasks": shown,
        "entries": tuple(entries),
        "by_layer": tuple(entry for each in planned for entry in each.by_layer),
        "primary": primary,
        "earlier_primaries": earlier_primaries(config, "stride", shown, primary),
        "projection": _projection(builder, planned).output,
        "warnings": builder.warnings,
        "without_patients": builder.without_patients,
    }
    unreported = {"studies", "compute", "device", "datasets", "encoders", "msn", "different_people"}
    study = StudyRecord(
        rule="stride",
        name=digest(
            "study",
            config=config.model_dump(mode="json", exclude=unreported),
            code=metric_code(builder, list(shown.values())),
            **facts,
        ),
        config=config,
        comparisons=comparisons,
        family=tuple(family_of(config, entries, comparisons, primary)),
        follows_the_paper=follows_the_paper(config, shown.values()),
        folds=tuple(filter(None, folds)),
        titles={
            a.objective: objective_named(a.objective).title for a in config.arms if a.objective
        },
        probes={name: _probe_title(config, name) for name in config.probes},
        caveats=builder.caveats,
        splits_by_settings=builder.splits_by_settings,
        **facts,
    )
    return study, _finals(study)


def _with_frames_at_each_stride(
    tasks: Mapping[str, tuple[Task, DataPlan]],
) -> dict[str, tuple[Task, DataPlan]]:
    return {
        name: (task.model_copy(update={"at_each_stride": task.level == "frame"}), data)
        for name, (task, data) in tasks.items()
    }


def _probe_title(config: Config, name: str) -> str:
    kind, shown = config.probes[name]["kind"], config.report.shown(name)
    return probe_named(kind).title if shown == name and name.lower() == kind.lower() else shown


def _stored_size(builder: PlanBuilder, arm: Arm) -> int:
    config = builder.config
    if config.frames.size or arm.objective:
        return config.frames.size or arm.clip.size
    sizes: list[int | None] = []
    for label in config.baselines:
        options = config.encoders[label]
        if options.kind == "untrained":
            sizes.append(arm.clip.size)
            continue
        try:
            encoder = ready_made(builder, label, config.seeds[0])
        except StudyError:
            continue  # Reported with its row.
        sizes.append(getattr(options, "size", None) or encoder.size)
    return max(filter(None, sizes), default=arm.clip.size)


def _baseline(builder: PlanBuilder, label: str, arm: Arm, data: DataPlan) -> list[PlannedEncoder]:
    """One for each seed, if it has seeds."""
    config, phases, extra = builder.config, builder.config.msn.phases, None
    if phases and phases.unlabelled:
        extra = DataRequest(
            phases.unlabelled, config.frames.size or config.msn.size, all_train=True
        )
    setting = Setting(data, arm, phases.every if phases else "1s", extra)
    try:
        found = [named_encoder(builder, label, seed, setting) for seed in config.seeds]
    except StudyError as error:
        builder.problems.append(str(error))
        return []
    return list({each.name: each for each in found}.values())


def _projection(builder: PlanBuilder, planned: Sequence[EncoderCells]) -> ProjectJob:
    """The first seed of each row that the study is about. One job, as UMAP is slow to start."""
    config = builder.config
    shown = [
        each
        for each in planned
        if each.is_subject and each.encoder.seed in (None, config.seeds[0]) and each.panels
        if each.fold == builder.folds[0]
    ]
    panels: list[Panel] = [panel for each in shown for panel in each.panels]
    cards = [each.encoder.card for each in shown]
    facts = [(p.name, p.task.index.stem, p.task.name, p.sampling, p.features) for p in panels]
    of_all_folds = True if config.split.folds else None
    identity = digest("projection", panels=facts, umap=config.umap, of_all_folds=of_all_folds)
    job = ProjectJob(
        rule="project_umap",
        name=f"umap-{identity}",
        inputs={
            "index": list(dict.fromkeys(panel.task.index for panel in panels)),
            "encoders": cards,
            "embeddings": [each.projected.output for each in shown],
        },
        made_from=[path for each in shown for path in each.encoder.user_fields["made_from"]],
        panels=tuple(panels),
        max_clips=config.umap.max_clips,
    )
    builder.jobs.append(job)
    return job


def _finals(study: StudyRecord) -> list[FinalJob]:
    assert study.projection
    entries: Sequence[Entry] = (*study.entries, *study.by_layer)
    summaries = [paths.METRICS, paths.INTERVALS, paths.DIFFERENCES, paths.TRIALS, paths.VIDEOS]
    clinical = [paths.BREAKDOWN, paths.POLYPS, *paths.table_files("clinical")]
    tables = [*paths.table_files(*paths.TABLES), paths.MACROS, *paths.prose(paths.RESULTS)]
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
