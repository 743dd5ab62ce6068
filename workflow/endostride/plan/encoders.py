"""The jobs that make encoders: by pre-training, from public weights, or from nothing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from endostride.config.architectures import (
    VideoArchitecture,
    image_architecture,
    video_architecture,
)
from endostride.config.arms import settings_of
from endostride.config.endossl import MsnSettings
from endostride.config.parts import objective_named
from endostride.config.plugins import plugin_files
from endostride.config.schema import Arm, Config
from endostride.config.sources import (
    CheckpointOptions,
    ImageModelOptions,
    PluginOptions,
    SavedOptions,
    TrainedByVideoMae,
)
from endostride.datasets.fingerprints import SAMPLED_BYTES, sampled_file
from endostride.datasets.splits import encoder_leaks
from endostride.errors import StudyError, raise_all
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
from endostride.plan.data import DataPlan, DataRequest, content_of
from endostride.plan.gpus import visible_gpus
from endostride.plan.identity import digest, picked, slug
from endostride.plan.jobs import BaselineJob, Job, PretrainJob, StoredVideo, Stride
from endostride.plan.misimports import misimport
from endostride.plan.names import Names
from endostride.plan.planning import Planning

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
    seed: int | None = None
    size: int | None = None
    """The side of the frames that it takes, in pixels; None if it takes any."""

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
    given = {"device": config.device, "compute": config.compute}
    return given | {
        "gpus": gpus,
        "wants_gpu": config.device != "cpu" and not light,
        "threads": threads,
    }


class Setting(NamedTuple):
    """Where an encoder is to be used, which decides what one that is made here looks like."""

    data: DataPlan
    arm: Arm | None
    """None in a study of images."""
    every: Stride
    """Between the frames that an objective on images trains on."""
    unlabelled: DataRequest | None = None
    """The further data that such an objective may be told to train on."""


def named_encoder(planning: Planning, label: str, seed: int, setting: Setting) -> PlannedEncoder:
    """An entry of `encoders`. Those that have no seed of their own ignore `seed`."""
    config = planning.config
    options = config.encoders[label]
    if options.kind == "untrained":
        return _untrained(planning, label, seed, setting.arm)
    if options.kind == "msn":
        return msn_encoder(planning, label, config.msn.pretrain, setting, seed)
    if not isinstance(options, TrainedByVideoMae):
        return ready_made(planning, label)
    clip, problems = setting.arm.clip if setting.arm else config.clip, list[str]()
    objective, usual = objective_named(options.kind), planning.defaults["pretrain"]
    settings = settings_of(objective, config.pretrain or {}, usual, clip, problems)
    raise_all([f"encoders.{label}: {problem}" for problem in problems])
    arm = Arm(coordinates={}, clip=clip, objective=options.kind, pretrain=settings)
    data = setting.data
    if not setting.arm:
        data = planning.data(DataRequest(config.dataset, config.frames.size or clip.size))
    encoder = clip_encoder(planning, arm, data, options.stride, options.seed)
    return replace(encoder, label=label, seed=None)


def enlist(planning: Planning, encoder: PlannedEncoder, data: DataPlan) -> None:
    """Adds the jobs that make `encoder`, and checks that it may be scored on `data`."""
    planning.jobs += encoder.jobs
    # Where the splits leak, so does every encoder; the cause alone is worth reading.
    if encoder.known and not data.problems:
        videos = [each.listed for each in data.videos]
        planning.problems += encoder_leaks(
            encoder.known, encoder.folder, data.index.dataset, videos
        )
    if encoder.size and encoder.size > data.size:
        planning.caveats[
            f"{encoder.label} takes {encoder.size} pixels, but the frames are stored at "
            f"{data.size} and enlarged, which may lower its scores. To avoid that, "
            f"set frames.size: {encoder.size}."
        ] = encoder.label


def _architecture(planning: Planning, arm: Arm) -> tuple[VideoArchitecture, str]:
    """With the name of its size."""
    settings, clip = planning.defaults["pretrain"] | arm.pretrain, arm.clip
    tubelet = math.gcd(settings["tubelet"], clip.frames)  # Only `pretrain: false` lets them differ.
    model, family = settings["model"], objective_named(arm.objective or "videomae").family
    return video_architecture(model, clip.frames, clip.size, tubelet, family), model


def _training_videos(data: DataPlan) -> list[StoredVideo]:
    # Ordered by content, so that renaming a video or reordering the sheet retrains nothing.
    train = (each for each in data.videos if each.video.split == "train")
    return sorted(train, key=lambda each: content_of(each.store))


def _pretrained(
    planning: Planning,
    label: str,
    name: str,
    card: EncoderCard,
    corpora: Sequence[DataPlan],
    start: PlannedEncoder | None,
    size: int,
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
    light = start.light if start else fields["settings"]["model"] == "tiny"
    job = PretrainJob(
        rule="pretrain",
        name=f"{name}/seed{card.seed}",
        inputs={
            "frames": stores,
            "start": [start.card] if start else [],
            "index": [data.index.output for data in corpora],  # No GPU time on data that leak.
        },
        brought=start and start.user_fields["brought"],
        code=planning.code(card.kind),
        **device_settings(planning.config, light),
        card=card,
        stores=stores,
        start=start and start.folder,
        plugin=start and start.plugin,
        **fields,
    )
    jobs = (*(start.jobs if start else ()), job)
    return PlannedEncoder(label, job.name, job.output.parent, jobs, card, light, card.seed, size)


def clip_encoder(
    planning: Planning, arm: Arm, data: DataPlan, stride: Stride, seed: int
) -> PlannedEncoder:
    """Pre-trained by the arm's objective. Its name does not tell whether it is part of a sweep."""
    assert arm.objective
    objective, start = objective_named(arm.objective), _start(planning, arm.pretrain["start"])
    identity = digest(
        arm.objective,
        objective.version,
        videos=[content_of(each.store) for each in _training_videos(data)],
        stride=stride,
        clip=arm.clip,
        settings=objective.Settings(**arm.pretrain | {"start": _content(start)}),
        code=list(planning.code(arm.objective).values()) or None,
    )
    shape = _architecture(planning, arm)[0]
    card = EncoderCard(kind=arm.objective, architecture=shape, stride=stride, seed=seed)
    name = f"{slug(arm.objective)}-stride{stride}-{identity}"
    return _pretrained(
        planning, arm.objective, name, card, [data], start, shape.size, settings=arm.pretrain
    )


