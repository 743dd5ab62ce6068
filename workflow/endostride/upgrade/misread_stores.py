"""Tells a frame store that release 0.1.0 wrote wrongly from one that can be kept."""

from collections.abc import Sequence

from endostride.datasets.base import Dataset
from endostride.datasets.fingerprints import holds_content
from endostride.errors import StudyError
from endostride.formats.dataset import Video
from endostride.jobs.identity import slug
from endostride.jobs.names import Names


def misread(dataset: Dataset, video: Video, names: Names, content: str) -> str | None:
    """Why the first release's store of this name cannot be kept."""
    if not (path := names.store(slug(video.name), content)).exists():
        return None
    from endostride.formats.frames import FrameStore

    try:
        store = FrameStore(path)
        reason = _of_another_reader(dataset, video, store.numbers[:2].tolist())
        if not (reason or store.has_checksums) and holds_content(video.source):
            reason = dataset.misreading(video, store)
    except StudyError:
        return None  # What cannot be read now cannot be told.
    return reason and (
        f"{path}, which holds {video.source}, {reason}. It is extracted again, and what rests on "
        "it is redone."
    )


def _of_another_reader(dataset: Dataset, video: Video, numbers: Sequence[int]) -> str | None:
    """The first release did not note who had read a store, but its frame numbers tell."""
    if video.pixels or video.picture or video.fps or len(numbers) < 2:
        return None  # No two readers ever gave one name to these.
    if (step := numbers[1] - numbers[0]) == dataset.frame_step:
        return None
    return f"has one frame in {step}, and this data set takes one in {dataset.frame_step}"
