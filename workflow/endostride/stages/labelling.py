"""Writes the file of labels that belongs to one frame store, with a row for each of its rows.

The store's `members` are its one video, or all of its still images. A flag is a yes/no label, and a
cell is a label as it is written in a sheet. Regions are where the labels are in a frame.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from endostride.config.picture import Picture
from endostride.datasets.base import Dataset
from endostride.datasets.boxes import chosen_boxes
from endostride.formats.dataset import LabelColumns, Video
from endostride.formats.frames import FrameStore
from endostride.formats.labels import Flag, write_labels
from endostride.formats.sheets import as_flag, is_placeholder
from endostride.jobs.records import IndexJob, StoredVideo
from endostride.tasks.reading import as_class, as_quantity


def store_labels(
    job: IndexJob, dataset: Dataset, members: Sequence[StoredVideo], store: FrameStore
) -> None:
    """Reads the labels that `job` asks for, and writes them."""
    wanted = job.labels
    path = members[0].labels
    if wanted.regions:
        flags, regions = _marked(wanted, dataset, members, store)
        write_labels(path, len(store), flags, gaps=store.gaps, further=regions)
        return

    video = members[0].video
    rows = _cells_by_row(job, dataset, members, store)
    flags = {}
    for column in wanted.flags:
        if rows is None:
            flags[column] = dataset.flag(video, store, column)
        else:
            flags[column] = Flag.unknown(len(store))
            flags[column].values[:] = [as_flag(cells.get(column, "")) for cells in rows]
    if wanted.number:
        if rows is None:
            flags[wanted.number] = dataset.numbers(video, store, wanted.number)
        else:
            flags[wanted.number] = _numbers(wanted, rows, members)
    classes = None
    if wanted.classes:
        if rows is None:
            written = dataset.classes(video, store, wanted.classes)
        else:
            written = [cells.get(wanted.classes) for cells in rows]
        names = {cell: as_class(cell or "", wanted.order) for cell in set(written)}
        classes = [names[cell] for cell in written]
    write_labels(path, len(store), flags, classes, store.gaps)


def _cells_by_row(
    job: IndexJob, dataset: Dataset, members: Sequence[StoredVideo], store: FrameStore
) -> Sequence[Mapping[str, str]] | None:
    """Returns the cells of each row of the store; or None, if the data set reads them by frame."""
    first = members[0]
    if first.row is not None:
        return [image.cells for image in members]
    if job.labels.of_video:
        return [first.cells] * len(store)
    column = job.labels.classes or job.labels.number
    if job.crops and column:
        boxes = chosen_boxes(dataset, first.video, job.crops, column)
        return [{column: box.label or ""} for box in boxes]
    return None


def _numbers(
    wanted: LabelColumns, rows: Sequence[Mapping[str, str]], members: Sequence[StoredVideo]
) -> Flag:
    """Returns the number in each row's cells, with its lesion's id."""
    assert wanted.number
    numbers = Flag.unknown(len(rows))
    for row, cells in enumerate(rows):
        place = members[row if len(members) > 1 else 0].video.name
        numbers.values[row] = as_quantity(cells.get(wanted.number, ""), wanted.number, place)
        ids = [cells[name] for name in wanted.id_columns if not is_placeholder(cells.get(name, ""))]
        numbers.ids[row] = tuple(ids[:1])
    return numbers


def _marked(
    wanted: LabelColumns, dataset: Dataset, members: Sequence[StoredVideo], store: FrameStore
) -> tuple[dict[str, Flag], dict]:
    """Returns whether each label shows in each row, and the columns that say where."""
    from endostride.datasets.regions import regions_in
    from endostride.formats.regions import as_columns

    assert wanted.regions
    flags = {column: Flag.unknown(len(store)) for column in wanted.flags}
    by_row = {}
    for member in members:
        picture = None
        for frame in dataset.markings(member.video, store, wanted.flags, wanted.regions):
            row = frame.position if member.row is None else member.row
            if np.isnan(store.brightness[row]):
                continue  # Not even the shape of what an excluded frame shows is kept.
            picture = picture or _picture_as_stored(member.video)
            presence, by_row[row] = regions_in(frame, picture, wanted.flags, wanted.regions)
            for flag, value in zip(flags.values(), presence, strict=True):
                flag.values[row] = value
    return flags, as_columns(by_row, len(store))


def _picture_as_stored(video: Video) -> Picture:
    """Returns the crop and the masks that the video's frames were stored with."""
    from endostride.data.decoding import with_crop_found

    return with_crop_found(video.source, video.picture or Picture())
