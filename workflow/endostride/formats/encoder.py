"""Describes an encoder's folder: a JSON card, and its weights as safetensors if it has any.

The card says how to rebuild the encoder, and what it was pre-trained on. An export is a copy of the
folder that is meant for sharing.
"""

import json
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field

from endostride.config.architectures import ImageArchitecture, VideoArchitecture
from endostride.config.base import Record, parts_of
from endostride.config.sources import PluginOptions
from endostride.formats.versions import Document

CARD = "encoder.json"
WEIGHTS = "encoder.safetensors"
HISTORY = "history.csv"
CHECKPOINTS = "checkpoints"
SAMPLE = "sample.png"
KEPT_WEIGHTS = "kept.safetensors"
"""Where sound weights wait while the job runs again to restore another file of the folder."""
PUBLIC_MODEL = "model"
"""The subfolder that holds a downloaded model's own files."""

WEIGHTLESS = ("untrained", "colour", "plugin")
"""The kinds that are rebuilt from their card alone."""

Offer = Literal["vectors", "tokens", "layers", "weights"]
"""What an encoder can give a probe: a vector for each sample, its grid of tokens, a vector from
each block, and weights to fine-tune."""
EVERY_OFFER: frozenset[Offer] = frozenset(get_args(Offer))
_FEWER_OFFERS: dict[str, frozenset[Offer]] = {
    "colour": frozenset({"vectors"}),
    "plugin": frozenset({"vectors", "weights"}),
}

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class SeenVideo(Record):
    """A video that an encoder was pre-trained on. In an export, it has no name and no patient."""

    dataset: str
    name: str
    patient: str
    fingerprint: str
    has_patient_id: bool | None = None
    """False if `patient` is only the video's name, or is made up. None if a card does not say."""
    key: str = ""
    """In an export, the name of the key that `patient_hashes` were made with."""
    patient_hashes: tuple[str, ...] = ()


class StoredTrace(Record):
    """Enough of a video to recognise a copy of it. `data.traces` packs and unpacks the arrays."""

    fps: float
    fps_assumed: bool
    times: str
    brightness: str
    positions: str
    """The frames that have a thumbnail."""
    thumbnails: str


class EncoderCard(Document):
    """What is needed to rebuild an encoder and feed it frames, and where it comes from."""

    KIND = "encoder"

    kind: str
    """The objective that trained it; or vit, timm, huggingface, or one of WEIGHTLESS."""
    plugin: PluginOptions | None = None
    architecture: VideoArchitecture | None = None
    image_architecture: ImageArchitecture | None = None
    start: str | None = None
    """The encoder that pre-training began from."""
    public_name: str | None = None
    image_size: int | None = None
    public_frames: int | None = None
    """The number of frames in a clip, if it is a public model that takes video."""
    arguments: dict[str, Any] | None = None
    """The keyword arguments for timm's constructor."""
    pooled: bool = False
    """Whether a public model's own pooled feature is taken."""
    plugin_weights: str | None = None
    """A checksum of the weights that the plug-in built when the study was planned."""
    revision: str | None = None
    """The commit on the Hugging Face hub that a public model was fetched from."""
    channels: tuple[int, int, int] = (0, 1, 2)
    """Which of red, green and blue a public model takes first, second and third. `mean` and `std`
    are in the frame's own order."""
    guesses: tuple[str, ...] = ()
    """What had to be guessed because its weights did not say."""
    mean: tuple[float, float, float] = IMAGENET_MEAN
    std: tuple[float, float, float] = IMAGENET_STD
    stride: int | str | None = None
    bit_depth: int | None = None
    """The largest depth that its training images were read at, if any had more than 8 bits."""
    seed: int | None = None
    step: int | None = None
    """If it was kept before its run ended: how many of the run's `steps` were done."""
    steps: int | None = None
    dataset: str | None = None
    synthetic: bool = False
    seen: tuple[SeenVideo, ...] = ()
    """What it was pre-trained on, so that leakage can be checked in any later study."""
    traces: dict[str, StoredTrace] = Field(default_factory=dict)
    """The traces of the videos in `seen`, by fingerprint. A card may lack them."""
    training: dict[str, Any] = Field(default_factory=dict)
    performance: dict[str, Any] = Field(default_factory=dict)

    @property
    def offers(self) -> frozenset[Offer]:
        """Returns what the encoder can give a probe."""
        return _FEWER_OFFERS.get(self.kind, EVERY_OFFER)

    @property
    def frames(self) -> int | None:
        """Returns the number of frames in a clip, or None if the encoder takes images."""
        return self.architecture.frames if self.architecture else self.public_frames

    @property
    def pools_frames(self) -> bool:
        """Tells whether a clip's embedding is the mean of its frames' own embeddings."""
        return self.frames is None and self.kind not in ("colour", "plugin")

    @property
    def own_stride(self) -> int | str | None:
        """Returns its pre-training stride, if any. Of a mixed stride, that is the densest part."""
        return self.stride and parts_of(self.stride)[0]


def read_card(folder: Path) -> EncoderCard:
    """Returns the card in an encoder's folder."""
    return EncoderCard.read(folder / CARD)


def study_of_encoder(folder: Path) -> Path | None:
    """Returns the study's folder, if `folder` is its results/encoders/NAME/seedN."""
    parents = folder.absolute().parents
    if len(parents) > 3 and (parents[2].name, parents[1].name) == ("results", "encoders"):
        return parents[3]
    return None


def training_stores(card: EncoderCard, folder: Path) -> dict[str, Path]:
    """Returns the frame stores that the encoder was trained on, by the videos' fingerprints.

    Stores that its study no longer has are left out.
    """
    study = study_of_encoder(folder)
    if not study:
        return {}
    folder = folder.absolute()
    job_file = study / "results/jobs/pretrain" / folder.parent.name / f"{folder.name}.json"
    try:
        job = json.loads(job_file.read_bytes())
        pairs = zip(job["card"]["seen"], job["stores"], strict=False)
        stores = {video["fingerprint"]: study / store for video, store in pairs}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    seen = {video.fingerprint for video in card.seen}
    return {
        fingerprint: store
        for fingerprint, store in stores.items()
        if fingerprint in seen and store.exists()
    }
