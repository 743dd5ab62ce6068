"""Tells a frame store that release 0.1.0 wrote wrongly from one that can be kept."""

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
    if not (path := names.store(slug(video.name), content)).exists():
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
    return reason and (
        f"{path}, which holds {video.source}, {reason}. It is extracted again, and what rests on "
        "it is redone."
    )


def _of_another_reader(dataset: Dataset, video: Video, numbers: Sequence[int]) -> str | None:
    """Tells by its first frame `numbers` whether another kind of data set had read a store.

    That release did not note who had read it.
    """
    if video.pixels or video.picture or video.fps or len(numbers) < 2:
        return None  # No two readers ever gave one name to these.
    if (step := numbers[1] - numbers[0]) == dataset.frame_step:
        return None
    return f"has one frame in {step}, and this data set takes one in {dataset.frame_step}"
