"""Says how release 0.1.0 read recordings and workbooks, which its jobs did not record.

A `Reading` is the choices that a video's file leaves open, such as where its clock starts and its
colour matrix. A frame store is the file of one video's decoded frames.
"""

from collections.abc import Iterable
from pathlib import Path

from endostride.config.reading import Reading
from endostride.datasets.base import Dataset
from endostride.errors import listed
from endostride.jobs.names import Names

UNRECORDED_READING = Reading(times_from="first_picture", colour_matrix="bt601")
"""The reading of a video whose job does not say how it was read."""
_WARNING_OF_BT601 = "It is read as BT.601"
"""The words of a store's warning that are the only sign that it was read as BT.601."""


def were_read_as_bt601(stores: Iterable[Path]) -> bool:
    """Tells whether one of these frame stores holds untagged video that was taken for BT.601."""
    from endostride.formats.frames import FrameStore

    warnings = (
        text for store in filter(Path.exists, stores) for text in FrameStore(store).info.warnings
    )
    return any(_WARNING_OF_BT601 in text for text in warnings)


def tell_of_new_videos(names: Names, name: str, dataset: Dataset) -> None:
    """Adds a notice if the data set `name` has videos on worksheets that used to be left out."""
    if not (names.is_of_earlier_readers and names.has_stores):
        return
    if added := dataset.videos_on_later_worksheets():
        names.notices.append(
            f"{listed(added)} of {name} are on worksheets that were not read before. They join "
            "the study, and what they take part in is redone, pre-training included. To leave "
            "them out, name the first worksheet in the option worksheets: {videos: [...]}."
        )
