"""Lists the parts that a study is put together from, and finds one by its name.

The parts are objectives (ways to pre-train), probes (ways to get from an encoder to predictions),
kinds of target, metrics and data sets. A new part is a module, and a line in its table here.

The plan reads these modules at every start, so they import torch, scikit-learn, pandas and the
like only inside their functions.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from endostride.config.architectures import Family
from endostride.config.base import Record

if TYPE_CHECKING:
    from endostride.tasks.kinds.base import TargetKind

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
TARGET_KINDS = {
    "binary": "endostride.tasks.kinds.binary:KIND",
    "multiclass": "endostride.tasks.kinds.multiclass:KIND",
    "ordinal": "endostride.tasks.kinds.ordinal:KIND",
    "multilabel": "endostride.tasks.kinds.multilabel:KIND",
    "regression": "endostride.tasks.kinds.regression:KIND",
    "segmentation": "endostride.tasks.kinds.segmentation:KIND",
    "localisation": "endostride.tasks.kinds.localisation:KIND",
}
DIAGNOSTIC_KINDS = {"continuous": "endostride.tasks.kinds.continuous:KIND"}
"""Kinds of target that a study adds by itself."""
METRICS = (
    "endostride.metrics.segments:METRICS",
    "endostride.metrics.segments:OVERLAP",
)
"""Metrics for several kinds of target. Each kind names its own beside these."""
DATASETS = {
    "phantom": "endostride.datasets.phantom:Phantom",
    "world": "endostride.datasets.worlds:World",
    "sheet": "endostride.datasets.sheet:SheetDataset",
    "images": "endostride.datasets.images:Images",
    "real-colon": "endostride.datasets.real_colon:RealColon",
    "cholec80": "endostride.datasets.cholec80:Cholec80",
    "polypsset": "endostride.datasets.polypsset:PolypsSet",
    "kvasir-seg": "endostride.datasets.public_images:KvasirSeg",
    "cvc-clinicdb": "endostride.datasets.public_images:CvcClinicDb",
    "cvc-colondb": "endostride.datasets.public_images:CvcColonDb",
    "etis": "endostride.datasets.public_images:Etis",
    "cp-child": "endostride.datasets.public_images:CpChild",
}

Level = Literal["clip", "frame", "box", "video"]


class NoSettings(Record):
    """The settings of a part that has none."""


@dataclass(frozen=True)
class Objective:
    """A way to pre-train."""

    title: str
    Settings: type[Record]
    """A field without a default takes the one in config.yaml."""
    build: Callable[..., Any]
    """Returns a `BuiltObjective`, from `objectives.ObjectiveInputs` and the settings."""
    takes: Literal["clip", "image"] = "clip"
    """An objective on images has no stride, so it is trained once for each seed."""
    every: str | None = None
    """For one that goes through its images in epochs: the usual distance between them, such as
    "1s". `pretrain.every` replaces it."""
    defaults: tuple[str, ...] = ("pretrain",)
    """The keys that lead to its section of config.yaml."""
    version: int = 1
    """Raise it when the same settings start to give other weights."""
    check: Callable[..., str | None] = lambda settings, clip: None
    """Returns why the settings do not suit the clips, or None if they do."""
    family: Family = "videomae"
    flop: Callable[..., float] | None = None
    """Returns the operations of training on one clip, from the settings and `VideoArchitecture`."""
    cited_as: str = ""
    """Its name in the methods, with its citation. It is a Jinja template of its settings, in
    LaTeX, in which cite() takes a key of report/templates/references.bib or a whole entry."""
    methods: str = ""
    """Sentences on how it was trained, as such a template."""
    collapse: Callable[[Path], str | None] = lambda folder: None
    """Returns a warning if a sign of its own, in a finished run's folder, shows a collapse."""


@dataclass(frozen=True)
class Probe:
    """A way to get from an encoder and labelled samples to predictions."""

    title: str
    fit: Callable[..., Any]
    """Returns a `probes.Fit`, from `tasks.samples.Samples`, settings and a `FitEnvironment`."""
    Settings: type[Record] = NoSettings
    reads: Literal["vectors", "sequence", "tokens", "pixels"] = "vectors"
    kinds: tuple[str, ...] = ()
    """The kinds of target that it fits. If none is named, it fits all that have classes."""
    decides: bool = True
    """False if its scores only rank the samples."""
    seeded: bool = False
    """Whether its fit is random, so that it is repeated for each seed."""
    in_matrix: bool = True
    """Whether it is also fitted at every stride, on clips that the strides share."""
    rule: str = "evaluate_probe"
    """The rule that runs it, and so its resources."""
    version: int = 1
    """Raise it when the same settings start to give other predictions."""
    methods: str = ""
    """Ends the methods' sentence "The NAME probe ...". It is a template, as an objective's is."""

    def suits(self, kind: TargetKind) -> bool:
        """Tells whether it can fit targets of that kind."""
        if self in kind.own_probes.values():
            return True
        return kind.name in self.kinds if self.kinds else kind.has_classes

    @property
    def runs_encoder(self) -> bool:
        """Tells whether it reads frames, and no stored embeddings."""
        return self.reads in ("tokens", "pixels")


def lazily(name: str) -> Callable[..., Any]:
    """Returns the function "module:name", which is imported only when it is first called."""
    return lambda *arguments: resolve_name(name)(*arguments)


def is_plugin(name: str) -> bool:
    """Tells whether a name stands for a user's own code, as "my_module:Thing" does."""
    return ":" in name


def objective_named(name: str) -> Objective:
    """Returns one of OBJECTIVES, or a user's own."""
    if is_plugin(name):
        return resolve_name("endostride.objectives.plugin:objective_of")(name)
    return resolve_name(OBJECTIVES[name])


def probe_named(name: str) -> Probe:
    """Returns one of PROBES or DIAGNOSTICS, or a user's own classifier."""
    if is_plugin(name):
        return resolve_name("endostride.probes.plugin:probe_of")(name)
    return resolve_name((PROBES | DIAGNOSTICS)[name])


@cache
def kind_named(name: str) -> TargetKind:
    """Returns one of TARGET_KINDS or DIAGNOSTIC_KINDS."""
    return resolve_name((TARGET_KINDS | DIAGNOSTIC_KINDS)[name])


def dataset_named(kind: str) -> Any:
    """Returns the reader of that kind of data set, a subclass of `datasets.base.Dataset`."""
    return resolve_name(DATASETS.get(kind, "endostride.datasets.plugin:PluginDataset"))
