"""The settings of a data set whose videos are listed in a sheet."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from endostride.config.base import MOST_FPS, AnyCase, Names, Positive, Record, UserPath
from endostride.config.picture import Crop, Masks
from endostride.config.reading import ReadingOptions
from endostride.config.sources import KindOptions
from endostride.datasets.outline_files import OutlineOptions
from endostride.formats.sheets import column_name

_MOST_LABEL_PATHS = 1000


def _require_distinct(headings: dict[str, str]) -> dict[str, str]:
    if len(set(map(column_name, headings.values()))) < len(headings):
        raise ValueError("two columns have the same heading; give each its own")
    return headings


def _as_list(titles: object) -> object:
    return [titles] if isinstance(titles, str | int) else titles


def _one_or_several(written: Any) -> Any:
    """Returns a path, or several as a tuple. A list of one is that one, and an empty one None."""
    if written is None:
        return None
    items = written if isinstance(written, list | tuple) else [written]
    if len(items) > _MOST_LABEL_PATHS or not all(isinstance(item, str | Path) for item in items):
        raise ValueError(f"write a file or a folder, or a list of up to {_MOST_LABEL_PATHS:,}")
    try:
        paths = TypeAdapter(tuple[UserPath, ...]).validate_python(items)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from error
    if len(set(paths)) < len(paths):
        raise ValueError("a path is listed twice; remove one")
    return paths if len(paths) > 1 else next(iter(paths), None)


class Worksheets(Record):
    """The titles of the worksheets to read, where a sheet is a workbook."""

    videos: Annotated[Names, BeforeValidator(_as_list)] = ()
    labels: Annotated[Names, BeforeValidator(_as_list)] = ()


class SheetOptions(OutlineOptions, ReadingOptions, KindOptions):
    """The settings of a data set of the kind sheet."""

    videos: UserPath
    labels: Annotated[Path | tuple[Path, ...] | None, BeforeValidator(_one_or_several)] = None
    """Label sheets and the exports of annotation tools, as files or as folders of them."""
    unlisted: Annotated[Literal["unknown", "negative"], AnyCase] = "unknown"
    """What a yes/no label is in the frames that no row of the label sheet covers."""
    crop: Crop = None
    mask: Masks = ()
    columns: Annotated[dict[str, str], AfterValidator(_require_distinct)] = Field(
        default_factory=dict
    )
    """The sheets' own heading for any of our columns."""
    worksheets: Worksheets | None = None
    label_studio_fps: Annotated[Positive, Field(ge=1 / MOST_FPS, le=MOST_FPS)] | None = None
    """The frame rate of Label Studio's labelling configuration, for an export that lacks it."""

    @property
    def label_paths(self) -> tuple[Path, ...]:
        """Returns the files and the folders under `labels`."""
        return (self.labels,) if isinstance(self.labels, Path) else self.labels or ()