def msn_encoder(
    planning: Planning, label: str, settings: MsnSettings, setting: Setting, seed: int
) -> PlannedEncoder:
    size = planning.config.msn.size
    corpora = [] if settings.corpus == "unlabelled" else [setting.data]
    if settings.corpus != "train":
        if not setting.unlabelled:
            raise StudyError(
                f"msn.pretrain.corpus is {settings.corpus}, but the task names no unlabelled data "
                "set. Name one, as in msn.phases.unlabelled, or set the corpus to train."
            )
        corpora.append(planning.data(setting.unlabelled))
    start = _start(planning, settings.start)
    identity = digest(
        "msn",
        objective_named("msn").version,
        videos=[content_of(each.store) for data in corpora for each in _training_videos(data)],
        every=setting.every,
        size=size,
        settings=settings.model_copy(
            update={"start": _content(start), **({"model": None} if start else {})}
        ),
    )
    card, given = EncoderCard(kind="msn", image_size=size, seed=seed), settings.model_dump()
    name, every = f"msn-{identity}", setting.every
    return _pretrained(
        planning, label, name, card, corpora, start, size, settings=given, every=every
    )


def _content(encoder: PlannedEncoder | None) -> str | None:
    return encoder.name.rpartition("-")[2] if encoder else None


def _start(planning: Planning, label: str | None) -> PlannedEncoder | None:
    if label and planning.config.encoders[label].kind in ("untrained", "colour", "msn", "videomae"):
        raise StudyError(f"start: '{label}' has no weights of its own. Name an encoder that has.")
    return ready_made(planning, label) if label else None


