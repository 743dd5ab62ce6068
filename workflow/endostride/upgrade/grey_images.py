"""Keeps all fine-tunings of a study alike, if its first ones turned one image in five grey.

That was once the only way, and a fine-tuning's name did not say so. So the way that a study began
with has the plain names, and only the other way enters a name.
"""

import json
from contextlib import suppress
from pathlib import Path

from endostride.config.base import Record
from endostride.config.probes import FinetuneSettings
from endostride.jobs import paths
from endostride.jobs.names import Names

_RULE = "finetune"
_QUESTION = "fine-tuning began with grey images"


def with_grey_settled(settings: Record, names: Names) -> tuple[Record, Record]:
    """Returns a probe's settings as its job runs with them, and as they enter its name."""
    if not isinstance(settings, FinetuneSettings):
        return settings, settings
    began_grey = _began_grey(names)
    grey = began_grey if settings.grey is None else settings.grey
    notice = (
        "This study's stored fine-tunings turned one image in five grey, so any new one does too. "
        "Under probes.finetune or msn.finetune, write grey: true to agree, or grey: false to "
        "fine-tune them all again in colour, as a new study does."
    )
    if began_grey and settings.grey is None and notice not in names.notices:
        names.notices.append(notice)
    in_name = None if grey == began_grey else grey
    return settings.model_copy(update={"grey": grey}), settings.model_copy(update={"grey": in_name})


def _began_grey(names: Names) -> bool:
    """Tells whether the plain names stand for grey images. The first verdict is kept for good."""
    is_grey = names.reading(_QUESTION, "examined", _has_grey_fine_tuning)
    return names.first(_QUESTION, "yes" if is_grey else "no") == "yes"


def _has_grey_fine_tuning() -> bool:
    """Tells whether some fine-tuning has begun whose job does not rule grey images out."""
    jobs = paths.JOBS / _RULE
    for file in jobs.rglob("*.json"):
        name = file.relative_to(jobs).with_suffix("")
        if not Path(paths.OUTPUT[_RULE].format(name=name)).parent.exists():
            continue
        with suppress(ValueError):  # A damaged file tells nothing.
            job = json.loads(file.read_bytes())
            # The attentive probe has the same rule.
            if job.get("probe", _RULE) == _RULE and job.get("settings", {}).get("grey", True):
                return True
    return False
