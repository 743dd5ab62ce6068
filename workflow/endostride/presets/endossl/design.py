"""The rows of EndoSSL's Table 1, their low-shot curves, and the ablations."""

from collections.abc import Iterator, Sequence
from typing import Any

from endostride.config.base import Split
from endostride.config.endossl import PolypTask, Variant
from endostride.config.parts import probe_named
from endostride.config.sources import CheckpointOptions, ImageModelOptions
from endostride.errors import StudyError, listed
from endostride.formats.dataset import Crops, LabelColumns
from endostride.formats.encoder import CARD
from endostride.jobs import paths
from endostride.jobs.identity import digest
from endostride.jobs.records import EmbedJob, FinalJob, FitJob, Part
from endostride.metrics.multiclass import REFERENCES, SCORES
from endostride.metrics.segments import SEGMENT_SCORES
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan, DataRequest
from endostride.study.encoders import Setting, enlist, msn_encoder, named_encoder
from endostride.study.evaluations import Fitter, embed_frames, why_not
from endostride.study.finals import final_job
from endostride.study.own_size import at_own_size
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.primary import earlier_primaries
from endostride.study.record import Cell, Comparison, Entry, Row, StudyRecord, paired
from endostride.tasks.task import Sampling, Subset, Task

NEEDS_WEIGHTS = "not run: needs weights"
PROBES = ("linear", "finetune", "temporal")
HALF = 0.5
"""The paper claims that MSN needs only this share of the labels."""
_WHOLE = (Subset(),)


def plan_study(builder: PlanBuilder) -> tuple[StudyRecord, list[FinalJob]]:
    config, msn, fitter = builder.config, builder.config.msn, Fitter(builder, "msn", ("test",))
    if config.split.folds or config.evaluate.external:
        raise StudyError(
            "The EndoSSL study keeps its fixed splits, so split.folds and evaluate.external cannot "
            "apply to it. Leave them out; or cross-validate such labels as evaluate.tasks."
        )
    planners = [_TaskPlanner(builder, fitter, name) for name in msn.tasks]
    for planner in planners:
        planner.plan_table()
    for panel, variants in msn.panels.items():
        for variant in variants:
            planners[0].plan_ablation(panel, variant)
    entries = tuple(entry for planner in planners for entry in planner.entries)
    comparisons = tuple(_comparisons(builder, entries))
    # The paper's own headline is MS-TCN on MSN, against the first supervised row.
    headline = min(comparisons, key=lambda pair: pair.cell.protocol != "temporal", default=None)
    primary = (headline, "f_f1") if headline else None
    tasks = {planner.task.name: planner.task for planner in planners}
    described: dict[str, Any] = {
        "tasks": tasks,
        "entries": entries,
        "earlier_primaries": earlier_primaries(config, "msn", tasks, primary),
        "warnings": builder.warnings,
        "without_patients": builder.without_patients,
    }
    study = StudyRecord(
        rule="msn",
        name=digest(
            "study",
            config=msn.model_dump(mode="json"),
            patients=config.statistics.min_patients,
            report=config.report,
            **described,
        ),
        config=config,
        comparisons=comparisons,
        primary=primary,
        family=tuple(
            (pair, "f_f1")
            for pair in comparisons
            if pair != headline and not pair.cell.row.panel and pair.cell.fraction in (1, HALF)
        ),
        probes={name: probe_named(name).title for name in PROBES},
        caveats=builder.caveats,
        splits_by_settings=builder.splits_by_settings,
        **described,
    )
    return study, _finals(study)


def on_boxes(row: Row) -> str:
    """The one protocol by which a row is scored on polyp types."""
    return "finetune" if row.family == "supervised" else "linear"


def _comparisons(builder: PlanBuilder, entries: Sequence[Entry]) -> Iterator[Comparison]:
    """The first MSN row against each other row; that row with fewer labels against the first
    supervised one with all; and each ablation against its default."""
    msn = builder.config.msn
    cells = dict.fromkeys(entry.cell for entry in entries if entry.scores)
    rows = list(dict.fromkeys(cell.row for cell in cells))
    for ours in [row for row in rows if (row.family, row.panel) == ("msn", "")][:1]:
        others = [row for row in rows if row != ours and not row.panel]
        yield from paired(entries, [(ours, other) for other in others])
        for other in others:
            pair = [Cell(row, "", "polyps", on_boxes(row)) for row in (ours, other)]
            if on_boxes(other) != on_boxes(ours) and all(cell in cells for cell in pair):
                yield Comparison(*pair)
        for other in [row for row in others if row.family == "supervised"][:1]:
            for cell in (cell for cell in cells if cell.row == ours and cell.fraction < 1):
                protocol = "temporal" if cell.protocol == "temporal" else "finetune"
                if cell.protocol != "finetune":
                    yield Comparison(cell, Cell(other, "", cell.task, protocol))
    for panel, variants in msn.panels.items():
        if ran := [row for row in rows if row.panel == panel]:
            usual = {
                each.name for each in variants if each.settings == msn.pretrain and not each.frozen
            }
            reference = min(ran, key=lambda row: row.encoder not in usual)
            yield from paired(entries, [(row, reference) for row in ran if row != reference])