def _untrained(planning: Planning, label: str, seed: int, arm: Arm | None) -> PlannedEncoder:
    """The network that pre-training under this seed starts from."""
    config = planning.config
    if arm:
        clips, model = _architecture(planning, arm)
        card, size = EncoderCard(kind="untrained", architecture=clips), clips.size
    else:
        model, size = config.msn.pretrain.model, config.msn.size
        shape = image_architecture(model, size)
        card = EncoderCard(kind="untrained", image_architecture=shape, image_size=shape.size)
    name = f"{slug(label)}-{digest('baseline', card=card)}/seed{seed}"
    encoder = _prepared(
        config, label, name, card.model_copy(update={"seed": seed}), model == "tiny"
    )
    return replace(encoder, seed=seed, size=size)


def ready_made(planning: Planning, label: str) -> PlannedEncoder:
    """An encoder that this study does not train, and that has no seed."""
    config, names = planning.config, planning.names
    options, card = config.encoders[label], None
    if isinstance(options, SavedOptions):
        return _saved(label, options.path, names)
    if isinstance(options, PluginOptions):
        card = EncoderCard(kind="plugin", plugin=options)
        module, package = plugin_files(options.kind)
        brief = digest("baseline", options=options, code=names.checksum(module)[:20])
        identity = _by_whole_content(brief, package, names) if package != [module] else brief
    elif isinstance(options, CheckpointOptions):
        shape = picked(options, "kind", "heads", "frames") | {"size": options.size or 224}
        identity = _local_weights(label, options.path, shape, options, names)
    elif isinstance(options, ImageModelOptions) and (
        options.weights or Path(options.name).is_dir()
    ):
        shape = picked(options, "kind", "size", *(["name"] if options.weights else []))
        identity = _local_weights(
            label, options.weights or Path(options.name), shape, options, names
        )
    else:
        identity = digest("baseline", options=options)
        card = EncoderCard(kind="colour") if options.kind == "colour" else None
    return _prepared(config, label, f"{slug(label)}-{identity}", card, options.kind == "colour")


def _local_weights(
    label: str,
    path: Path,
    shape: dict[str, Any],
    options: CheckpointOptions | ImageModelOptions,
    names: Names,
) -> str:
    if not path.exists():
        raise StudyError(f"encoders.{label}: {path} is missing. Place the weights there.")
    later = {"mean", "std", "arguments", "pooled", *(["frames"] if "frames" not in shape else [])}
    shape |= options.model_dump(include=later, exclude_none=True)
    files = sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
    brief = digest("baseline", options=shape | {"content": list(map(sampled_file, files))})
    partly_read = [file for file in files if file.stat().st_size > SAMPLED_BYTES]
    # A size that is given is applied to an image model, whose own size is the default.
    resized = (isinstance(options, CheckpointOptions) and options.size) or None
    return _by_whole_content(brief, partly_read, names, partial(misimport, path, options), resized)


def _by_whole_content(
    brief: str,
    files: Sequence[Path],
    names: Names,
    fault_of: Callable[[Path], str | None] = lambda folder: None,
    size: int | None = None,
) -> str:
    """`brief` is a hash that does not cover every byte of `files`, nor `size`."""
    whole = digest("baseline", brief=brief, content=list(map(names.checksum, files)), size=size)

    def objection() -> str | None:
        for card in paths.RESULTS.glob(f"baselines/*-{brief}/{CARD}"):
            for file in files:
                if file.stat().st_mtime > card.stat().st_mtime:
                    return f"{file} is newer than {card.parent}, so what rests on it is redone."
            if fault := fault_of(card.parent):
                return f"{card.parent} {fault}. It is read again, and what rests on it is redone."
        return None

    return brief if names.owns(brief, whole, objection) else whole


def _prepared(
    config: Config, label: str, name: str, card: EncoderCard | None, light: bool
) -> PlannedEncoder:
    options = config.encoders[label]
    file = (
        options.path
        if isinstance(options, CheckpointOptions)
        else getattr(options, "weights", None)
    )
    inputs = {"weights": [file] if isinstance(file, Path) else []}
    job = BaselineJob(rule="prepare_baseline", name=name, inputs=inputs, options=options, card=card)
    size = (
        options.size or 224 if isinstance(options, ImageModelOptions | CheckpointOptions) else None
    )
    return PlannedEncoder(label, name, job.output.parent, (job,), card, light, size=size)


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
    size = card.architecture.size if card.architecture else card.image_size
    return PlannedEncoder(label, f"{slug(label)}-{identity}", folder, (), card, False, size=size)
