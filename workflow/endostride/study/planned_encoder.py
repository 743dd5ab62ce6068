"""Describes an encoder that a study will use, and the device that its jobs ask for.

An encoder's card is the JSON file in its folder that gives its kind and its architecture. A frame
task labels single frames. A video encoder then sees the clip that ends at each of them, whose
frames are a stride apart.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from endostride.config.schema import Config
from endostride.formats.encoder import (
    CARD,
    EVERY_OFFER,
    WEIGHTLESS,
    EncoderCard,
    Offer,
)
from endostride.jobs.gpus import visible_gpus
from endostride.jobs.records import Job, Stride

_THREADS_FOR_REAL_WORK = 16


@dataclass(frozen=True)
class PlannedEncoder:
    """One encoder under one seed, with the jobs that make it. It may not exist yet."""

    label: str
    """Its name in metrics.csv."""
    name: str
    """Its identity, and the folder of all that is made from it."""
    folder: Path
    jobs: tuple[Job, ...]
    known: EncoderCard | None
    """What its card will say, unless that depends on weights that are still to be read."""
    light: bool
    """Whether it is small enough to run on one core."""
    seed: int | None = None
    size: int | None = None
    """The side of the frames that it takes, in pixels; None if it takes any."""
    is_ready_made: bool = False
    """False if the study trains it, or draws its weights."""
    said_to_take_video: bool = False
    """Where the card is not known: whether its options, its files or its use show that it does."""
    said_stride: Stride | None = None
    """Where the card is not known: the stride that its files say it was pre-trained at."""
    has_one_seed: bool = False
    """Whether it was trained or drawn from one seed, and is the same under all of the study's."""

    @property
    def offers(self) -> frozenset[Offer]:
        """What it gives a probe. A model whose card is not known yet is taken to offer all."""
        return self.known.offers if self.known else EVERY_OFFER

    @property
    def takes_video(self) -> bool:
        """Whether it takes clips. That is False also where only its weights will tell."""
        if self.known:
            return self.known.frames is not None
        return self.said_to_take_video

    @property
    def own_stride(self) -> Stride:
        """The stride of its clip on a frame task, unless it is told another."""
        stride = self.known.own_stride if self.known else self.said_stride
        return stride or 1

    @property
    def card(self) -> Path:
        """The file that describes it."""
        return self.folder / CARD

    @property
    def plugin(self) -> str | None:
        """The user's code that builds it, as "my_module:Thing", if any."""
        return self.known.plugin.kind if self.known and self.known.plugin else None

    @property
    def user_fields(self) -> dict[str, Any]:
        """The fields `made_from` and `brought` of a job that uses this encoder.

        The first has the job redone if the weights change. The second is the encoder's folder, if
        no job makes it.
        """
        weightless = self.known and self.known.kind in WEIGHTLESS
        brought = None if self.jobs else self.folder
        return {"made_from": () if weightless else (self.card,), "brought": brought}


def device_settings(config: Config, light: bool) -> dict[str, Any]:
    """Returns the fields of a `DeviceJob`. Light jobs run side by side, on a core each."""
    uses_gpu = config.device == "cuda" or (config.device == "auto" and bool(visible_gpus()))
    usual_threads = 1 if light and not uses_gpu else _THREADS_FOR_REAL_WORK
    return {
        "device": config.device,
        "compute": config.compute,
        "gpus": int(uses_gpu),
        "wants_gpu": config.device != "cpu" and not light,
        "threads": config.compute.threads or usual_threads,
    }
