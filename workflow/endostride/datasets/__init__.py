"""Where videos and labels come from. `config.parts.DATASETS` lists the kinds.

Listing runs whenever the Snakefile is parsed, so these modules import NumPy, PyAV and Arrow
only inside the methods that read frames or labels.
"""

from endostride.config.parts import dataset_named
from endostride.config.sources import KindOptions
from endostride.datasets.base import Dataset


def open_dataset(options: KindOptions) -> Dataset:
    return dataset_named(options.kind)(options)
