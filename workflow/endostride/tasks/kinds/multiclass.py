"""Defines the target that is one of several unordered classes, such as a surgical phase.

`Cells` are the different values of a column in the user's sheet of labels.
"""

from collections.abc import Mapping

from endostride.config.schema import TaskSettings
from endostride.errors import StudyError, listed
from endostride.formats.dataset import LabelColumns
from endostride.tasks.kinds.base import TargetKind
from endostride.tasks.kinds.binary import looks_like_yes_or_no
from endostride.tasks.reading import (
    Cells,
    holds_numbers,
    known_cells,
    numbers_in_order,
    one_spelling_each,
    refuse_doubtful_classes,
    require_few_classes,
    require_listed_classes,
)


class Multiclass(TargetKind):
    """The target is a position among the classes. The stored predictions hold the class's name."""

    name = "multiclass"
    shown_metric = "macro_f1"
    metric_tables: tuple[str, ...] = (
        "endostride.metrics.multiclass:METRICS",
        "endostride.metrics.segments:WITHDRAWAL",
    )

    def recognises(self, settings: TaskSettings, columns: Mapping[str, Cells]) -> bool:
        """Tells whether the task is a single column that lists classes or is not yes/no."""
        if len(columns) > 1:
            return False
        (cells,) = columns.values()
        return bool(settings.classes) or not looks_like_yes_or_no(cells)

    def read_labels(
        self, task: str, settings: TaskSettings, columns: Mapping[str, Cells]
    ) -> LabelColumns:
        """Checks the column, and returns how it is to be stored.

        The classes are those that the task lists, or else those that the column holds.
        """
        ((column, cells),) = columns.items()
        order = settings.classes
        if order:
            require_listed_classes(task, column, cells, order)
        else:
            require_few_classes(column, cells)
            self.require_known_order(task, settings, column, cells)
            refuse_doubtful_classes(task, column, cells)
            order = _order_of(cells, settings)
        return LabelColumns(classes=column, order=order, of_video=settings.level == "video")

    def require_known_order(
        self, task: str, settings: TaskSettings, column: str, cells: Cells
    ) -> None:
        """Refuses numbers, unless the user has said that their order does not matter."""
        if holds_numbers(cells) and not settings.kind:
            numbers = listed(numbers_in_order(known_cells(cells)))
            raise StudyError(
                f"'{column}' holds the numbers {numbers}. Say whether their order matters: "
                f"tasks: {{{task}: {{kind: ordinal}}}}, or kind: multiclass."
            )


def _order_of(cells: Cells, settings: TaskSettings) -> tuple[str, ...]:
    """Returns the classes in order; or nothing, if the data set's own order will do."""
    known = known_cells(cells)
    if holds_numbers(cells):
        return numbers_in_order(known)
    # The video sheet does not give its words one spelling, and a minus counts only if listed.
    if settings.level == "video" or "-" in known:
        return one_spelling_each(known)
    return ()


KIND = Multiclass()
