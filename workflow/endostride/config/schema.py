"""The settings. Their defaults and meanings stand in config.yaml."""

from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from endostride.config.architectures import PATCH
from endostride.config.base import (
    GRID_SIDE,
    NOMINAL_FPS,
    AnyCase,
    Count,
    Distinct,
    ModelSize,
    OrAuto,
    Pixels,
    Positive,
    Precision,
    ProbeSettings,
    Record,
    Seeds,
    Share,
    Spacing,
    Whole,
    in_frames,
    lower_case,
    macro_key,
)
from endostride.config.msn import MsnStudy
from endostride.config.sources import DatasetOptions, EncoderOptions

LabelRule = Annotated[Literal["any", "centre", "fraction"], AnyCase]
Device = Annotated[Literal["auto", "cpu", "cuda"], AnyCase]


class SplitSettings(Record):
    val: Annotated[Share, Field(gt=0)]
    test: Annotated[Share, Field(gt=0)]
    seed: Whole

    @model_validator(mode="after")
    def _leaves_training_patients(self) -> Self:
        if self.val + self.test >= 1:
            raise ValueError("val and test must add up to less than 1, to leave some for train")
        return self


class FrameSettings(Record):
    size: Annotated[Pixels | None, OrAuto]
    quality: Annotated[Count, Field(le=100)]


class ClipSettings(Record):
    frames: Annotated[Count, Field(le=256)]
    size: Annotated[Pixels, Field(multiple_of=2 * PATCH)]


class PretrainSettings(Record):
    model: ModelSize
    start: str | None
    steps: Count
    batch_size: Count
    learning_rate: Positive
    min_learning_rate: Annotated[float, Field(ge=0)]
    warmup: Share
    weight_decay: Annotated[float, Field(ge=0)]
    betas: tuple[Share, Share]
    max_gradient_norm: Positive | None
    mask_ratio: Annotated[Share, Field(gt=0)]
    decoder_mask_ratio: Share
    normalise_targets: bool
    tubelet: Count
    repeats: Count
    frame_budget: Count | None
    precision: Precision

    @field_validator("learning_rate", mode="before")
    @classmethod
    def _by_model(cls, rate: object, info: ValidationInfo) -> object:
        # At the paper's rate, the few steps that tiny is meant for would teach it nothing.
        automatic = 3e-3 if info.data.get("model") == "tiny" else 1.5e-4
        return automatic if lower_case(rate) == "auto" else rate

    @field_validator("decoder_mask_ratio")
    @classmethod
    def _whole_cells(cls, ratio: float) -> float:
        if ratio not in (0, 0.25, 0.5, 0.75):
            raise ValueError("a running cell has four places, so write 0, 0.25, 0.5 or 0.75")
        return ratio

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.batch_size % self.repeats:
            raise ValueError("batch_size must be a multiple of repeats")
        if self.min_learning_rate > self.learning_rate:
            raise ValueError("min_learning_rate is above learning_rate; lower it")
        return self


class EvaluateSettings(Record):
    hop: Spacing
    label_rule: LabelRule
    label_fraction: Annotated[Positive, Field(le=1)]
    guard_seconds: Annotated[float, Field(ge=0)]
    probe: ProbeSettings
    matrix: bool
    matrix_label_rule: LabelRule


class ControlSettings(Record):
    in_sample: bool
    shuffled_labels: bool
    shuffled_frames: bool
    repeated_frames: bool
    identity: bool
    effective_rank: bool


class PrimaryComparison(Record):
    metric: Annotated[Literal["auroc", "average_precision", "f1"], AnyCase]
    strides: Annotated[tuple[Spacing, Spacing] | None, OrAuto]
    eval_stride: Annotated[Spacing | None, OrAuto]


class StatisticsSettings(Record):
    min_patients: Annotated[Count, Field(ge=3)]
    primary: PrimaryComparison


class UmapSettings(Record):
    max_clips: Annotated[Count, Field(ge=10)]


class ComputeSettings(Record):
    threads: Annotated[Count | None, OrAuto]
    workers: Annotated[Whole | None, OrAuto]
    compile: bool
    checkpoint_seconds: Positive
    embed_batch_size: Count


class Config(Record):
    """A whole study. `datasets` and `encoders` hold only the entries that it uses."""

    studies: Annotated[
        tuple[Annotated[Literal["stride", "msn"], AnyCase], ...], Field(min_length=1)
    ]
    dataset: str
    datasets: dict[str, DatasetOptions]
    strides: Annotated[tuple[Spacing, ...], GRID_SIDE, Distinct]
    seeds: Seeds
    split: SplitSettings
    frames: FrameSettings
    clip: ClipSettings
    pretrain: PretrainSettings
    evaluate: EvaluateSettings
    baselines: Annotated[tuple[str, ...], Distinct]
    encoders: dict[str, EncoderOptions]
    controls: ControlSettings
    statistics: StatisticsSettings
    umap: UmapSettings
    msn: MsnStudy
    device: Device
    compute: ComputeSettings

    @field_validator("strides")
    @classmethod
    def _densest_first(cls, strides: tuple[int | str, ...]) -> tuple[int | str, ...]:
        return tuple(sorted(strides, key=lambda s: (in_frames(s, NOMINAL_FPS), str(s))))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.clip.frames % self.pretrain.tubelet:
            raise ValueError(
                f"clip.frames is {self.clip.frames}; "
                f"make it a multiple of pretrain.tubelet ({self.pretrain.tubelet})"
            )
        if int(self.pretrain.mask_ratio * (self.clip.size // PATCH) ** 2) == 0:
            raise ValueError("pretrain.mask_ratio hides nothing at this clip.size; raise either")
        if "videomae" in self.baselines:
            raise ValueError("baselines: 'videomae' names the study's own encoders; rename it")
        owners = {macro_key(f"videomae-{s}"): f"the encoder of stride {s}" for s in self.strides}
        for name in self.baselines:
            if (key := macro_key(name)) in owners:
                raise ValueError(
                    f"baselines: '{name}' and {owners[key]} would both be '{key}' in macros.tex, "
                    "which keeps only letters a to z, digits and full stops; rename it"
                )
            owners[key] = f"'{name}'"
        for stride in (*self.compared_strides, self.primary_eval_stride):
            if stride not in self.strides:
                raise ValueError(f"statistics.primary names stride {stride}; add it to strides")
        if self.statistics.primary.strides and len(set(self.compared_strides)) == 1:
            raise ValueError("statistics.primary.strides must name two different strides")
        return self

    @property
    def compared_strides(self) -> tuple[int | str, int | str]:
        """The reference stride and the one that every Δ row sets against it."""
        return self.statistics.primary.strides or (self.strides[0], self.strides[-1])

    @property
    def primary_eval_stride(self) -> int | str:
        return self.statistics.primary.eval_stride or self.compared_strides[0]
