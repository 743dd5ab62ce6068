"""Draws a share of the labelled training patients or videos, to ask how many labels are needed."""

import hashlib
from collections.abc import Mapping
from typing import Any

from endostride.tasks.task import Subset


def draw(classes: Mapping[str, set[Any]], subset: Subset) -> list[str]:
    """Returns the names in `subset`. `classes` holds those of each patient, or of each video.

    The subsets of one draw are nested, and depend on nothing but these names and classes. A subset
    is lengthened until it has two classes, since no probe could be fitted on one.
    """

    def luck(name: str) -> bytes:
        return hashlib.sha256(f"{subset.draw}/{name}".encode()).digest()

    order = sorted(classes, key=luck)
    least = 1
    with_another_class = [name for name in order if classes[name] - classes[order[0]]]
    if with_another_class and len(classes[order[0]]) < 2:
        order.remove(with_another_class[0])
        order.insert(1, with_another_class[0])
        least = 2
    return order[: max(least, round(subset.fraction * len(order)))]
