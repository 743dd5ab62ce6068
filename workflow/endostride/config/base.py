"""The building blocks of the settings: a strict record, and the types of the values in it.

A spacing is a distance in a video: a number of frames, or seconds as text such as "0.5s". A stride
is the spacing of a clip's frames. A mixed stride, such as "1+30", has several spacings, and the
densest is the shortest.
"""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

Split = Literal["train", "val", "test", "external"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
NOMINAL_FPS = 30.0
"""The frame rate at which spacings in seconds are compared with those in frames."""
MOST_FPS = 1000
MOST_FRAMES = 256
"""The most frames in a clip."""
MOST_COUNT = 10**7
_LONGEST_SPACING = 10**6
_PLUS_OUTSIDE_EXPONENT = re.compile(r"(?<![eE])\+")


class Record(BaseModel):
    """A pydantic model that is immutable, and refuses unknown keys."""

    # Schemas are built on first use, since every job imports all of them and needs few.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("write a number, not yes or no")
    return value


def lower_case(value: Any) -> Any:
    """Returns text in lower case and without surrounding spaces, and anything else as it is."""
    return value.strip().lower() if isinstance(value, str) else value


def _auto_as_none(value: Any) -> Any:
    return None if lower_case(value) == "auto" else value


def parse_spacing(value: Any) -> int | str:
    """Returns a number of frames, or seconds in one spelling. Raises ValueError for all else."""
    text = str(value).strip().lower()
    try:
        number = float(text.removesuffix("s"))
    except ValueError:
        number = math.nan
    if _LONGEST_SPACING < number < math.inf:
        raise ValueError(f"at most {_LONGEST_SPACING:,} frames or seconds are allowed")
    if 0 < number < math.inf:
        if text.endswith("s"):
            return f"{number:g}s"
        if number.is_integer():
            return int(number)
    raise ValueError('write a whole number of frames (30) or a time in seconds ("0.5s")')


def parts_of(stride: int | str) -> list[int | str]:
    """Returns a stride's different spacings, the densest first. Only a mixed one has several."""
    written = _PLUS_OUTSIDE_EXPONENT.split(str(stride), maxsplit=50)
    parts = {parse_spacing(part) for part in written}
    return sorted(parts, key=by_density)


def by_density(stride: int | str) -> tuple[int, str]:
    """Returns a key that sorts spacings from the densest to the sparsest."""
    return in_frames(stride, NOMINAL_FPS), str(stride)


def parse_stride(value: Any) -> int | str:
    """Returns a stride in one spelling, in which "30+1" becomes "1+30"."""
    parts = parts_of(value)
    return "+".join(map(str, parts)) if len(parts) > 1 else parts[0]


def macro_key(text: str) -> str:
    """Returns what stands for a name in macros.tex."""
    return re.sub(r"[^A-Za-z0-9.]+", "-", text)


def _distinct(values: tuple) -> tuple:
    """Refuses a list that has a value twice, or two records of one name."""
    names = [getattr(value, "name", value) for value in values]
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{name} is listed twice; remove one")
    return values


def _usable_path(path: Path) -> Path:
    """Returns the path with ~ expanded, and refuses one that no file can have."""
    try:
        path.expanduser().exists()
    except PermissionError:
        pass  # Whoever reads it says so.
    except (RuntimeError, OSError) as error:
        raise ValueError(getattr(error, "strerror", None) or "there is no such user") from error
    if "\0" in str(path):
        raise ValueError("a path cannot hold a null character")
    return path.expanduser()


AnyCase = BeforeValidator(lower_case)
"""Reads text in any letter case."""
OrAuto = BeforeValidator(_auto_as_none)
"""Reads "auto" as None."""
Whole = Annotated[int, Field(ge=0), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=1, le=MOST_COUNT), BeforeValidator(_not_boolean)]
BatchSize = Annotated[Count, Field(le=65_536)]
Width = Annotated[Count, Field(le=16_384)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_not_boolean)]
Share = Annotated[float, Field(ge=0, lt=1), BeforeValidator(_not_boolean)]
Spacing = Annotated[int | str, BeforeValidator(parse_spacing)]
"""A distance in a video: a number of frames, or seconds as text such as "0.5s"."""
TrainingStride = Annotated[int | str, BeforeValidator(parse_stride)]
"""A spacing; or several, such as "1+30", of which each clip takes one."""
Pixels = Annotated[Count, Field(ge=32, le=2048)]
Precision = Annotated[Literal["auto", "float32", "bf16", "fp16"], AnyCase]
ModelSize = Annotated[Literal["tiny", "small", "base", "large"], AnyCase]
Distinct = AfterValidator(_distinct)
ONE_TO_FIFTY = Field(min_length=1, max_length=50)
"""Limits a list of which a study runs every value."""
Seeds = Annotated[tuple[Annotated[Whole, Field(lt=2**32)], ...], ONE_TO_FIFTY, Distinct]
Grid = Annotated[tuple[Positive, ...], ONE_TO_FIFTY]
NotNegative = Annotated[float, Field(ge=0)]
NullIsEmpty = BeforeValidator(lambda value: () if value is None else value)
AT_MOST_FIFTY = Field(max_length=50)
Names = Annotated[tuple[str, ...], Field(max_length=200), NullIsEmpty, Distinct]
UserPath = Annotated[Path, AfterValidator(_usable_path)]


def in_frames(spacing: int | str, fps: float) -> int:
    """Returns a spacing as the nearest whole number of frames, and at least one."""
    if isinstance(spacing, int):
        return spacing
    # A measured rate carries rounding noise, which must not decide a tie such as 0.5 s at 25 fps.
    return max(1, math.floor(float(spacing.removesuffix("s")) * round(fps, 2) + 0.5))
