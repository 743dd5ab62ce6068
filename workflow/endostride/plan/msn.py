"""The EndoSSL study: the rows of Table 1, their low-shot curves, and the ablations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from endostride.config.base import Record, Split
from endostride.config.msn import Crops, PolypTask, Variant
from endostride.config.sources import CheckpointOptions, ImageModelOptions, VideoMaeOptions
from endostride.datasets.splits import encoder_leaks
from endostride.errors import StudyError
from endostride.plan import paths
from endostride.plan.data import DataRequest, Planning, unlabelled_request
from endostride.plan.encoders import (
    PlannedEncoder,
    device_settings,
    msn_encoder,
    ready_made,
    untrained,
    videomae_encoder,
)
from endostride.plan.evaluations import embedding
from endostride.plan.finals import msn_finals
from endostride.plan.identity import digest
from endostride.plan.jobs import ClassifyJob, EmbeddingSet, Entry, Job, MsnStudyJob, Subset
from endostride.plan.study import Plan

NEEDS_WEIGHTS = "not run: needs weights"
_WHOLE = (Subset(),)


def plan_msn_study(planning: Planning) -> Plan:
    config, msn = planning.config, planning.config.msn
    tasks = [_TaskPlanner(planning, name) for name in msn.tasks]
    for task in tasks:
        task.plan_table()
    for panel, cells in msn.panels.items():
        for cell in cells:
            tasks[0].plan_cell(panel, cell)
    entries = tuple(entry for task in tasks for entry in task.entries)
    indices = {task.name: task.data.index.output for task in tasks}
    study = MsnStudyJob(
        rule="msn",
        name=digest(
            "study",
            config=msn.model_dump(mode="json"),
            entries=[entry.model_dump(mode="json") for entry in entries],
            indices=indices,
            patients=config.statistics.min_patients,
            warnings=planning.warnings,
        ),
        config=config,
        indices=indices,
        entries=entries,
        warnings=planning.warnings,
        splits_by_settings=planning.splits_by_settings,
    )
    jobs, problems = [j for t in tasks for j in t.jobs], [p for t in tasks for p in t.problems]
    return Plan(study, planning, jobs, msn_finals(study), problems)


class _TaskPlanner:
    """Collects the jobs and entries of one task: phases or polyps."""

    def __init__(self, planning: Planning, name: str) -> None:
        config = planning.config
        self.planning, self.config, self.msn, self.name = planning, config, config.msn, name
        self.task = task = config.msn.tasks[name]
        dataset = task.dataset or config.dataset
        on_phantom = config.datasets[dataset].kind == "phantom"
        self.downloads = (
            not on_phantom if self.msn.public_weights is None else self.msn.public_weights
        )
        self.crops = None
        if isinstance(task, PolypTask):
            self.crops = Crops(margin=task.margin, every=task.every or (5 if on_phantom else 1))
        self.every = 1 if self.crops else task.every or 1
        self.data = planning.data(DataRequest(dataset, self.msn.size, task.label, self.crops))
        self.jobs: list[Job] = []
        self.entries: list[Entry] = []
        self.problems: list[str] = []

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

    def plan_cell(self, panel: str, cell: Variant) -> None:
        family = "frozen" if cell.frozen else "msn"
        for seed in self.msn.seeds:
            entry = {"family": family, "encoder": cell.name, "panel": panel, "seed": seed}
            if encoder := self._encoder(cell.frozen or cell, entry):
                probe = self._classify(
                    "probe_classes", encoder, seed, _WHOLE, self._frozen(encoder), "val"
                )
                self._enter(entry, encoder, [probe])

    def _row(self, family: str, which: str | Variant, seed: int, low_shot: bool) -> None:
        label = which.name if isinstance(which, Variant) else which
        entry = {"family": family, "encoder": label, "panel": "", "seed": seed}
        if not (encoder := self._encoder(which, entry)):
            return
        settings = self.msn.low_shot
        fractions = [fraction for fraction in settings.fractions if fraction < 1 and low_shot]
        draws = [tuple(Subset(f, draw) for f in fractions) for draw in range(settings.draws)]
        jobs = []
        for subsets in filter(None, [_WHOLE, *draws]):
            jobs += self._protocols(family, encoder, seed, subsets)
        self._enter(entry, encoder, jobs)

    def _protocols(
        self, family: str, encoder: PlannedEncoder, seed: int, subsets: tuple[Subset, ...]
    ) -> list[ClassifyJob]:
        phases, jobs = self.name == "phases", []
        source: Job
        if family != "supervised":
            source = self._frozen(encoder)
            jobs.append(self._classify("probe_classes", encoder, seed, subsets, source))
        on_finetuned = family == "supervised" or (
            family == "msn" and phases and self.msn.temporal.features == "finetuned"
        )
        if on_finetuned or (family == "msn" and phases and subsets == _WHOLE):
            jobs.append(self._classify("finetune", encoder, seed, subsets, None))
            source = jobs[-1] if on_finetuned else source
        if phases:
            jobs.append(self._classify("train_temporal", encoder, seed, subsets, source))
        return jobs

    def _enter(self, entry: dict[str, Any], encoder: PlannedEncoder, jobs: Sequence[Job]) -> None:
        """A probe of an encoder without a seed is one result, however many seeds there are."""
        row = (entry["family"], entry["encoder"], entry["panel"])
        earlier = {
            p for e in self.entries if (e.family, e.encoder, e.panel) == row for p in e.scores
        }
        scores = tuple(job.output for job in jobs if job.output not in earlier)
        self.entries.append(Entry(**entry, task=self.name, folder=encoder.folder, scores=scores))

    def _lacks_weights(self, label: str | None) -> bool:
        options = self.config.encoders[label] if label else None
        if isinstance(options, CheckpointOptions):
            return not options.path.exists()
        return isinstance(options, ImageModelOptions) and not self.downloads

    def _encoder(self, which: str | Variant, entry: dict[str, Any]) -> PlannedEncoder | None:
        """None if it is not run. `entry` is then entered with the reason."""
        label, seed, note = which.start if isinstance(which, Variant) else which, entry["seed"], ""
        options = self.config.encoders[which] if isinstance(which, str) else None
        if isinstance(which, Variant):
            entry["corpus"] = which.corpus
            if which.corpus != "train" and not self.task.unlabelled:
                note = "not run: no unlabelled data"
        if self._lacks_weights(label):
            note = NEEDS_WEIGHTS
        if note:
            self.entries.append(Entry(**entry, task=self.name, note=note))
            return None
        if isinstance(which, Variant) or (options and options.kind == "msn"):
            settings = which.settings if isinstance(which, Variant) else self.msn.pretrain
            extra = unlabelled_request(self.config, self.task, self.crops)
            encoder = msn_encoder(
                self.planning, "msn", settings, self.data, extra, self.every, seed
            )
        elif isinstance(options, VideoMaeOptions):
            encoder = videomae_encoder(self.planning, options.stride, options.seed)
        elif options and options.kind == "untrained":
            encoder = untrained(self.config, which, seed, for_images=True)
        else:
            encoder = ready_made(self.planning, which)
        return self._checked(encoder, entry)

    def _checked(self, encoder: PlannedEncoder, entry: dict[str, Any]) -> PlannedEncoder | None:
        card = encoder.known
        if (
            card
            and entry["family"] == "supervised"
            and (card.architecture or card.kind in ("colour", "plugin"))
        ):
            raise StudyError(
                f"msn.supervised: '{entry['encoder']}' is no image network. Move it to msn.frozen."
            )
        if card and card.architecture and self.crops:
            self.entries.append(Entry(**entry, task=self.name, note="not run: takes video"))
            return None
        if card:
            videos = [each.video for each in self.data.videos]
            self.problems += encoder_leaks(card, encoder.folder, self.data.index.dataset, videos)
        self.jobs += encoder.jobs
        return encoder

    def _frozen(self, encoder: PlannedEncoder) -> Job:
        precision = self.msn.pretrain.precision
        identity = digest("embeddings", every=self.every, precision=precision)
        folder = paths.EMBEDDINGS / encoder.name / f"frames-{identity}"
        sets = (EmbeddingSet(stride=1, folders={"natural": folder}),)
        self.jobs.append(
            embedding(
                self.config,
                self.data,
                encoder,
                sets,
                frames=1,
                hop=self.every,
                precision=precision,
                trailing=True,
            )
        )
        return self.jobs[-1]

    def _classify(
        self,
        rule: str,
        encoder: PlannedEncoder,
        seed: int,
        subsets: tuple[Subset, ...],
        source: Any,
        split: Split = "test",
    ) -> ClassifyJob:
        """`source` is the job that makes the features, or None to fine-tune."""
        by_rule: dict[str, Record] = {
            "probe_classes": self.msn.linear,
            "finetune": self.msn.finetune,
            "train_temporal": self.msn.temporal,
        }
        features: Sequence[Path] = ()
        if isinstance(source, ClassifyJob):
            features = source.features
        elif source:
            features = [source.sets[0].folders["natural"]] * len(subsets)
        identity = digest(
            "evaluation",
            dataset=self.data.index.name,
            every=self.every,
            features=features,
            subsets=subsets,
            split=split,
            seed=None if rule == "probe_classes" else seed,
            settings=by_rule[rule],
        )
        name = f"{encoder.name}/{identity}"
        if not source and not self.crops:
            folder = Path(paths.OUTPUT[rule].format(name=name)).parent
            features = [folder / str(subset) / "features" for subset in subsets]
        resources = device_settings(self.config, encoder.light)
        if rule != "finetune":
            resources["threads"] = min(resources["threads"], 4)
        fields = encoder.user_fields
        if isinstance(source, ClassifyJob):
            fields["made_from"] += (source.output,)
        job = ClassifyJob(
            rule=rule,
            name=name,
            inputs={
                "index": [self.data.index.output],
                "encoder": [encoder.card],
                "features": [source.output] if source else [],
            },
            **fields,
            **resources,
            index=self.data.index.output,
            task=self.name,
            every=self.every,
            encoder=encoder.folder,
            features=tuple(features),
            subsets=subsets,
            split=split,
            seed=seed,
            settings=by_rule[rule],
        )
        self.jobs.append(job)
        return job
