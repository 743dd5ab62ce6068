"""Tells when an MSN run has collapsed, which is when its images share too few prototypes."""

import math
from pathlib import Path

from endostride.formats.encoder import read_card
from endostride.formats.results import read_history

_LEAST_SHARE = 0.1
_LEAST_PROTOTYPES = 2


def collapse_warning(used: float, prototypes: int, batch_size: int) -> str | None:
    """Returns a warning if too few prototypes are in use, and else None.

    `used` is the mean number of different prototypes that are nearest to a batch's images.
    """
    possible = min(prototypes, batch_size)
    enough = max(_LEAST_SHARE * possible, _LEAST_PROTOTYPES)
    enough = min(enough, possible - 0.5)  # A tiny batch need not always use all that it could.
    if used >= enough:
        return None
    return (
        f"Collapse: a batch uses {used:.1f} prototypes of {possible} possible. "
        "Keep sinkhorn and me_max on, or lower the learning rate."
    )


def final_use(folder: Path) -> float:
    """Returns the prototypes that a batch used in a run's last tenth. NaN if that is not known."""
    history = read_history(folder, "prototypes_used")
    if history is None:
        return math.nan
    last_tenth = history.tail(max(1, len(history) // 10))
    return last_tenth.mean()


def final_warning(folder: Path) -> str | None:
    """Returns `collapse_warning` for the end of the run in `folder`."""
    used = final_use(folder)
    if math.isnan(used):
        return None
    settings = read_card(folder).training
    return collapse_warning(used, settings["prototypes"], settings["batch_size"])
