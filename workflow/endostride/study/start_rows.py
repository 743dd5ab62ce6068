"""Settles whether the start of pre-training can be scored, and what a reader must know of its row.

A start is the encoder that pre-training goes on from, and a row is an encoder's place in the
tables. An encoder's card is the JSON file that describes it.
"""

from contextlib import suppress
from dataclasses import replace

from endostride.config.sources import CheckpointOptions, ImageModelOptions
from endostride.errors import StudyError
from endostride.study.builder import PlanBuilder
from endostride.study.design import Clips, Design, EncoderSpec, Images, Pretraining, Untrained
from endostride.study.model_configs import model_config
from endostride.study.ready_made import ready_made

_FRAMES_OF_A_VIDEOMAE = 16
"""What transformers takes where a model's config does not say."""


def with_scorable_starts(builder: PlanBuilder, design: Design) -> Design:
    """Returns the design without the starts that nobody listed, and that take other clips."""
    left_out = set()
    for spec in design.encoders:
        if not (spec.is_implied and spec.clip):
            continue
        with suppress(StudyError):  # It is reported when the row is planned.
            frames = _frames_of(builder, spec.source.label)
            if frames and frames != spec.clip.frames:
                left_out.add(spec.row)
                builder.caveats[
                    f"The start {spec.source.label} takes clips of {frames} frames, and the "
                    f"study's have {spec.clip.frames}, so it is not scored."
                ] = spec.source.label
    encoders = tuple(spec for spec in design.encoders if spec.row not in left_out)
    starts = {row: None if start in left_out else start for row, start in design.starts.items()}
    design = replace(design, encoders=encoders, starts=starts)
    _note_other_networks(builder, design)
    for spec in encoders:
        if design.starts.get(spec.row):
            _note_other_size(builder, spec)
    return design


def _frames_of(builder: PlanBuilder, label: str) -> int | None:
    """Returns the length of the clips that a start takes. None if it takes images, or any clip."""
    options = builder.config.encoders[label]
    start = ready_made(builder, label)
    if not start.takes_video:
        return None
    if isinstance(options, CheckpointOptions):
        return options.frames
    if file := builder.guard.card_file(start):
        return builder.guard.read_card(file).frames
    if not isinstance(options, ImageModelOptions):
        return None
    if start.card.exists():
        return builder.guard.read_card(start.card).frames
    return model_config(builder.names, start, options).get("num_frames", _FRAMES_OF_A_VIDEOMAE)


def _note_other_networks(builder: PlanBuilder, design: Design) -> None:
    """Adds a caveat for each untrained row, if every own encoder has its start's architecture."""
    own = [spec.source for spec in design.encoders if spec.is_own]
    has_that_of_start = (
        isinstance(source, Pretraining)
        and isinstance(source.takes, Images)
        and source.takes.has_size_of_start
        and source.settings["start"]
        for source in own
    )
    if not (own and all(has_that_of_start)):
        return
    for spec in design.encoders:
        if isinstance(spec.source, Untrained):
            label = spec.source.label
            builder.caveats[
                f"The row {label} has the architecture of pretrain.model, which need not be the "
                "start's. Pre-training did not begin from it."
            ] = label


def _note_other_size(builder: PlanBuilder, spec: EncoderSpec) -> None:
    """Adds a caveat if an encoder of clips is trained at another size than its start takes."""
    source = spec.source
    if not (isinstance(source, Pretraining) and isinstance(source.takes, Clips)):
        return
    label = source.settings["start"]
    if not label:
        return
    with suppress(StudyError):
        size = ready_made(builder, label).size
        if size and size != source.takes.shape.size:
            builder.caveats[
                f"The start {label} is scored at its own size, and pre-training went on from it at "
                f"{source.takes.shape.size} pixels. Their difference includes that change of size."
            ] = label
