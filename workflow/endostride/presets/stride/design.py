"""Builds the design of the main study: what it trains, scores and compares.

Every encoder is scored on every task by every probe. An arm is one combination of the values under
`sweep`, and a stride is the distance between a clip's frames.

A row is one encoder over all its seeds, and an `Address` names it. The study pre-trains its own
encoders, and compares them with baselines. An encoder's source says where its weights come from. A
class that ends in `Spec` describes something to the planner, which makes jobs of it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from endostride.config.load import default_settings
from endostride.config.parts import dataset_named, kind_named
from endostride.config.schema import Arm, Config, TaskSettings
from endostride.presets.encoders import (
    Surroundings,
    clip_architecture,
    corpus_named,
    named_source,
    untrained_on_clips,
    untrained_on_images,
)
from endostride.presets.settings import probe_specs, shared_subsets
from endostride.presets.stride import comparisons
from endostride.presets.stride.rows import baseline_row, baselines_of, own_rows
from endostride.study.address import Address
from endostride.study.design import (
    Clips,
    ClipScoring,
    Controls,
    Corpus,
    Design,
    EncoderSource,
    EncoderSpec,
    FitSpec,
    Frames,
    Images,
    Pretraining,
    ProbeSpec,
    ReadyMade,
    TaskSpec,
    Untrained,
)
from endostride.study.stores import POLYP

AS_THE_PAPER = "stride paper"
"""The name of the presentation whose Table 1 can stand beside the published one."""
_PAPERS_TASKS = {"polyp": "f1", "brightness": "accuracy"}
"""The paper's tasks, each with its metric."""
_PAPERS_PROBES = ("linear", "euclidean", "mahalanobis")
_UNREPORTED = {"studies", "compute", "device", "datasets", "encoders", "different_people", "arms"}
"""The sections of the settings that change no table, or only by way of the stored names."""


def design(config: Config) -> Design:
    """Returns the main study that these settings ask for."""
    follows_the_paper = _follows_the_paper(config)
    tasks = tuple(_task(config, name) for name in config.tasks)
    probes = probe_specs(config, at_half=["linear"] if follows_the_paper else [])
    fits = tuple(FitSpec(task.name, probe) for task in tasks for probe in probes)
    unreported = set(_UNREPORTED)
    if all(config.encoders[label].kind != "msn" for label in config.baselines):
        unreported.add("msn")
    return Design(
        name="stride",
        presentation=AS_THE_PAPER if follows_the_paper else "",
        tasks=tasks,
        probes=probes,
        encoders=(*_own_encoders(config, fits), *_baselines(config, fits)),
        seeds=config.seeds,
        pairings=tuple(comparisons.pairings(config)),
        primary=tuple(comparisons.primary_candidates(config)),
        primary_key=config.dataset,
        primary_metric=config.statistics.primary.metric,
        sections=tuple(name for name in Config.model_fields if name not in unreported),
        starts=comparisons.starts(config),
        checkpoints=config.evaluate.checkpoints,
        clips=_clip_scoring(config),
        more_metrics=config.evaluate.metrics,
        external=config.evaluate.external,
        all_layers=config.evaluate.layers == "all",
        controls=Controls(config.controls, _linear_probe(config, probes)),
        projects=True,
        may_default_to_folds=True,
    )


def _follows_the_paper(config: Config) -> bool:
    """Tells whether the study has the paper's objective, tasks and probes, and varies no more."""
    if list(config.tasks) != list(_PAPERS_TASKS) or config.evaluate.probes != _PAPERS_PROBES:
        return False
    for name, task in config.tasks.items():
        may_be_yes_or_no = task.kind in (None, "binary") and len(task.columns) <= 1
        if not may_be_yes_or_no or task.level != "clip" or task.dataset:
            return False
        if task.metric not in (None, _PAPERS_TASKS[name]):
            return False
    arms = [(arm.objective, arm.label) for arm in config.arms]
    return arms == [("videomae", "")] and config.strides == config.training_strides


def _task(config: Config, name: str) -> TaskSpec:
    """Returns one of `config.tasks`, with the distance between its samples."""
    settings = config.tasks[name]
    dataset = config.dataset_of(name)
    every = config.evaluate.hop
    if settings.level == "box":
        every = 1  # Only the chosen boxes are stored.
    elif dataset_named(config.datasets[dataset].kind).has_stills:
        every = 1
    elif settings.kind and kind_named(settings.kind).shape:
        every = settings.every or 1  # Often only a few frames are outlined, and each counts.
    elif settings.level == "frame":
        every = settings.every or every
    # With the default tasks, a study runs on data that have no polyp labels, and says so.
    if list(config.tasks) == list(_PAPERS_TASKS) and name == "polyp" and settings == TaskSettings():
        return TaskSpec(name, dataset, TaskSettings(kind="binary"), every, labels=POLYP)
    return TaskSpec(name, dataset, settings, every)


