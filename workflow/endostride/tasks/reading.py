"""Works out what kind of label a column holds, and says so if that is in doubt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from endostride.config.schema import TaskSettings
from endostride.datasets.base import YES_OR_NO
from endostride.errors import StudyError, listed, suggest
from endostride.formats.dataset import LabelColumns
from endostride.formats.sheets import as_flag, as_number, class_key, is_placeholder

MOST_CLASSES = 200
Cells = Mapping[str, str]
"""Each different value of a column, and where it is first written."""
_PLUSES = re.compile(r"\++")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[-\s_./–]+(?=\w)|(?<=\d)[-\s_./–]+(?=[^\W\d_])")
"""Not between two digits, since 1.5 is not 15."""
_ZERO_PADDED = re.compile(r"0\d+")
_ROUNDED_CODE = re.compile(r"\d(?:[.,]\d+)?[eE]\+[1-9]\d")
"""How a spreadsheet writes a long number of which it has kept only the first digits."""


def _plain(cell: str) -> str | Decimal:
    number = as_number(cell)
    return class_key(cell) if number is None else number


def as_class(cell: str, order: Sequence[str]) -> str | None:
    """The class that a cell stands for; None if it is unknown."""
    if not order:
        return None if is_placeholder(cell) else cell
    if tuple(order) == YES_OR_NO:
        # As a class, a sheet spells out its column polyp.
        flag = {"polyp": True, "no polyp": False}.get(cell, as_flag(cell))
        return None if flag is None else order[flag]
    return next((name for name in order if _plain(name) == _plain(cell)), None)


def read_task(
    name: str, settings: TaskSettings, columns: Mapping[str, Cells]
) -> tuple[str, LabelColumns]:
    """The task's kind, and how its `columns` are to be stored."""
    of_video, kind = settings.level == "video", settings.kind
    if len(columns) > 1 and kind not in (None, "multilabel"):
        raise StudyError(
            f"tasks.{name} has several columns. Make its kind multilabel, or keep one."
        )
    if len(columns) > 1 or kind == "multilabel":
        if settings.level == "box" or settings.classes:
            raise StudyError(f"tasks.{name}: a multilabel task has neither boxes nor classes.")
        for column, cells in columns.items():
            _require_flags(column, cells, f"Each column of tasks.{name} must be yes or no.")
        return "multilabel", LabelColumns(flags=tuple(columns), of_video=of_video)
    ((column, cells),) = columns.items()
    if order := settings.classes:
        _require_classes(name, kind, column, cells, order)
        return kind or "multiclass", LabelColumns(classes=column, order=order, of_video=of_video)
    given = {cell for cell in cells if not is_placeholder(cell)}
    # Beside a plus, a minus is a finding. In any other column it marks a cell as unknown.
    if "-" in cells and any(map(_PLUSES.fullmatch, given)):
        given.add("-")
    if given == {"-", "+"} and kind in (None, "binary"):
        return "binary", LabelColumns(classes=column, order=("-", "+"), of_video=of_video)

    flags = [cell for cell in given if as_flag(cell) is not None]
    numeric = all(as_number(cell) is not None for cell in given)
    # Among words, "yes" and "no" with a stray "yse" are a mistake, not three classes.
    looks_binary = len(flags) == len(given) or (len(flags) > 1 and not numeric)
    if kind == "binary" or (not kind and looks_binary):
        fix = f"For classes, write tasks: {{{name}: {{kind: multiclass}}}}."
        if kind:
            fix = f"Or name the two classes in tasks.{name}.classes, the negative one first."
        _require_flags(column, cells, fix)
        if settings.level == "box":
            return "binary", LabelColumns(classes=column, order=YES_OR_NO)
        return "binary", LabelColumns(flags=(column,), of_video=of_video)

    if len({_plain(cell) for cell in given}) > MOST_CLASSES:
        raise StudyError(
            f"'{column}' has more than {MOST_CLASSES} different values. Group them into classes."
        )
    if numeric and not kind:
        raise StudyError(
            f"'{column}' holds the numbers {listed(_numbers_in_order(given))}. Say whether "
            f"their order matters: tasks: {{{name}: {{kind: ordinal}}}}, or kind: multiclass."
        )
    if kind == "ordinal" and not numeric:
        raise StudyError(
            f"'{column}' holds words, whose order is not known. List them from the lowest to the "
            f"highest, in tasks.{name}.classes."
        )
    _refuse_doubtful_classes(name, column, cells)
    if numeric:
        order = _numbers_in_order(given)
    elif of_video or "-" in given:
        # The video sheet does not give its words one spelling, and a minus counts only if listed.
        order = _one_spelling_each(given)
    return kind or "multiclass", LabelColumns(classes=column, order=order, of_video=of_video)


def _numbers_in_order(cells: Iterable[str]) -> tuple[str, ...]:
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


def _one_spelling_each(cells: Iterable[str]) -> tuple[str, ...]:
    """Returns the words in `cells`, with one of any that differ only in letter case or spacing."""
    spelling: dict[str, str] = {}
    for cell in sorted(cells, reverse=True):
        known = spelling.get(class_key(cell), cell)
        spelling[class_key(cell)] = min(cell, known, key=lambda name: len(name.casefold()))
    return tuple(reversed(spelling.values()))


def alike_classes(cells: Iterable[str]) -> list[list[str]]:
    """Returns the groups of classes that differ only in what stands between their words."""
    groups: dict[str, list[str]] = {}
    for name in _one_spelling_each(cells):
        groups.setdefault(_BETWEEN_WORDS.sub("", class_key(name)), []).append(name)
    return [names for names in groups.values() if len(names) > 1]


def _refuse_doubtful_classes(name: str, column: str, cells: Cells) -> None:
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


def _require_flags(column: str, cells: Cells, fix: str) -> None:
    for cell, place in cells.items():
        if as_flag(cell) is None and not is_placeholder(cell):
            raise StudyError(
                f"{place}: '{column}' is '{cell}'. Write 1 or 0 (or yes, no, true, false), or "
                f"leave it empty if it is unknown. {fix}"
            )


def _require_classes(
    name: str, kind: str | None, column: str, cells: Cells, order: Sequence[str]
) -> None:
    if len(order) < 2 or (kind == "binary" and len(order) > 2):
        raise StudyError(f"tasks.{name}.classes needs two classes, or more if it is not binary.")
    for listed_class in order:
        first = next(each for each in order if class_key(each) == class_key(listed_class))
        if first.casefold() != listed_class.casefold():
            raise StudyError(
                f"tasks.{name}.classes has '{first}' and '{listed_class}', which differ only in "
                "their spaces, and so are one class. Remove one."
            )
    for cell, place in cells.items():
        if as_class(cell, order) is None and not is_placeholder(cell):
            raise StudyError(
                f"{place}: '{column}' is '{cell}', which is not in tasks.{name}.classes. "
                + suggest(cell, order)
            )
