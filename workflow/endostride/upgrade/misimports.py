"""Tells a baseline that an earlier release read wrongly from one that can stay.

A baseline is an encoder that was imported, such as a public model. Its identity is the hash in its
folder's name, so a new identity has it imported again. `Names` remembers the outcome between runs.
"""

from pathlib import Path
from pkgutil import resolve_name

from endostride.config.sources import CheckpointOptions, ImageModelOptions
from endostride.formats.encoder import CARD
from endostride.jobs import paths
from endostride.jobs.identity import digest
from endostride.jobs.names import Names

_REVISION_OF_READING = "2"
"""Raise it when some files start to be read otherwise. Stored baselines are then checked once."""


def unless_misread(
    identity: str, options: CheckpointOptions | ImageModelOptions, names: Names
) -> str:
    """Returns `identity`, or a new one if the encoder that is stored under it was read wrongly."""
    if isinstance(options, ImageModelOptions) and _is_left_to_timm(options):
        return identity

    def objection() -> str | None:
        for card in paths.RESULTS.glob(f"baselines/*-{identity}/{CARD}"):
            # By name, since planning needs torch for nothing else.
            misreading = resolve_name("endostride.upgrade.misread_weights:misreading")
            if fault := misreading(card.parent, options):
                return f"{card.parent} {fault}. It is read again, and what rests on it is redone."
        return None

    key = f"reading {_REVISION_OF_READING} of {identity}"
    if names.owns(key, identity, objection):
        return identity
    return digest("baseline", brief=identity, reading=_REVISION_OF_READING)


def _is_left_to_timm(options: ImageModelOptions) -> bool:
    """Tells whether timm's own loader reads these weights, as it always has."""
    return options.kind == "timm" and not (options.weights or Path(options.name).is_dir())
