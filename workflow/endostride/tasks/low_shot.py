"""Draws a share of the labelled training patients or videos, to ask how many labels are needed.

A `Subset` holds that share as its `fraction`. Its `draw` is a number that acts as the random seed.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from endostride.tasks.task import Subset


def draw(classes: Mapping[str, set[Any]], subset: Subset) -> list[str]:
    """Returns the names of the patients, or of the videos, that are in `subset`.

    `classes` holds the classes that each of them has, by its name.

    The subsets of one draw are nested, and depend on nothing but these names and classes. A subset
    is lengthened until it has two classes, since no probe could be fitted on one.
    """

    def random_key(name: str) -> bytes:
        return hashlib.sha256(f"{subset.draw}/{name}".encode()).digest()

    order = sorted(classes, key=random_key)
    if not order:
        return []
    least_count = 1
    first_classes = classes[order[0]]
    with_another_class = [name for name in order if classes[name] - first_classes]
    if with_another_class and len(first_classes) < 2:
        order.remove(with_another_class[0])
        order.insert(1, with_another_class[0])
        least_count = 2
    return order[: max(least_count, round(subset.fraction * len(order)))]
