"""What a study is put together from. A new part is a module, and a line in its table here.

The plan reads these modules at every start, so they import torch, scikit-learn, pandas and the
like only inside their functions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal, get_args

from endostride.config.architectures import Family
from endostride.config.base import Record

OBJECTIVES = {
    "videomae": "endostride.objectives.videomae:OBJECTIVE",
    "vjepa": "endostride.objectives.vjepa:OBJECTIVE",
    "msn": "endostride.objectives.msn:OBJECTIVE",
}
PROBES = {
    "linear": "endostride.probes.linear:PROBE",
    "euclidean": "endostride.probes.gaussian:EUCLIDEAN",
    "mahalanobis": "endostride.probes.gaussian:MAHALANOBIS",
    "knn": "endostride.probes.neighbours:PROBE",
    "attentive": "endostride.probes.attentive:PROBE",
    "temporal": "endostride.probes.temporal:PROBE",
    "finetune": "endostride.probes.finetune:PROBE",
}
DIAGNOSTICS = {
    "ridge": "endostride.probes.linear:RIDGE",
    "in_sample": "endostride.probes.gaussian:IN_SAMPLE",
    "spectrum": "endostride.probes.spectrum:PROBE",
}
"""Probes that a study adds by itself. They alone get to see the test labels."""
METRICS = (
    "endostride.metrics.binary:METRICS",
    "endostride.metrics.multiclass:METRICS",
    "endostride.metrics.ordered:METRICS",
    "endostride.metrics.multilabel:METRICS",
    "endostride.metrics.segments:METRICS",
)
DATASETS = {
    "phantom": "endostride.datasets.phantom:Phantom",
    "world": "endostride.datasets.worlds:World",
    "sheet": "endostride.datasets.sheet:SheetDataset",
    "real-colon": "endostride.datasets.real_colon:RealColon",
    "cholec80": "endostride.datasets.cholec80:Cholec80",
    "polypsset": "endostride.datasets.polypsset:PolypsSet",
}

LabelKind = Literal["binary", "multiclass", "ordinal", "multilabel"]
LABEL_KINDS: tuple[str, ...] = get_args(LabelKind)
Level = Literal["clip", "frame", "box", "video"]


class NoSettings(Record):
    pass


@dataclass(frozen=True)
class Objective:
    """A way to pre-train."""

    title: str
    Settings: type[Record]
    """A field without a default takes the one under `pretrain` in config.yaml."""
    build: Callable[..., Any]
    """From an `objectives.Material` and the settings, to an `objectives.Built`."""
    takes: Literal["clip", "image"] = "clip"
    version: int = 1
    """Raise it when the same settings start to give other weights."""
    check: Callable[..., str | None] = lambda settings, clip: None
    """Why the settings do not suit the clips, if they do not."""
    family: Family = "videomae"
    flop: Callable[..., float] | None = None
    """From the settings and a `VideoArchitecture`, to the arithmetic of training on one clip."""


@dataclass(frozen=True)
class Probe:
    """A way to get from an encoder and labelled samples to predictions."""

    title: str
    fit: Callable[..., Any]
    """From `tasks.samples.Samples`, the settings and a `probes.Workplace`, to a `probes.Fit`."""
    Settings: type[Record] = NoSettings
    reads: Literal["vectors", "sequence", "tokens", "pixels"] = "vectors"
    kinds: tuple[str, ...] = LABEL_KINDS
    decides: bool = True
    """False if its scores only rank the samples."""
    seeded: bool = False
    in_matrix: bool = True
    """Whether it is also fitted at every stride, on clips that the strides share."""
    rule: str = "evaluate_probe"
    """The rule that runs it, and so its resources."""
    version: int = 1
    """Raise it when the same settings start to give other predictions."""

    @property
    def runs_encoder(self) -> bool:
        """It reads frames, and no stored embeddings."""
        return self.reads in ("tokens", "pixels")


def lazily(name: str) -> Callable[..., Any]:
    """The function "module:name", imported when it is first called."""
    return lambda *arguments: resolve_name(name)(*arguments)


def is_plugin(name: str) -> bool:
    return ":" in name


def objective_named(name: str) -> Objective:
    if is_plugin(name):
        return resolve_name("endostride.objectives.plugin:objective_of")(name)
    return resolve_name(OBJECTIVES[name])


def probe_named(name: str) -> Probe:
    """A name with a colon is a user's classifier."""
    if is_plugin(name):
        return resolve_name("endostride.probes.plugin:probe_of")(name)
    return resolve_name((PROBES | DIAGNOSTICS)[name])


def dataset_named(kind: str) -> Any:
    """A subclass of `datasets.base.Dataset`."""
    return resolve_name(DATASETS.get(kind, "endostride.datasets.plugin:PluginDataset"))
