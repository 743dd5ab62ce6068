"""Gives a data set that tells its polyps apart a further label: the size of the one in view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from endostride.config.parts import Level
from endostride.datasets.base import Dataset, OptionsType
from endostride.formats.dataset import Video

if TYPE_CHECKING:
    from endostride.formats.frames import FrameStore
    from endostride.formats.labels import Flag

SIZE = "size_mm"


class WithLesionSizes(Dataset[OptionsType]):
    """A data set whose flag `polyp` has the ids of its `lesions`.

    A subclass gives the values of SIZE in `label_cells` and `cells_of`.
    """

    def label_columns(self, level: Level) -> list[str]:
        """Returns the names of the labels that it has at this level."""
        columns = super().label_columns(level)
        return [*columns, SIZE] if level in ("clip", "frame") else columns

    def sizes_of(self, video: Video) -> set[str]:
        """Returns the known sizes of the video's lesions, as cells."""
        sizes = (lesion.size_mm for lesion in self.lesions(video).values())
        return {as_cell(size) for size in sizes if size is not None}

    def numbers(self, video: Video, store: FrameStore, column: str) -> Flag:
        """Returns the size in millimetres of the polyps in each frame, with their ids.

        It is unknown unless some polyp is in view, and all that are have one known size.
        """
        from endostride.formats.labels import Flag

        size_of = {name: lesion.size_mm for name, lesion in self.lesions(video).items()}
        sizes = Flag.unknown(len(store))
        for frame, ids in enumerate(self.flag(video, store, "polyp").ids):
            in_view = {size_of.get(name) for name in ids}
            if len(in_view) == 1 and None not in in_view:
                sizes.values[frame] = in_view.pop()
                sizes.ids[frame] = ids
        return sizes

    def check_labels(
        self, videos: Sequence[Video], task: str | None = None, of_boxes: bool = False
    ) -> list[str]:
        """Returns the problems in the labels. Asking for the sizes as classes is one."""
        if task == SIZE and not of_boxes:
            return [f"'{SIZE}' is a number, and has no classes. Give its task kind: regression."]
        return super().check_labels(videos, task, of_boxes)


def as_cell(size_mm: float) -> str:
    """Returns a size as a sheet would have it."""
    return f"{size_mm:g}"
