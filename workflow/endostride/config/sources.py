"""The options of the entries of `datasets` and of `encoders`. An entry's `kind` tells its class."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from endostride.config.base import MOST_FRAMES, Count, Record, Spacing, UserPath, Whole
from endostride.config.parts import dataset_named

PLUGIN_NAME = r"^[\w.]+:\w+$"
TIMM_PREFIXES = ("hf-hub:", "hf_hub:", "local-dir:")
"""How timm marks a name as that of a repository on the hub, or of a folder."""


class KindOptions(Record):
    """The base of a data set's options, and of a plug-in's."""

    kind: str


class PluginOptions(KindOptions):
    """A user's own code. `kind` is module:name, and every other key is passed to it."""

    model_config = ConfigDict(extra="allow")

    kind: Annotated[str, Field(pattern=PLUGIN_NAME)]

    @property
    def arguments(self) -> dict[str, Any]:
        """Returns the keys other than `kind`."""
        return self.model_extra or {}


def _of_its_kind(options: Any) -> Any:
    """Checks a data set's options by the class that its reader names.

    The class is looked up only now, so that a job imports no reader that it does not need.
    """
    if isinstance(options, dict):
        return dataset_named(options["kind"]).Options.model_validate(options)
    return options


DatasetOptions = Annotated[SerializeAsAny[KindOptions], BeforeValidator(_of_its_kind)]
"""The options of any data set. Each kind has its own class, beside its reader."""


class UntrainedOptions(Record):
    """The study's own network, with random weights."""

    kind: Literal["untrained"]


class ColourOptions(Record):
    """A baseline without a network, whose features are statistics of the colours."""

    kind: Literal["colour"]


Fraction = Annotated[float, Field(ge=0, le=1)]
Deviation = Annotated[float, Field(gt=0, le=1)]
Side = Annotated[Count, Field(le=2048)]
Frames = Annotated[Count, Field(le=MOST_FRAMES)]


class Normalisation(Record):
    """The mean and standard deviation of red, green and blue, from 0 to 1.

    They are for weights that do not state them, or state them wrongly.
    """

    mean: tuple[Fraction, Fraction, Fraction] | None = None
    std: tuple[Deviation, Deviation, Deviation] | None = None

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.mean is None) != (self.std is None):
            raise ValueError("give both mean and std")
        return self


class ImageModelOptions(Normalisation):
    """A published model, which timm or Hugging Face's transformers builds."""

    kind: Literal["timm", "huggingface"]
    name: str
    size: Side = 224
    weights: UserPath | None = None
    arguments: dict[str, Any] | None = None
    pooled: bool | None = None
    frames: Frames | None = None
    revision: Annotated[str, Field(min_length=1)] | None = None
    """A branch, tag or commit of a model on the hub."""

    @property
    def without_source_prefix(self) -> Self:
        """Returns the options with a name such as hf-hub:owner/model@v2 split from its revision."""
        if not self.name.startswith(TIMM_PREFIXES):
            return self
        source, _, name = self.name.partition(":")
        revision = ""
        if source != "local-dir":
            name, _, revision = name.partition("@")
        return self.model_copy(update={"name": name, "revision": self.revision or revision or None})

    @model_validator(mode="after")
    def _only_options_of_its_kind(self) -> Self:
        of_other_kind = ("pooled", "frames") if self.kind == "timm" else ("weights", "arguments")
        for name in of_other_kind:
            if getattr(self, name) is not None:
                raise ValueError(f"{name} is no option of the kind {self.kind}; remove it")
        if self.revision and self.weights:
            raise ValueError("revision chooses among published weights; remove it, or weights")
        return self


class SavedOptions(Record):
    """The folder of an encoder that a study has finished."""

    kind: Literal["saved"]
    path: UserPath


class CheckpointOptions(Normalisation):
    """The weights of a vision transformer, in a file that other code wrote."""

    kind: Literal["checkpoint"]
    path: UserPath
    # A checkpoint does not say these.
    heads: Count | None = None
    frames: Frames = 16
    size: Side | None = None
    """By default an image model's own, and 224 for video."""

    @property
    def says_video(self) -> bool:
        """Tells whether the user gave `frames`, which only a video model has."""
        return "frames" in self.model_fields_set

    @model_serializer(mode="wrap")
    def _without_unsaid_frames(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leaves out the default `frames`, so that `says_video` survives saving and reading."""
        fields = serialise(self)
        if not self.says_video:
            fields.pop("frames", None)
        return fields


class TrainedByMsn(Record):
    """An encoder that the study pre-trains by MSN."""

    kind: Literal["msn"]


class TrainedByVideoMae(Record):
    """An encoder that the study pre-trains by VideoMAE, at one stride and with one seed."""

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
MADE_BY_THE_STUDY = ("untrained", "colour", "msn", "videomae")
"""The kinds of encoder that bring no weights with them."""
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
