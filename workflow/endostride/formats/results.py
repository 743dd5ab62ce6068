"""The CSV files that users open, in pandas or in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from endostride.formats.atomic import replacing
from endostride.formats.versions import check_stamp, stamp

# A spreadsheet runs a cell that starts like a formula. An apostrophe in front keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_TEXT_COLUMNS = (
    *("encoder", "stride", "seed", "eval_stride", "task", "protocol", "split", "metric"),
    *("note", "predictions", "dataset", "video", "patient", "site", "polyp", "histology"),
    *("against", "against_stride", "by", "group"),
)


def write_results(path: Path, table: pd.DataFrame) -> None:
    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    guarded = {name: table[name].map(as_text) for name in _TEXT_COLUMNS if name in table}
    with replacing(path) as temporary:
        table.assign(**guarded, format=stamp("results")).to_csv(temporary, index=False)


def read_results(path: Path) -> pd.DataFrame:
    """Names stay text, and an empty one is ""; an empty number is NaN."""

    def original(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

    table = pd.read_csv(
        path, converters=dict.fromkeys(_TEXT_COLUMNS, original), float_precision="round_trip"
    )
    for found in set(table.pop("format")):
        check_stamp(found, "results", path)
    return table
