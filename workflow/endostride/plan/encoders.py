"""The jobs that make encoders: by pre-training, from public weights, or from nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from endostride.config.architectures import (
    VideoArchitecture,
    image_architecture,
    video_architecture,
)
from endostride.config.msn import MsnSettings
from endostride.config.plugins import plugin_fingerprint
from endostride.config.schema import Config
from endostride.config.sources import (
    CheckpointOptions,
    ImageModelOptions,
    PluginOptions,
    SavedOptions,
)
from endostride.datasets.fingerprints import sampled_file
from endostride.errors import StudyError
from endostride.formats.encoder import CARD, WEIGHTS, EncoderCard, SeenVideo, read_card
from endostride.plan.data import DataPlan, content_of
from endostride.plan.gpus import visible_gpus
from endostride.plan.identity import digest, slug
from endostride.plan.jobs import BaselineJob, Job, PretrainJob, StoredVideo, Stride

_THREADS_FOR_REAL_WORK = 16


@dataclass(frozen=True)
class PlannedEncoder:
    label: str
    """Its name in metrics.csv."""
    name: str
    """Its identity, and the folder of all that is made from it."""
    folder: Path
    jobs: tuple[Job, ...]
    known: EncoderCard | None
    """What its card will say, unless that depends on weights that are still to be read."""
    light: bool
    """Small enough to run on one core."""
    stride: Stride | None = None
    """Set for the stride study's own encoders."""
    seed: int | None = None

    @property
    def card(self) -> Path:
        return self.folder / CARD


def device_settings(config: Config, light: bool) -> dict[str, Any]:
    """The fields of a `DeviceJob`. Light jobs run side by side on a core each."""
    gpus = int(config.device == "cuda" or (config.device == "auto" and bool(visible_gpus())))
    threads = config.compute.threads or (1 if light and not gpus else _THREADS_FOR_REAL_WORK)
    return {"device": config.device, "compute": config.compute, "gpus": gpus, "threads": threads}


def _architecture(config: Config) -> VideoArchitecture:
    clip, pretrain = config.clip, config.pretrain
    return video_architecture(pretrain.model, clip.frames, clip.size, pretrain.tubelet)


def _training_videos(data: DataPlan) -> list[StoredVideo]:
    # Ordered by content, so that renaming a video or reordering the sheet retrains nothing.
    train = (each for each in data.videos if each.video.split == "train")
    return sorted(train, key=lambda each: content_of(each.store))


def _pretrained(
    config: Config,
    label: str,
    name: str,
    card: EncoderCard,
    corpora: Sequence[DataPlan],
    start: PlannedEncoder | None,
    **fields: Any,
) -> PlannedEncoder:
    train = [(data, each) for data in corpora for each in _training_videos(data)]
    stores = tuple(each.store for _, each in train)
    seen = [
        SeenVideo(
            dataset=data.index.dataset,
            **each.video.model_dump(include={"name", "patient", "fingerprint"}),
        )
        for data, each in train
    ]
    card = card.model_copy(
        update={
            "dataset": ", ".join(data.index.dataset for data in corpora),
            "synthetic": any(data.dataset.synthetic for data in corpora),
            "seen": (*seen, *(start.known.seen if start and start.known else ())),
            "start": start and start.label,
        }
    )
    light = start.light if start else fields["settings"].model == "tiny"
    job = PretrainJob(
        rule="pretrain",
        name=f"{name}/seed{card.seed}",
        needs=(*stores, *([start.card] if start else ())),
        after=tuple(data.index.output for data in corpora),  # No GPU time goes on data that leak.
        **device_settings(config, light),
        card=card,
        stores=stores,
        start=start and start.folder,
        **fields,
    )
    jobs = (*(start.jobs if start else ()), job)
    return PlannedEncoder(
        label, job.name, job.output.parent, jobs, card, light, card.stride, card.seed
    )


def videomae_encoder(config: Config, data: DataPlan, stride: Stride, seed: int) -> PlannedEncoder:
    start = _start(config, config.pretrain.start)
    identity = digest(
        "videomae",
        videos=[content_of(each.store) for each in _training_videos(data)],
        stride=stride,
        clip=config.clip,
        settings=config.pretrain.model_copy(update={"start": _content(start)}),
    )
    card = EncoderCard(
        kind="videomae", architecture=_architecture(config), stride=stride, seed=seed
    )
    name = f"videomae-stride{stride}-{identity}"
    return _pretrained(config, "videomae", name, card, [data], start, settings=config.pretrain)


