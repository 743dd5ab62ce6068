"""The records that hold a study's settings. Their defaults and meanings stand in config.yaml.

A stride is the distance between the frames of a clip: a number of frames, or seconds such as "1s".
A mixed stride, such as "1+30", trains one encoder on several. A baseline is an encoder that the
study's own are compared with.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from endostride.config.architectures import PATCH
from endostride.config.base import (
    AT_MOST_FIFTY,
    MOST_FRAMES,
    ONE_TO_FIFTY,
    AnyCase,
    BatchSize,
    Count,
    Distinct,
    Names,
    NullIsEmpty,
    OrAuto,
    Pixels,
    Positive,
    Record,
    Seeds,
    Share,
    Spacing,
    TrainingStride,
    Whole,
    by_density,
    macro_key,
    parts_of,
)
from endostride.config.endossl import EndoSslSettings
from endostride.config.parts import TARGET_KINDS, Level
from endostride.config.probes import LinearSettings, LowShotSettings
from endostride.config.report import ReportSettings
from endostride.config.sources import (
    DatasetOptions,
    EncoderOptions,
    TrainedByMsn,
    TrainedByVideoMae,
)

LabelRule = Annotated[Literal["any", "centre", "fraction"], AnyCase]
if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[*TARGET_KINDS]
Unusable = Literal["blank", "frozen", "blurred"]
"""Why a stretch of video is of no use. A stretch has the first of these that applies."""
Device = Annotated[Literal["auto", "cpu", "cuda"], AnyCase]
_MOST_FOLDS = 20


class SplitSettings(Record):
    """How the patients are divided into train, val and test, or into folds."""

    val: Annotated[Share, Field(gt=0)]
    test: Annotated[Share, Field(gt=0)]
    seed: Whole
    folds: int | Literal["auto", "site", "published"] | None = None
    """A plan replaces auto, so the config of a `Study` never has it."""

    @field_validator("folds", mode="before")
    @classmethod
    def _count_or_name(cls, folds: Any) -> Any:
        text = str(folds).strip().lower()
        if text in ("none", "null", "false"):
            return None
        if text in ("auto", "site", "published"):
            return text
        if not (text.isdecimal() and 2 <= int(text) <= _MOST_FOLDS):
            raise ValueError(
                f"write a number from 2 to {_MOST_FOLDS}, or site, published, auto or null"
            )
        return int(text)

    @model_validator(mode="after")
    def _leaves_training_patients(self) -> Self:
        if self.val + self.test >= 1 and self.folds in (None, "auto"):
            raise ValueError("val and test must add up to less than 1, to leave some for train")
        return self


class FrameSettings(Record):
    """The size in pixels, and the JPEG quality, at which frames are stored."""

    size: Annotated[Pixels | None, OrAuto]
    least_size: Pixels = 32
    quality: Annotated[Count, Field(le=100)]

    def size_for(self, input_size: int) -> int:
        """Returns the side at which frames are stored for an input of `input_size` pixels."""
        return self.size or max(input_size, self.least_size)


class ClipSettings(Record):
    """How many frames a clip has, and their side in pixels."""

    frames: Annotated[Count, Field(le=MOST_FRAMES)]
    size: Annotated[Pixels, Field(multiple_of=2 * PATCH)]


class Arm(Record):
    """One combination of the values under `sweep`."""

    coordinates: dict[str, str]
    """Such as {"pretrain.mask_ratio": "0.75"}. Empty if nothing is swept."""
    clip: ClipSettings
    objective: str | None
    """None under `pretrain: false`."""
    pretrain: dict[str, Any]
    """The objective's settings, checked."""
    takes_images: bool = False
    """Whether the objective trains on single images, and so has no stride."""
    every: Spacing = 1
    """For such an objective: the distance between the frames that it trains on."""
    datasets: tuple[str, ...] = ()
    """What it trains on. If this is empty, that is the study's `dataset`."""
    skip: tuple[Unusable, ...] = ()
    """The kinds of useless stretch that it does not train on."""

    @property
    def trains_on_clips(self) -> bool:
        """Tells whether it pre-trains an encoder for each stride."""
        return bool(self.objective) and not self.takes_images

    @property
    def label(self) -> str:
        """Returns its name in metrics.csv."""
        return ", ".join(f"{key}={value}" for key, value in self.coordinates.items())


