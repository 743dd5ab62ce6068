"""Works out what kind of label a column holds. It also has the checks that the kinds share.

A cell is one value of a column in the user's sheet, as text. A flag is a yes or a no.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from endostride.config.parts import TARGET_KINDS, kind_named
from endostride.config.schema import TaskSettings
from endostride.datasets.base import YES_OR_NO
from endostride.errors import StudyError, suggest
from endostride.formats.dataset import LabelColumns
from endostride.formats.sheets import as_flag, as_number, class_key, is_placeholder

MOST_CLASSES = 200
Cells = Mapping[str, str]
"""Each different value of a column, and where it is first written."""
_PLUSES = re.compile(r"\++")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[-\s_./–]+(?=\w)|(?<=\d)[-\s_./–]+(?=[^\W\d_])")
"""Matches what stands between two words. It leaves alone what is between digits, since 1.5 is not
15."""
_ZERO_PADDED = re.compile(r"0\d+")
_ROUNDED_CODE = re.compile(r"\d(?:[.,]\d+)?[eE]\+[1-9]\d")
"""How a spreadsheet writes a long number of which it has kept only the first digits."""


def _comparable(cell: str) -> str | Decimal:
    """Returns a cell in a form that is equal for all spellings of one class."""
    number = as_number(cell)
    return class_key(cell) if number is None else number


def as_class(cell: str, order: Sequence[str]) -> str | None:
    """Returns the class that a cell stands for, or None if it is unknown or not in `order`.

    Without an `order`, each cell is its own class.
    """
    if not order:
        return None if is_placeholder(cell) else cell
    if tuple(order) == YES_OR_NO:
        # As a class, a sheet spells out its column polyp.
        flag = {"polyp": True, "no polyp": False}.get(cell, as_flag(cell))
        return None if flag is None else order[flag]
    return next((name for name in order if _comparable(name) == _comparable(cell)), None)


def as_quantity(cell: str, column: str, place: str) -> float:
    """Returns the number in a cell, or NaN if it is unknown. `place` names the cell in an error."""
    if not cell or is_placeholder(cell):
        return math.nan
    number = as_number(cell)
    if number is None or not math.isfinite(number):
        raise StudyError(
            f"{place}: '{column}' is '{cell}'. Write a number without its unit, or leave it empty "
            "if it is unknown."
        )
    return float(number)


def read_task(
    name: str, settings: TaskSettings, columns: Mapping[str, Cells]
) -> tuple[str, LabelColumns]:
    """Returns the name of the task's kind, and how its `columns` are to be stored."""
    if settings.kind:
        kind = kind_named(settings.kind)
    else:
        kinds = map(kind_named, TARGET_KINDS)
        kind = next(kind for kind in kinds if kind.recognises(settings, columns))
    if len(columns) > 1 and not kind.has_several_labels:
        raise StudyError(
            f"tasks.{name} has several columns. Make its kind multilabel, or keep one."
        )
    return kind.name, kind.read_labels(name, settings, columns)


def known_cells(cells: Cells) -> set[str]:
    """Returns the cells that hold a label, and not a mark for "unknown"."""
    known = {cell for cell in cells if not is_placeholder(cell)}
    # Beside a plus, a minus is a finding. In any other column it marks a cell as unknown.
    if "-" in cells and any(map(_PLUSES.fullmatch, known)):
        known.add("-")
    return known


def holds_numbers(cells: Cells) -> bool:
    """Tells whether every label of a column is a number."""
    return all(as_number(cell) is not None for cell in known_cells(cells))


def require_few_classes(column: str, cells: Cells) -> None:
    """Refuses a column with more than MOST_CLASSES different labels."""
    if len({_comparable(cell) for cell in known_cells(cells)}) > MOST_CLASSES:
        raise StudyError(
            f"'{column}' has more than {MOST_CLASSES} different values. Group them into classes."
        )


def numbers_in_order(cells: Iterable[str]) -> tuple[str, ...]:
    """Returns a name for each different number in `cells`, from the lowest to the highest.

    1, 1.0 and 1,0 are all named 1. A code such as 007 keeps its zeros if it always has them.
    """
    spellings: dict[Decimal, list[str]] = {}
    for cell in cells:
        if (number := as_number(cell)) is not None:
            spellings.setdefault(number, []).append(cell)
    names = []
    for number, written in sorted(spellings.items()):
        if len(written) == 1 and _ZERO_PADDED.fullmatch(written[0]):
            names.append(written[0])
        elif number == int(number):
            names.append(str(int(number)))
        else:
            names.append(f"{number:f}".rstrip("0"))
    return tuple(names)


def one_spelling_each(cells: Iterable[str]) -> tuple[str, ...]:
    """Returns the words in `cells`, with one of any that differ only in letter case or spacing."""
    spelling: dict[str, str] = {}
    for cell in sorted(cells, reverse=True):
        known = spelling.get(class_key(cell), cell)
        spelling[class_key(cell)] = min(cell, known, key=lambda name: len(name.casefold()))
    return tuple(reversed(spelling.values()))


def alike_classes(cells: Iterable[str]) -> list[list[str]]:
    """Returns the groups of classes that differ only in what stands between their words."""
    groups: dict[str, list[str]] = {}
    for name in one_spelling_each(cells):
        groups.setdefault(_BETWEEN_WORDS.sub("", class_key(name)), []).append(name)
    return [names for names in groups.values() if len(names) > 1]


def refuse_doubtful_classes(name: str, column: str, cells: Cells) -> None:
    """Refuses cells that may not be the classes that they seem to be."""
    for cell, place in cells.items():
        if cell.lower() == "none":
            raise StudyError(
                f"{place}: '{column}' is '{cell}', which may be a class or may mean unknown. List "
                f"the classes in tasks.{name}.classes, with it or without it."
            )
        if _ROUNDED_CODE.fullmatch(cell):
            raise StudyError(
                f"{place}: '{column}' is '{cell}'. A spreadsheet has rounded this code, so two "
                "classes may have become one. Format the column as text, and enter its codes again."
            )


def require_flags(column: str, cells: Cells, fix: str) -> None:
    """Refuses a cell that is neither yes, no nor unknown. `fix` ends the message."""
    for cell, place in cells.items():
        if as_flag(cell) is None and not is_placeholder(cell):
            raise StudyError(
                f"{place}: '{column}' is '{cell}'. Write 1 or 0 (or yes, no, true, false), or "
                f"leave it empty if it is unknown. {fix}"
            )


def require_listed_classes(name: str, column: str, cells: Cells, order: Sequence[str]) -> None:
    """Refuses a cell that is none of the classes in `order`, which the task `name` lists."""
    if len(order) < 2:
        raise StudyError(f"tasks.{name}.classes needs two classes, or more if it is not binary.")
    for listed_class in order:
        first = next(other for other in order if class_key(other) == class_key(listed_class))
        if first.casefold() != listed_class.casefold():
            raise StudyError(
                f"tasks.{name}.classes has '{first}' and '{listed_class}', which differ only in "
                "their spaces or the width of their letters, and so are one class. Remove one."
            )
    for cell, place in cells.items():
        if as_class(cell, order) is None and not is_placeholder(cell):
            raise StudyError(
                f"{place}: '{column}' is '{cell}', which is not in tasks.{name}.classes. "
                + suggest(cell, order)
            )
