"""The jobs that make encoders: the pre-trained grid, and the baselines."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from endostride.config.architectures import VideoArchitecture, video_architecture
from endostride.config.schema import Config
from endostride.config.sources import EncoderOptions, SavedOptions
from endostride.datasets.fingerprints import sampled_file
from endostride.datasets.splits import encoder_leaks
from endostride.errors import StudyError
from endostride.formats.encoder import CARD, WEIGHTS, EncoderCard, SeenVideo, read_card
from endostride.plan.data import DataPlan, content_of
from endostride.plan.gpus import visible_gpus
from endostride.plan.identity import digest, slug
from endostride.plan.jobs import BaselineJob, Job, PretrainJob, Stride

_THREADS_FOR_REAL_WORK = 16


@dataclass(frozen=True)
class PlannedEncoder:
    label: str
    """Its name in metrics.csv."""
    kind: str
    name: str
    """Its identity, and the folder of all that is made from it."""
    folder: Path
    job: Job | None
    stride: Stride | None = None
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


def pretrained_encoders(config: Config, data: DataPlan) -> list[PlannedEncoder]:
    # Ordered by content, so that renaming a video or reordering the sheet retrains nothing.
    train = sorted(
        (each for each in data.videos if each.video.split == "train"),
        key=lambda each: content_of(each.store),
    )
    stores = tuple(each.store for each in train)
    seen = [SeenVideo(**e.video.model_dump(include=set(SeenVideo.model_fields))) for e in train]
    encoders = []
    for stride in config.strides:
        identity = digest(
            "videomae",
            videos=[content_of(store) for store in stores],
            stride=stride,
            clip=config.clip,
            settings=config.pretrain,
        )
        for seed in config.seeds:
            job = PretrainJob(
                rule="pretrain",
                name=f"videomae-stride{stride}-{identity}/seed{seed}",
                needs=stores,
                after=(data.index.output,),  # No GPU time is spent on data that leak.
                **device_settings(config, config.pretrain.model == "tiny"),
                card=EncoderCard(
                    kind="videomae",
                    architecture=_architecture(config),
                    stride=stride,
                    seed=seed,
                    dataset=config.dataset,
                    synthetic=data.dataset.synthetic,
                    seen=tuple(seen),
                ),
                stores=stores,
                settings=config.pretrain,
            )
            folder = job.output.parent
            encoders.append(
                PlannedEncoder("videomae", "videomae", job.name, folder, job, stride, seed)
            )
    return encoders


def baseline_encoders(config: Config, data: DataPlan, problems: list[str]) -> list[PlannedEncoder]:
    encoders = []
    for label in config.baselines:
        options = config.encoders[label]
        if not isinstance(options, SavedOptions):
            seeds = config.seeds if options.kind == "untrained" else (None,)
            encoders += [_prepared(config, label, options, seed) for seed in seeds]
            continue
        try:
            encoders.append(_saved(config, label, options.path, data, problems))
        except StudyError as error:
            problems.append(f"encoders.{label}: {error}")
    return encoders


def _prepared(
    config: Config, label: str, options: EncoderOptions, seed: int | None
) -> PlannedEncoder:
    architecture = _architecture(config)
    seeded = seed is not None
    identity = digest("baseline", options=options, architecture=architecture if seeded else None)
    job = BaselineJob(
        rule="prepare_baseline",
        name=f"{slug(label)}-{identity}" + f"/seed{seed}" * seeded,
        options=options,
        architecture=architecture,
        seed=seed,
    )
    return PlannedEncoder(label, options.kind, job.name, job.output.parent, job, seed=seed)


def _saved(
    config: Config, label: str, folder: Path, data: DataPlan, problems: list[str]
) -> PlannedEncoder:
    if not (folder / CARD).exists():
        raise StudyError(f"{folder} has no {CARD}. Give an encoder's folder, which ends in seed0.")
    card = read_card(folder)
    if card.architecture and card.architecture.frames != config.clip.frames:
        raise StudyError(
            f"it takes clips of {card.architecture.frames} frames. Set clip.frames to that."
        )
    problems += encoder_leaks(card, folder, config.dataset, [each.video for each in data.videos])
    weights = sampled_file(folder / WEIGHTS) if (folder / WEIGHTS).exists() else None
    name = f"{slug(label)}-{digest('baseline', card=card, weights=weights)}"
    return PlannedEncoder(label, card.kind, name, folder, None)
