"""Masked Siamese Networks: match the prototypes of a masked view to those of a whole one."""

from endostride.config.endossl import MsnSettings
from endostride.config.parts import Objective, lazily

_METHODS = r"""
It ran for {{ epochs | counted("epoch") }} in batches of {{ batch_size }}, with a peak learning rate
  of {{ learning_rate }}, {{ prototypes }} prototypes, {{ focal_views | counted("focal view") }},
  and {{ mask_ratio | percent }} of the anchor's patches dropped.
"""

OBJECTIVE = Objective(
    "MSN",
    MsnSettings,
    lazily(f"{__name__}.recipe:build"),
    takes="image",
    every="1s",
    defaults=("msn", "pretrain"),
    cited_as="MSN{{ cite('assran2022msn') }}",
    methods=_METHODS,
    collapse=lazily(f"{__name__}.collapse:final_warning"),
)
