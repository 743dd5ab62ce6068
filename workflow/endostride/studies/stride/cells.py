"""One encoder's cells: each task by each probe, at its own stride and in the matrix; controls."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from endostride.config.parts import probe_named
from endostride.config.schema import PAPER_PROBES, PAPER_TASKS, Arm, Config
from endostride.formats.dataset import LabelColumns
from endostride.plan.data import DataPlan
from endostride.plan.encoders import enlist
from endostride.plan.evaluations import Fitter, embed_clips, embed_frames, why_not
from endostride.plan.jobs import EmbedJob, Order, Panel, Part, Stride
from endostride.plan.planned_encoder import PlannedEncoder
from endostride.plan.planning import Planning
from endostride.plan.study import Cell, Entry, Row
from endostride.tasks.task import Sampling, Task

_IDENTITY_METRICS = ("balanced_accuracy", "chance")


def matrix_protocol(probe: str) -> str:
    return "matrix" if probe == "linear" else f"matrix_{probe}"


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


class EncoderCells:
    def __init__(
        self,
        planning: Planning,
        fitter: Fitter,
        row: Row,
        encoder: PlannedEncoder,
        arm: Arm,
        tasks: Mapping[str, tuple[Task, DataPlan]],
        stride: Stride | None,
        fold: str,
    ) -> None:
        """An encoder is scored at its own stride, as in the paper; or without one, at each."""
        self._planning, self._fitter, self._config = planning, fitter, planning.config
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
        config, shape = self._config, self.encoder.known and self.encoder.known.architecture
        if task.has_strides and shape and shape.frames != self._arm.clip.frames:
            self._planning.problems.append(
                f"baselines: {self.encoder.label} takes clips of {shape.frames} frames. "
                "Set clip.frames to that."
            )
        outside = (each for each in data.videos if each.video.split == "external")
        self._external = list(dict.fromkeys(each.dataset or config.dataset for each in outside))
        if not (unsuited := why_not(None, task, self.encoder)):
            enlist(self._planning, self.encoder, data)
            source = self._embeddings(task, data)
            own = [self._part(task, source, stride) for stride in self._strides]
            own = own if task.has_strides else own[:1]
        for name, options in config.probes.items():
            probe = probe_named(options["kind"])
            if not task.labels.columns and not probe.decides:
                continue  # Neither class of brightness is the normal one.
            if reason := unsuited or why_not(probe, task, self.encoder):
                self._leave_out(task, name, reason)
                continue
            for part in own:
                self._fit(task, name, options, [part], source)
                if self._has_layers and probe.reads == "vectors":
                    folders = next(
                        s.folders for s in source.sets if part.features in s.folders.values()
                    )
                    inner = part._replace(features=folders["layers"])
                    self._fit(task, name, options, [inner], source, by_layer=True)
                if not task.labels.columns and options["kind"] == "linear" and name == "linear":
                    update = {
                        "kind": "continuous",
                        "metric": "r2",
                        "metrics": ("r2",),
                        "chosen_by": None,
                    }
                    amount = task.model_copy(update=update)
                    self._fit(amount, "ridge", {**options, "kind": "ridge"}, [part], source)
            if self._has_matrix and task.has_strides and probe.in_matrix:
                parts = [self._part(task, source, stride, True) for stride in config.strides]
                protocol = matrix_protocol(name)
                self._fit(task, protocol, options, parts, source, rule="evaluate_matrix")
        # Without the untrained network's, no diagnostic could be credited to pre-training.
        if task is self._first and (self.is_subject or self._is_the_start) and not unsuited:
            self.projected = source
            for part in own:
                assert part.features
                name = panel_name(self.row, part.name)
                self.panels.append(Panel(name, task, part.sampling, part.features))
                self._add_controls(task, part, source)

    @property
    def _has_matrix(self) -> bool:
        config = self._config
        return config.evaluate.matrix and bool(self._arm.objective or config.strides[1:])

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

    def _embeddings(self, task: Task, data: DataPlan) -> EmbedJob:
        every = None if task.has_strides else self._every(task)
        key = data.videos[0].store if data.videos else Path(), every
        if key in self._embedded:
            return self._embedded[key]
        planning, precision = self._planning, self._arm.pretrain.get("precision", "auto")
        if every:
            job = embed_frames(planning, data, self.encoder, every, precision, self._has_layers)
        else:
            more = self._reorderings
            more += ["layers"] if self._has_layers else []
            orders: dict[Stride, list[Order]] = {
                stride: ["natural", *(more if stride in self._strides else ())]
                for stride in (self._config.strides if self._has_matrix else self._strides)
            }
            job = embed_clips(
                planning, data, self.encoder, orders, self._arm.clip.frames, precision
            )
        return self._embedded.setdefault(key, job)

    def _part(self, task: Task, source: EmbedJob, stride: Stride, shared: bool = False) -> Part:
        """With `shared`, on the centres that all strides have. Arms always share theirs."""
        config, settings = self._config, self._config.evaluate
        if not task.has_strides:
            sampling = Sampling(hop=source.hop, trailing=True, guard_seconds=settings.guard_seconds)
            return Part("frames", sampling, source.sets[0].folders["natural"])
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

    def _cell(self, task: Task, at: str, protocol: str) -> Cell:
        return Cell(self.row, at if task.has_strides else "", task.name, protocol)

    def _leave_out(self, task: Task, protocol: str, reason: str) -> None:
        seed = self.encoder.seed
        cells = dict.fromkeys(self._cell(task, str(at), protocol) for at in self._strides)
        self.entries += [
            Entry(
                cell=cell,
                task=task,
                fold=self.fold,
                seed=seed,
                seeded=seed is not None,
                note=reason,
            )
            for cell in cells
        ]

    def _fit(
        self,
        task: Task,
        protocol: str,
        options: Mapping[str, Any],
        parts: Sequence[Part],
        source: EmbedJob,
        **more: Any,
    ) -> None:
        probe, own = probe_named(options["kind"]), self.encoder.seed
        from_pixels = probe.runs_encoder
        tests = [""]
        if self._external and more.get("rule") != "evaluate_controls":
            tests, more["splits"] = ["", *self._external], ("val", "external", "test")
        for seed in self._config.seeds if probe.seeded and own is None else (own,):
            job = self._fitter.job(
                self.encoder,
                task,
                options,
                [part._replace(features=None) for part in parts] if from_pixels else parts,
                None if from_pixels else source,
                seed=seed or 0,
                fold=self.fold,
                **more,
            )
            (self.by_layer if job.by_layer else self.entries).extend(
                Entry(
                    cell=self._cell(task, part.name, protocol)._replace(on=on),
                    split="external" if on else "test",
                    fold=self.fold,
                    in_matrix=job.rule == "evaluate_matrix",
                    task=task,
                    seed=seed,
                    seeded=seed is not None,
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
                for part in parts
            )

    def _add_controls(self, task: Task, part: Part, source: EmbedJob) -> None:
        config, on = self._config, self._config.controls
        linear = config.probes.get("linear") or {
            "kind": "linear",
            **config.evaluate.probe.model_dump(),
        }

        def fit(task: Task, protocol: str, options: Mapping[str, Any], **more: Any) -> None:
            parts = [more.pop("part", part)]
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
            folders = next(each.folders for each in source.sets if str(each.stride) == part.name)
            plain_clips = part
            if order == "repeated":
                # With only the centre frame left, a label from the others could not be seen at all.
                sampling = part.sampling.model_copy(update={"label_rule": "centre"})
                plain_clips = part._replace(sampling=sampling)
                fit(task, "linear_centre_labels", linear, part=plain_clips)
            reordered = plain_clips._replace(features=folders[order], natural=part.features)
            fit(task, f"linear_{order}_frames", linear, part=reordered)
        # The rest is about clips, whatever their labels are.
        level = "clip" if task.level == "video" else task.level
        unlabelled = {"kind": "multiclass", "level": level, "labels": LabelColumns(), "metrics": ()}
        plain = task.model_copy(update=unlabelled | {"chosen_by": None})
        for name in ("video", "site") if on.identity else ():
            update = {"name": name, "metric": _IDENTITY_METRICS[0], "metrics": _IDENTITY_METRICS}
            # One strength will do to show a shortcut, and there may be hundreds of classes.
            fit(plain.model_copy(update=update), "identity", linear | {"c": [0.1]}, control=name)
        if on.effective_rank:
            whole = plain.model_copy(update={"name": "embedding"})
            fit(whole, "spectrum", {"kind": "spectrum"})
