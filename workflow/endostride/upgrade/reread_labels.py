"""Tells the user of stored labels that release 0.1.0 read otherwise, and that are stored again.

Each video's labels are stored in a file that is named by a hash of what they come from. A
fingerprint is a hash of the video's rows in the user's table of labels. Notices are collected in
`Names`, and shown as warnings when the run begins.
"""

from collections.abc import Callable
from pathlib import Path

from endostride.formats.dataset import LabelColumns, Video
from endostride.formats.sheets import REREAD, as_number
from endostride.jobs.names import Names


def is_reread(fingerprint: str) -> bool:
    """Tells whether a video's label rows have merged cells, times or worksheets that were misread.

    The name that such labels had then stands for other labels, and must not be used again.
    """
    return fingerprint.endswith(REREAD)


def tell_of_other_reading(
    names: Names, dataset: str, video: Video, file: Path, own: str | None, respelled: str | None
) -> None:
    """Adds a notice if the video's labels are stored, but not as `file`, for a change in reading.

    `own` is the fingerprint of its label rows. `respelled` is the column, if any, in which classes
    that differ only in their spaces or in the width of their letters have become one.
    """
    if not names.is_of_earlier_readers or file.exists():
        return
    reasons = []
    if own and is_reread(own):
        reasons.append("merged cells, times or worksheets")
    if video.file_numbers:
        reasons.append("frame numbers")
    if respelled:
        reasons.append(f"spaces or full-width letters in the classes of '{respelled}'")
    label, _, identity = file.stem.rpartition("-")
    if reasons and any(file.parent.glob(f"{label}-{'?' * len(identity)}{file.suffix}")):
        names.notices.append(
            f"The labels of {dataset} have {' and '.join(reasons)} that were read otherwise "
            "before. They are stored again, and the probes and fine-tunings that use them are "
            "redone."
        )


def tell_of_other_classes(
    names: Names, wanted: LabelColumns, file: Path, file_with: Callable[[tuple[str, ...]], Path]
) -> None:
    """Adds a notice if the labels are stored, but not as `file`, since classes had other names.

    `file_with` gives the video's file for a list of classes.
    """
    former = _former_classes(wanted.order)
    if former != wanted.order and not file.exists() and file_with(former).exists():
        names.notices.append(
            f"The classes of '{wanted.classes}' were read otherwise before. Its labels are stored "
            "again, and its probes and fine-tunings are redone."
        )


def _former_classes(order: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the names that release 0.1.0 gave these classes.

    It wrote numbers with at most six digits, and took + and - for placeholders.
    """
    if set(order) <= {"+", "-"}:
        return ()
    numbers = [as_number(name) for name in order]
    if None in numbers:
        return order
    return tuple(f"{float(number or 0):g}" for number in numbers)
