"""The jobs that make a study's encoders: pre-training, and the networks that it starts from."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from endostride.config.architectures import (
    VideoArchitecture,
    image_architecture,
    video_architecture,
)
from endostride.config.arms import settings_of
from endostride.config.endossl import MsnSettings
from endostride.config.parts import OBJECTIVES, objective_named
from endostride.config.schema import Arm
from endostride.config.sources import (
    ImageModelOptions,
    TrainedByVideoMae,
)
from endostride.errors import DamagedFile, StudyError, raise_all
from endostride.formats.damage import reading
from endostride.formats.encoder import (
    EncoderCard,
)
from endostride.jobs.identity import digest, slug
from endostride.jobs.records import PretrainJob, StoredVideo, Stride
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan, DataRequest, content_of
from endostride.study.guard import seen_video
from endostride.study.planned_encoder import PlannedEncoder, device_settings
from endostride.study.plugins import objective_files, objective_identity
from endostride.study.ready_made import prepared, ready_made

_OF_VIDEO = {"num_frames", "frames_per_clip", "tubelet_size"}
"""Keys that only a video model's config.json has."""


class Setting(NamedTuple):
    """Where an encoder is to be used, which decides what one that is made here looks like."""

    data: DataPlan
    arm: Arm | None
    """None in a study of images."""
    every: Stride
    """Between the frames that an objective on images trains on."""
    unlabelled: DataRequest | None = None
    """The further data that such an objective may be told to train on."""


def named_encoder(builder: PlanBuilder, label: str, seed: int, setting: Setting) -> PlannedEncoder:
    """An entry of `encoders`. Those that have no seed of their own ignore `seed`."""
    config = builder.config
    options = config.encoders[label]
    if options.kind == "untrained":
        return _untrained(builder, label, seed, setting.arm)
    if options.kind == "msn":
        return msn_encoder(builder, label, config.msn.pretrain, setting, seed)
    if not isinstance(options, TrainedByVideoMae):
        return ready_made(builder, label, seed)
    clip, problems = setting.arm.clip if setting.arm else config.clip, list[str]()
    objective, usual = objective_named(options.kind), builder.defaults["pretrain"]
    settings = settings_of(objective, config.pretrain or {}, usual, clip, problems)
    raise_all([f"encoders.{label}: {problem}" for problem in problems])
    arm = Arm(coordinates={}, clip=clip, objective=options.kind, pretrain=settings)
    data = setting.data
    if not setting.arm:
        data = builder.data(DataRequest(config.dataset, config.frames.size or clip.size))
    encoder = clip_encoder(builder, arm, data, options.stride, options.seed)
    return replace(encoder, label=label, seed=None, has_one_seed=True)


def enlist(builder: PlanBuilder, encoder: PlannedEncoder, data: DataPlan) -> None:
    """Adds the jobs that make `encoder`, and checks that it may be scored on `data`."""
    builder.jobs += encoder.jobs
    builder.guard.check(encoder, data)
    if encoder.size and encoder.size > data.size:
        remedy = f"set frames.size: {encoder.size}"
        if encoder.label in builder.without_sources:
            remedy = "put the videos back, so that larger frames can be extracted"
        caveat = (
            f"{encoder.label} takes {encoder.size} pixels, but the frames are stored at "
            f"{data.size} and enlarged, which may lower its scores. To avoid that, {remedy}."
        )
        builder.caveats[caveat] = encoder.label


def _architecture(builder: PlanBuilder, arm: Arm) -> tuple[VideoArchitecture, str]:
    """With the name of its size."""
    settings, clip = builder.defaults["pretrain"] | arm.pretrain, arm.clip
    tubelet = math.gcd(settings["tubelet"], clip.frames)  # Only `pretrain: false` lets them differ.
    model, family = settings["model"], objective_named(arm.objective or "videomae").family
    return video_architecture(model, clip.frames, clip.size, tubelet, family), model


def _training_videos(data: DataPlan) -> list[StoredVideo]:
    # Ordered by content, so that renaming a video or reordering the sheet retrains nothing.
    train = (each for each in data.videos if each.video.split == "train")
    return sorted(train, key=lambda each: content_of(each.store))


