"""The temporal probe: MS-TCN, a convolutional network over a video's sequence of embeddings."""

from endostride.config.parts import Probe, lazily
from endostride.config.probes import TemporalSettings
from endostride.probes import GRID_SENTENCE

PROBE = Probe(
    "MS-TCN",
    lazily(f"{__name__}.recipe:fit"),
    TemporalSettings,
    reads="sequence",
    seeded=True,
    in_matrix=False,
    rule="train_temporal",
    methods="was {{ 'a causal' if causal else 'an offline' }} multi-stage temporal convolutional "
    "network{{ cite('farha2019mstcn') }} of {{ stages | counted('stage') }}, {{ layers }} layers "
    "and {{ channels }} channels, trained " + GRID_SENTENCE,
)
