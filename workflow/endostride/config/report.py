"""How tables, figures and the report look. The meanings stand in config.yaml."""

import re
from typing import Annotated, Any

from pydantic import Field, StringConstraints, field_validator

from endostride.config.base import Record

POINTS_IN_AN_INCH = 72.27
COLUMN, PAGE = 229.0, 345.0
"""In points: a column of LaTeX's two-column article, and the text of its one-column article."""
_POINTS = {"pt": 1, "in": POINTS_IN_AN_INCH, "cm": POINTS_IN_AN_INCH / 2.54}
_POINTS["mm"] = _POINTS["cm"] / 10
_NARROWEST, _WIDEST = 200, 750


def _in_points(width: str) -> float:
    if found := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) *(pt|in|cm|mm)", width):
        return float(found[1]) * _POINTS[found[2]]
    return {"column": COLUMN, "page": PAGE}.get(width, 0)


class ReportSettings(Record):
    width: str = "page"
    names: dict[
        str, Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    ] = Field(default_factory=dict)
    pixels: bool = True

    @field_validator("width", mode="before")
    @classmethod
    def _name_or_length(cls, given: Any) -> str:
        width = str(given).strip().lower().replace(",", ".")
        if not _NARROWEST <= _in_points(width) <= _WIDEST:
            raise ValueError("write page, column, or a length from 7.1cm to 26cm (or in, mm, pt)")
        return width

    @property
    def points(self) -> float:
        return _in_points(self.width)

    def shown(self, name: str) -> str:
        return next((to for of, to in self.names.items() if of.casefold() == name.casefold()), name)