class TaskSettings(Record):
    """An entry of `tasks`: a label to predict. What is left out is read off the labels."""

    dataset: Annotated[str | None, OrAuto] = None
    """An entry of `datasets`. None stands for the study's `dataset`."""
    kind: Annotated[KindName | None, OrAuto, AnyCase] = None
    columns: Names = ()
    level: Annotated[Level, AnyCase] = "clip"
    classes: Names = ()
    metric: Annotated[str | None, OrAuto] = None
    metrics: Names = ()
    every: Annotated[Spacing | None, OrAuto] = None
    margin: Annotated[float, Field(ge=0, le=2)] = 0


class OperatingPoint(Record):
    """What a yes/no threshold must reach on val. With neither, it is that of the best F1."""

    sensitivity: Annotated[Positive, Field(le=1)] | None = None
    specificity: Annotated[Positive, Field(le=1)] | None = None

    @model_validator(mode="after")
    def _one_aim(self) -> Self:
        if self.sensitivity and self.specificity:
            raise ValueError("one threshold can aim at a sensitivity or a specificity; remove one")
        return self


class EvaluateSettings(Record):
    """Which tasks are scored by which probes, and how a clip gets its label."""

    tasks: Annotated[Names, ONE_TO_FIFTY]
    probes: Annotated[Names, ONE_TO_FIFTY]
    layers: Annotated[Literal["last", "all"], AnyCase] = "last"
    metrics: Names
    external: Annotated[Names, AT_MOST_FIFTY]
    false_alarms_per_minute: Annotated[Positive, Field(le=12)]
    hop: Spacing
    label_rule: LabelRule
    label_fraction: Annotated[Positive, Field(le=1)]
    guard_seconds: Annotated[float, Field(ge=0)]
    probe: LinearSettings
    matrix: bool
    matrix_label_rule: LabelRule
    low_shot: LowShotSettings = LowShotSettings(fractions=(), draws=3)
    checkpoints: Annotated[
        tuple[Annotated[Positive, Field(lt=1)], ...], AT_MOST_FIFTY, NullIsEmpty, Distinct
    ] = ()
    operating_point: OperatingPoint = OperatingPoint()
    subgroups: Annotated[Names, AT_MOST_FIFTY] = ()


class ControlSettings(Record):
    """Which controls are run. They show what a score would be without signal, or by a shortcut."""

    in_sample: bool
    shuffled_labels: bool
    shuffled_frames: bool
    repeated_frames: bool
    identity: bool
    effective_rank: bool


class PrimaryComparison(Record):
    """The one comparison of two strides that is not exploratory. None stands for auto."""

    metric: Annotated[str | None, OrAuto]
    strides: Annotated[tuple[Spacing, Spacing] | None, OrAuto]
    eval_stride: Annotated[Spacing | None, OrAuto]


class StatisticsSettings(Record):
    """The fewest test patients that get an interval, and the primary comparison."""

    min_patients: Annotated[Count, Field(ge=3)]
    primary: PrimaryComparison
    margin: Positive | None = None


class UmapSettings(Record):
    """How many clips the UMAP figure shows at most."""

    max_clips: Annotated[Count, Field(ge=10)]


class ComputeSettings(Record):
    """How jobs use the machine: threads, workers, memory, time and checkpoints."""

    threads: Annotated[Annotated[Count, Field(le=4096)] | None, OrAuto]
    workers: Annotated[Annotated[Whole, Field(le=4096)] | None, OrAuto]
    compile: bool
    checkpoint_seconds: Positive
    embed_batch_size: BatchSize
    grids_gb: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 8
    recompute: Annotated[bool | None, OrAuto] = None
    request_memory: bool = True
    longest_hours: Positive = 24


