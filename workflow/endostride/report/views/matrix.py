"""Makes the stride matrix, as a table and a figure: every encoder on every stride's clips.

An `Address` names a row (an encoder), a `column` (a task with a probe and a metric), or a score.
`at` sets the stride of the scored clips, and `by` the metric. In place of a stride, MEAN,
INTERACTION and DIAGONAL combine the two compared ones: their mean, their difference, and each
encoder's own. A reference is a score that needs no picture, such as a constant answer's.
"""

import numpy as np
from matplotlib.figure import Figure

from endostride.report.naming import difference_name, label_rule, why_undefined
from endostride.report.numbers import Numbers
from endostride.report.references import SITE_ONLY
from endostride.report.results import Results
from endostride.report.score_rows import shown_differences
from endostride.report.style import empty_figure, full_width, height_of, panels, wrapped
from endostride.report.table import Table, number
from endostride.report.verdicts import stated
from endostride.report.wording import capital
from endostride.study.address import DIAGONAL, INTERACTION, MEAN, Address, matrix_protocol


def matrix_column(results: Results) -> Address | None:
    """Returns the first task by its first probe in the matrix, or None if that is not run."""
    first = results.first_column
    column = first._replace(protocol=matrix_protocol(first.protocol))
    is_run = any(cell.column == column.by("") for cell in results.entries)
    return column if is_run else None


def _why_none(results: Results) -> str:
    """Returns why the study has no matrix."""
    if not results.config.evaluate.matrix:
        return "The matrix is switched off (evaluate.matrix)."
    return "There is no matrix: it needs clips at several strides, and a probe such as linear."


def _across(results: Results, row: Address, column: Address) -> list[Address]:
    """Returns one encoder's score at each stride, and then the mean over the compared two."""
    return [results.address(row.at(stride), column) for stride in (*results.strides, MEAN)]


def table(results: Results) -> Table:
    """Returns the matrix of the first task, with a group of rows for each metric."""
    task = results.study.first_task
    subject = f"{capital(results.shown(task.name))} probe of every encoder at every stride"
    header = ["Encoder", *(f"Evaluated at\nstride {stride}" for stride in results.strides)]
    if len(results.strides) > 1:
        header.append("Mean of\n{} and {}".format(*results.config.compared_strides))
    found = Table("matrix", f"{subject}.", header)
    column = matrix_column(results)
    if not column:
        found.note(_why_none(results))
        return found
    found.note("All cells share their clip centres. Within a column, only the encoder differs.")
    found.note(label_rule(results, task, in_matrix=True))
    numbers = Numbers(results, found)

    def of_first_row(metric: str) -> list[Address]:
        """Returns the first encoder's numbers, or nothing if it has no such metric."""
        addresses = _across(results, results.rows[0], column.by(metric))
        return addresses if results.has(addresses[0]) else []

    usual = [task.metric]
    if task.target_kind.is_yes_or_no:
        usual = ["auroc", "within_patient_auroc", "f1"]
    references = []
    for metric in filter(of_first_row, dict.fromkeys([column.metric, *usual])):
        rows = _rows_of_metric(numbers, column.by(metric), metric == column.metric)
        if by_site := of_first_row(metric + SITE_ONLY):
            rows.append(["Site alone", *map(numbers.fixed, by_site)])
        found.sections.append(rows)
        known = results.metric(column.by(metric))
        if known and isinstance(known.reference, str):
            references.append(known.reference)
    found.sections.append([])
    for reference in dict.fromkeys([*references, "prevalence"]):
        if addresses := of_first_row(reference):
            title = capital(results.metric_title(addresses[0]))
            found.sections[-1].append([title, *map(numbers.fixed, addresses)])
    numbers.finish(subject)
    found.notes += results.caveats
    return found


def _rows_of_metric(numbers: Numbers, column: Address, is_primary: bool) -> list[list[str]]:
    """Returns a heading, each encoder's scores and the differences."""
    results = numbers.results
    title = results.metric_title(column)
    rows = [[capital(title)]]
    for row in results.rows:
        rows.append([results.name(row), *map(numbers.score, _across(results, row, column))])
    pairs = dict.fromkeys((first.row, second.row) for first, second in shown_differences(results))
    for row, other in pairs:
        addresses = _across(results, row, column)
        label = f"Δ ({difference_name(results, row, other)})"
        rows += numbers.difference_rows([label], addresses, other)
        own = addresses[0].at(INTERACTION)
        theirs = results.against(own, other)
        if is_primary and theirs:
            interaction = stated(results.difference(own, theirs))
            diagonal = stated(results.difference(own.at(DIAGONAL), theirs.at(DIAGONAL)))
            numbers.table.note(
                f"{label} in {title}: the interaction with the clips' stride is {interaction}; "
                f"with each at its own stride, Δ is {diagonal}."
            )
    return rows


def figure(results: Results) -> Figure:
    """Draws the matrix of the primary metric as a heat map."""
    column = matrix_column(results)
    if not column:
        return empty_figure(_why_none(results))
    addresses = [
        [results.address(row.at(stride), column) for stride in results.strides]
        for row in results.rows
    ]
    means = np.array([list(map(results.mean, of_row)) for of_row in addresses])
    if np.isnan(means).all():
        return empty_figure(why_undefined(results, addresses[0][0]))
    names = [wrapped(results.name(row), 0.42 * full_width()) for row in results.rows]
    drawn, grid = panels(1, 1, 0.7 + (height_of(names) + 0.16) * len(names))
    axes = grid[0, 0]
    # A fixed scale, so that a difference of 0.01 does not look like a large one.
    lowest = min(0.5 if column.metric == "auroc" else 0.0, np.nanmin(means))
    highest = max(1.0, np.nanmax(means))
    image = axes.imshow(means, cmap="Blues", vmin=lowest, vmax=highest, aspect="auto")
    for (y, x), mean in np.ndenumerate(means):
        colour = "white" if image.norm(mean) > 0.6 else "black"
        axes.text(x, y, number(mean), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(results.strides)), results.strides)
    axes.set_yticks(range(len(names)), names)
    axes.set_xlabel("Evaluation stride")
    axes.spines[:].set_visible(False)
    axes.set_title(wrapped(capital(results.score_title(column)), 0.5 * full_width()))
    return drawn


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    return "Each encoder at each stride, on shared clips. Compare within a column."
