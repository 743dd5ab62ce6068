"""Turns the settings of an encoder into its source: ready-made, untrained or pre-trained here.

A source says where an encoder's weights come from. A `label` is the encoder's name in the settings,
a corpus is the videos that pre-training sees, and a card is the description that is stored beside
the weights.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from endostride.config.architectures import (
    VideoArchitecture,
    image_architecture,
    video_architecture,
)
from endostride.config.arms import settings_of
from endostride.config.endossl import MsnSettings
from endostride.config.load import default_settings
from endostride.config.parts import objective_named
from endostride.config.schema import ClipSettings, Config
from endostride.config.sources import TrainedByMsn, TrainedByVideoMae
from endostride.errors import StudyError, raise_all
from endostride.formats.encoder import EncoderCard
from endostride.jobs.records import Stride
from endostride.study.design import (
    Clips,
    Corpus,
    EncoderSource,
    Frames,
    Images,
    Pretraining,
    ReadyMade,
    Untrained,
)


class Surroundings(NamedTuple):
    """The settings of the surrounding study that an encoder needs if it is pre-trained here."""

    clip: ClipSettings
    clip_corpus: Corpus
    """What `kind: videomae` trains on, in clips as `clip` describes them."""
    every: Stride
    """The distance between the frames that `kind: msn` trains on."""
    task: str = ""
    """The task on whose samples it trains. If this is empty, it trains on whole frames."""
    unlabelled: Frames | None = None
    """The further data that its `corpus` may ask for."""


def named_source(config: Config, label: str, surroundings: Surroundings) -> EncoderSource:
    """Returns the source of an entry of `encoders`, of any kind but `untrained`."""
    options = config.encoders[label]
    if isinstance(options, TrainedByMsn):
        return msn_source(label, config.msn.pretrain, config.msn.size, surroundings)
    if not isinstance(options, TrainedByVideoMae):
        return ReadyMade(label)

    clip = surroundings.clip
    problems: list[str] = []
    objective = objective_named(options.kind)
    settings = settings_of(objective, config.pretrain or {}, default_settings(), clip, problems)
    raise_all([f"encoders.{label}: {problem}" for problem in problems])
    clips = Clips(clip, options.stride, clip_architecture(options.kind, settings, clip))
    return Pretraining(label, options.kind, settings, clips, surroundings.clip_corpus, options.seed)


def msn_source(
    label: str, settings: MsnSettings, size: int, surroundings: Surroundings
) -> Pretraining:
    """Returns an encoder that MSN trains on images of `size` pixels."""
    corpus = corpus_named(settings.corpus, surroundings)
    images = Images(size, surroundings.every)
    return Pretraining(label, "msn", settings.model_dump(), images, corpus)


def corpus_named(name: str, surroundings: Surroundings) -> Corpus:
    """Returns the videos that the setting `corpus` names: train, unlabelled or both."""
    if name == "train":
        return Corpus(task=surroundings.task)
    if not surroundings.unlabelled:
        raise StudyError(
            f"MSN's corpus is {name}, but the task names no unlabelled data set. Name one, as in "
            "msn.phases.unlabelled, or set the corpus to train."
        )
    return Corpus(
        task=surroundings.task,
        unlabelled=surroundings.unlabelled,
        only_unlabelled=name == "unlabelled",
    )


def clip_architecture(
    objective: str, settings: Mapping[str, Any], clip: ClipSettings
) -> VideoArchitecture:
    """Returns the network that an objective on clips trains with these settings."""
    tubelet = math.gcd(settings["tubelet"], clip.frames)  # Only `pretrain: false` lets them differ.
    family = objective_named(objective).family
    return video_architecture(settings["model"], clip.frames, clip.size, tubelet, family)


def untrained_on_clips(
    label: str, objective: str, settings: Mapping[str, Any], clip: ClipSettings
) -> Untrained:
    """Returns the network with random weights that an objective on clips starts from."""
    card = EncoderCard(kind="untrained", architecture=clip_architecture(objective, settings, clip))
    return Untrained(label, card, is_light=settings["model"] == "tiny")


def untrained_on_images(label: str, model: str, size: int) -> Untrained:
    """Returns the network that an objective on images of `size` pixels starts from."""
    shape = image_architecture(model, size)
    card = EncoderCard(kind="untrained", image_architecture=shape, image_size=shape.size)
    return Untrained(label, card, is_light=model == "tiny")
