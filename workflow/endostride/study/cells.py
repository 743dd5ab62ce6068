"""Plans all the probes of one encoder, on each task and at each stride.

- A probe is the classifier on top of the encoder, and `protocol` is its name in the results.
- A cell is a place in a table: one encoder on one task by one probe. A row is one encoder.
- An `Entry` records where a cell's scores will be, for one seed and one cross-validation fold.
- A `Part` is one fit within a job: its samples, their embeddings and its share of the labels.
- The main table scores the encoder at its own strides, the distances between a clip's frames. The
  matrix scores it at every stride, on samples that all strides share.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from endostride.config.base import Split
from endostride.jobs.records import EmbedJob, FitJob, Job, Part
from endostride.study.address import matrix_protocol
from endostride.study.builder import PlanBuilder
from endostride.study.design import Design, EncoderSpec, FitSpec, ProbeSpec, Untrained
from endostride.study.embedding import EncoderSamples
from endostride.study.encoders import enlist
from endostride.study.fitting import Fitter, why_not
from endostride.study.own_size import at_own_size
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.record import Entry
from endostride.study.tasks import PlannedTask
from endostride.tasks.task import Subset, Task

Parts = Mapping[str, Sequence[Part]]
"""The fits of one job, by the `eval_stride` of their cells."""


@dataclass(frozen=True)
class Scoring:
    """What the probes of one encoder on one task have in common."""

    encoder: PlannedEncoder
    task: Task
    embedding: EmbedJob | None
    """The job that stores its frozen features. None if no probe of the task reads those."""
    parts: dict[str, Part]
    """The samples of the main table, by `eval_stride`."""
    external: tuple[str, ...]
    """The data sets whose external videos are scored too."""


class EncoderCells:
    """Collects the jobs and the entries of one encoder, under one seed and in one fold."""

    def __init__(
        self,
        builder: PlanBuilder,
        fitter: Fitter,
        design: Design,
        spec: EncoderSpec,
        encoder: PlannedEncoder | None,
        size: int,
        fold: str,
    ) -> None:
        """`encoder` is None if it cannot be run, for the reason in `spec.not_run`.

        `size` is the side of the frames that are stored for it, in pixels.
        """
        self._builder = builder
        self._fitter = fitter
        self._design = design
        self.encoder = encoder
        self.size = size
        self.spec = spec
        self.fold = fold if spec.scored_on == "test" else ""
        self.entries: list[Entry] = []
        self.by_layer: list[Entry] = []
        self.mapped: Scoring | None = None
        """The task and the embeddings that UMAP is to show of this encoder, if any."""

        self._is_subject = spec.is_own or not design.pretrains
        # Without those of the network that it began as, no diagnostic is pre-training's doing.
        is_start = isinstance(spec.source, Untrained) or spec.row in design.starts.values()
        self.is_diagnosed = self._is_subject or is_start
        if encoder:
            self.samples = EncoderSamples(builder, design, spec, encoder, self.is_diagnosed)

    def add_task(self, planned: PlannedTask) -> Scoring | None:
        """Plans all of the encoder's fits for one task.

        Returns None if the encoder is not run, or does not suit the task.
        """
        task, data = planned
        fits = [fit for fit in self.spec.fits if fit.task == task.name]
        if not task.labels.columns:  # Neither class of brightness is the normal one.
            fits = [fit for fit in fits if task.probe(self._design.probes[fit.probe].kind).decides]
        encoder = self.encoder
        if not encoder:
            self._leave_out(task, "", self.spec.not_run)
            return None
        self._check_clip_length(encoder, task)
        if reason := why_not(None, task, encoder):
            for fit in fits:
                self._leave_out(task, fit.probe, reason)
            return None

        data = at_own_size(self._builder, encoder, data)
        enlist(self._builder, encoder, data)
        task = task.model_copy(update={"index": data.index.output})
        embedding = None
        if self.spec.is_embedded and not task.target_kind.shape:
            embedding = self.samples.embed(task, data)
        scoring = Scoring(
            encoder=encoder,
            task=task,
            embedding=embedding,
            parts=self.samples.own_parts(task, embedding),
            external=data.external,
        )
        self._add_fits(scoring, fits, (Subset(),))
        for subsets in self.spec.subsets:
            self._add_fits(scoring, [fit for fit in fits if fit.on_subsets], subsets)
        if self._design.projects and self._is_subject and task.name == self._design.tasks[0].name:
            self.mapped = scoring
        return scoring

    def _check_clip_length(self, encoder: PlannedEncoder, task: Task) -> None:
        shape = encoder.known.architecture if encoder.known else None
        if task.has_strides and shape and self.spec.clip and shape.frames != self.spec.clip.frames:
            self._builder.problems.append(
                f"baselines: {encoder.label} takes clips of {shape.frames} frames. "
                "Set clip.frames to that."
            )

    def _add_fits(
        self, scoring: Scoring, fits: Sequence[FitSpec], subsets: Sequence[Subset]
    ) -> None:
        """Plans `fits` on these shares of the labels."""
        is_whole = subsets[0].is_whole
        jobs: dict[tuple[str, str], FitJob] = {}
        for fit in fits:
            probe = self._design.probes[fit.probe]
            if reason := why_not(scoring.task.probe(probe.kind), scoring.task, scoring.encoder):
                if is_whole:
                    self._leave_out(scoring.task, fit.probe, reason)
                continue
            for eval_stride, whole in scoring.parts.items():
                parts = [_on_subset(whole, subset, probe) for subset in subsets]
                tuned = jobs.get((fit.features_from, eval_stride))
                if tuned:
                    parts = [
                        part._replace(features=source.features)
                        for part, source in zip(parts, tuned.parts, strict=True)
                    ]
                jobs[fit.probe, eval_stride] = self.fit(
                    scoring,
                    fit.probe,
                    probe,
                    {eval_stride: parts},
                    tuned=tuned,
                    keeps_features=fit.keeps_features,
                )
                if is_whole:
                    self._add_variants(scoring, fit.probe, eval_stride, whole)
            if is_whole:
                self._add_matrix(scoring, fit.probe)

    def _add_variants(self, scoring: Scoring, name: str, eval_stride: str, part: Part) -> None:
        """Plans a probe's fit on each block of the network, if those are embedded.

        For the built-in task brightness, it also plans the ridge regression that gives R².
        """
        probe = self._design.probes[name]
        task = scoring.task
        if self.samples.has_layers and task.probe(probe.kind).reads == "vectors":
            layers = self.samples.reordered(part, scoring.embedding, "layers")
            self.fit(scoring, name, probe, {eval_stride: [layers]}, by_layer=True)
        is_brightness = not task.labels.columns
        if is_brightness and name == probe.kind == "linear" and self.spec.scored_on == "test":
            amount = task.model_copy(
                update={"kind": "continuous", "metric": "r2", "metrics": ("r2",), "chosen_by": None}
            )
            ridge = ProbeSpec("ridge", {**probe.options, "kind": "ridge"})
            self.fit(replace(scoring, task=amount), "ridge", ridge, {eval_stride: [part]})

    def _add_matrix(self, scoring: Scoring, name: str) -> None:
        """Plans a probe at every stride, on the samples that all strides share."""
        task = scoring.task
        probe = replace(self._design.probes[name], decides_at_half=False)
        if not (self.samples.has_matrix and task.cells_have_stride):
            return
        if not task.probe(probe.kind).in_matrix:
            return
        protocol = matrix_protocol(name)
        shared = self.samples.shared_parts(task, scoring.embedding)
        parts = {stride: [part] for stride, part in shared.items()}
        if task.has_strides:
            self.fit(
                scoring, protocol, replace(probe, rule="evaluate_matrix"), parts, in_matrix=True
            )
            return
        # All strides have the same frames, so a cell that the main table has too is the same job.
        for stride, own in parts.items():
            self.fit(scoring, protocol, probe, {stride: own}, in_matrix=True)

    def _leave_out(self, task: Task, protocol: str, reason: str) -> None:
        """Records that a cell is not run, and why. An empty `protocol` stands for every probe."""
        seed = self.encoder.seed if self.encoder else None
        strides = map(str, self.spec.eval_strides) if task.cells_have_stride else [""]
        self.entries += [
            Entry(
                cell=self.spec.row._replace(eval_stride=stride, task=task.name, protocol=protocol),
                task=task,
                fold=self.fold,
                seed=self._named(seed),
                seeded=seed is not None,
                decides_at_half=False,
                note=reason,
            )
            for stride in strides
        ]

    def _named(self, seed: int | None) -> int | None:
        """Returns the seed that a result carries in the CSV files."""
        return self.spec.seeds[0] if seed is None and self._design.names_every_seed else seed

    def fit(
        self,
        scoring: Scoring,
        protocol: str,
        probe: ProbeSpec,
        parts: Parts,
        in_matrix: bool = False,
        tuned: FitJob | None = None,
        **options: Any,
    ) -> FitJob:
        """Plans one job for each seed, and adds an entry for each fit. Returns the last job.

        `tuned` is the fine-tuning job whose features it reads. `options` go to `Fitter.job`.
        """
        encoder = scoring.encoder
        task = scoring.task
        kind = task.probe(probe.kind)
        is_diagnostic = probe.rule == "evaluate_controls"
        fitted = [part for own in parts.values() for part in own]
        source: Job | None = tuned or scoring.embedding
        if kind.runs_encoder:
            fitted = [part._replace(features=None) for part in fitted]
            source = None
        is_main_result = not is_diagnostic and self.spec.scored_on == "test"
        external = scoring.external if is_main_result and fitted[0].subset.is_whole else ()
        seeds: Sequence[int | None] = [encoder.seed]
        if kind.seeded and encoder.seed is None:
            seeds = self.spec.seeds

        for seed in seeds:
            job = self._fitter.job(
                encoder,
                task,
                probe,
                fitted,
                source,
                seed=seed or 0,
                fold=self.fold,
                splits=self._kept_splits(bool(external)),
                **options,
            )
            entries = self.by_layer if job.by_layer else self.entries
            for dataset in ("", *external):
                cell = self.spec.row._replace(task=task.name, protocol=protocol, external=dataset)
                entries += [
                    Entry(
                        cell=cell._replace(eval_stride=stride, fraction=part.subset.fraction),
                        split="external" if dataset else self.spec.scored_on,
                        fold=self.fold,
                        in_matrix=in_matrix,
                        task=task,
                        seed=self._named(seed),
                        seeded=seed is not None or encoder.has_one_seed,
                        encoder_has_one_seed=encoder.has_one_seed,
                        encoder=encoder.folder,
                        scores=job.output,
                        part=part.name,
                        sampling=part.sampling,
                        features=None if tuned else part.features,
                        subset=part.subset,
                        decides=kind.decides,
                        decides_at_half=probe.decides_at_half,
                        diagnostic=is_diagnostic,
                    )
                    for stride, own in parts.items()
                    for part in own
                ]
        return job

    def _kept_splits(self, with_external: bool) -> tuple[Split, ...]:
        """Returns the splits whose predictions are stored. The one that is scored comes last."""
        splits: list[Split] = []
        if self._design.keeps_val_predictions and self.spec.scored_on != "val":
            splits.append("val")
        if with_external:
            splits.append("external")
        return (*splits, self.spec.scored_on)


def _on_subset(whole: Part, subset: Subset, probe: ProbeSpec) -> Part:
    """Returns the fit of `whole`'s samples with only that share of the training data."""
    if probe.has_short_names:
        return whole._replace(name=str(subset), subset=subset)
    if subset.is_whole:
        return whole
    return whole._replace(name=f"{whole.name}-{subset}", subset=subset)
