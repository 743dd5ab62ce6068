"""Where videos and labels come from.

Listing runs whenever the Snakefile is parsed, so these modules import NumPy, PyAV and Arrow
only inside the methods that read frames or labels.
"""

from endostride.config.sources import DatasetOptions
from endostride.datasets.base import Dataset
from endostride.datasets.cholec80 import Cholec80
from endostride.datasets.phantom import Phantom
from endostride.datasets.plugin import PluginDataset
from endostride.datasets.polypsset import PolypsSet
from endostride.datasets.real_colon import RealColon
from endostride.datasets.sheet import SheetDataset

_KINDS: dict[str, type[Dataset]] = {
    "phantom": Phantom,
    "sheet": SheetDataset,
    "real-colon": RealColon,
    "cholec80": Cholec80,
    "polypsset": PolypsSet,
}


def open_dataset(options: DatasetOptions) -> Dataset:
    return _KINDS.get(options.kind, PluginDataset)(options)