def _pretrained(
    builder: PlanBuilder,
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
    seen = [seen_video(data, each) for data, each in train]
    start_card = builder.guard.card_file(start) if start else None
    if start_card:
        seen += builder.guard.read_card(start_card).seen
    card = card.model_copy(
        update={
            "dataset": ", ".join(data.index.dataset for data in corpora),
            "synthetic": any(data.dataset.synthetic for data in corpora),
            "seen": tuple(seen),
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
        code=objective_files(builder, card.kind, fields["settings"]),
        **device_settings(builder.config, light),
        card=card,
        stores=stores,
        start=start and start.folder,
        start_card=start_card,
        plugin=start and start.plugin,
        **fields,
    )
    builder.guard.note_training(job.name, corpora, start)
    jobs = (*(start.jobs if start else ()), job)
    return PlannedEncoder(label, job.name, job.output.parent, jobs, card, light, card.seed, size)


def clip_encoder(
    builder: PlanBuilder, arm: Arm, data: DataPlan, stride: Stride, seed: int
) -> PlannedEncoder:
    """Pre-trained by the arm's objective. Its name does not tell whether it is part of a sweep."""
    assert arm.objective
    objective, start = objective_named(arm.objective), _start(builder, arm.pretrain["start"])
    if start and arm.objective in OBJECTIVES:
        builder.problems += _unfit_start(builder, arm, start)
    identity = digest(
        arm.objective,
        objective.version,
        videos=[content_of(each.store) for each in _training_videos(data)],
        stride=stride,
        clip=arm.clip,
        settings=objective.Settings(**arm.pretrain | {"start": _content(start)}),
        code=list(builder.code(arm.objective).values()) or None,
    )
    identity = objective_identity(builder, arm, identity)
    shape = _architecture(builder, arm)[0]
    card = EncoderCard(kind=arm.objective, architecture=shape, stride=stride, seed=seed)
    name = f"{slug(arm.objective)}-stride{stride}-{identity}"
    return _pretrained(
        builder, arm.objective, name, card, [data], start, shape.size, settings=arm.pretrain
    )


def msn_encoder(
    builder: PlanBuilder, label: str, settings: MsnSettings, setting: Setting, seed: int
) -> PlannedEncoder:
    size = builder.config.msn.size
    corpora = [] if settings.corpus == "unlabelled" else [setting.data]
    if settings.corpus != "train":
        if not setting.unlabelled:
            raise StudyError(
                f"msn.pretrain.corpus is {settings.corpus}, but the task names no unlabelled data "
                "set. Name one, as in msn.phases.unlabelled, or set the corpus to train."
            )
        corpora.append(builder.data(setting.unlabelled))
    start = _start(builder, settings.start)
    if start and _takes_video(builder, start):
        builder.problems.append(
            f"start: {start.label} takes video, so MSN cannot start from it. Name an image ViT."
        )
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
        builder, label, name, card, corpora, start, size, settings=given, every=every
    )


def _content(encoder: PlannedEncoder | None) -> str | None:
    return encoder.name.rpartition("-")[2] if encoder else None


def _start(builder: PlanBuilder, label: str | None) -> PlannedEncoder | None:
    if label and builder.config.encoders[label].kind in ("untrained", "colour", "msn", "videomae"):
        raise StudyError(f"start: '{label}' has no weights of its own. Name an encoder that has.")
    return ready_made(builder, label) if label else None


def _unfit_start(builder: PlanBuilder, arm: Arm, start: PlannedEncoder) -> Iterator[str]:
    """Says why pre-training on clips cannot go on from `start`, if that shows without weights."""
    if _takes_video(builder, start) is False:
        yield (
            f"pretrain.start: {start.label} takes single images, and {arm.objective} goes on only "
            "from a network that takes clips. To go on from an image ViT, use MSN: add msn to "
            f"baselines, and write msn: {{pretrain: {{start: {start.label}}}}}."
        )
    card = _card_of(builder, start)
    if not (card and card.architecture):
        return
    ours, model = _architecture(builder, arm)
    theirs = card.architecture
    for what, had, wanted in (
        ("width", theirs.encoder.width, ours.encoder.width),
        ("depth", theirs.encoder.depth, ours.encoder.depth),
        ("tubelet", theirs.tubelet, ours.tubelet),
    ):
        if had != wanted:
            yield (
                f"pretrain.start: {start.label} has the {what} {had}, and the network to be "
                f"trained (model: {model}) has {wanted}. Set pretrain.model and pretrain.tubelet "
                "to fit it."
            )


def _card_of(builder: PlanBuilder, start: PlannedEncoder) -> EncoderCard | None:
    """None if it is someone else's encoder, and has not been imported yet."""
    if file := builder.guard.card_file(start):
        return builder.guard.read_card(file)
    if start.card.exists():
        with suppress(DamagedFile):
            return builder.guard.read_card(start.card)
    return None


def _takes_video(builder: PlanBuilder, start: PlannedEncoder) -> bool | None:
    """None if only its weights can tell."""
    options = builder.config.encoders[start.label]
    if start.plugin:
        return None
    if card := _card_of(builder, start):
        return card.frames is not None
    if not isinstance(options, ImageModelOptions):
        return None
    # The entries of config.yaml are all image models.
    usual = [entry.get("name") for entry in builder.defaults["encoders"].values()]
    if options.kind == "timm" or options.name in usual:
        return False
    if (file := Path(options.name) / "config.json").is_file():
        with reading(file, TypeError):
            stated = dict(json.loads(file.read_bytes()))
        return stated.get("model_type") == "videomae" or not _OF_VIDEO.isdisjoint(stated)
    return None


def _untrained(builder: PlanBuilder, label: str, seed: int, arm: Arm | None) -> PlannedEncoder:
    """The network that pre-training under this seed starts from."""
    config = builder.config
    if arm:
        clips, model = _architecture(builder, arm)
        card, size = EncoderCard(kind="untrained", architecture=clips), clips.size
    else:
        model, size = config.msn.pretrain.model, config.msn.size
        shape = image_architecture(model, size)
        card = EncoderCard(kind="untrained", image_architecture=shape, image_size=shape.size)
    name = f"{slug(label)}-{digest('baseline', card=card)}/seed{seed}"
    encoder = prepared(config, label, name, card.model_copy(update={"seed": seed}), model == "tiny")
    return replace(encoder, seed=seed, size=size)
