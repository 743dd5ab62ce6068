"""The CSV files that users open, in pandas or in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from endostride.formats.atomic import replacing
from endostride.formats.encoder import HISTORY
from endostride.formats.versions import check_stamp, stamp
from endostride.formats.weights import unsound_files

# A spreadsheet runs a cell that starts like a formula. An apostrophe in front keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_TEXT_COLUMNS = (
    *("encoder", "stride", "seed", "eval_stride", "task", "protocol", "split", "metric"),
    *("note", "predictions", "dataset", "video", "patient", "site", "polyp", "histology"),
    *("against", "against_stride", "by", "group", "family", "panel", "subset", "trial"),
    *("arm", "layer", "fold", "against_arm", "against_family", "against_protocol", "predicted"),
)


def write_results(path: Path, table: pd.DataFrame) -> None:
    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    guarded = {name: table[name].map(as_text) for name in _TEXT_COLUMNS if name in table}
    with replacing(path) as temporary:
        table.assign(**guarded, format=stamp("results")).to_csv(temporary, index=False)


def read_results(path: Path) -> pd.DataFrame:
    """Names stay text, and an empty one is ""; an empty number is NaN."""

    numbers = [name for name in pd.read_csv(path, nrows=0) if name not in _TEXT_COLUMNS]
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXT_COLUMNS, str),
        keep_default_na=False,
        # A fraction is part of an address, and so must be exact.
        converters={"fraction": lambda text: float(text or "nan")},
        na_values={name: [""] for name in numbers},
    )
    for name in table.columns.intersection(_TEXT_COLUMNS):
        table[name] = table[name].str.replace(f"^'({_FORMULA.pattern})", r"\1", regex=True)
    for found in set(table.pop("format")):
        check_stamp(found, "results", path)
    return table


def read_history(encoder: Path, column: str) -> pd.Series | None:
    """By step. None if it is lost or was not kept, since only training again might restore it."""
    path = encoder / HISTORY
    if not path.exists() or path in unsound_files(encoder):
        return None
    return pd.read_csv(path, index_col="step").get(column)
