"""MS-TCN, over a video's sequence of embeddings."""

from endostride.config.parts import Probe, lazily
from endostride.config.probes import TemporalSettings

PROBE = Probe(
    "MS-TCN",
    lazily(f"{__name__}.recipe:fit"),
    TemporalSettings,
    reads="sequence",
    seeded=True,
    in_matrix=False,
    rule="train_temporal",
)
