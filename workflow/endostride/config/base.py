"""Building blocks of the settings: a strict record, and values that users type."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

Split = Literal["train", "val", "test", "external"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
NOMINAL_FPS, MOST_FPS = 30.0, 1000
MOST_FRAMES = 256
"""In a clip."""
MOST_COUNT, _LONGEST_SPACING = 10**7, 10**6


class Record(BaseModel):
    """Immutable, and refuses unknown keys."""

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
    return value.strip().lower() if isinstance(value, str) else value


def _auto_as_none(value: Any) -> Any:
    return None if lower_case(value) == "auto" else value


def parse_spacing(value: Any) -> int | str:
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
    """A mixed stride such as "1+30" has several, the densest first."""
    parts = {parse_spacing(part) for part in re.split(r"(?<![eE])\+", str(stride), maxsplit=50)}
    return sorted(parts, key=by_density)


def by_density(stride: int | str) -> tuple[int, str]:
    return in_frames(stride, NOMINAL_FPS), str(stride)


def parse_stride(value: Any) -> int | str:
    parts = parts_of(value)
    return "+".join(map(str, parts)) if parts[1:] else parts[0]


def macro_key(text: str) -> str:
    """What stands for a name in macros.tex."""
    return re.sub(r"[^A-Za-z0-9.]+", "-", text)


def _distinct(values: tuple) -> tuple:
    names = [getattr(value, "name", value) for value in values]
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{name} is listed twice; remove one")
    return values


def _usable_path(path: Path) -> Path:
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
GRID_SIDE = Field(min_length=1, max_length=50)
Seeds = Annotated[tuple[Annotated[Whole, Field(lt=2**32)], ...], GRID_SIDE, Distinct]
Grid = Annotated[tuple[Positive, ...], GRID_SIDE]
NotNegative = Annotated[float, Field(ge=0)]
NullIsEmpty = BeforeValidator(lambda value: () if value is None else value)
FEW = Field(max_length=50)
Names = Annotated[tuple[str, ...], Field(max_length=200), NullIsEmpty, Distinct]
UserPath = Annotated[Path, AfterValidator(_usable_path)]


def in_frames(spacing: int | str, fps: float) -> int:
    """The nearest whole number of frames, at least one."""
    if isinstance(spacing, int):
        return spacing
    # A measured rate carries rounding noise, which must not decide a tie such as 0.5 s at 25 fps.
    return max(1, math.floor(float(spacing.removesuffix("s")) * round(fps, 2) + 0.5))
