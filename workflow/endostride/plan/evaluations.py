"""The jobs that embed clips and score the embeddings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from endostride.config.schema import Config
from endostride.plan import paths
from endostride.plan.data import DataPlan
from endostride.plan.encoders import PlannedEncoder, device_settings
from endostride.plan.identity import digest, picked
from endostride.plan.jobs import EmbeddingSet, EmbedJob, EvaluateJob, Order, ProjectJob, Stride

_LABELLING = ("hop", "label_fraction", "guard_seconds")
_SETTINGS_USED = {
    "evaluate_linear": (*_LABELLING, "label_rule", "probe"),
    "evaluate_anomaly": (*_LABELLING, "label_rule"),
    "evaluate_matrix": (*_LABELLING, "matrix_label_rule", "probe"),
    "evaluate_controls": (*_LABELLING, "label_rule", "probe"),
    "project_umap": (*_LABELLING, "label_rule"),
}
_THREADS_FOR_WIDE_EMBEDDINGS = 4


def clips_folder(config: Config, encoder: str, stride: Stride, order: Order = "natural") -> Path:
    identity = digest(
        "embeddings",
        frames=config.clip.frames,
        hop=config.evaluate.hop,
        precision=config.pretrain.precision,
    )
    return paths.EMBEDDINGS / encoder / f"stride{stride}-{order}-{identity}"


def _sets(
    config: Config, encoder: PlannedEncoder, strides: Sequence[Stride], controls: bool = False
) -> tuple[EmbeddingSet, ...]:
    """With `controls`, the encoder's own stride also comes in the controls' frame orders."""
    switches: dict[Order, bool] = {
        "shuffled": controls and config.controls.shuffled_frames,
        "repeated": controls and config.controls.repeated_frames,
    }
    sets = []
    for stride in strides:
        orders: list[Order] = ["natural"]
        orders += [order for order, on in switches.items() if on and stride == encoder.stride]
        folders = {order: clips_folder(config, encoder.name, stride, order) for order in orders}
        sets.append(EmbeddingSet(stride=stride, folders=folders))
    return tuple(sets)


def _own_strides(config: Config, encoder: PlannedEncoder) -> Sequence[Stride]:
    """A pre-trained encoder is scored at its own stride, as in the paper; a baseline at each."""
    return config.strides if encoder.stride is None else (encoder.stride,)


def embed_job(config: Config, data: DataPlan, encoder: PlannedEncoder) -> EmbedJob:
    """One job per encoder, as torch is slow to start. It skips the files that are there."""
    strides = config.strides if config.evaluate.matrix else _own_strides(config, encoder)
    sets = _sets(config, encoder, strides, controls=True)
    return embedding(
        config,
        data,
        encoder,
        sets,
        frames=config.clip.frames,
        hop=config.evaluate.hop,
        precision=config.pretrain.precision,
    )


def embedding(
    config: Config,
    data: DataPlan,
    encoder: PlannedEncoder,
    sets: tuple[EmbeddingSet, ...],
    **fields: Any,
) -> EmbedJob:
    stores = {each.video.name: each.store for each in data.videos}
    resources = device_settings(config, encoder.light)
    colour = encoder.known is not None and encoder.known.kind == "colour"
    if colour:
        resources |= {"gpus": 0, "threads": min(resources["threads"], 4)}
    return EmbedJob(
        rule="embed_colour" if colour else "embed",
        name=f"{encoder.name}/{digest('embeddings', sets=sets, stores=list(stores.values()))}",
        inputs={"encoder": [encoder.card], "frames": list(stores.values())},
        **encoder.user_fields,
        encoder=encoder.folder,
        plugin=encoder.plugin,
        stores=stores,
        sets=sets,
        **resources,
        **fields,
    )


def _clips_fields(
    config: Config, data: DataPlan, rule: str, sets: Sequence[EmbeddingSet], **identifying: Any
) -> tuple[str, dict[str, Any]]:
    """The digest and the fields of a `ClipsJob`."""
    identity = digest(
        "projection" if rule == "project_umap" else "evaluation",
        dataset=data.index.name,
        sets=sets,
        settings=picked(config.evaluate, *_SETTINGS_USED[rule]),
        **identifying,
    )
    return identity, {
        "rule": rule,
        "threads": 1 if config.pretrain.model == "tiny" else _THREADS_FOR_WIDE_EMBEDDINGS,
        "index": data.index.output,
        "frames": config.clip.frames,
        "settings": config.evaluate,
        "sets": sets,
    }


def evaluate_jobs(
    config: Config, data: DataPlan, encoder: PlannedEncoder, embed: EmbedJob
) -> list[EvaluateJob]:
    own = _own_strides(config, encoder)
    sets = dict.fromkeys(("evaluate_linear", "evaluate_anomaly"), _sets(config, encoder, own))
    if config.evaluate.matrix:
        sets["evaluate_matrix"] = _sets(config, encoder, config.strides)
    if encoder.stride is not None and any(config.controls.model_dump().values()):
        sets["evaluate_controls"] = _sets(config, encoder, own, controls=True)
    jobs = []
    for rule, used in sets.items():
        controls = config.controls if rule == "evaluate_controls" else None
        identity, fields = _clips_fields(config, data, rule, used, controls=controls)
        jobs.append(
            EvaluateJob(
                **fields,
                name=f"{encoder.name}/{identity}",
                inputs={
                    "index": [data.index.output],
                    "encoder": [encoder.card],
                    "embeddings": [embed.output],
                },
                **encoder.user_fields,
                encoder=encoder.folder,
                controls=config.controls,
            )
        )
    return jobs


def project_job(
    config: Config, data: DataPlan, embedded: Sequence[tuple[PlannedEncoder, EmbedJob]]
) -> ProjectJob:
    """The first seed of each stride, all in one job, as UMAP is slow to start."""
    shown = [(e, job) for e, job in embedded if e.stride is not None and e.seed == config.seeds[0]]
    sets = [each for e, _ in shown for each in _sets(config, e, _own_strides(config, e))]
    identity, fields = _clips_fields(config, data, "project_umap", sets, umap=config.umap)
    return ProjectJob(
        **fields | {"threads": 1},  # A seeded UMAP uses one thread.
        name=f"umap-{identity}",
        inputs={
            "index": [data.index.output],
            "encoders": [encoder.card for encoder, _ in shown],
            "embeddings": [job.output for _, job in shown],
        },
        made_from=[encoder.card for encoder, _ in shown],
        max_clips=config.umap.max_clips,
    )
