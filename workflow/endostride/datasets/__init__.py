"""Reads videos and labels from each kind of data set. `config.parts.DATASETS` lists the kinds.

The videos are listed whenever the Snakefile is parsed, so these modules import NumPy, PyAV and
Arrow only inside the methods that read frames or labels.
"""

from endostride.config.parts import dataset_named
from endostride.config.sources import KindOptions
from endostride.datasets.base import Dataset


def open_dataset(options: KindOptions) -> Dataset:
    """Returns the data set that one entry under `datasets` in the settings describes."""
    return dataset_named(options.kind)(options)
