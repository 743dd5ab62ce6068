"""Masked Siamese Networks: match the prototypes of a masked view to those of a whole one."""

from endostride.config.endossl import MsnSettings
from endostride.config.parts import Objective, lazily
from endostride.objectives.clip_settings import PROTECTION_SENTENCES

_METHODS = r"""
It ran for {{ epochs | counted("epoch") }} in batches of {{ batch_size }}, with a peak learning rate
  of {{ learning_rate }}, {{ prototypes }} prototypes, {{ focal_views | counted("focal view") }},
  and {{ mask_ratio | percent }} of the anchor's patches dropped.
{% if start %}
The warm-up of AdamW took {{ (100 * warmup) | round(1) }}\% of the steps, its weight decay began at
  {{ weight_decay[0] }}, and the target network's momentum at {{ momentum }}.
{% if focal_views %}
A focal view had {{ focal_size }} pixels a side.
{% endif %}
{% endif %}
"""

OBJECTIVE = Objective(
    "MSN",
    MsnSettings,
    lazily(f"{__name__}.recipe:build"),
    takes="image",
    every="1s",
    defaults=("msn", "pretrain"),
    cited_as="MSN{{ cite('assran2022msn') }}",
    methods=_METHODS + PROTECTION_SENTENCES,
    collapse=lazily(f"{__name__}.collapse:final_warning"),
)
