"""The jobs that embed samples, and that fit probes to them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from endostride.config.base import Precision, Split
from endostride.config.parts import Probe, probe_named
from endostride.errors import listed
from endostride.jobs import paths
from endostride.jobs.identity import digest, picked
from endostride.jobs.records import EmbeddingSet, EmbedJob, FitJob, Job, Order, Part, Stride
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan
from endostride.study.planned_encoder import PlannedEncoder, device_settings
from endostride.study.plugins import covering, encoder_files, watched_files
from endostride.tasks.task import Task

_MOST_THREADS_FOR_VECTORS = 4
_LIGHT_ENCODERS_TOGETHER = 12
_REVISION_OF_VECTOR_PROBES = 2
"""Raise it to fit these cheap probes again, while those that train a network keep their work."""


def embed_clips(
    builder: PlanBuilder,
    data: DataPlan,
    encoder: PlannedEncoder,
    orders: Mapping[Stride, Sequence[Order]],
    frames: int,
    precision: Precision,
) -> EmbedJob:
    """One job per encoder, as torch is slow to start. It skips the files that are there."""
    facts = {"frames": frames, "hop": builder.config.evaluate.hop, "precision": precision}
    root, identity = paths.EMBEDDINGS / encoder.name, digest("embeddings", **facts)
    sets = tuple(
        EmbeddingSet(
            stride=stride, folders={o: root / f"stride{stride}-{o}-{identity}" for o in wanted}
        )
        for stride, wanted in orders.items()
    )
    return _embedding(builder, data, encoder, sets, **facts)


def embed_frames(
    builder: PlanBuilder,
    data: DataPlan,
    encoder: PlannedEncoder,
    every: Stride,
    precision: Precision,
    orders: Mapping[Stride | None, Sequence[Order]] | None = None,
) -> EmbedJob:
    """Plans the embedding of every `every`-th frame, or of the clip that ends there.

    `orders` says what to embed at each stride of that clip, where None is the encoder's own.
    """
    identity = digest("embeddings", every=every, precision=precision)

    def folder(stride: Stride | None, order: Order) -> Path:
        words = ["frames"]
        if stride:
            words.append(f"stride{stride}")
        if order != "natural":
            words.append(order)
        return paths.EMBEDDINGS / encoder.name / "-".join([*words, identity])

    sets = tuple(
        EmbeddingSet(
            stride=1,
            trailing_stride=stride,
            folders={order: folder(stride, order) for order in wanted},
        )
        for stride, wanted in (orders or {None: ["natural"]}).items()
    )
    others = [str(each.trailing_stride) for each in sets if each.trailing_stride]
    is_new = not any(folder(stride, "natural").exists() for stride in others)
    if others and is_new and folder(None, "natural").exists():
        builder.names.notices.append(
            f"{encoder.label} was scored on frame tasks with clips of stride {encoder.own_stride} "
            f"only. It is now embedded and probed with clips of stride {listed(others)}, so that "
            "it sees the same clips as the encoders that it is compared with."
        )
    return _embedding(
        builder, data, encoder, sets, frames=1, hop=every, precision=precision, trailing=True
    )


def _embedding(
    builder: PlanBuilder,
    data: DataPlan,
    encoder: PlannedEncoder,
    sets: tuple[EmbeddingSet, ...],
    **fields: Any,
) -> EmbedJob:
    stores = {each.listed.name: each.store for each in data.videos}
    resources = device_settings(builder.config, encoder.light)
    if colour := encoder.known is not None and encoder.known.kind == "colour":
        resources |= {"gpus": 0, "wants_gpu": False, "threads": min(resources["threads"], 4)}
    job = EmbedJob(
        rule="embed_colour" if colour else "embed",
        name=f"{encoder.name}/{digest('embeddings', sets=sets, stores=list(stores.values()))}",
        inputs={
            "encoder": [encoder.card],
            "frames": list(stores.values()),
            "index": [data.index.output],  # No GPU time on data that leak.
        },
        code=encoder_files(builder, encoder),
        **encoder.user_fields,
        encoder=encoder.folder,
        plugin=encoder.plugin,
        stores=stores,
        sets=sets,
        **resources,
        **fields,
    )
    builder.jobs.append(job)
    return job


def why_not(probe: Probe | None, task: Task, encoder: PlannedEncoder) -> str:
    """Why a cell makes no sense, if it makes none. Without `probe`: why none of them does."""
    card = encoder.known
    if task.level == "box" and card and card.architecture:
        return "it takes video, and a box is one image"
    if not probe:
        return ""
    if task.kind not in probe.kinds:
        return f"that needs {' or '.join(probe.kinds)} labels, and these are {task.kind}"
    if probe.reads == "sequence" and task.level in ("box", "video"):
        return f"that follows a label over time, and here there is one for each {task.level}"
    if probe.reads == "tokens" and card and card.kind in ("colour", "plugin"):
        return "it has no tokens to attend to"
    if probe.runs_encoder and task.level == "video":
        return "a whole video is too long to train on at once"
    if probe.reads == "pixels" and card and card.kind == "colour":
        return "colour statistics have no weights to train"
    return ""


class Fitter:
    """Makes the jobs of one study's cells."""

    def __init__(self, builder: PlanBuilder, study: str, splits: tuple[Split, ...]) -> None:
        """`splits` are those whose predictions are kept, unless a job says otherwise."""
        self._builder, self._study, self._splits = builder, study, splits
        self._light: dict[str, int] = {}

    def _batch(self, encoder: PlannedEncoder, rule: str) -> str:
        if not encoder.light:
            return f"{self._study}/{encoder.name}"
        number = self._light.setdefault(encoder.name, len(self._light))
        # The controls fit each probe many times, and would leave the other cores waiting.
        together = _LIGHT_ENCODERS_TOGETHER // (2 if rule == "evaluate_controls" else 1)
        return f"{self._study}/{number // together}"

    def job(
        self,
        encoder: PlannedEncoder,
        task: Task,
        options: Mapping[str, Any],
        parts: Sequence[Part],
        source: Job | None,
        *,
        seed: int = 0,
        fold: str = "",
        rule: str | None = None,
        splits: tuple[Split, ...] | None = None,
        control: str | None = None,
        with_rank: bool = False,
        by_layer: bool = False,
        keeps_features: bool = False,
    ) -> FitJob:
        """`options` are a probe's kind and settings, and `source` makes the features."""
        builder, kind, splits = self._builder, options["kind"], splits or self._splits
        probe = probe_named(kind)
        settings = probe.Settings(**{key: each for key, each in options.items() if key != "kind"})
        code = watched_files(builder, kind, settings.model_dump()) | builder.code(task.merit)
        # What a metric imports is left to `covering`, so that finished fine-tuning keeps its name.
        of_merit = watched_files(builder, task.merit)
        imported = {file: checksum for file, checksum in of_merit.items() if file not in code}
        details: dict[str, Any] = {
            "probe": kind,
            "task": picked(task, "name", "kind", "level", "metric", "chosen_by"),
            "parts": [(part.name, part.sampling, part.natural) for part in parts],
            "options": (splits, control, with_rank, fold),
            "code": list(code.values()),
        }
        if probe.reads == "vectors":
            details["revision"] = _REVISION_OF_VECTOR_PROBES
        identity = digest(
            "evaluation",
            probe.version,
            dataset=task.index.stem,
            every=parts[0].sampling.hop,
            features=[part.features for part in parts if part.features],
            subsets=[part.subset for part in parts],
            split=splits[-1],
            seed=seed if probe.seeded else None,
            settings=settings,
            # The names of EndoSSL's cells are released, and its rules already tell them apart.
            details=None if self._study == "msn" else details,
        )
        identity = covering(builder, identity, imported, f"evaluations/*/*/{identity}")
        rule, name = rule or probe.rule, f"{encoder.name}/{identity}"
        if keeps_features:
            folder = Path(paths.OUTPUT[rule].format(name=name)).parent
            parts = [part._replace(features=folder / part.name / "features") for part in parts]
        resources, trains = (
            device_settings(builder.config, encoder.light),
            probe.reads != "vectors",
        )
        if not probe.runs_encoder:
            resources["threads"] = min(resources["threads"], _MOST_THREADS_FOR_VECTORS)
        if not trains:
            resources |= {
                "gpus": 0,
                "wants_gpu": False,
                "threads": 1 if encoder.light else resources["threads"],
            }
        fields = encoder.user_fields
        if isinstance(source, FitJob):
            fields["made_from"] += (source.output,)
        job = FitJob(
            rule=rule,
            name=name,
            inputs={
                "index": [task.index],
                "encoder": [encoder.card],
                "embeddings": [source.output] if source else [],
            },
            code=code | imported | (encoder_files(builder, encoder) if probe.runs_encoder else {}),
            batch=None if trains else self._batch(encoder, rule),
            **fields,
            **resources,
            encoder=encoder.folder,
            plugin=encoder.plugin,
            task=task,
            probe=kind,
            settings=settings.model_dump(mode="json"),
            seed=seed,
            fold=fold,
            parts=tuple(parts),
            splits=splits,
            control=control,
            with_rank=with_rank,
            by_layer=by_layer,
            trains=trains,
        )
        builder.jobs.append(job)
        return job
