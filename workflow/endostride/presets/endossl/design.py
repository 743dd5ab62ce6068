"""Builds the design of the EndoSSL study: what it trains, scores and compares.

A row is one encoder of the paper's tables, and an `Address` names it. Each row belongs to a family.
A "supervised" row is fine-tuned whole, a "frozen" row is probed as it is, and an "msn" row is first
pre-trained on each task's own videos. A `Variant` is a named set of MSN's settings, and a panel is
one ablation of Table 2.

A class that ends in `Spec` describes something to the planner, which makes jobs of it. A `Subset`
is one random share of the training data, for the curves with fewer labels.
"""

from collections.abc import Iterator
from dataclasses import replace

from endostride.config.endossl import PolypTask, Variant
from endostride.config.parts import kind_named, probe_named
from endostride.config.schema import Config, TaskSettings
from endostride.config.sources import CheckpointOptions, ImageModelOptions
from endostride.errors import StudyError
from endostride.formats.dataset import LabelColumns
from endostride.metrics.multiclass import REFERENCES, SCORES
from endostride.metrics.segments import SEGMENT_SCORES
from endostride.presets.encoders import Surroundings, msn_source, named_source, untrained_on_images
from endostride.presets.endossl import comparisons
from endostride.presets.settings import probe_specs, shared_subsets
from endostride.study.address import Address
from endostride.study.design import (
    Corpus,
    Design,
    EncoderSource,
    EncoderSpec,
    FitSpec,
    Frames,
    ProbeSpec,
    ReadyMade,
    TaskSpec,
)
from endostride.tasks.task import Subset

NEEDS_WEIGHTS = "not run: needs weights"
_PAPERS_PROBES = ("linear", "finetune", "temporal")
_TASK_TITLES = {"phases": "Phases", "polyps": "Polyp type"}
_BOXES_APART_ON_THE_PHANTOM = 5


def design(config: Config) -> Design:
    """Returns the EndoSSL study that these settings ask for."""
    msn = config.msn
    tasks = tuple(_task(config, name) for name in msn.tasks)
    further_probes = _further_probes(config)
    encoders: list[EncoderSpec] = []
    for task in tasks:
        rows = _Rows(config, task, list(further_probes))
        encoders += rows.of_table1()
        if task is tasks[0]:
            encoders += rows.of_ablations()
    pairings = comparisons.pairings(msn, encoders)

    sections = ["split", "frames", "statistics", "report", "msn"]
    if further_probes or config.evaluate.external or config.evaluate.low_shot.shares:
        sections += ["evaluate", "probes"]
    return Design(
        name="msn",
        tasks=tasks,
        probes=_papers_probes(config) | further_probes,
        encoders=tuple(encoders),
        seeds=msn.seeds,
        pairings=tuple(pairings),
        primary=tuple(comparisons.primary_candidates(pairings, list(msn.tasks))),
        primary_key=f"msn: {', '.join(dict.fromkeys(task.dataset for task in tasks))}",
        sections=tuple(sections),
        external=config.evaluate.external,
        keeps_val_predictions=False,
        names_every_seed=True,
    )


def _task(config: Config, name: str) -> TaskSpec:
    """Returns the task "phases", which labels frames, or "polyps", which labels boxes."""
    given = config.msn.tasks[name]
    dataset = given.dataset or config.dataset
    settings = TaskSettings(kind="multiclass", columns=(given.label,), level="frame", metric="f_f1")
    metrics = [*SCORES, *REFERENCES]
    if isinstance(given, PolypTask):
        on_phantom = config.datasets[dataset].kind == "phantom"
        apart = given.every or (_BOXES_APART_ON_THE_PHANTOM if on_phantom else 1)
        changes = {"level": "box", "every": apart, "margin": given.margin}
        settings = settings.model_copy(update=changes)
        metrics.append("vote_accuracy")
        every: int | str = 1  # Only the chosen boxes are stored.
    else:
        metrics += SEGMENT_SCORES
        every = given.every
    return TaskSpec(
        name,
        dataset,
        settings,
        every,
        title=_TASK_TITLES[name],
        labels=LabelColumns(classes=given.label),
        metrics=tuple(metrics),
        clock_by_second=True,
        cross_validates=False,
    )


def _papers_probes(config: Config) -> dict[str, ProbeSpec]:
    """Returns the paper's three probes, with their settings from the section `msn`."""
    probes = {}
    for kind in _PAPERS_PROBES:
        options = {"kind": kind, **getattr(config.msn, kind).model_dump(exclude={"features"})}
        probes[kind] = ProbeSpec(probe_named(kind).title, options, has_short_names=True)
    probes["linear"] = replace(probes["linear"], rule="probe_classes", with_rank=True)
    return probes


def _further_probes(config: Config) -> dict[str, ProbeSpec]:
    """Returns those of `evaluate.probes` that can tell several classes apart.

    The paper's own three take their settings from `msn`.
    """
    return {
        name: replace(spec, gets_verdicts=False)
        for name, spec in probe_specs(config).items()
        if name not in _PAPERS_PROBES and probe_named(spec.kind).suits(kind_named("multiclass"))
    }


