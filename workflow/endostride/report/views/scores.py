"""Any study as one table: a line for each encoder, and a column for each task and probe."""

import math
from collections.abc import Iterator, Sequence

from endostride.metrics.clock import CLOCKS
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.references import SITE_ONLY
from endostride.report.results import Column, Results, View
from endostride.report.table import Table, number
from endostride.study.record import Row

_WITHOUT_LOOKING = {
    "Constant answer": "",
    **{label: suffix for suffix, label in CLOCKS.items()},
    "Site alone": SITE_ONLY,
}
BLIND_ROWS = (
    "A line that ends in “alone” sees no picture. It answers with what was usual in training at "
    "that time or site."
)


def heading(results: Results, column: Column) -> str:
    probe, metric = results.study.probes[column.protocol], results.title(column.task, column.metric)
    return f"{results.shown(column.task)}\n{probe}\n({metric})"


def shown_differences(results: Results) -> list[tuple[View, View]]:
    """Those between the encoders that the study is about; or if it has just one, with the rest."""
    others: dict[Row, dict[Row, None]] = {}
    for cell, other in results.study.comparisons:
        others.setdefault(cell.row, {})[other.row] = None
    pairs = [
        (view, View(row, row.own_stride or view.at))
        for view in results.subjects
        for row in others.get(view.row, ())
        if view.row.own_stride or row.own_stride in ("", view.at) or not view.at
    ]
    return [pair for pair in pairs if pair[1] in results.subjects] or pairs


def general_table(results: Results, name: str) -> Table:
    columns = results.shown_columns
    table = Table(name, "", ["Encoder", *(heading(results, column) for column in columns)])
    numbers = Numbers(results, table)
    fill(numbers, columns)
    numbers.finish("Test scores")
    return table


def fill(numbers: Numbers, columns: Sequence[Column]) -> None:
    """Adds the scores, what no skill would score, and the paired differences."""
    results = numbers.results
    table = numbers.table
    left_out = {entry.cell for entry in results.study.entries if entry.note}
    for views in dict.fromkeys(
        (tuple(results.subjects), tuple(v for v in results.views if v not in results.subjects))
    ):
        table.sections.append([])
        for view in views if columns else ():
            keys = [results.key(view, *column) for column in columns]
            scores = [NOT_RUN if key.cell in left_out else numbers.score(key) for key in keys]
            table.sections[-1].append([results.name(view), *scores])
            if any(intervals := list(map(numbers.interval, keys))):
                table.sections[-1].append(["95% interval", *intervals])
    if columns:
        table.sections.append(trivial_rows(results, columns))
        table.note(about_blind_rows(results, columns))
        table.sections.append([])
    for view, other in shown_differences(results):
        keys = [results.key(view, *column) for column in columns]
        pairs = [(key, results.against(key, other.row)) for key in keys]
        label = f"Δ ({difference_name(results, view, other)})"
        table.sections[-1] += numbers.difference_rows([label], pairs)
    for sentence in not_run(results):
        table.note(sentence)
    for column in columns:
        if (metric := results.metric(column.task, column.metric)) and not metric.higher_is_better:
            table.note(f"In {metric.title}, lower is better.")
    for caveat in results.caveats:
        table.note(caveat)


def not_run(results: Results) -> Iterator[str]:
    shown, reasons = {column[:2] for column in results.columns}, dict[tuple, dict[str, None]]()
    for entry in results.study.entries:
        if entry.note:
            row, _, task, protocol = entry.cell[:4]
            who = f", for {results.shown(row.encoder)}" if (task, protocol) in shown else ""
            reasons.setdefault((task, who, entry.note), {})[results.study.probes[protocol]] = None
    for (task, who, reason), probes in reasons.items():
        yield (f"Not run: {results.shown(task)} by {' or '.join(probes)}{who}, since {reason}.")


def difference_name(results: Results, view: View, other: View) -> str:
    """Says once what the two have in common."""
    first, second = (results.name(each).split(", ") for each in (view, other))
    own = [
        [part for part in a if part not in b] or a for a, b in ((first, second), (second, first))
    ]
    shared = [part for part in first[1:] if part in second]
    return ", ".join([" − ".join(", ".join(parts) for parts in own), *shared])


def about_blind_rows(results: Results, columns: Sequence[Column]) -> str:
    """Explains the lines of the clock and the site, if the table has any."""
    keys = [results.key(results.subjects[0], *column) for column in columns]
    suffixes = filter(None, _WITHOUT_LOOKING.values())
    if not any(results.has(key._replace(metric=key.metric + s)) for s in suffixes for key in keys):
        return ""
    return BLIND_ROWS


def trivial_rows(results: Results, columns: Sequence[Column]) -> list[list[str]]:
    """One for each stride, if class balance differs between them."""
    rows = []
    for label, suffix in _WITHOUT_LOOKING.items():
        by_stride = {}
        for at in dict.fromkeys(view.at for view in results.views):
            cells = []
            for column in columns:
                keys = [results.key(view, *column) for view in results.views if view.at == at]
                values = [
                    results.mean(key._replace(metric=key.metric + suffix))
                    if suffix
                    else results.trivial(key)
                    for key in keys
                ]
                cells.append(next((number(v) for v in values if not math.isnan(v)), NOT_RUN))
            by_stride[at] = cells
        if len(set(map(tuple, by_stride.values()))) == 1:
            by_stride = {"": cells}
        rows += [
            [f"{label}, at stride {at}" if at else label, *cells]
            for at, cells in by_stride.items()
            if set(cells) != {NOT_RUN}
        ]
    return rows
