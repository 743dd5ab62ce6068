"""The settings of the EndoSSL study. Their defaults and meanings stand in config.yaml."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from endostride.config.base import (
    FEW,
    GRID_SIDE,
    AnyCase,
    BatchSize,
    Count,
    Distinct,
    ModelSize,
    Names,
    NotNegative,
    OrAuto,
    Pixels,
    Positive,
    Precision,
    Record,
    Seeds,
    Share,
    Spacing,
    Whole,
    Width,
)
from endostride.config.probes import (
    FinetuneSettings,
    LinearSettings,
    LowShotSettings,
    TemporalSettings,
)
from endostride.errors import suggest

TASKS = ("phases", "polyps")


class EndoSslTask(Record):
    dataset: Annotated[str | None, OrAuto]
    label: str
    unlabelled: str | None


class PhaseTask(EndoSslTask):
    every: Spacing


class PolypTask(EndoSslTask):
    every: Annotated[Count | None, OrAuto]
    margin: Annotated[float, Field(ge=0, le=2)]


class MsnSettings(Record):
    """How the objective MSN is trained."""

    model: ModelSize
    start: str | None
    corpus: Annotated[Literal["train", "unlabelled", "both"], AnyCase]
    epochs: Annotated[Positive, Field(le=100_000)]
    batch_size: Annotated[BatchSize, Field(ge=2)]
    learning_rate: Positive
    warmup: Share
    weight_decay: tuple[NotNegative, NotNegative]
    max_gradient_norm: Positive | None
    momentum: Share
    prototypes: Annotated[Count, Field(ge=2, le=1_000_000)]
    head_width: Width
    mask_ratio: Share
    focal_views: Annotated[Whole, Field(le=100)]
    focal_size: Annotated[Count, Field(ge=14, le=2048)]
    temperature: Positive
    target_temperature: Positive
    sinkhorn: bool
    me_max: NotNegative
    jitter: bool
    flip: bool
    blur: bool
    precision: Precision

    @field_validator("weight_decay", mode="before")
    @classmethod
    def _one_value_for_both(cls, decay: Any) -> Any:
        # The other objectives have one number here, and a sweep may give it to all.
        return decay if isinstance(decay, list | tuple) else (decay, decay)


class Variant(MsnSettings):
    """A row of Table 1 or a cell of Table 2."""

    name: str
    frozen: str | None = None

    @property
    def settings(self) -> MsnSettings:
        return MsnSettings(**self.model_dump(exclude={"name", "frozen"}))


class TemporalOnFeatures(TemporalSettings):
    features: Annotated[Literal["frozen", "finetuned"], AnyCase]


Variants = Annotated[tuple[Variant, ...], GRID_SIDE, Distinct]


class EndoSslSettings(Record):
    phases: PhaseTask | None
    polyps: PolypTask | None
    size: Pixels
    seeds: Seeds
    ablation_seeds: Annotated[Seeds | None, OrAuto] = None
    public_weights: Annotated[bool | None, OrAuto]
    pretrain: MsnSettings
    rows: Variants
    supervised: Annotated[Names, FEW]
    frozen: Annotated[Names, FEW]
    linear: LinearSettings
    finetune: FinetuneSettings
    temporal: TemporalOnFeatures
    low_shot: LowShotSettings
    ablations: Annotated[Names, FEW]
    panels: dict[str, Variants]
    """Only those that `ablations` names."""

    @model_validator(mode="before")
    @classmethod
    def _lay_variants_over_pretrain(cls, raw: Any) -> Any:
        if not (isinstance(raw, Mapping) and isinstance(raw.get("pretrain"), Mapping)):
            return raw

        def filled(variants: Any) -> Any:
            if not isinstance(variants, list | tuple):
                return variants
            return [{**raw["pretrain"], **v} if isinstance(v, Mapping) else v for v in variants]

        panels, names = raw.get("panels"), raw.get("ablations") or ()
        if isinstance(panels, Mapping) and isinstance(names, list | tuple):
            for name in map(str, names):
                if name not in panels:
                    raise ValueError(
                        f"'{name}' is not one of panels. {suggest(name, list(panels))[:-1]}"
                    )
            panels = {name: filled(panels[name]) for name in map(str, names)}
        return {**raw, "rows": filled(raw.get("rows")), "panels": panels}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.tasks:
            raise ValueError("phases and polyps are both null; keep one")
        if any(row.frozen for row in self.rows):
            raise ValueError("a frozen encoder belongs in frozen, not in rows")
        return self

    @property
    def tasks(self) -> dict[str, PhaseTask | PolypTask]:
        return {name: task for name in TASKS if (task := getattr(self, name))}

    def is_default(self, variant: Variant) -> bool:
        """Tells whether an ablation changes nothing of `pretrain`."""
        return variant.settings == self.pretrain and not variant.frozen

    def datasets_named(self) -> list[str]:
        return [name for t in self.tasks.values() for name in (t.dataset, t.unlabelled) if name]

    def encoders_named(self) -> list[str]:
        variants = [*self.rows, *(cell for panel in self.panels.values() for cell in panel)]
        named = [self.pretrain.start, *(name for v in variants for name in (v.start, v.frozen))]
        return [*self.supervised, *self.frozen, *filter(None, named)]
