"""Options of each kind of data set and of each kind of baseline encoder."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from endostride.config.base import AnyCase, Count, Positive, Record, Spacing, Whole
from endostride.config.picture import Crop, Masks

PLUGIN_NAME = r"^[\w.]+:\w+$"
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]


class PhantomOptions(Record):
    kind: Literal["phantom"]
    patients: Annotated[Count, Field(ge=3, le=1000)]
    seconds: Annotated[Positive, Field(ge=1, le=3600)]
    seed: Whole = 0


class SheetOptions(Record):
    kind: Literal["sheet"]
    videos: UserPath
    labels: UserPath | None = None
    unlisted: Annotated[Literal["unknown", "negative"], AnyCase] = "unknown"
    crop: Crop = None
    mask: Masks = ()


class PluginOptions(Record):
    """`kind` is module:name, and every other key is passed to it."""

    model_config = ConfigDict(extra="allow")

    kind: Annotated[str, Field(pattern=PLUGIN_NAME)]


class RealColonOptions(Record):
    kind: Literal["real-colon"]
    root: UserPath
    videos: tuple[str, ...] | None = None
    download: bool = False
    delete_archives: bool = False
    archives_on_disk: Count = 3
    url: str = "https://api.figshare.com/v2/articles/22202866"


class Cholec80Options(Record):
    kind: Literal["cholec80"]
    root: UserPath


class PolypsSetOptions(Record):
    kind: Literal["polypsset"]
    root: UserPath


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


class MsnOptions(Record):
    kind: Literal["msn"]


class VideoMaeOptions(Record):
    kind: Literal["videomae"]
    stride: Spacing
    seed: Whole = 0


DatasetOptions = (
    PhantomOptions
    | SheetOptions
    | RealColonOptions
    | Cholec80Options
    | PolypsSetOptions
    | PluginOptions
)
EncoderOptions = (
    UntrainedOptions
    | ColourOptions
    | ImageModelOptions
    | SavedOptions
    | CheckpointOptions
    | MsnOptions
    | VideoMaeOptions
    | PluginOptions
)

DATASET_KINDS: dict[str, type[Record]] = {
    "phantom": PhantomOptions,
    "sheet": SheetOptions,
    "real-colon": RealColonOptions,
    "cholec80": Cholec80Options,
    "polypsset": PolypsSetOptions,
}
ENCODER_KINDS: dict[str, type[Record]] = {
    "untrained": UntrainedOptions,
    "colour": ColourOptions,
    "timm": ImageModelOptions,
    "huggingface": ImageModelOptions,
    "saved": SavedOptions,
    "checkpoint": CheckpointOptions,
    "msn": MsnOptions,
    "videomae": VideoMaeOptions,
}
