"""Checks one section of the settings, and words each mistake with its fix."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from endostride.config.base import Record
from endostride.errors import suggest

_SHORTEST_NAME_WITH_SLIPS = 4
_LONGEST_VALUE_SHOWN = 120
"""In characters. A value that reaches it is cut."""


def validated(
    model: type[Record],
    raw: Any,
    place: tuple[str, ...],
    problems: list[str],
    as_a_whole: bool = True,
) -> Any:
    """Returns `raw` as a record of `model`; or None, with the reasons added to `problems`.

    `place` holds the keys that lead to `raw`, for messages. Unless `as_a_whole`, mistakes that
    belong to no single field are not reported.
    """
    try:
        return model.model_validate(raw)
    except ValidationError as failure:
        errors = _worth_reporting(failure.errors(), as_a_whole)
        problems.extend(_explain(model, place, error) for error in errors)
        return None


def _worth_reporting(errors: list[ErrorDetails], as_a_whole: bool) -> list[ErrorDetails]:
    """Leaves out the errors that only follow from others."""
    if not as_a_whole:
        errors = [error for error in errors if error["loc"]]
    # A list whose items are all wrong is also reported as too short, which would mislead.
    errors = [error for error in errors if not (error["type"] == "too_short" and error["input"])]
    # Every row and cell of msn repeats a mistake in the settings that it overrides.
    if any(_field_of(error) == "pretrain" for error in errors):
        errors = [error for error in errors if _field_of(error) not in ("rows", "panels")]
    return errors


def _field_of(error: ErrorDetails) -> int | str | None:
    """Returns the outermost field that an error is in, or None if it is about the whole record."""
    return error["loc"][0] if error["loc"] else None


def is_slip(written: str, meant: str) -> bool:
    """Tells whether one letter is wrong, missing or added, or two neighbours are swapped.

    Short names and numbered ones are often that close on purpose, and do not count.
    """
    if len(meant) < _SHORTEST_NAME_WITH_SLIPS:
        return False
    if re.findall(r"\d+", written) != re.findall(r"\d+", meant):
        return False
    while written and meant and written[0] == meant[0]:  # Drops the beginning that they share.
        written = written[1:]
        meant = meant[1:]
    is_wrong = written[1:] == meant[1:]
    is_missing = written == meant[1:]
    is_added = written[1:] == meant
    is_swapped = written[:2] == meant[:2][::-1] and written[2:] == meant[2:]
    return is_wrong or is_missing or is_added or is_swapped


def _record_in(annotation: Any) -> Any:
    """Returns the record inside a type such as dict[str, tuple[Variant, ...]], or None."""
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return annotation
    return next(filter(None, map(_record_in, get_args(annotation))), None)


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) < _LONGEST_VALUE_SHOWN else f"{text[:100]}..."


def _dotted_key(location: tuple[int | str, ...]) -> str:
    """Returns a place in the settings as users write it, such as msn.rows[0].name."""
    parts = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in location]
    return "".join(parts).lstrip(".")


def _keys_at(model: Any, location: tuple[int | str, ...]) -> list[str]:
    """Returns the keys of the record that lies at `location` inside `model`."""
    for part in location:
        if part in model.model_fields:
            model = _record_in(model.model_fields[part].annotation)
    return [field.alias or name for name, field in model.model_fields.items()]


def _explain(model: Any, place: tuple[str, ...], error: ErrorDetails) -> str:
    """Returns one of pydantic's errors as a sentence that names the key, and says what to do."""
    location = (*place, *error["loc"])
    key = _dotted_key(location)
    match error["type"]:
        case "extra_forbidden":
            known = _keys_at(model, error["loc"][:-1])
            return f"{key} is not a setting. {suggest(str(location[-1]), known)}"
        case "missing":
            return f"{key} is missing; add it."
        case "too_short":
            return (
                f"{key} is empty. Give it at least one entry, or leave it out to get the default."
            )
        case "too_long":
            return f"{key} has too many entries. At most {error['ctx']['max_length']} are allowed."
        case "tuple_type":
            message = f"write a list, such as [{str(error['input'])[:80]}]"
        case "model_type":
            message = "it should hold 'key: value' lines, as in config.yaml"
        case _:
            message = error["msg"].removeprefix("Value error, ")
            message = message.replace("Input should", "it should")
    if isinstance(error["input"], Mapping):
        return f"{key}: {message}." if key else f"{message}."
    return f"{key} is {_shown(error['input'])}: {message}."
