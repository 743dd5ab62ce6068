"""Turns the `Design` of a study into jobs, and into the record that its tables read.

A design lists the study's encoders, tasks and probes, and what is compared with what. For each
encoder, and in each fold of the cross-validation, this plans the data, then the encoder, then its
cells. A cell is one encoder on one task by one probe, and an `Entry` is one fit of it. A row is an
encoder's place in the tables. Own encoders are the pre-trained ones that the study is about.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from endostride.config.parts import is_plugin, objective_named
from endostride.config.plugins import require_fitting
from endostride.errors import StudyError
from endostride.jobs.identity import digest
from endostride.study.builder import PlanBuilder
from endostride.study.cells import EncoderCells
from endostride.study.checkpoints import CurvePlanner
from endostride.study.comparisons import comparisons_of, family_of, primary_of
from endostride.study.controls import add_controls
from endostride.study.design import Design, EncoderSpec, Pretraining, Untrained
from endostride.study.encoders import plan_encoder
from endostride.study.fitting import Fitter
from endostride.study.grid import require_bounded_grid
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.primary import earlier_primaries, require_usable_margin
from endostride.study.projection import plan_projection
from endostride.study.ready_made import size_of
from endostride.study.record import CurvePoint, Entry, StudyRecord
from endostride.study.start_rows import with_scorable_starts
from endostride.study.subgroups import only_pretrained, plan_subgroups
from endostride.study.tasks import TaskPlans, metric_code
from endostride.tasks.task import Task


def plan_study(builder: PlanBuilder, design: Design) -> StudyRecord:
    """Adds the design's jobs to `builder`, and returns the study's record."""
    builder.settle_folds(design.may_default_to_folds)
    folds = builder.shared_folds(task.dataset for task in design.tasks)
    require_bounded_grid(design, len(folds))
    _check_plugin_probes(design)
    design = with_scorable_starts(builder, design)

    tasks = TaskPlans(builder, design)
    fitter = Fitter(builder, design.name)
    sizes = _frame_sizes(builder, design)
    # Even a study of which no encoder can run has data, and says what is wrong with them.
    first_tasks = [tasks.of(sizes[0], fold) for fold in folds]

    encoders: list[tuple[EncoderSpec, int, str, PlannedEncoder | None]] = []
    for spec, size in zip(design.encoders, sizes, strict=True):
        # The folds' val splits overlap, so their scores could not be joined.
        scored_folds = folds if spec.scored_on == "test" else folds[:1]
        for fold in scored_folds:
            for encoder in _encoders_of(builder, spec, tasks, size, fold):
                if encoder and spec.row in design.starts.values():
                    # Every seed goes on from this very network, so no other could stand for it.
                    encoder = replace(encoder, has_one_seed=False)
                encoders.append((spec, size, fold, encoder))

    takes_video = any(encoder and encoder.takes_video for *_, encoder in encoders)
    if takes_video and len(design.clips.strides) > 1:
        tasks.score_frames_at_each_stride()

    planned = []
    for spec, size, fold, encoder in encoders:
        cells = EncoderCells(builder, fitter, design, spec, encoder, size, fold)
        for name in dict.fromkeys(fit.task for fit in spec.fits):
            scoring = cells.add_task(tasks.of(size, fold)[name])
            if scoring and cells.is_diagnosed and name == design.tasks[0].name:
                add_controls(cells, scoring, design)
        planned.append(cells)

    curves: tuple[CurvePoint, ...] = ()
    if design.checkpoints:
        curves = tuple(CurvePlanner(builder, fitter, design, tasks, folds[0]).points(planned))

    shown = {name: tasks.of(sizes[0], folds[0])[name].task for name in first_tasks[0]}
    return _record(builder, design, shown, planned, curves, folds)


def _check_plugin_probes(design: Design) -> None:
    for probe in design.probes.values():
        if is_plugin(probe.kind):
            arguments = {key: value for key, value in probe.options.items() if key != "kind"}
            require_fitting(probe.kind, arguments)


def _frame_sizes(builder: PlanBuilder, design: Design) -> list[int]:
    """Returns the side of the stored frames for each encoder, in pixels.

    Where the design leaves it open, that is the size of the start that it names. Without one,
    encoders with the same clips get the largest size that any of them takes.
    """
    largest: dict[object, int] = {}
    for spec in design.encoders:
        if spec.frame_size or spec.frames_of:
            continue
        size = _input_size(builder, spec)
        if size:
            largest[spec.clip] = max(size, largest.get(spec.clip, 0))
    sizes = []
    for spec in design.encoders:
        size = spec.frame_size
        if not size:
            size = _input_size(builder, spec) if spec.frames_of else largest.get(spec.clip)
        if not size:
            assert spec.clip
            size = spec.clip.size
        sizes.append(builder.config.frames.size_for(size))
    return sizes


def _input_size(builder: PlanBuilder, spec: EncoderSpec) -> int | None:
    """Returns the side in pixels that the encoder takes, or its `frames_of`, if that is known."""
    if isinstance(spec.source, Untrained):
        return spec.clip.size if spec.clip else None
    try:
        return size_of(builder, spec.frames_of or spec.source.label, spec.seeds[0])
    except StudyError:
        return None  # It is reported when its row is planned.


def _encoders_of(
    builder: PlanBuilder, spec: EncoderSpec, tasks: TaskPlans, size: int, fold: str
) -> Sequence[PlannedEncoder | None]:
    """Returns an encoder for each seed, or a single one if it has no seed.

    It is [None] for an encoder that is not run, and empty after a problem.
    """
    if spec.not_run:
        return [None]
    try:
        found = [plan_encoder(builder, spec.source, seed, tasks, size, fold) for seed in spec.seeds]
    except StudyError as error:
        builder.problems.append(str(error))
        return []
    return list({encoder.name: encoder for encoder in found}.values())


def _distinct(planned: Sequence[EncoderCells]) -> Iterator[Entry]:
    """Yields each entry once. A fit that no seed changes is one result, however often planned."""
    seen = set()
    for cells in planned:
        for entry in cells.entries:
            key = (entry.cell, entry.scores, entry.part, entry.fold)
            if not entry.scores or key not in seen:
                yield entry
            seen.add(key)


def _record(
    builder: PlanBuilder,
    design: Design,
    tasks: dict[str, Task],
    planned: Sequence[EncoderCells],
    curves: tuple[CurvePoint, ...],
    folds: Sequence[str],
) -> StudyRecord:
    """Returns the record of the planned study. This also plans its UMAP job."""
    config = builder.config
    entries = tuple(_distinct(planned))
    comparisons = tuple(comparisons_of(design, entries, config.compared_strides))
    primary = primary_of(builder, design, tasks[design.tasks[0].name], comparisons)
    require_usable_margin(config, tasks, primary)
    own = [spec for spec in design.encoders if spec.is_own]
    facts: dict[str, Any] = {
        "presentation": design.presentation,
        "tasks": tasks,
        "entries": entries,
        "by_layer": tuple(entry for cells in planned for entry in cells.by_layer),
        "curves": curves,
        "primary": primary,
        "earlier_primaries": earlier_primaries(design.primary_key, config, tasks, primary),
        "projection": plan_projection(builder, planned, design.seeds[0], folds[0]),
        "subgroups": plan_subgroups(builder, design),
        "only_pretrained": only_pretrained(builder, design),
        "warnings": builder.warnings,
        "without_patients": builder.without_patients,
    }
    name = digest(
        "study",
        config=config.model_dump(mode="json", include=set(design.sections)),
        code=metric_code(builder, list(tasks.values())),
        **facts,
    )
    return StudyRecord(
        rule=design.name,
        name=name,
        config=config,
        sections=design.sections,
        probes={name: probe.title for name, probe in design.probes.items()},
        probe_options={name: dict(probe.options) for name, probe in design.probes.items()},
        own_rows=tuple(dict.fromkeys(spec.row for spec in own)),
        starts=tuple(design.starts.items()),
        titles={
            spec.row.encoder: objective_named(spec.source.objective).title
            for spec in own
            if isinstance(spec.source, Pretraining) and spec.row.encoder == spec.source.objective
        },
        strides=tuple(map(str, design.clips.strides)),
        seeds=design.seeds,
        folds=tuple(filter(None, folds)),
        comparisons=comparisons,
        family=tuple(family_of(design, entries, primary, config.compared_strides)),
        primary_key=design.primary_key,
        caveats=builder.caveats,
        splits_by_settings=builder.splits_by_settings,
        **facts,
    )
