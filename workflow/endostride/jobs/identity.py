"""Makes the hashes in the names of stored results, which change when what they name does.

A hash covers listed facts, such as some fields of a record of settings, so adding a setting renames
nothing. A result whose name has changed is made again.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from endostride.config.base import Record

# Raise one by hand when its stage starts to give other results. That orphans what it made before.
# Objectives and probes have versions of their own.
REVISIONS = {
    "frames": 1,
    "labels": 1,
    "dataset": 1,
    "baseline": 1,
    "embeddings": 1,
    "projection": 1,
    "study": 4,
}

_GRID = "epochs learning_rate weight_decay"
FACTS = {
    "Picture": "crop mask exclude",
    "Download": "name size md5 url",
    "ClipSettings": "frames size",
    "VideoMaeSettings": "model start steps batch_size learning_rate min_learning_rate warmup "
    "weight_decay betas max_gradient_norm mask_ratio decoder_mask_ratio normalise_targets tubelet "
    "repeats frame_budget precision layer_decay head_warmup",
    "MsnSettings": "model start epochs batch_size learning_rate warmup weight_decay "
    "max_gradient_norm momentum prototypes head_width mask_ratio focal_views focal_size "
    "temperature target_temperature sinkhorn me_max jitter flip blur precision layer_decay "
    "head_warmup",
    "LinearSettings": "c balanced",
    "FinetuneSettings": f"{_GRID} batch_size precision grey",
    "TemporalSettings": f"{_GRID} stages layers channels causal",
    "UmapSettings": "max_clips",
    "EmbeddingSet": "stride folders",
    "Stack": "width depth heads",
    "VideoArchitecture": "frames size tubelet patch encoder decoder final_norm norm_eps family",
    "ImageArchitecture": "size patch encoder layer_scale registers pre_norm norm_eps",
    "EncoderCard": "kind architecture image_architecture image_size mean std synthetic seen "
    "training performance",
    "ColourOptions": "kind",
    "ImageModelOptions": "kind name size mean std arguments pooled frames",
    "PluginOptions": "kind",
}
"""The fields of each record that enter a name, unless they are None. Of any other record, all do.
List a record here before it gets a new field, or stored work loses its name."""
_USUAL = {
    ("FinetuneSettings", "precision"): "auto",
    ("VideoArchitecture", "family"): "videomae",
}
"""These fields enter a name only when they differ from this value."""


def _plain(value: Any) -> Any:
    """Returns the facts of a value as plain JSON."""
    if isinstance(value, Record):
        kind = type(value).__name__
        names = FACTS[kind].split() if kind in FACTS else type(value).model_fields
        facts = {name: getattr(value, name) for name in names}
        return {
            name: _plain(fact)
            for name, fact in (facts | (value.model_extra or {})).items()
            if fact not in (None, _USUAL.get((kind, name)))
        }
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, Path) else value


def digest(kind: str, revision: int | None = None, /, **parts: Any) -> str:
    """Returns ten hex digits for that kind of work and these `parts`. None is left out."""
    plain = _plain({name: part for name, part in parts.items() if part is not None})
    text = json.dumps(
        [kind, revision or REVISIONS[kind], plain], sort_keys=True, default=to_jsonable_python
    )
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def picked(record: Record, *names: str) -> dict[str, Any]:
    """Returns some fields of a record, for a name that depends on only those. None is kept."""
    return {name: getattr(record, name) for name in names}


def slug(text: str) -> str:
    """Returns the text in a form that is safe in a path, a shell and a Snakemake pattern.

    Two texts may get the same form, so a digest goes beside it.
    """
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9]+", "-", plain).strip("-")[:48] or "x"