def msn_encoder(
    config: Config,
    label: str,
    settings: MsnSettings,
    corpora: Sequence[DataPlan],
    every: Stride,
    seed: int,
) -> PlannedEncoder:
    start = _start(config, settings.start)
    identity = digest(
        "msn",
        videos=[content_of(each.store) for data in corpora for each in _training_videos(data)],
        every=every,
        size=config.msn.size,
        settings=settings.model_copy(
            update={"start": _content(start), "corpus": None, **({"model": None} if start else {})}
        ),
    )
    card = EncoderCard(kind="msn", image_size=config.msn.size, seed=seed)
    return _pretrained(
        config, label, f"msn-{identity}", card, corpora, start, settings=settings, every=every
    )


def _content(encoder: PlannedEncoder | None) -> str | None:
    return encoder.name.rpartition("-")[2] if encoder else None


def _start(config: Config, label: str | None) -> PlannedEncoder | None:
    if label and config.encoders[label].kind in ("untrained", "colour", "msn", "videomae"):
        raise StudyError(f"start: '{label}' has no weights of its own. Name an encoder that has.")
    return ready_made(config, label) if label else None


def untrained(config: Config, label: str, seed: int, for_images: bool = False) -> PlannedEncoder:
    """The network that pre-training under this seed starts from."""
    card = EncoderCard(kind="untrained", architecture=_architecture(config))
    model = config.msn.pretrain.model if for_images else config.pretrain.model
    if for_images:
        shape = image_architecture(model, config.msn.size)
        card = EncoderCard(kind="untrained", image_architecture=shape, image_size=shape.size)
    name = f"{slug(label)}-{digest('baseline', card=card)}/seed{seed}"
    encoder = _prepared(
        config, label, name, card.model_copy(update={"seed": seed}), model == "tiny"
    )
    return replace(encoder, seed=seed)


def ready_made(config: Config, label: str) -> PlannedEncoder:
    """An encoder that this study does not train, and that has no seed."""
    options = config.encoders[label]
    if isinstance(options, SavedOptions):
        return _saved(label, options.path)
    described: Any = options
    if isinstance(options, PluginOptions):
        name = (
            f"{slug(label)}-{digest('baseline', options=options, code=plugin_fingerprint(options))}"
        )
        return _prepared(config, label, name, EncoderCard(kind="plugin", plugin=options), False)
    if isinstance(options, CheckpointOptions) or (
        isinstance(options, ImageModelOptions) and Path(options.name).is_dir()
    ):
        described = options.model_dump(exclude={"path", "name"}) | {
            "content": _local_weights(label, options)
        }
    name = f"{slug(label)}-{digest('baseline', options=described)}"
    card = EncoderCard(kind="colour") if options.kind == "colour" else None
    return _prepared(config, label, name, card, light=card is not None)


def _local_weights(label: str, options: CheckpointOptions | ImageModelOptions) -> list[str]:
    path = options.path if isinstance(options, CheckpointOptions) else Path(options.name)
    if not path.exists():
        raise StudyError(f"encoders.{label}: {path} is missing. Place the weights there.")
    files = sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
    return list(map(sampled_file, files))


def _prepared(
    config: Config, label: str, name: str, card: EncoderCard | None, light: bool
) -> PlannedEncoder:
    job = BaselineJob(rule="prepare_baseline", name=name, options=config.encoders[label], card=card)
    return PlannedEncoder(label, name, job.output.parent, (job,), card, light)


def _saved(label: str, folder: Path) -> PlannedEncoder:
    if not (folder / CARD).exists():
        raise StudyError(
            f"encoders.{label}: {folder} has no {CARD}. Give a folder such as .../seed0."
        )
    card = read_card(folder)
    weights = sampled_file(folder / WEIGHTS) if (folder / WEIGHTS).exists() else None
    # Without a weights file, the card's own few facts are all that there is to it.
    content = weights or card.model_dump(exclude_defaults=True)
    return PlannedEncoder(
        label, f"{slug(label)}-{digest('baseline', content=content)}", folder, (), card, False
    )
