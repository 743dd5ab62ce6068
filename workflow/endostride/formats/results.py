"""Reads and writes the CSV files that users open, in pandas or in a spreadsheet."""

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
    "column",
    *("note", "predictions", "dataset", "video", "patient", "site", "polyp", "histology"),
    *("against", "against_stride", "by", "group", "family", "panel", "subset", "trial"),
    *("arm", "layer", "fold", "against_arm", "against_family", "against_protocol", "predicted"),
    *("verdict", "model", "error", "warnings"),
)


def write_results(path: Path, table: pd.DataFrame) -> None:
    """Writes `table` as CSV, with one more column for the version of the format."""
    escaped = {name: table[name].map(_escape_formula) for name in _TEXT_COLUMNS if name in table}
    with replacing(path) as temporary:
        table.assign(**escaped, format=stamp("results")).to_csv(temporary, index=False)


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def read_results(path: Path) -> pd.DataFrame:
    """Returns the table that `write_results` wrote.

    Names stay text, and an empty one is "". An empty number is NaN.
    """
    number_columns = [name for name in pd.read_csv(path, nrows=0) if name not in _TEXT_COLUMNS]
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(_TEXT_COLUMNS, str),
        keep_default_na=False,
        # A fraction of the labels identifies a result, and so must be exact.
        converters={"fraction": lambda text: float(text or "nan")},
        na_values={name: [""] for name in number_columns},
    )
    for name in table.columns.intersection(_TEXT_COLUMNS):
        table[name] = table[name].str.replace(f"^'({_FORMULA.pattern})", r"\1", regex=True)
    for found_stamp in set(table.pop("format")):
        check_stamp(found_stamp, "results", path)
    return table


def read_history(encoder: Path, column: str) -> pd.Series | None:
    """Returns one column of the training history in an encoder's folder, by step.

    It returns None if that is lost, damaged or was not kept. This is no error, since only training
    again might restore it.
    """
    path = encoder / HISTORY
    if not path.exists() or path in unsound_files(encoder):
        return None
    return pd.read_csv(path, index_col="step").get(column)
