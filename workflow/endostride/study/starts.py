"""Plans the encoder that pre-training goes on from, and refuses one that cannot fit.

That encoder is called the start. Its card is the JSON file that describes it. Someone else's
encoder has a card only once its weights have been imported.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from endostride.config.parts import OBJECTIVES, objective_named
from endostride.config.sources import MADE_BY_THE_STUDY, ImageModelOptions
from endostride.errors import DamagedFile, StudyError
from endostride.formats.damage import reading
from endostride.formats.encoder import EncoderCard
from endostride.study.builder import PlanBuilder
from endostride.study.design import Clips, Pretraining
from endostride.study.planned_encoder import PlannedEncoder
from endostride.study.ready_made import ready_made

_OF_VIDEO = {"num_frames", "frames_per_clip", "tubelet_size"}
"""Keys that only a video model's config.json has."""


def plan_start(builder: PlanBuilder, source: Pretraining) -> PlannedEncoder | None:
    """Returns the encoder that the settings name as `start`, if they name one."""
    label = source.settings["start"]
    if not label:
        return None
    if builder.config.encoders[label].kind in MADE_BY_THE_STUDY:
        raise StudyError(f"start: '{label}' has no weights of its own. Name an encoder that has.")
    start = ready_made(builder, label)
    if not isinstance(source.takes, Clips):
        if _takes_video(builder, start):
            builder.problems.append(
                f"start: {label} takes video, so {objective_named(source.objective).title} cannot "
                "start from it. Name an image ViT."
            )
    elif source.objective in OBJECTIVES:
        builder.problems += _unfit_for_clips(builder, source, source.takes, start)
    return start


def _unfit_for_clips(
    builder: PlanBuilder, source: Pretraining, clips: Clips, start: PlannedEncoder
) -> Iterator[str]:
    """Yields why pre-training on clips cannot go on from `start`, if that shows without weights."""
    if _takes_video(builder, start) is False:
        yield (
            f"pretrain.start: {start.label} takes single images, and {source.objective} goes on "
            "only from a network that takes clips. To go on from an image ViT, use MSN: write "
            f"pretrain: {{objective: msn, start: {start.label}}}."
        )
    card = _card_of(builder, start)
    if not (card and card.architecture):
        return
    ours = clips.architecture
    theirs = card.architecture
    for what, had, wanted in (
        ("width", theirs.encoder.width, ours.encoder.width),
        ("depth", theirs.encoder.depth, ours.encoder.depth),
        ("tubelet", theirs.tubelet, ours.tubelet),
    ):
        if had != wanted:
            yield (
                f"pretrain.start: {start.label} has the {what} {had}, and the network to be "
                f"trained (model: {source.settings['model']}) has {wanted}. Set pretrain.model and "
                "pretrain.tubelet to fit it."
            )


def _card_of(builder: PlanBuilder, start: PlannedEncoder) -> EncoderCard | None:
    """Returns the start's card, or None if it has none yet that can be read."""
    if file := builder.guard.card_file(start):
        return builder.guard.read_card(file)
    if start.card.exists():
        with suppress(DamagedFile):
            return builder.guard.read_card(start.card)
    return None


def _takes_video(builder: PlanBuilder, start: PlannedEncoder) -> bool | None:
    """Tells whether the start takes clips. Returns None if only its weights can tell."""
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
    file = Path(options.name) / "config.json"
    if not file.is_file():
        return None
    with reading(file, TypeError):
        stated = dict(json.loads(file.read_bytes()))
    return stated.get("model_type") == "videomae" or not _OF_VIDEO.isdisjoint(stated)
