"""Tells a frame store that release 0.1.0 wrote wrongly from one that can be kept.

A store is the file of one video's decoded frames, and is named by a hash. A reader is the code of
one kind of data set. A `SheetDataset` is the user's own videos, listed in a table.
"""

from collections.abc import Sequence

from endostride.config.picture import Picture
from endostride.datasets.base import Dataset
from endostride.datasets.fingerprints import holds_content
from endostride.datasets.sheet import SheetDataset
from endostride.errors import StudyError
from endostride.formats.dataset import Video
from endostride.jobs.identity import slug
from endostride.jobs.names import Names


def misread(dataset: Dataset, video: Video, names: Names, content: str) -> str | None:
    """Returns why the store with the hash `content` cannot be kept, or None if it can."""
    path = names.store(slug(video.name), content)
    if not path.exists():
        return None
    from endostride.formats.frames import FrameStore
    from endostride.upgrade.misread_frames import misreading

    try:
        store = FrameStore(path)
        reason = _of_another_reader(dataset, video, store.numbers[:2].tolist())
        is_doubtful = isinstance(dataset, SheetDataset) and not store.has_checksums
        if is_doubtful and not reason and holds_content(video.source):
            reason = misreading(store, video.source, video.fps, video.picture or Picture())
    except StudyError:
        return None  # What cannot be read now cannot be told.
    if not reason:
        return None
    return (
        f"{path}, which holds {video.source}, {reason}. It is extracted again, and what rests on "
        "it is redone."
    )


def _of_another_reader(dataset: Dataset, video: Video, numbers: Sequence[int]) -> str | None:
    """Returns how a store's first frame `numbers` show that another reader made it, or None.

    That release did not note which reader it was.
    """
    if video.pixels or video.picture or video.fps or len(numbers) < 2:
        return None  # No two readers ever gave one name to these.
    step = numbers[1] - numbers[0]
    if step == dataset.frame_step:
        return None
    return f"has one frame in {step}, and this data set takes one in {dataset.frame_step}"
