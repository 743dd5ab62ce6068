"""Writes every number as a LaTeX macro, so that a paper's text cannot drift from its tables.

An `Address` names one number. Its `row` is the encoder alone, and its `cell` is that encoder on one
task by one `protocol` (a probe). A key is the address as a path, which a paper writes to get the
number. The `Presentation` lists the study's figures (among its views), and gives the macros'
prefix.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from endostride.config.base import macro_key
from endostride.metrics.clinical import CONFUSION
from endostride.metrics.clock import CLOCKS
from endostride.report.latex import latex_text
from endostride.report.operating_point import chosen_threshold, findings_of
from endostride.report.presentation import Presentation
from endostride.report.results import Results
from endostride.report.standings import macro_texts
from endostride.report.summary import ADDRESS_COLUMNS
from endostride.report.table import bounds, number
from endostride.report.verdicts import enough_to_settle, verdict
from endostride.study.address import DIAGONAL, INTERACTION, MEAN, Address

Thing = TypeVar("Thing")
_PREAMBLE = r"""% \input this in the preamble. Keys name encoder, clips, task, probe and metric:
%   \result{EXAMPLE}
% Add /sd or /interval for more; or /minus/ and another encoder for a paired difference.
\providecommand{\result}[1]{\ifcsname endostride/#1\endcsname\csname endostride/#1\endcsname
  \else\errmessage{No result is named #1}\fi}
"""
_COUNTS = ("clips", "dimensions", "videos", "patients")
"""The endings of the metrics that are whole numbers."""


class _Units(NamedTuple):
    """How a number is written: what it is multiplied by, and its decimals."""

    scale: int
    digits: int


def macros(results: Results, presentation: Presentation) -> str:
    """Returns the text of macros.tex."""
    defined = _numbers(results, presentation)
    for view in presentation.views:
        if view.form == "figure" and view.applies(results.study):
            key = _path(presentation.macro_prefix.lower(), "caption", macro_key(view.name))
            defined[key] = view.caption(results)
    lines = ["% Synthetic data."] if results.synthetic else []
    lines.append(_PREAMBLE.replace("EXAMPLE", next(iter(defined), "")).rstrip())
    for name, text in _commands(results, presentation).items():
        lines.append(rf"\newcommand{{\{presentation.macro_prefix}{name}}}{{{latex_text(text)}}}")
    for key, text in defined.items():
        lines.append(rf"\expandafter\def\csname endostride/{key}\endcsname{{{latex_text(text)}}}")
    return "\n".join(lines) + "\n"


def _commands(results: Results, presentation: Presentation) -> dict[str, str]:
    """Returns the texts that have a command of their own, such as PrimaryDelta."""
    commands = {
        "DatasetName": results.data_name(),
        "SeedCount": str(len({entry.seed for entry in results.study.entries} - {None})),
        "TestPatients": str(results.test_patients),
        "PrimaryDelta": number(math.nan),
        "PrimaryInterval": "(no interval)",
        "PrimaryVerdict": "none",
    }
    if any(findings_of(results)):
        commands["OperatingPoint"] = chosen_threshold(results)
    if results.primary:
        gap = results.difference(*results.primary)
        scale, digits = _units(results, presentation, results.primary.first)
        commands["PrimaryDelta"] = number(scale * gap.mean, digits, signed=True)
        if not math.isnan(gap.low):
            commands["PrimaryInterval"] = bounds(gap, True, digits, scale)
        commands["PrimaryVerdict"] = verdict(results, *results.primary) or "none"
        commands["PrimaryNeeds"] = enough_to_settle(results, gap) or number(math.nan)
        if margin := results.config.statistics.margin:
            commands["PrimaryMargin"] = f"{scale * margin:g}"
    return commands


def _addresses(results: Results) -> list[Address]:
    """Returns the address of every number over all folds.

    Combinations of two strides, such as their mean, are among them where they are compared.
    """
    overall = results.metrics.query("fold == ''")
    measured = dict.fromkeys(Address(*fields) for fields in overall[ADDRESS_COLUMNS].to_numpy())
    with_draws = {entry.cell for entry in results.study.entries if entry.subset.is_shared}
    addresses = [found for found in measured if found.fraction == 1 or found.cell in with_draws]
    for cells in results.study.comparisons:
        if cells.first.eval_stride not in (MEAN, INTERACTION, DIAGONAL):
            continue
        for metric in results.study.tasks[cells.first.task].metrics:
            pair = cells.with_both(metric=metric)
            if not math.isnan(results.difference(*pair).mean):
                addresses += pair
    return list(dict.fromkeys(addresses))


def _numbers(results: Results, presentation: Presentation) -> dict[str, str]:
    """Returns the text of every number, by its key."""
    addresses = _addresses(results)
    rows = _distinct({address.row: _row_name(results, address.row) for address in addresses})
    tasks = _keys_of(address.task for address in addresses)
    protocols = _keys_of(address.protocol for address in addresses)
    metrics = _keys_of(address.metric for address in addresses)
    datasets = _keys_of(address.external for address in addresses)
    others: dict[Address, dict[Address, str]] = {}
    for cell, other in results.study.comparisons:
        if other.row in rows:
            others.setdefault(cell, {})[other.row] = rows[other.row]

    defined: dict[str, str] = {}
    for address in addresses:
        units = _units(results, presentation, address)
        texts = _texts(results, address, units, others.get(address.cell, {}))
        for eval_stride in _spellings_of_stride(results, address):
            key = _path(
                presentation.macro_prefix.lower(),
                f"external/{datasets[address.external]}" if address.external else "",
                f"fraction/{address.fraction:g}" if address.fraction < 1 else "",
                rows[address.row],
                eval_stride,
                tasks[address.task],
                protocols[address.protocol],
                metrics[address.metric],
            )
            defined |= {key + ending: text for ending, text in texts.items()}
    if presentation.ranks(results.study):
        for row, ending, text in macro_texts(results):
            defined[_path("rank", rows[row]) + ending] = text
    return defined


def _path(*parts: str) -> str:
    """Joins the parts that are not empty with slashes."""
    return "/".join(filter(None, parts))


def _keys_of(names: Iterable[str]) -> dict[str, str]:
    """Returns a different part of a key for each of these names."""
    return _distinct({name: name for name in names})


def _distinct(names: Mapping[Thing, str]) -> dict[Thing, str]:
    """Returns each thing's key. Names that a key would spell alike are numbered from the second."""
    owners: dict[str, Thing] = {}
    for thing, name in names.items():
        key = macro_key(name)
        count = 1
        while key in owners:
            count += 1
            key = f"{macro_key(name)}-{count}"
        owners[key] = thing
    return {thing: key for key, thing in owners.items()}


def _row_name(results: Results, row: Address) -> str:
    """Returns an encoder's name in a key, with all that tells it from the other encoders."""
    family = row.family if results.is_in_two_families(row) else ""
    return "-".join(filter(None, (row.panel, row.encoder, family, row.stride, row.arm)))


def _spellings_of_stride(results: Results, address: Address) -> list[str]:
    """Returns each way in which a key may write the stride of the scored clips.

    A frame is the same sample at any stride, so its key may also leave the usual stride out.
    """
    task = results.study.tasks.get(address.task)
    if task and task.at_each_stride:
        usual = address.own_stride or results.strides[0]
        if address.eval_stride == usual:
            return [usual, ""]
    return [address.eval_stride]


def _units(results: Results, presentation: Presentation, address: Address) -> _Units:
    """Returns per cent for a score if the study shows those, and else plain units.

    A score of the time alone, whose metric ends in a key of CLOCKS, is written like any other.
    """
    plain = address.by(re.sub("|".join(CLOCKS), "", address.metric))
    if presentation.in_per_cent and results.metric(plain):
        return _Units(100, 1)
    is_count = address.metric.endswith(_COUNTS) or address.metric.startswith(CONFUSION)
    return _Units(1, 0 if is_count else 3)


def _texts(
    results: Results, address: Address, units: _Units, others: Mapping[Address, str]
) -> dict[str, str]:
    """Returns a number with its SD, interval and differences, by the ending of each one's key.

    `others` are the rows that it is compared with, each with its name in a key.
    """
    scale, digits = units
    values = scale * results.values(address)
    texts = {"": number(values.mean(), digits)}
    if len(values) > 1 and not math.isnan(values.mean()):
        texts["/sd"] = number(values.std(ddof=1), digits or 3)
    interval = results.interval(address)
    if not math.isnan(interval.low):
        texts["/interval"] = bounds(interval, False, digits, scale)
    for row, name in others.items():
        gap = results.difference(address, results.against(address, row))
        if not math.isnan(gap.mean):
            texts[f"/minus/{name}"] = number(scale * gap.mean, digits, signed=True)
        if not math.isnan(gap.low):
            texts[f"/minus/{name}/interval"] = bounds(gap, True, digits, scale)
    return texts
