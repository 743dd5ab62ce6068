"""Options of the entries of `datasets` and of `encoders`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, SerializeAsAny

from endostride.config.base import Count, Record, Spacing, UserPath, Whole
from endostride.config.parts import dataset_named

PLUGIN_NAME = r"^[\w.]+:\w+$"


class KindOptions(Record):
    kind: str


class PluginOptions(KindOptions):
    """`kind` is module:name, and every other key is passed to it."""

    model_config = ConfigDict(extra="allow")

    kind: Annotated[str, Field(pattern=PLUGIN_NAME)]

    @property
    def arguments(self) -> dict[str, Any]:
        return self.model_extra or {}


def _of_its_kind(options: Any) -> Any:
    if isinstance(options, dict):
        return dataset_named(options["kind"]).Options.model_validate(options)
    return options


DatasetOptions = Annotated[SerializeAsAny[KindOptions], BeforeValidator(_of_its_kind)]
"""Each kind of data set has its own, beside its reader."""


class UntrainedOptions(Record):
    kind: Literal["untrained"]


class ColourOptions(Record):
    kind: Literal["colour"]


class ImageModelOptions(Record):
    kind: Literal["timm", "huggingface"]
    name: str
    size: Count = 224


class SavedOptions(Record):
    kind: Literal["saved"]
    path: UserPath


class CheckpointOptions(Record):
    kind: Literal["checkpoint"]
    path: UserPath
    # A checkpoint does not say these.
    heads: Count | None = None
    frames: Count = 16
    size: Count = 224


class TrainedByMsn(Record):
    kind: Literal["msn"]


class TrainedByVideoMae(Record):
    kind: Literal["videomae"]
    stride: Spacing
    seed: Whole = 0


EncoderOptions = (
    UntrainedOptions
    | ColourOptions
    | ImageModelOptions
    | SavedOptions
    | CheckpointOptions
    | TrainedByMsn
    | TrainedByVideoMae
    | PluginOptions
)
ENCODER_KINDS: dict[str, type[Record]] = {
    "untrained": UntrainedOptions,
    "colour": ColourOptions,
    "timm": ImageModelOptions,
    "huggingface": ImageModelOptions,
    "saved": SavedOptions,
    "checkpoint": CheckpointOptions,
    "msn": TrainedByMsn,
    "videomae": TrainedByVideoMae,
}
