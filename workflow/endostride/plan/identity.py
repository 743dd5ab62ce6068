"""Names that change exactly when what they name does."""

import hashlib
import json
import re
import unicodedata
from typing import Any

from pydantic_core import to_jsonable_python

# Raise one by hand when its stage starts to give other results. That orphans what it made before.
RECIPES = {
    "frames": 1,
    "labels": 1,
    "dataset": 1,
    "videomae": 1,
    "msn": 1,
    "baseline": 1,
    "embeddings": 1,
    "evaluation": 1,
    "projection": 1,
    "study": 1,
}


def digest(recipe: str, **parts: Any) -> str:
    """Settings that are None are left out, so a new optional setting orphans nothing."""
    given = {name: part for name, part in parts.items() if part is not None}
    plain = to_jsonable_python(given, exclude_none=True)
    text = json.dumps([recipe, RECIPES[recipe], plain], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def slug(text: str) -> str:
    """Safe in a path, a shell and a Snakemake pattern. Not unique: a digest goes beside it."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9]+", "-", plain).strip("-")[:48] or "x"