def _linear_probe(config: Config, probes: Mapping[str, ProbeSpec]) -> ProbeSpec:
    """Returns the probe that the controls fit, even if the study's own tables have none."""
    usual = ProbeSpec("linear", {"kind": "linear", **config.evaluate.probe.model_dump()})
    return probes.get("linear", usual)


def _clip_scoring(config: Config) -> ClipScoring:
    """Returns which clips are scored, and how a clip gets its label from its frames."""
    settings = config.evaluate
    return ClipScoring(
        strides=config.strides,
        lengths=tuple(sorted({arm.clip.frames for arm in config.arms})),
        label_rule=settings.label_rule,
        matrix_label_rule=settings.matrix_label_rule if settings.matrix else None,
        label_fraction=settings.label_fraction,
        guard_seconds=settings.guard_seconds,
    )


def _own_encoders(config: Config, fits: tuple[FitSpec, ...]) -> Iterator[EncoderSpec]:
    """Yields an encoder for each arm and stride. An objective on images has one for all strides."""
    for arm in config.arms:
        rows = own_rows(config, arm)
        untrained = _untrained("untrained", arm) if rows and not arm.pretrain["start"] else None
        for row, stride in rows.items():
            assert arm.objective
            corpus = corpus_named(arm.pretrain.get("corpus", "train"), _surroundings(config, arm))
            corpus = replace(corpus, datasets=arm.datasets, skip=arm.skip)
            takes: Clips | Images = Images(arm.clip.size, arm.every, has_size_of_start=True)
            if stride:
                shape = clip_architecture(arm.objective, arm.pretrain, arm.clip)
                takes = Clips(arm.clip, stride, shape)
            source = Pretraining(arm.objective, arm.objective, arm.pretrain, takes, corpus)
            strides = (stride,) if stride and row.own_stride else config.strides
            spec = _spec(config, arm, row, source, fits, strides, _start_of_images(arm))
            yield replace(spec, is_own=True, untrained=untrained)


def _start_of_images(arm: Arm) -> str:
    """Returns the start of an objective on images, which trains at its size; or else ""."""
    if not arm.takes_images:
        return ""
    return arm.pretrain["start"] or ""


def _baselines(config: Config, fits: tuple[FitSpec, ...]) -> Iterator[EncoderSpec]:
    """Yields each baseline once for each of its rows."""
    seen: set[Address] = set()
    starts_of_images = set(map(_start_of_images, config.arms))
    for arm in config.arms:
        for label in baselines_of(config, arm):
            row = baseline_row(config, label, arm)
            if row in seen:
                continue
            seen.add(row)
            source = _baseline_source(config, label, arm)
            frames_of = ""
            if isinstance(source, ReadyMade):  # It gets the frames that the own encoder gets.
                frames_of = label if label in starts_of_images else _start_of_images(arm)
            spec = _spec(config, arm, row, source, fits, config.strides, frames_of)
            yield replace(spec, is_implied=label not in config.baselines)


def _spec(
    config: Config,
    arm: Arm,
    row: Address,
    source: EncoderSource,
    fits: tuple[FitSpec, ...],
    eval_strides: tuple[int | str, ...],
    frames_of: str,
) -> EncoderSpec:
    """Returns one row's encoder, with the seeds, probes and strides that it is scored by."""
    frame_size = arm.clip.size if arm.objective and not frames_of else None
    return EncoderSpec(
        row=row,
        source=source,
        seeds=config.seeds,
        fits=fits,
        frame_size=config.frames.size or frame_size,
        frames_of=frames_of,
        clip=arm.clip,
        eval_strides=eval_strides,
        precision=arm.pretrain.get("precision", "auto"),
        subsets=shared_subsets(config.evaluate.low_shot),
    )


def _baseline_source(config: Config, label: str, arm: Arm) -> EncoderSource:
    """Returns where a baseline's weights come from."""
    if config.encoders[label].kind == "untrained":
        return _untrained(label, arm)
    return named_source(config, label, _surroundings(config, arm))


def _untrained(label: str, arm: Arm) -> Untrained:
    """Returns the network that the arm begins as if it has no start."""
    if arm.takes_images:
        return untrained_on_images(label, arm.pretrain["model"], arm.clip.size)
    settings: dict[str, Any] = default_settings()["pretrain"] | arm.pretrain
    return untrained_on_clips(label, arm.objective or "videomae", settings, arm.clip)


def _surroundings(config: Config, arm: Arm) -> Surroundings:
    """Returns the clips and the data that pre-training may use in this arm.

    MSN as a baseline gets the frames that EndoSSL trains on for phases, so that one encoder serves
    both studies.
    """
    phases = config.msn.phases
    unlabelled = None
    if phases and phases.unlabelled:
        unlabelled = Frames(phases.unlabelled, config.frames.size_for(config.msn.size))
    corpus = Corpus(arm.datasets, arm.skip)
    return Surroundings(arm.clip, corpus, phases.every if phases else "1s", unlabelled=unlabelled)