def _finals(study: StudyRecord) -> list[FinalJob]:
    summaries = paths.MSN_SUMMARIES
    figures = [
        paths.msn_figure(n, suffix) for n in paths.MSN_FIGURES for suffix in (".pdf", ".png")
    ]
    return [
        final_job(
            "write_msn_tables",
            [study],
            [*summaries, *paths.MSN_TABLES, paths.MSN_MACROS, *paths.prose(paths.MSN)],
            scores=[entry.scores for entry in study.entries if entry.scores],
            encoders=[entry.encoder / CARD for entry in study.entries if entry.encoder],
        ),
        final_job("draw_msn_figures", [study], figures, summaries=summaries),
        final_job("write_msn_report", [study], [paths.MSN_REPORT], parts=[*summaries, *figures]),
    ]


class _TaskPlanner:
    """Collects the jobs and entries of one task: phases or polyps."""

    def __init__(self, builder: PlanBuilder, fitter: Fitter, name: str) -> None:
        config, msn, given = builder.config, builder.config.msn, builder.config.msn.tasks[name]
        self.builder, self.fitter, self.config, self.msn = builder, fitter, config, msn
        dataset, size = given.dataset or config.dataset, config.frames.size or msn.size
        on_phantom = config.datasets[dataset].kind == "phantom"
        self.downloads = not on_phantom if msn.public_weights is None else msn.public_weights
        crops, metrics = None, [*SCORES, *REFERENCES]
        if isinstance(given, PolypTask):
            crops = Crops(margin=given.margin, every=given.every or (5 if on_phantom else 1))
            metrics.append("vote_accuracy")
        else:
            metrics += SEGMENT_SCORES
        labels, extra = LabelColumns(classes=given.label), None
        if given.unlabelled:
            extra = DataRequest(given.unlabelled, size, crops=crops, all_train=True)
        data = builder.data(DataRequest(dataset, size, labels, crops))
        if outside := [each.video.name for each in data.videos if each.video.split == "external"]:
            data.dataset.warnings.append(
                f"EndoSSL does not score external videos: {listed(outside)}."
            )
        self.setting = Setting(data, None, 1 if crops else given.every or 1, extra)
        self.task = Task(
            name=name,
            kind="multiclass",
            level="box" if crops else "frame",
            labels=labels,
            index=data.index.output,
            metric="f_f1",
            metrics=tuple(metrics),
            clock_by_second=True,
            cross_validates=False,
        )
        self.entries: list[Entry] = []
        self._entered: set[tuple[Row, object]] = set()

    def plan_table(self) -> None:
        msn = self.msn
        runnable = [label for label in msn.supervised if not self._lacks_weights(label)]
        for seed in msn.seeds:
            first = seed == msn.seeds[0]
            for label in msn.supervised:
                self._row("supervised", label, seed, low_shot=first and [label] == runnable[:1])
            for label in msn.frozen:
                self._row("frozen", label, seed, low_shot=False)
            for row in msn.rows:
                self._row("msn", row, seed, low_shot=first and row is msn.rows[0])

    def plan_ablation(self, panel: str, variant: Variant) -> None:
        row = Row(variant.name, family="frozen" if variant.frozen else "msn", panel=panel)
        for seed in self.msn.ablation_seeds or self.msn.seeds:
            if encoder := self._encoder(variant.frozen or variant, row, seed):
                self._fit("linear", row, encoder, seed, _WHOLE, self._frozen(encoder), "val")

    def _row(self, family: str, which: str | Variant, seed: int, low_shot: bool) -> None:
        row = Row(which.name if isinstance(which, Variant) else which, family=family)
        if not (encoder := self._encoder(which, row, seed)):
            return
        settings, phases = self.msn.low_shot, self.task.level == "frame"
        fractions = [fraction for fraction in settings.fractions if fraction < 1 and low_shot]
        draws = [tuple(Subset(f, draw) for f in fractions) for draw in range(settings.draws)]
        on_finetuned = family == "supervised" or (
            family == "msn" and phases and self.msn.temporal.features == "finetuned"
        )
        for subsets in filter(None, [_WHOLE, *draws]):
            source: EmbedJob | FitJob
            if family != "supervised":
                source = self._frozen(encoder)
                self._fit("linear", row, encoder, seed, subsets, source)
            if on_finetuned or (family == "msn" and phases and subsets == _WHOLE):
                finetuned = self._fit("finetune", row, encoder, seed, subsets, None)
                source = finetuned if on_finetuned else source
            if phases:
                self._fit("temporal", row, encoder, seed, subsets, source)

    def _lacks_weights(self, label: str | None) -> bool:
        options = self.config.encoders[label] if label else None
        if isinstance(options, CheckpointOptions):
            return not options.path.exists()
        return isinstance(options, ImageModelOptions) and not self.downloads

    def _encoder(self, which: str | Variant, row: Row, seed: int) -> PlannedEncoder | None:
        """None if it is not run. The row is then entered with the reason."""
        if self._lacks_weights(which.start if isinstance(which, Variant) else which):
            note = NEEDS_WEIGHTS
        elif isinstance(which, Variant) and which.corpus != "train" and not self.setting.unlabelled:
            note = "not run: no unlabelled data"
        else:
            encoder = (
                msn_encoder(self.builder, "msn", which.settings, self.setting, seed)
                if isinstance(which, Variant)
                else named_encoder(self.builder, which, seed, self.setting)
            )
            if row.family == "supervised" and encoder.known and encoder.known.kind == "colour":
                raise StudyError(
                    f"msn.supervised: '{row.encoder}' is no network. Move it to msn.frozen."
                )
            if not why_not(None, self.task, encoder):
                enlist(self.builder, encoder, self._data(encoder))
                return encoder
            note = "not run: takes video"
        cell = Cell(row, "", self.task.name, "")
        self.entries.append(Entry(cell=cell, task=self.task, seed=seed, seeded=False, note=note))
        return None

    def _data(self, encoder: PlannedEncoder) -> DataPlan:
        """Returns the frames that `encoder` is scored on."""
        return at_own_size(self.builder, encoder, self.setting.data)

    def _frozen(self, encoder: PlannedEncoder) -> EmbedJob:
        data, every = self._data(encoder), self.setting.every
        return embed_frames(self.builder, data, encoder, every, self.msn.pretrain.precision)

    def _fit(
        self,
        probe: str,
        row: Row,
        encoder: PlannedEncoder,
        seed: int,
        subsets: tuple[Subset, ...],
        source: EmbedJob | FitJob | None,
        split: Split = "test",
    ) -> FitJob:
        """`source` is the job that makes the features, or None to fine-tune."""
        features = [part.features for part in source.parts] if isinstance(source, FitJob) else []
        folder = source.sets[0].folders["natural"] if isinstance(source, EmbedJob) else None
        sampling = Sampling(hop=self.setting.every, trailing=True)
        parts = [
            Part(str(subset), sampling, features[number] if features else folder, subset)
            for number, subset in enumerate(subsets)
        ]
        task = self.task.model_copy(update={"index": self._data(encoder).index.output})
        job = self.fitter.job(
            encoder,
            task,
            {"kind": probe, **getattr(self.msn, probe).model_dump(exclude={"features"})},
            parts,
            source,
            seed=seed,
            rule="probe_classes" if probe == "linear" else None,
            splits=(split,),
            with_rank=probe == "linear",
            keeps_features=not source and self.task.level == "frame",
        )
        # A linear probe of an encoder without a seed is one result, however many seeds there are.
        if (row, job.output) not in self._entered:
            self._entered.add((row, job.output))
            self.entries += [
                Entry(
                    cell=Cell(row, "", self.task.name, probe, fraction=part.subset.fraction),
                    task=task,
                    seed=seed,
                    seeded=encoder.seed is not None or encoder.has_one_seed or probe != "linear",
                    encoder_has_one_seed=encoder.has_one_seed,
                    encoder=encoder.folder,
                    scores=job.output,
                    part=part.name,
                    sampling=sampling,
                    features=folder,
                    subset=part.subset,
                    split=split,
                    decides_at_half=True,
                )
                for part in parts
            ]
        return job
