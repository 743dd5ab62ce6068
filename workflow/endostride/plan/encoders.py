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
from endostride.config.plugins import plugin_files
from endostride.config.schema import Config
from endostride.config.sources import (
    CheckpointOptions,
    ImageModelOptions,
    PluginOptions,
    SavedOptions,
)
from endostride.datasets.fingerprints import SAMPLED_BYTES, sampled_file
from endostride.errors import StudyError
from endostride.formats.encoder import (
    CARD,
    HISTORY,
    WEIGHTLESS,
    WEIGHTS,
    EncoderCard,
    SeenVideo,
    read_card,
)
from endostride.formats.weights import CHECKSUMS, unsound_files
from endostride.plan import paths
from endostride.plan.data import DataPlan, DataRequest, Planning, content_of
from endostride.plan.gpus import visible_gpus
from endostride.plan.identity import digest, picked, slug
from endostride.plan.jobs import BaselineJob, Job, PretrainJob, StoredVideo, Stride
from endostride.plan.names import Names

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

    @property
    def plugin(self) -> str | None:
        return self.known.plugin.kind if self.known and self.known.plugin else None

    @property
    def user_fields(self) -> dict[str, Any]:
        """The fields of a job whose results depend on this encoder's weights."""
        weightless = self.known and self.known.kind in WEIGHTLESS
        brought = None if self.jobs else self.folder
        return {"made_from": () if weightless else (self.card,), "brought": brought}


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
        inputs={
            "frames": stores,
            "start": [start.card] if start else [],
            "index": [data.index.output for data in corpora],  # No GPU time on data that leak.
        },
        brought=start and start.user_fields["brought"],
        **device_settings(config, light),
        card=card,
        stores=stores,
        start=start and start.folder,
        plugin=start and start.plugin,
        **fields,
    )
    jobs = (*(start.jobs if start else ()), job)
    return PlannedEncoder(
        label, job.name, job.output.parent, jobs, card, light, card.stride, card.seed
    )


def videomae_encoder(planning: Planning, stride: Stride, seed: int) -> PlannedEncoder:
    config, data = planning.config, planning.stride_data
    start = _start(planning, config.pretrain.start)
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
    planning: Planning,
    label: str,
    settings: MsnSettings,
    labelled: DataPlan,
    unlabelled: DataRequest | None,
    every: Stride,
    seed: int,
) -> PlannedEncoder:
    config, corpora = planning.config, [] if settings.corpus == "unlabelled" else [labelled]
    if settings.corpus != "train":
        if not unlabelled:
            raise StudyError(
                f"msn.pretrain.corpus is {settings.corpus}, but the task names no unlabelled data "
                "set. Name one, as in msn.phases.unlabelled, or set the corpus to train."
            )
        corpora.append(planning.data(unlabelled))
    start = _start(planning, settings.start)
    identity = digest(
        "msn",
        videos=[content_of(each.store) for data in corpora for each in _training_videos(data)],
        every=every,
        size=config.msn.size,
        settings=settings.model_copy(
            update={"start": _content(start), **({"model": None} if start else {})}
        ),
    )
    card = EncoderCard(kind="msn", image_size=config.msn.size, seed=seed)
    return _pretrained(
        config, label, f"msn-{identity}", card, corpora, start, settings=settings, every=every
    )


def _content(encoder: PlannedEncoder | None) -> str | None:
    return encoder.name.rpartition("-")[2] if encoder else None


def _start(planning: Planning, label: str | None) -> PlannedEncoder | None:
    if label and planning.config.encoders[label].kind in ("untrained", "colour", "msn", "videomae"):
        raise StudyError(f"start: '{label}' has no weights of its own. Name an encoder that has.")
    return ready_made(planning, label) if label else None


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


def ready_made(planning: Planning, label: str) -> PlannedEncoder:
    """An encoder that this study does not train, and that has no seed."""
    config, names = planning.config, planning.names
    options, card = config.encoders[label], None
    if isinstance(options, SavedOptions):
        return _saved(label, options.path, names)
    if isinstance(options, PluginOptions):
        card = EncoderCard(kind="plugin", plugin=options)
        module, package = plugin_files(options)
        brief = digest("baseline", options=options, code=names.checksum(module)[:20])
        identity = _by_whole_content(brief, package, names) if package != [module] else brief
    elif isinstance(options, CheckpointOptions):
        shape = picked(options, "kind", "heads", "frames", "size")
        identity = _local_weights(label, options.path, shape, names)
    elif isinstance(options, ImageModelOptions) and Path(options.name).is_dir():
        identity = _local_weights(label, Path(options.name), picked(options, "kind", "size"), names)
    else:
        identity = digest("baseline", options=options)
        card = EncoderCard(kind="colour") if options.kind == "colour" else None
    return _prepared(config, label, f"{slug(label)}-{identity}", card, options.kind == "colour")


def _local_weights(label: str, path: Path, shape: dict[str, Any], names: Names) -> str:
    if not path.exists():
        raise StudyError(f"encoders.{label}: {path} is missing. Place the weights there.")
    files = sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
    brief = digest("baseline", options=shape | {"content": list(map(sampled_file, files))})
    partly_read = [file for file in files if file.stat().st_size > SAMPLED_BYTES]
    return _by_whole_content(brief, partly_read, names)


def _by_whole_content(brief: str, files: Sequence[Path], names: Names) -> str:
    """`brief` is a hash that does not cover every byte of `files`."""
    whole = digest("baseline", brief=brief, content=list(map(names.checksum, files)))

    def objection() -> str | None:
        for card in paths.RESULTS.glob(f"baselines/*-{brief}/{CARD}"):
            for file in files:
                if file.stat().st_mtime > card.stat().st_mtime:
                    return f"{file} is newer than {card.parent}, so what rests on it is redone."
        return None

    return brief if names.owns(brief, whole, objection) else whole


def _prepared(
    config: Config, label: str, name: str, card: EncoderCard | None, light: bool
) -> PlannedEncoder:
    options = config.encoders[label]
    inputs = {"weights": [options.path] if isinstance(options, CheckpointOptions) else []}
    job = BaselineJob(rule="prepare_baseline", name=name, inputs=inputs, options=options, card=card)
    return PlannedEncoder(label, name, job.output.parent, (job,), card, light)


def _saved(label: str, folder: Path, names: Names) -> PlannedEncoder:
    if not (folder / CARD).exists():
        raise StudyError(
            f"encoders.{label}: {folder} has no {CARD}. Give a folder such as .../seed0."
        )
    card = read_card(folder)
    if card.plugin:
        raise StudyError(
            f"encoders.{label}: {folder} would run the code {card.plugin.kind}. If you trust it, "
            f'name it yourself, as kind: "{card.plugin.kind}" with its options.'
        )
    if unsound := [file for file in unsound_files(folder) if file.name != HISTORY]:
        raise StudyError(
            f"encoders.{label}: {unsound[0]} is missing, or differs from its checksum. Restore it; "
            f"or, if you changed it on purpose, delete {folder / CHECKSUMS}."
        )
    if (weights := folder / WEIGHTS).exists():
        brief = digest("baseline", content=sampled_file(weights))
        identity = _by_whole_content(brief, [weights], names)
    else:  # The card's own few facts are all that there is to it.
        identity = digest("baseline", content=card.model_dump(exclude_defaults=True))
    return PlannedEncoder(label, f"{slug(label)}-{identity}", folder, (), card, False)
