"""How tables, figures and the report look. The meanings stand in config.yaml."""

import re
from typing import Annotated, Any

from pydantic import Field, StringConstraints, field_validator

from endostride.config.base import Record

POINTS_IN_AN_INCH = 72.27
COLUMN = 229.0
"""The width of a column in LaTeX's two-column article, in points."""
PAGE = 345.0
"""The width of the text in LaTeX's one-column article, in points."""
_POINTS_IN = {"pt": 1, "in": POINTS_IN_AN_INCH, "cm": POINTS_IN_AN_INCH / 2.54}
_POINTS_IN["mm"] = _POINTS_IN["cm"] / 10
_LEAST_POINTS = 200
_MOST_POINTS = 750


def _in_points(width: str) -> float:
    """Returns a width such as "page" or "8.5cm" in points, or 0 if it cannot be read."""
    if found := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) *(pt|in|cm|mm)", width):
        return float(found[1]) * _POINTS_IN[found[2]]
    return {"column": COLUMN, "page": PAGE}.get(width, 0)


class ReportSettings(Record):
    """The width of figures and tables, the names that they show, and whether frames appear."""

    width: str = "page"
    names: dict[
        str, Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    ] = Field(default_factory=dict)
    pixels: bool = True

    @field_validator("width", mode="before")
    @classmethod
    def _name_or_length(cls, given: Any) -> str:
        width = str(given).strip().lower().replace(",", ".")
        if not _LEAST_POINTS <= _in_points(width) <= _MOST_POINTS:
            raise ValueError("write page, column, or a length from 7.1cm to 26cm (or in, mm, pt)")
        return width

    @property
    def points(self) -> float:
        """Returns the width in points."""
        return _in_points(self.width)

    def shown(self, name: str) -> str:
        """Returns what `names` calls `name`, in whatever letter case; or else `name` itself."""
        for written, shown in self.names.items():
            if written.casefold() == name.casefold():
                return shown
        return name
