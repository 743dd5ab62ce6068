"""Fine-tuning as a probe: the whole encoder and a linear layer, trained end to end."""

from endostride.config.parts import Probe, lazily
from endostride.config.probes import FinetuneSettings
from endostride.probes import GRID_SENTENCE

PROBE = Probe(
    "fine-tuned",
    lazily(f"{__name__}.recipe:fit"),
    FinetuneSettings,
    reads="pixels",
    seeded=True,
    in_matrix=False,
    rule="finetune",
    methods="trained the whole encoder with a linear layer " + GRID_SENTENCE,
)
