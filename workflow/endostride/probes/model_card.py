"""Describes an exported model: all that is needed to rebuild it, and to judge it.

The card is meant to be shared, so nothing in it may name a patient, a video or a path.
"""

import hashlib
from typing import Literal

from pydantic import Field

from endostride.config.base import Record
from endostride.config.picture import Picture
from endostride.config.reading import Reading
from endostride.config.schema import OperatingPoint
from endostride.formats.encoder import EncoderCard
from endostride.formats.versions import Document
from endostride.metrics.calibration import Calibration
from endostride.probes.classifier import Preprocessing


class AttentiveShape(Record):
    """The sizes that an attentive probe is built with."""

    width: int
    heads: int
    depth: int


class HiddenOfVideo(Record):
    """What a study hides of one video, with the frame rate and the reading that its times go by."""

    picture: Picture
    fps: float | None
    reading: Reading | None


class Hiding(Record):
    """What the study hid, so that `endostride score --model` hides the same."""

    shared: tuple[Picture, ...] = ()
    """The crops and masks of the whole data set."""
    by_video: dict[str, tuple[HiddenOfVideo, ...]] = Field(default_factory=dict)
    """For the videos that have more or other than that, by `content_key`."""
    videos_differ: bool = False
    """Whether the data set's videos differ in their crops or masks."""


def content_key(fingerprint: str) -> str:
    """Returns a hash of a video's fingerprint, which only someone with the video can repeat."""
    return hashlib.sha256(fingerprint.encode()).hexdigest()[:32]


class SplitSize(Record):
    """How much labelled data one split has."""

    split: str
    patients: int
    videos: int
    samples: int


class Data(Record):
    """The data that the probe was fitted and tested on."""

    name: str
    credit: str
    synthetic: bool
    unit: str
    """What `patients` counts: "patient"; or "video", "image" or "case" if those are not known."""
    splits: tuple[SplitSize, ...]
    pretrained_on: str | None
    """The data sets of the encoder's pre-training, if that was done by endostride."""


class Score(Record):
    """One of the study's scores. A number that is undefined is None."""

    metric: str
    title: str
    external: str
    """The external data set that it is measured on. Empty for the study's own test."""
    value: float | None
    """Over all folds, and the mean of all seeds."""
    low: float | None
    high: float | None
    """The ends of the 95 % interval of `value`."""
    of_this_model: float | None
    """For the exported seed and fold alone."""


class ModelCard(Document):
    """The content of an exported model's model.json."""

    KIND = "model"

    name: str
    notice: str
    task: str
    kind: str
    """The kind of target, such as "binary"."""
    level: str
    """What one sample is: a clip, a frame or a box."""
    box_margin: float | None
    """What was added on each side of a box before it was cut out, as a share of that side."""
    probe: Literal["linear", "attentive", "finetune"]
    attentive: AttentiveShape | None
    encoder: EncoderCard
    """Only its fields that say how to build the network."""
    preprocessing: Preprocessing
    reading: Reading
    """The colour matrix and the bit depth that the study gives a new video."""
    hiding: Hiding
    calibration: Calibration
    operating_point: OperatingPoint
    probability_thresholds: tuple[float, ...]
    seed: int | None
    seeds: int
    """How many seeds the scores are the mean of."""
    fold: str
    folds: int
    """How many folds the scores are of. It is 0 for a fixed split."""
    data: Data
    scores: tuple[Score, ...]
    software: str
