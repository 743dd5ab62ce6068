"""Reads the record of a study in versions 1 and 2 of the job format.

The record is the saved plan of a study. An address is a place in its tables: a row is an encoder,
and a cell is one encoder on one task by one probe. An entry is one fit of a cell.

In version 2, addresses were nested lists. A cell was [[encoder, stride, arm, family, panel],
eval_stride, task, protocol, external, fraction], and a comparison was [[cell, cell], metric].
"""

import json
from pathlib import Path
from typing import Any

from endostride.config.load import load_config
from endostride.config.schema import Config

# Positions in a row.
_STRIDE = 1
_FAMILY = 3


def settings_in_version_1(file: Path) -> Config | None:
    """Returns the settings of a record in version 1, which tells no more. None for a later one."""
    saved = json.loads(file.read_bytes())
    return None if "format" in saved else load_config(saved["config"], [file])


def with_addresses(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a study's record as the present format has them."""
    if "presentation" in fields:
        return fields
    upgraded = dict(fields)
    for name in ("entries", "by_layer"):
        entries = fields.get(name, ())
        upgraded[name] = [entry | {"cell": _address(entry["cell"])} for entry in entries]
    upgraded["comparisons"] = [_comparison(pair) for pair in fields["comparisons"]]
    upgraded["family"] = [_comparison(*pair) for pair in fields.get("family", ())]
    if fields.get("primary"):
        upgraded["primary"] = _comparison(*fields["primary"])
    rows = dict.fromkeys(tuple(entry["cell"][0]) for entry in fields["entries"])
    upgraded["own_rows"] = [row for row in rows if row[_STRIDE] or row[_FAMILY] == "msn"]
    return upgraded


def _address(cell: list[Any], metric: str = "") -> list[Any]:
    """Returns a cell of version 2 as the flat list of an address's fields."""
    row, eval_stride, task, protocol, external, fraction = cell
    return [*row, eval_stride, task, protocol, metric, external, fraction]


def _comparison(pair: list[list[Any]], metric: str = "") -> list[list[Any]]:
    return [_address(cell, metric) for cell in pair]
