"""Tells the files that the workflow writes from any that a user has put beside them.

It goes by their names. Stored work, such as frames, weights and scores, has a hash in its path.
Tables and figures, which are called views, have fixed names. A stamp is the name and the version of
a format, which the workflow writes into its files.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from endostride.formats.atomic import PARTIAL_SUFFIX
from endostride.formats.damage import DAMAGED_SUFFIX
from endostride.jobs import paths
from endostride.presets import PRESENTATIONS

_HASH = r"(?:[0-9a-f]{10}){1,2}"
_NAME = rf"[\w.+-]+-{_HASH}"
_ENCODER = rf"{_NAME}(?:/seed\d+)?"
_SAMPLES = r"sample\.png|tensorboard/events\.out\.tfevents\.[^/]+"
_TRAINING = (
    rf"lock|(?:progress|performance)\.json|history\.csv|{_SAMPLES}"
    r"|checkpoints/(?:step\d+\.safetensors|\.tmp\w+)"
)
_WEIGHTS = r"encoder\.json|(?:encoder|kept)\.safetensors|SHA256SUMS|model/.+"
_EMBEDDINGS = rf"_origin\.json|{_NAME}\.parquet"
_EMBEDDED = rf"{_HASH}\.(?:embedded|measured)"
_KEPT = rf"kept-[\w-]+/(?:_origin\.json|{_NAME}\.{_HASH}\.(?:parquet|safetensors))"
_SCORES = r"scores\.parquet|predictions-[^/ ]+\.parquet"
_FIT = rf"{_SCORES}|(?:[^/]+/)*(?:{_EMBEDDINGS}|{_TRAINING})"
_VIEWS = "|".join(view.name for shown in PRESENTATIONS.values() for view in shown.views)
_JOB = rf"{_ENCODER}(?:/{_HASH})?|{_HASH}|{paths.CURRENT}|{_VIEWS}"
_BATCH = rf"{_NAME}|\w+/(?:{_ENCODER}|small-encoders-\d+)"

STORED_WORK = {
    "downloads": rf"{_NAME}\.done",
    "phantom": r"(?:phantom|world)-\d+-[\w-]+\.mp4",
    "frames": rf"{_NAME}\.arrow",
    "unusable": rf"{_NAME}\.json",
    "labels": rf"{_NAME}\.parquet",
    "datasets": rf"{_NAME}\.json",
    "encoders": rf"{_ENCODER}/(?:{_WEIGHTS}|{_TRAINING})",
    "baselines": rf"{_ENCODER}/(?:{_WEIGHTS}|lock)",
    "embeddings": rf"{_ENCODER}/(?:{_EMBEDDED}|{_NAME}/(?:{_EMBEDDINGS})|{_KEPT})",
    "evaluations": rf"\w+/{_ENCODER}/{_HASH}/(?:{_FIT})",
    "projections": rf"{_NAME}\.parquet",
    "jobs": rf"\w+/(?:{_JOB})\.(?:json|receipt|roster)|batches/\w+/(?:{_BATCH})\.(?:json|done)",
}
"""The folders under results that hold stored work, and the names that the workflow gives there."""

RESULT_FILES = frozenset(
    [paths.REPORT, *(path for shown in PRESENTATIONS.values() for path in shown.every_file)]
)
"""The tables, figures and pages. They keep their names when the settings change."""
FIXED_NAMES = RESULT_FILES | {paths.SOURCES, paths.FILES, paths.NAMES}
_BYTES_WITH_THE_STAMP = 1 << 16


def is_stored_work(file: Path) -> bool:
    """Tells whether the workflow made this file, whose path begins with results."""
    folder, _, name = str(file.relative_to(paths.RESULTS)).partition("/")
    if folder not in STORED_WORK or not re.fullmatch(STORED_WORK[folder], name):
        return False
    # Ten digits may be a hash, but also a date or a time in a name of the user's.
    could_be_a_date = re.fullmatch(r"[^/]+-\d{10}\.(?:parquet|json)", name)
    return not (could_be_a_date and file.exists()) or has_stamp(file)


def is_sample(file: Path) -> bool:
    """Tells whether it is a picture or a TensorBoard file of pre-training. Both show frames."""
    return bool(re.fullmatch(rf"{paths.RESULTS}/encoders/[^/]+/seed\d+/(?:{_SAMPLES})", str(file)))


def is_debris(file: Path) -> bool:
    """Tells whether a job has left it half-written, or has set it aside as damaged."""
    if file.suffix == DAMAGED_SUFFIX:
        return is_stored_work(file.with_suffix("")) or file.with_suffix("") in FIXED_NAMES
    return bool(re.fullmatch(rf"\..+\.[0-9a-f]{{8}}\{PARTIAL_SUFFIX}", file.name))


def has_stamp(file: Path, kind: str = "") -> bool:
    """Tells whether the file's head or its end names one of our formats, or the format `kind`."""
    with file.open("rb") as opened:
        head = opened.read(_BYTES_WITH_THE_STAMP)
        opened.seek(max(file.stat().st_size - _BYTES_WITH_THE_STAMP, 0))
        tail = opened.read()
    return bool(re.search(rf"endostride\.{kind or '[a-z]+'}/\d".encode(), head + tail))


def paths_named(settings: Any) -> Iterator[Path]:
    """Yields every file or folder that a value in the `settings` names, as an absolute path.

    A plug-in's options can be anything, so every text is tried.
    """
    if isinstance(settings, Mapping):
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for value in settings:
            yield from paths_named(value)
    elif isinstance(settings, str | Path) and settings:
        # Unlike Path's methods, these never raise for a text that cannot be a path.
        path = os.path.expanduser(settings)  # noqa: PTH111
        if os.path.exists(path):  # noqa: PTH110
            yield Path(path).resolve()


def inputs_in_the_way(settings: Any) -> list[str]:
    """Returns a problem for each file that the `settings` name, and that a run would write over."""
    outputs = {path.resolve(): path for path in FIXED_NAMES}
    return [
        f"The settings name {outputs[path]}, which a run writes over. Move that file out of "
        f"{paths.RESULTS}, and name it there."
        for path in dict.fromkeys(paths_named(settings))
        if path in outputs
    ]