class _Rows:
    """Makes the encoders of one task. Each seed of each row is one `EncoderSpec`."""

    def __init__(self, config: Config, task: TaskSpec, further_probes: list[str]) -> None:
        self._config = config
        self._msn = config.msn
        self._task = task
        self._further_probes = further_probes
        self._frame_size = config.frames.size_for(config.msn.size)
        unlabelled = config.msn.tasks[task.name].unlabelled
        clip_frames = Frames(config.dataset, config.frames.size_for(config.clip.size))
        self._surroundings = Surroundings(
            clip=config.clip,
            clip_corpus=Corpus(frames=clip_frames),
            every=task.every,
            task=task.name,
            unlabelled=Frames(unlabelled, self._frame_size) if unlabelled else None,
        )

    def of_table1(self) -> Iterator[EncoderSpec]:
        """Yields the rows of Table 1, seed by seed."""
        msn = self._msn
        members: list[tuple[Address, str | Variant]] = [
            *((Address(label, family="supervised"), label) for label in msn.supervised),
            *((Address(label, family="frozen"), label) for label in msn.frozen),
            *((Address(variant.name, family="msn"), variant) for variant in msn.rows),
        ]
        runnable = [label for label in msn.supervised if not self._lacks_weights(label)]
        with_curves = [Address(label, family="supervised") for label in runnable[:1]]
        with_curves.append(Address(msn.rows[0].name, family="msn"))
        shared = shared_subsets(self._config.evaluate.low_shot)
        for seed in msn.seeds:
            for row, member in members:
                spec = self._spec(row, member, seed, tuple(self._fits(row.family, bool(shared))))
                if shared:
                    spec = replace(spec, subsets=shared)
                elif seed == msn.seeds[0] and row in with_curves:
                    spec = replace(spec, subsets=self._papers_subsets())
                yield spec

    def of_ablations(self) -> Iterator[EncoderSpec]:
        """Yields the rows of Table 2, seed by seed. A linear probe scores them on val."""
        fits = (FitSpec(self._task.name, "linear"),)
        for panel, variants in self._msn.panels.items():
            for variant in variants:
                family = "frozen" if variant.frozen else "msn"
                row = Address(variant.name, family=family, panel=panel)
                for seed in self._msn.ablation_seeds or self._msn.seeds:
                    spec = self._spec(row, variant.frozen or variant, seed, fits)
                    yield replace(spec, scored_on="val")

    def _papers_subsets(self) -> tuple[tuple[Subset, ...], ...]:
        """Returns the shares of the training videos for `msn.low_shot`. Each draw is one job."""
        settings = self._msn.low_shot
        if not settings.shares:
            return ()
        return tuple(
            tuple(Subset(fraction, draw) for fraction in settings.shares)
            for draw in range(settings.draws)
        )

    def _fits(self, family: str, all_on_subsets: bool) -> Iterator[FitSpec]:
        """Yields the probes that a row of this family is scored by.

        The paper's low-shot curves have only some of them. With `all_on_subsets`, all are also
        fitted on the shares of the labels.
        """
        task = self._task.name
        is_over_time = self._task.settings.level == "frame"
        is_msn_on_phases = family == "msn" and is_over_time
        reads_finetuned = family == "supervised" or (
            is_msn_on_phases and self._msn.temporal.features == "finetuned"
        )
        if family != "supervised":
            yield FitSpec(task, "linear")
        if family == "supervised" or is_msn_on_phases:
            on_subsets = reads_finetuned or all_on_subsets
            yield FitSpec(task, "finetune", keeps_features=is_over_time, on_subsets=on_subsets)
        if is_over_time:
            yield FitSpec(task, "temporal", features_from="finetune" if reads_finetuned else "")
        if family != "supervised":
            for name in self._further_probes:
                yield FitSpec(task, name, on_subsets=all_on_subsets)

    def _spec(
        self, row: Address, member: str | Variant, seed: int, fits: tuple[FitSpec, ...]
    ) -> EncoderSpec:
        """Returns one seed of a row. `member` is a name under `encoders`, or a variant of MSN."""
        not_run = self._why_not_run(member)
        return EncoderSpec(
            row=row,
            source=ReadyMade(row.encoder) if not_run else self._source(row, member),
            seeds=(seed,),
            fits=fits,
            frame_size=self._frame_size,
            precision=self._msn.pretrain.precision,
            is_own=row.family == "msn",
            is_embedded=row.family != "supervised",
            not_run=not_run,
        )

    def _source(self, row: Address, member: str | Variant) -> EncoderSource:
        """Returns where a row's weights come from."""
        msn = self._msn
        if isinstance(member, Variant):
            return msn_source("msn", member.settings, msn.size, self._surroundings)
        kind = self._config.encoders[member].kind
        if kind == "colour" and row.family == "supervised":
            raise StudyError(f"msn.supervised: '{member}' is no network. Move it to msn.frozen.")
        if kind == "untrained":
            return untrained_on_images(member, msn.pretrain.model, msn.size)
        return named_source(self._config, member, self._surroundings)

    def _why_not_run(self, member: str | Variant) -> str:
        """Returns why an encoder cannot be run, or "" if it can."""
        if not isinstance(member, Variant):
            return NEEDS_WEIGHTS if self._lacks_weights(member) else ""
        if member.start and self._lacks_weights(member.start):
            return NEEDS_WEIGHTS
        if member.corpus != "train" and not self._surroundings.unlabelled:
            return "not run: no unlabelled data"
        return ""

    def _lacks_weights(self, label: str) -> bool:
        """Tells whether an encoder needs a missing file, or a download that is switched off."""
        options = self._config.encoders[label]
        if isinstance(options, CheckpointOptions):
            return not options.path.exists()
        downloads = self._msn.public_weights
        if downloads is None:
            downloads = self._config.datasets[self._task.dataset].kind != "phantom"
        return isinstance(options, ImageModelOptions) and not downloads
