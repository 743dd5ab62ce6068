"""The settings of the EndoSSL study. Their defaults and meanings stand in config.yaml, under `msn`.

MSN (masked Siamese networks) is the paper's way to pre-train. A variant is `msn.pretrain` with some
keys changed, and a panel is the variants of one ablation.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from endostride.config.architectures import whole_patches
from endostride.config.base import (
    AT_MOST_FIFTY,
    ONE_TO_FIFTY,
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
from endostride.config.continuing import Protection, Rate
from endostride.config.probes import (
    FinetuneSettings,
    LinearSettings,
    LowShotSettings,
    TemporalSettings,
)
from endostride.errors import suggest

TASKS = ("phases", "polyps")
_FOCAL_SHARE = 96 / 224
"""The side of a focal view over that of the image, in MSN's own settings."""


class EndoSslTask(Record):
    """Where one of the study's two tasks finds its labels, and its unlabelled videos."""

    dataset: Annotated[str | None, OrAuto]
    label: str
    unlabelled: str | None


class PhaseTask(EndoSslTask):
    """The task on whole frames, such as the phases of an operation."""

    every: Spacing


class PolypTask(EndoSslTask):
    """The task on boxes that are cut out of frames, such as the types of polyps."""

    every: Annotated[Count | None, OrAuto]
    margin: Annotated[float, Field(ge=0, le=2)]


class MsnSettings(Protection):
    """How the objective MSN is trained."""

    model: ModelSize
    start: str | None
    corpus: Annotated[Literal["train", "unlabelled", "both"], AnyCase]
    epochs: Annotated[Positive, Field(le=100_000)]
    batch_size: Annotated[BatchSize, Field(ge=2)]
    learning_rate: Rate
    warmup: Share
    weight_decay: tuple[NotNegative, NotNegative]
    max_gradient_norm: Positive | None
    momentum: Annotated[Share | None, OrAuto]
    prototypes: Annotated[Count, Field(ge=2, le=1_000_000)]
    head_width: Width
    mask_ratio: Share
    focal_views: Annotated[Whole, Field(le=100)]
    focal_size: Annotated[Annotated[Count, Field(ge=14, le=2048)] | None, OrAuto]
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

    def focal_side(self, size: int, patch: int) -> int:
        """Returns the side of a focal view in pixels, for images of `size`. Patches fill it."""
        return whole_patches(self.focal_size or round(_FOCAL_SHARE * size), patch)


class Variant(MsnSettings):
    """A row of Table 1 or a cell of Table 2."""

    name: str
    frozen: str | None = None
    """An entry of `encoders` that is used as it is, in place of pre-training."""

    @property
    def settings(self) -> MsnSettings:
        """Returns the variant's settings of MSN alone."""
        return MsnSettings(**self.model_dump(exclude={"name", "frozen"}))


class TemporalOnFeatures(TemporalSettings):
    """MS-TCN's settings, and whether it reads frozen or fine-tuned features."""

    features: Annotated[Literal["frozen", "finetuned"], AnyCase]


Variants = Annotated[tuple[Variant, ...], ONE_TO_FIFTY, Distinct]


class EndoSslSettings(Record):
    """The whole section `msn`."""

    phases: PhaseTask | None
    polyps: PolypTask | None
    size: Pixels
    seeds: Seeds
    ablation_seeds: Annotated[Seeds | None, OrAuto] = None
    public_weights: Annotated[bool | None, OrAuto]
    pretrain: MsnSettings
    rows: Variants
    supervised: Annotated[Names, AT_MOST_FIFTY]
    frozen: Annotated[Names, AT_MOST_FIFTY]
    linear: LinearSettings
    finetune: FinetuneSettings
    temporal: TemporalOnFeatures
    low_shot: LowShotSettings
    ablations: Annotated[Names, AT_MOST_FIFTY]
    panels: dict[str, Variants]
    """The variants of each ablation. It holds only those that `ablations` names."""

    @model_validator(mode="before")
    @classmethod
    def _lay_variants_over_pretrain(cls, raw: Any) -> Any:
        """Fills each variant with the keys of `pretrain` that it does not set.

        What has the wrong type is passed on, so that its field reports it.
        """
        if not (isinstance(raw, Mapping) and isinstance(raw.get("pretrain"), Mapping)):
            return raw

        def filled(variants: Any) -> Any:
            if not isinstance(variants, list | tuple):
                return variants
            return [
                {**raw["pretrain"], **variant} if isinstance(variant, Mapping) else variant
                for variant in variants
            ]

        panels = raw.get("panels")
        names = raw.get("ablations") or ()
        if isinstance(panels, Mapping) and isinstance(names, list | tuple):
            for name in map(str, names):
                if name not in panels:
                    # Without its last mark, since every message gets a full stop later.
                    hint = suggest(name, list(panels))[:-1]
                    raise ValueError(f"'{name}' is not one of panels. {hint}")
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
        """Returns the tasks that are not null, by name."""
        tasks = {name: getattr(self, name) for name in TASKS}
        return {name: task for name, task in tasks.items() if task}

    def is_default(self, variant: Variant) -> bool:
        """Tells whether an ablation changes nothing of `pretrain`."""
        return variant.settings == self.pretrain and not variant.frozen

    def datasets_named(self) -> list[str]:
        """Returns the entries of `datasets` that the tasks name."""
        names = []
        for task in self.tasks.values():
            names += [task.dataset, task.unlabelled]
        return [name for name in names if name]

    def encoders_named(self) -> list[str]:
        """Returns the entries of `encoders` that are compared, or that a variant starts from."""
        variants = list(self.rows)
        for panel in self.panels.values():
            variants += panel
        optional = [self.pretrain.start]
        for variant in variants:
            optional += [variant.start, variant.frozen]
        return [*self.supervised, *self.frozen, *filter(None, optional)]
