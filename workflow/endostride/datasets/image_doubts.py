"""Words what a user has to know about a data set of still images: what is left out or guessed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from endostride.datasets.image_files import ImageFiles
from endostride.datasets.image_folders import place_of
from endostride.datasets.image_labels import ImageLabels
from endostride.datasets.image_sheet import ImageSheet
from endostride.errors import listed
from endostride.formats.dataset import Video

if TYPE_CHECKING:
    from endostride.datasets.images import ImagesOptions

_MOST_NAMED = 3


def _counted(names: Sequence[str]) -> str:
    return f"{len(names):,} image(s), such as {', '.join(names[:_MOST_NAMED])}"


def problems_in_folders(root: Path, images: Sequence[Video]) -> list[str]:
    """Returns a problem if some images lie in the folder of a split, and others in none."""
    internal = [image for image in images if image.split != "external" and not image.is_archived]
    without_split = [image.name for image in internal if image.split is None]
    if len(without_split) in (0, len(internal)):
        return []
    return [
        f"{root} has folders for its splits, but none for {_counted(without_split)}. Move those, "
        "or give the data set a sheet of the images to use, with the column split."
    ]


def doubts(
    options: ImagesOptions,
    files: ImageFiles,
    sheet: ImageSheet | None,
    labels: ImageLabels,
    without_patient: Sequence[str],
) -> Iterator[str]:
    """Yields the warnings of a data set. `without_patient` are the images of no known patient."""
    root = options.root
    used = sorted(sheet.rows) if sheet else files.names
    yield from files.warnings
    if without_patient:
        which = "its images" if len(without_patient) == len(used) else _counted(without_patient)
        yield (
            f"{root}: no patient is given for {which}, so each image counts as a patient of its "
            "own. If several show one patient, the splits can leak and the intervals are too "
            "narrow. Give the data set a sheet with the columns image and patient."
        )
    if sheet:
        yield from _of_sheet(sheet, files)

    if options.outlines and (lacking := [name for name in used if name not in files.outline_of]):
        yield (
            f"{options.outlines} has no outline for {_counted(lacking)}. Their outlines are "
            "unknown, and not empty. An image without a finding needs a black file."
        )
    if labels.annotated and (lacking := [name for name in used if name not in labels.annotations]):
        yield (
            f"The labels in {listed([str(path) for path in options.labels])} do not list "
            f"{_counted(lacking)}. Those are unknown, and not negative. An image without a finding "
            "needs an entry without shapes, or in YOLO an empty file."
        )
    if labels.has_class_folders and not (options.outlines or options.labels):
        nested = next((name for name in used if len(place_of(name).classes) > 1), None)
        if nested:
            yield (
                f"{root} has folders within folders. The innermost is an image's class, so that of "
                f"{nested} is {place_of(nested).classes[-1]}. For another, give the data set a "
                "sheet with the columns image and class."
            )


def _of_sheet(sheet: ImageSheet, files: ImageFiles) -> Iterator[str]:
    if left_out := [name for name in files.names if name not in sheet.rows]:
        yield (
            f"{sheet.path} does not list {_counted(left_out)}. They are under {files.root}, and "
            "are left out."
        )
    if sheet.unread_worksheets:
        yield (
            f"These worksheets of {sheet.path} are not read, since they are hidden or lack a "
            f"heading of the first: {listed(sheet.unread_worksheets)}."
        )
