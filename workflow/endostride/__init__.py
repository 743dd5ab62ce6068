"""Benchmarks for self-supervised learning on endoscopy video.

The names here are the public ones. Each imports what it needs only when it is used.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from endostride.errors import StudyError

if TYPE_CHECKING:
    from pims import FramesSequence
    from torch.nn import Module

    from endostride.metrics import Metric, Predictions
    from endostride.notebook import OpenStudy
    from endostride.objectives.plugin.recipe import Method
    from endostride.probes.classifier import Classifier

__all__ = [
    "Method",
    "Metric",
    "Predictions",
    "StudyError",
    "load_encoder",
    "load_model",
    "open_frames",
    "open_study",
    "snakefile",
]
_MODULES = {
    "Method": "endostride.objectives.plugin.recipe",
    "Metric": "endostride.metrics",
    "Predictions": "endostride.metrics",
}


def __getattr__(name: str) -> Any:
    """Imports a public class when it is first asked for."""
    if name not in _MODULES:
        raise AttributeError(f"endostride has no {name}")
    return resolve_name(f"{_MODULES[name]}:{name}")


def load_encoder(
    source: str | Path,
    *,
    heads: int | None = None,
    frames: int | None = None,
    size: int | None = None,
    plugin: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    weights: str | Path | None = None,
    pooled: bool = False,
    revision: str | None = None,
) -> Module:
    """Returns an encoder as a PyTorch module, on the CPU and in eval mode.

    The module maps uint8 RGB clips [B, T, 3, H, W] to float32 embeddings [B, D].

    `source` is the folder of one of our encoders, a checkpoint of a ViT, a transformers folder or
    hub name, or a timm name. The other arguments are the options in docs/encoders.md. The folder
    of a plug-in opens only if `plugin` repeats its "my_module:Thing", since that runs its code.
    """
    from tempfile import TemporaryDirectory

    from endostride.models.encoders import open_encoder
    from endostride.models.importing import encoder_folder

    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = encoder_folder(
            source,
            Path(scratch),
            heads=heads,
            frames=frames,
            size=size,
            mean=mean,
            std=std,
            weights=weights,
            pooled=pooled,
            revision=revision,
        )
        return open_encoder(folder, plugin or str(source))


def load_model(folder: str | Path) -> Classifier:
    """Returns the model that `endostride export --task` wrote, as a PyTorch module on the CPU.

    The module maps uint8 RGB clips [B, T, 3, H, W] to float64 probabilities [B, classes]. It has
    `classes`, and a `threshold` on the scale of the probabilities. No code in the folder is run.
    """
    from endostride.probes.model_folder import load_folder

    classifier, _ = load_folder(Path(folder).expanduser())
    return classifier


def open_frames(path: str | Path) -> FramesSequence:
    """Opens a file of results/frames as a lazy PIMS sequence of uint8 RGB [size, size, 3]."""
    from endostride.data.sequence import StoredFrames

    return StoredFrames(path)


def open_study(folder: str | Path = ".", study: str | None = None) -> OpenStudy:
    """Opens a finished study, to read its metrics, predictions and embeddings as data frames.

    Where a folder holds both studies, `study="msn"` opens EndoSSL's.
    """
    from endostride.notebook import OpenStudy

    return OpenStudy(folder, study)


def snakefile() -> str:
    """Returns the path of the workflow, for Snakemake's `module`."""
    from endostride.config.load import workflow_root

    return str(workflow_root() / "Snakefile")
