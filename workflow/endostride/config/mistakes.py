"""Checks one section of the settings, and words each mistake with its fix."""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from endostride.config.base import Record
from endostride.errors import suggest


def validated(
    model: type[Record],
    raw: Any,
    place: tuple[str, ...],
    problems: list[str],
    as_a_whole: bool = True,
) -> Any:
    """The record; or None, with the reasons added to `problems`."""
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        errors = [e for e in error.errors() if e["loc"] or as_a_whole]
        # A list whose items are all wrong is also reported as too short, which would mislead.
        errors = [e for e in errors if not (e["type"] == "too_short" and e["input"])]
        # Every row and cell repeats a mistake in the settings that it overrides.
        inherited = any(e["loc"][:1] == ("pretrain",) for e in errors)
        errors = [e for e in errors if not (e["loc"][:1] in (("rows",), ("panels",)) and inherited)]
        problems.extend(_explain(model, place, details) for details in errors)
        return None


def is_slip(written: str, meant: str) -> bool:
    """Whether one letter is wrong, missing or added, or two neighbours are swapped.

    Short names and numbered ones are often that close on purpose, and do not count.
    """
    if len(meant) < 4 or re.findall(r"\d+", written) != re.findall(r"\d+", meant):
        return False
    pairs = zip(written, meant, strict=False)
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    ours, theirs = written[shared:], meant[shared:]
    is_swapped = ours[:2] == theirs[:2][::-1] and ours[2:] == theirs[2:]
    return is_swapped or ours[1:] in (theirs, theirs[1:]) or ours == theirs[1:]


def _record_in(annotation: Any) -> Any:
    """The record inside a type such as dict[str, tuple[Variant, ...]]."""
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return annotation
    return next(filter(None, map(_record_in, get_args(annotation))), None)


def _shown(value: Any) -> str:
    return text if len(text := repr(value)) < 120 else f"{text[:100]}..."


def _explain(model: Any, place: tuple[str, ...], error: ErrorDetails) -> str:
    location = (*place, *error["loc"])
    key = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if error["type"] == "extra_forbidden":
        for part in error["loc"][:-1]:
            if part in model.model_fields:
                model = _record_in(model.model_fields[part].annotation)
        known = [field.alias or name for name, field in model.model_fields.items()]
        return f"{key} is not a setting. {suggest(str(location[-1]), known)}"
    if error["type"] == "missing":
        return f"{key} is missing; add it."
    if error["type"] == "tuple_type":
        message = f"write a list, such as [{str(error['input'])[:80]}]"
    if error["type"] == "model_type":
        message = "it should hold 'key: value' lines, as in config.yaml"
    if error["type"] == "too_short":
        return f"{key} is empty. Give it at least one entry, or leave it out to get the default."
    if error["type"] == "too_long":
        return f"{key} has too many entries. At most {error['ctx']['max_length']} are allowed."
    if isinstance(error["input"], Mapping):
        return f"{key}: {message}." if key else f"{message}."
    return f"{key} is {_shown(error['input'])}: {message}."
