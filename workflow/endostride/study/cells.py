"""One encoder's cells: each task by each probe, at its own stride and in the matrix; controls."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from endostride.config.parts import probe_named
from endostride.config.schema import PAPER_PROBES, PAPER_TASKS, Arm, Config
from endostride.formats.dataset import LabelColumns
from endostride.jobs.records import EmbedJob, Order, Panel, Part, Stride
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan
from endostride.study.encoders import enlist
from endostride.study.evaluations import Fitter, embed_clips, embed_frames, why_not
from endostride.study.own_size import at_own_size
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.record import Cell, Entry, Row, matrix_protocol
from endostride.tasks.task import Sampling, Task

_IDENTITY_METRICS = ("balanced_accuracy", "chance")


def panel_name(row: Row, at: str) -> str:
    return "/".join((row.encoder, row.arm, at))


def follows_the_paper(config: Config, tasks: Iterable[Task]) -> bool:
    """Whether a study has the stride paper's objective, tasks and probes, and varies only the
    stride. Its Table 1 then stands beside the published one."""
    polyp, brightness = PAPER_TASKS
    papers_tasks = [(polyp, "binary", "clip", "f1"), (brightness, "binary", "clip", "accuracy")]
    return (
        [(task.name, task.kind, task.level, task.metric) for task in tasks] == papers_tasks
        and [(arm.objective, arm.label) for arm in config.arms] == [("videomae", "")]
        and config.strides == config.training_strides
        and config.evaluate.probes == PAPER_PROBES
    )


def _beside(part: Part, source: EmbedJob, order: Order) -> Path:
    """Returns the folder that has the same samples as `part`, embedded in another order."""
    return next(s.folders[order] for s in source.sets if s.folders["natural"] == part.features)


class EncoderCells:
    def __init__(
        self,
        builder: PlanBuilder,
        fitter: Fitter,
        row: Row,
        encoder: PlannedEncoder,
        arm: Arm,
        tasks: Mapping[str, tuple[Task, DataPlan]],
        stride: Stride | None,
        fold: str,
    ) -> None:
        """An encoder is scored at its own stride, as in the paper; or without one, at each."""
        self._builder, self._fitter, self._config = builder, fitter, builder.config
        self.row, self.encoder, self._arm, self._stride = row, encoder, arm, stride
        self._strides = (stride,) if stride and row.own_stride else self._config.strides
        named = self._config.encoders.get(row.encoder) if stride is None else None
        self.fold, self._is_the_start = fold, bool(named and named.kind == "untrained")
        self._external: list[str] = []
        self.is_subject = stride is not None or not arm.objective
        """Whether the study is about it, rather than only comparing with it."""
        self.entries: list[Entry] = []
        self.by_layer: list[Entry] = []
        self.panels: list[Panel] = []
        self._first = next(iter(tasks.values()))[0]
        self._follows_the_paper = follows_the_paper(
            self._config, (task for task, _ in tasks.values())
        )
        self._embedded: dict[tuple[Path, Stride | None], EmbedJob] = {}
        for task, data in tasks.values():
            self._add_task(task, data)

    def _add_task(self, task: Task, data: DataPlan) -> None:
        self._check_clip_length(task)
        outside = (each for each in data.videos if each.video.split == "external")
        self._external = list(
            dict.fromkeys(each.dataset or self._config.dataset for each in outside)
        )
        unsuited = why_not(None, task, self.encoder)
        if not unsuited:
            data = at_own_size(self._builder, self.encoder, data)
            task = task.model_copy(update={"index": data.index.output})
            enlist(self._builder, self.encoder, data)
            source = self._embeddings(task, data)
        for name, options in self._config.probes.items():
            probe = probe_named(options["kind"])
            if not task.labels.columns and not probe.decides:
                continue  # Neither class of brightness is the normal one.
            if reason := unsuited or why_not(probe, task, self.encoder):
                self._leave_out(task, name, reason)
                continue
            for at, part in self._own_parts(task, source).items():
                self._add_probe(task, name, at, part, source)
            if self._has_matrix and task.cells_have_stride and probe.in_matrix:
                self._add_matrix(task, name, source)
        # Without the untrained network's, no diagnostic could be credited to pre-training.
        is_diagnosed = self.is_subject or self._is_the_start
        if task.name == self._first.name and is_diagnosed and not unsuited:
            self.projected = source
            for at, part in self._own_parts(task, source).items():
                assert part.features
                name = panel_name(self.row, at or "frames")
                self.panels.append(Panel(name, task, part.sampling, part.features))
                self._add_controls(task, at, part, source)

    def _check_clip_length(self, task: Task) -> None:
        shape = self.encoder.known.architecture if self.encoder.known else None
        if task.has_strides and shape and shape.frames != self._arm.clip.frames:
            self._builder.problems.append(
                f"baselines: {self.encoder.label} takes clips of {shape.frames} frames. "
                "Set clip.frames to that."
            )

    def _own_parts(self, task: Task, source: EmbedJob) -> dict[str, Part]:
        """Returns the fits of Table 1, by `Cell.at`."""
        if not task.cells_have_stride:
            return {"": self._part(task, source, self._strides[0])}
        return {str(stride): self._part(task, source, stride) for stride in self._strides}

    def _add_probe(self, task: Task, name: str, at: str, part: Part, source: EmbedJob) -> None:
        options = self._config.probes[name]
        self._fit(task, name, options, {at: part}, source)
        if self._has_layers and probe_named(options["kind"]).reads == "vectors":
            layers = part._replace(features=_beside(part, source, "layers"))
            self._fit(task, name, options, {at: layers}, source, by_layer=True)
        if not task.labels.columns and options["kind"] == "linear" and name == "linear":
            update = {"kind": "continuous", "metric": "r2", "metrics": ("r2",), "chosen_by": None}
            amount = task.model_copy(update=update)
            self._fit(amount, "ridge", {**options, "kind": "ridge"}, {at: part}, source)

    def _add_matrix(self, task: Task, name: str, source: EmbedJob) -> None:
        options, protocol = self._config.probes[name], matrix_protocol(name)
        parts = {
            str(stride): self._part(task, source, stride, shared=True)
            for stride in self._config.strides
        }
        if task.has_strides:
            self._fit(
                task, protocol, options, parts, source, in_matrix=True, rule="evaluate_matrix"
            )
            return
        # All strides have the same frames, so a cell that Table 1 has too is the same job.
        for at, part in parts.items():
            self._fit(task, protocol, options, {at: part}, source, in_matrix=True)

    @property
    def _has_matrix(self) -> bool:
        return self._config.evaluate.matrix and len(self._config.strides) > 1

    @property
    def _has_layers(self) -> bool:
        card = self.encoder.known
        has_blocks = not card or card.kind not in ("colour", "plugin")
        return self._config.evaluate.layers == "all" and has_blocks

    @property
    def _reorderings(self) -> list[Order]:
        controls = self._config.controls
        wanted: dict[Order, bool] = {
            "shuffled": controls.shuffled_frames,
            "repeated": controls.repeated_frames,
        }
        takes_video = self._stride or self._is_the_start
        possible = takes_video and self._first.level == "clip" and self._arm.clip.frames > 1
        return [order for order, on in wanted.items() if on and possible]

    def _every(self, task: Task) -> Stride:
        every = self._config.tasks[task.name].every or self._config.evaluate.hop
        return 1 if task.level == "box" else every

    def _trailing_stride(self, stride: Stride) -> Stride | None:
        """Returns `Sampling.trailing_stride` for a frame task at `stride`. An encoder of images
        has the same at every stride, and so has one embedding and one fit for them all."""
        if self.encoder.takes_video and stride != self.encoder.own_stride:
            return stride
        return None

    def _embeddings(self, task: Task, data: DataPlan) -> EmbedJob:
        every = None if task.has_strides else self._every(task)
        key = data.videos[0].store if data.videos else Path(), every
        if key in self._embedded:
            return self._embedded[key]
        builder, precision = self._builder, self._arm.pretrain.get("precision", "auto")
        more = [] if every else self._reorderings
        if self._has_layers:
            more.append("layers")
        orders: dict[Stride, list[Order]] = {
            stride: ["natural", *(more if stride in self._strides else ())]
            for stride in (self._config.strides if self._has_matrix else self._strides)
        }
        if every:
            trailing = {self._trailing_stride(stride): each for stride, each in orders.items()}
            job = embed_frames(builder, data, self.encoder, every, precision, trailing)
        else:
            job = embed_clips(builder, data, self.encoder, orders, self._arm.clip.frames, precision)
        return self._embedded.setdefault(key, job)

    def _part(self, task: Task, source: EmbedJob, stride: Stride, shared: bool = False) -> Part:
        """With `shared`, on the centres that all strides have. Arms always share theirs."""
        config, settings = self._config, self._config.evaluate
        if not task.has_strides:
            trailing_stride = self._trailing_stride(stride)
            sampling = Sampling(
                hop=source.hop,
                trailing=True,
                trailing_stride=trailing_stride,
                guard_seconds=settings.guard_seconds,
            )
            embedded = next(s for s in source.sets if s.trailing_stride == trailing_stride)
            return Part("frames", sampling, embedded.folders["natural"])
        lengths = sorted({arm.clip.frames for arm in config.arms})
        strides = config.strides if shared else (stride,) if lengths[1:] else ()
        rule = settings.matrix_label_rule if shared else settings.label_rule
        sampling = Sampling(
            frames=self._arm.clip.frames,
            stride=stride,
            hop=settings.hop,
            shared_with=tuple((frames, each) for frames in lengths for each in strides),
            label_rule="centre" if lengths[1:] else rule,
            label_fraction=settings.label_fraction,
            guard_seconds=settings.guard_seconds,
        )
        folders = next(each.folders for each in source.sets if each.stride == stride)
        return Part(str(stride), sampling, folders["natural"])

    def _leave_out(self, task: Task, protocol: str, reason: str) -> None:
        seed = self.encoder.seed
        columns = map(str, self._strides) if task.cells_have_stride else [""]
        self.entries += [
            Entry(
                cell=Cell(self.row, at, task.name, protocol),
                task=task,
                fold=self.fold,
                seed=seed,
                seeded=seed is not None,
                decides_at_half=False,
                note=reason,
            )
            for at in columns
        ]

    def _fit(
        self,
        task: Task,
        protocol: str,
        options: Mapping[str, Any],
        parts: Mapping[str, Part],
        source: EmbedJob,
        in_matrix: bool = False,
        **more: Any,
    ) -> None:
        """Plans one job for each seed, and enters its cells. `parts` are by `Cell.at`."""
        probe = probe_named(options["kind"])
        fitted = list(parts.values())
        if probe.runs_encoder:
            fitted = [part._replace(features=None) for part in fitted]
        tests = [""]
        if self._external and more.get("rule") != "evaluate_controls":
            tests += self._external
            more["splits"] = ("val", "external", "test")
        seeds: Sequence[int | None] = [self.encoder.seed]
        if probe.seeded and self.encoder.seed is None:
            seeds = self._config.seeds
        for seed in seeds:
            job = self._fitter.job(
                self.encoder,
                task,
                options,
                fitted,
                None if probe.runs_encoder else source,
                seed=seed or 0,
                fold=self.fold,
                **more,
            )
            (self.by_layer if job.by_layer else self.entries).extend(
                Entry(
                    cell=Cell(self.row, at, task.name, protocol, on),
                    split="external" if on else "test",
                    fold=self.fold,
                    in_matrix=in_matrix,
                    task=task,
                    seed=seed,
                    seeded=seed is not None or self.encoder.has_one_seed,
                    encoder_has_one_seed=self.encoder.has_one_seed,
                    encoder=self.encoder.folder,
                    scores=job.output,
                    part=part.name,
                    sampling=part.sampling,
                    features=part.features,
                    decides=probe.decides,
                    decides_at_half=self._follows_the_paper and protocol == "linear",
                    diagnostic=job.rule == "evaluate_controls",
                )
                for on in tests
                for at, part in parts.items()
            )

    def _add_controls(self, task: Task, at: str, part: Part, source: EmbedJob) -> None:
        config, on = self._config, self._config.controls
        linear = config.probes.get("linear") or {
            "kind": "linear",
            **config.evaluate.probe.model_dump(),
        }

        def fit(task: Task, protocol: str, options: Mapping[str, Any], **more: Any) -> None:
            parts = {at: more.pop("part", part)}
            self._fit(task, protocol, options, parts, source, rule="evaluate_controls", **more)

        has_gaussian = (
            "mahalanobis" in config.probes and task.kind == "binary" and task.labels.columns
        )
        if on.in_sample and has_gaussian:
            fit(task, "mahalanobis_in_sample", {"kind": "in_sample"})
        if on.shuffled_labels:
            shuffled = {"linear": linear}
            if has_gaussian:
                shuffled["mahalanobis"] = {"kind": "mahalanobis"}
            if has_gaussian and on.in_sample:
                shuffled["mahalanobis_in_sample"] = {"kind": "in_sample"}
            for name, options in shuffled.items():
                fit(task, f"{name}_shuffled_labels", options, control="shuffled_labels")
        for order in self._reorderings:
            plain_clips = part
            if order == "repeated":
                # With only the centre frame left, a label from the others could not be seen at all.
                sampling = part.sampling.model_copy(update={"label_rule": "centre"})
                plain_clips = part._replace(sampling=sampling)
                fit(task, "linear_centre_labels", linear, part=plain_clips)
            reordered = plain_clips._replace(
                features=_beside(part, source, order), natural=part.features
            )
            fit(task, f"linear_{order}_frames", linear, part=reordered)
        # The rest is about clips, whatever their labels are.
        level = "clip" if task.level == "video" else task.level
        unlabelled = {"kind": "multiclass", "level": level, "labels": LabelColumns(), "metrics": ()}
        plain = task.model_copy(update=unlabelled | {"chosen_by": None, "external_classes": ()})
        for name in ("video", "site") if on.identity else ():
            update = {"name": name, "metric": _IDENTITY_METRICS[0], "metrics": _IDENTITY_METRICS}
            # One strength will do to show a shortcut, and there may be hundreds of classes.
            fit(plain.model_copy(update=update), "identity", linear | {"c": [0.1]}, control=name)
        if on.effective_rank:
            whole = plain.model_copy(update={"name": "embedding"})
            fit(whole, "spectrum", {"kind": "spectrum"})
