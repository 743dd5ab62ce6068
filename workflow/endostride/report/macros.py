"""Every number as a LaTeX macro, so that a paper's text cannot drift from its tables."""

import math
import re
from collections.abc import Iterable, Mapping

from endostride.config.base import macro_key
from endostride.metrics.clock import CLOCKS
from endostride.report.latex import latex_text
from endostride.report.results import Results
from endostride.report.summary import KEY_COLUMNS, Key, keys_of
from endostride.report.table import bounds, number
from endostride.study.record import DIAGONAL, INTERACTION, MEAN, Row

_PREAMBLE = r"""% \input this in the preamble. Keys name encoder, clips, task, probe and metric:
%   \result{EXAMPLE}
% Add /sd or /interval for more; or /minus/ and another encoder for a paired difference.
\providecommand{\result}[1]{\ifcsname endostride/#1\endcsname\csname endostride/#1\endcsname
  \else\errmessage{No result is named #1}\fi}
"""


def _distinct(names: Mapping[object, str]) -> dict[object, str]:
    """Names that a key would spell alike are numbered, from the second on."""
    taken: dict[str, object] = {}
    for thing, name in names.items():
        key, count = macro_key(name), 1
        while key in taken:
            key = f"{macro_key(name)}-{(count := count + 1)}"
        taken[key] = thing
    return {thing: key for key, thing in taken.items()}


def _row_name(row: Row, rows: Iterable[Row]) -> str:
    clashes = any(each[::4] == row[::4] and each.family != row.family for each in rows)
    family = row.family if clashes else ""
    return "-".join(filter(None, (row.panel, row.encoder, family, row.stride, row.arm)))


def _spellings_of_stride(results: Results, key: Key) -> list[str]:
    """A frame is the same sample at any stride, so its key may leave the usual stride out."""
    task = results.study.tasks.get(key.task)
    usual = key.row.own_stride or results.strides[0]
    return [key.at, ""] if task and task.at_each_stride and key.at == usual else [key.at]


def _texts(
    results: Results, key: Key, scale: int, digits: int, others: Mapping[Row, str]
) -> dict[str, str]:
    """Returns a number with its SD, interval and differences, by the ending of each one's key.

    `others` are the rows that it is compared with, each with its name in a key.
    """
    values = scale * results.values(key)
    texts = {"": number(values.mean(), digits)}
    if len(values) > 1 and not math.isnan(values.mean()):
        texts["/sd"] = number(values.std(ddof=1), digits or 3)
    if not math.isnan((interval := results.interval(key)).low):
        texts["/interval"] = bounds(interval, False, digits, scale)
    for row, name in others.items():
        gap = results.difference(key, results.against(key, row))
        if not math.isnan(gap.mean):
            texts[f"/minus/{name}"] = number(scale * gap.mean, digits, signed=True)
        if not math.isnan(gap.low):
            texts[f"/minus/{name}/interval"] = bounds(gap, True, digits, scale)
    return texts


def macros(
    results: Results, captions: Mapping[str, str], prefix: str = "", per_cent: bool = False
) -> str:
    """Returns macros.tex. `captions` are those of the figures, by name.

    `prefix` tells two studies in one paper apart: "Msn" gives \\MsnPrimaryDelta and msn/.
    """
    whole = results.metrics.query("fraction == 1 and fold == ''")
    keys = dict.fromkeys(map(Key.of, whole[KEY_COLUMNS].to_numpy()))
    for pair in results.study.comparisons:
        if pair.cell.at in (MEAN, INTERACTION, DIAGONAL):
            compared = (keys_of(pair, name) for name in results.study.tasks[pair.cell.task].metrics)
            for sides in compared:
                if not math.isnan(results.difference(*sides).mean):
                    keys |= dict.fromkeys(sides)
    known = dict.fromkeys(key.row for key in keys)
    rows = _distinct({row: _row_name(row, known) for row in known})
    tasks, protocols, metrics, external = (
        _distinct({key[part]: str(key[part]) for key in keys}) for part in (2, 3, 4, 5)
    )
    others: dict[object, list[Row]] = {}
    for cell, other in results.study.comparisons:
        others.setdefault(cell, []).append(other.row)

    def units(key: Key) -> tuple[int, int]:
        """The factor, and the digits."""
        if per_cent and results.metric(key.task, re.sub("|".join(CLOCKS), "", key.metric)):
            return 100, 1
        return 1, 0 if key.metric.endswith(("clips", "dimensions", "videos")) else 3

    defined: dict[str, str] = {}
    for key in keys:
        where = prefix.lower(), key.on and f"external/{external[key.on]}"
        what = tasks[key.task], protocols[key.protocol], metrics[key.metric]
        compared_with = {row: rows[row] for row in others.get(key.cell, ())}
        texts = _texts(results, key, *units(key), compared_with)
        for at in _spellings_of_stride(results, key):
            name = "/".join(filter(None, (*where, rows[key.row], at, *what)))
            defined |= {name + ending: text for ending, text in texts.items()}
    defined |= {f"caption/{macro_key(name)}": text for name, text in captions.items()}
    named = {
        "DatasetName": results.data_name(),
        "SeedCount": str(len({e.seed for e in results.study.entries} - {None})),
        "TestPatients": str(results.test_patients),
        "PrimaryDelta": number(math.nan),
        "PrimaryInterval": "(no interval)",
    }
    if results.primary:
        gap, (scale, digits) = results.difference(*results.primary), units(results.primary[0])
        named["PrimaryDelta"] = number(scale * gap.mean, digits, signed=True)
        if not math.isnan(gap.low):
            named["PrimaryInterval"] = bounds(gap, True, digits, scale)
    lines = ["% Synthetic data."] if results.synthetic else []
    lines.append(_PREAMBLE.replace("EXAMPLE", next(iter(defined), "")).rstrip())
    lines += [rf"\newcommand{{\{prefix}{n}}}{{{latex_text(text)}}}" for n, text in named.items()]
    lines += [
        rf"\expandafter\def\csname endostride/{name}\endcsname{{{latex_text(text)}}}"
        for name, text in defined.items()
    ]
    return "\n".join(lines) + "\n"