class Config(Record):
    """A whole study. Sections of named entries hold only those that it uses."""

    model_config = ConfigDict(serialize_by_alias=True)

    studies: Annotated[
        tuple[Annotated[Literal["stride", "msn"], AnyCase], ...], Field(min_length=1)
    ]
    dataset: str
    datasets: dict[str, DatasetOptions]
    training_strides: Annotated[tuple[TrainingStride, ...], ONE_TO_FIFTY, Distinct] = Field(
        alias="strides"
    )
    seeds: Seeds
    split: SplitSettings
    different_people: Names = ()
    frames: FrameSettings
    clip: ClipSettings
    pretrain: dict[str, Any] | Literal[False]
    """Only what the study sets, since each objective has its own defaults."""
    sweep: dict[str, tuple[Any, ...]]
    arms: tuple[Arm, ...]
    """What follows from clip, pretrain and sweep."""
    evaluate: EvaluateSettings
    tasks: dict[str, TaskSettings]
    probes: dict[str, dict[str, Any]]
    """The probes in use, each with its kind and all its settings."""
    baselines: Annotated[tuple[str, ...], AT_MOST_FIFTY, Distinct]
    encoders: dict[str, EncoderOptions]
    controls: ControlSettings
    statistics: StatisticsSettings
    umap: UmapSettings
    report: ReportSettings = ReportSettings()
    msn: EndoSslSettings
    device: Device
    compute: ComputeSettings

    @field_validator("training_strides")
    @classmethod
    def _densest_first(cls, strides: tuple[int | str, ...]) -> tuple[int | str, ...]:
        """Sorts the strides from the densest to the sparsest, with the mixed ones last."""

        def sort_key(stride: int | str) -> tuple[int, list[tuple[int, str]]]:
            parts = parts_of(stride)
            return len(parts), [by_density(part) for part in parts]

        return tuple(sorted(strides, key=sort_key))

    def dataset_of(self, task: str) -> str:
        """Returns the entry of `datasets` that one of `tasks` is scored on."""
        return self.tasks[task].dataset or self.dataset

    @cached_property
    def strides(self) -> tuple[int | str, ...]:
        """Returns the strides of the evaluation clips, the densest first. None is mixed."""
        parts = {part for stride in self.training_strides for part in parts_of(stride)}
        return tuple(sorted(parts, key=by_density))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        """Refuses settings that are valid by themselves, but contradict one another."""
        for name in self.evaluate.external:
            if name == self.dataset or name in map(self.dataset_of, self.tasks):
                raise ValueError(f"evaluate.external: {name} is the study's own data; remove it")
            if any(name in arm.datasets for arm in self.arms):
                raise ValueError(
                    f"pretrain.datasets: {name} is external, and so is only scored; remove it from "
                    "one of the two"
                )
        objectives = [arm.objective for arm in self.arms if arm.objective]
        if not objectives and not self.baselines:
            raise ValueError("pretrain is false and baselines is empty; name encoders to compare")
        self._check_mixed_strides(objectives)
        self._check_baselines(objectives)
        self._check_macro_keys(objectives)
        self._check_primary_comparison()
        return self

    def _check_mixed_strides(self, objectives: list[str]) -> None:
        has_mixed_stride = any(len(parts_of(stride)) > 1 for stride in self.training_strides)
        if has_mixed_stride and not objectives:
            raise ValueError("a mixed stride is for pre-training, and pretrain is false; remove it")
        if has_mixed_stride and all(arm.takes_images for arm in self.arms):
            raise ValueError(
                f"a mixed stride is for pre-training on clips, and {objectives[0]} trains on "
                "single images; remove it"
            )

    def _check_baselines(self, objectives: list[str]) -> None:
        for name in self.baselines:
            if name in objectives:
                raise ValueError(f"baselines: '{name}' names the study's own encoders; rename it")
            needs_training = isinstance(self.encoders.get(name), TrainedByMsn | TrainedByVideoMae)
            if needs_training and not objectives:
                raise ValueError(
                    f"baselines: '{name}' would have to be pre-trained, and pretrain is false; "
                    "name a finished encoder's folder, with kind: saved"
                )

    def _check_macro_keys(self, objectives: list[str]) -> None:
        """Refuses a baseline whose name in macros.tex is that of another encoder."""
        encoders = {
            macro_key(f"{objective}-{stride}"): f"the encoder of stride {stride}"
            for objective in objectives
            for stride in self.training_strides
        }
        for name in self.baselines:
            key = macro_key(name)
            if key in encoders:
                raise ValueError(
                    f"baselines: '{name}' and {encoders[key]} would both be '{key}' in "
                    "macros.tex, which keeps only letters a to z, digits and full stops; rename it"
                )
            encoders[key] = f"'{name}'"

    def _check_primary_comparison(self) -> None:
        for stride in (*self.compared_strides, self.primary_eval_stride):
            if stride not in self.strides:
                raise ValueError(f"statistics.primary names stride {stride}; add it to strides")
        named = self.statistics.primary.strides
        if named and len(set(named) & set(self.training_strides)) < 2:
            raise ValueError("statistics.primary.strides must name two different strides")

    @property
    def compared_strides(self) -> tuple[int | str, int | str]:
        """Returns the reference stride, and the one that every Δ row sets against it."""
        unmixed = [stride for stride in self.strides if stride in self.training_strides]
        candidates = unmixed if len(unmixed) > 1 else self.strides
        return self.statistics.primary.strides or (candidates[0], candidates[-1])

    @property
    def primary_eval_stride(self) -> int | str:
        """Returns the stride of the clips on which the primary comparison is scored."""
        return self.statistics.primary.eval_stride or self.compared_strides[0]
