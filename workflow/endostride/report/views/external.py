"""Makes the table that sets the scores at each other hospital beside the internal ones.

Another hospital is a site that a fold leaves out, or an external data set that is only scored.
`results.elsewhere` holds the results at each. A column is a task with a probe and a metric.
"""

from endostride.report.naming import heading, place_of
from endostride.report.numbers import Numbers
from endostride.report.results import Results
from endostride.report.score_rows import add_every_encoder
from endostride.report.table import Table


def table(results: Results) -> Table:
    """Returns the main table's scores for the test, each left-out site and each external set."""
    columns = results.shown_columns
    found = Table(
        "external",
        f"Scores at other hospitals, after training on {results.data_name()}.",
        ["Encoder", *(heading(results, column) for column in columns)],
    )
    elsewhere = results.elsewhere
    if not elsewhere:
        found.note("Not run: it needs evaluate.external, external videos, or split.folds: site.")
        return found
    for scoped in (results, *elsewhere):
        found.sections.append([[place_of(scoped)]])
        numbers = Numbers(scoped, found)
        add_every_encoder(numbers, columns)
        numbers.explain_choices()
    if results.study.folds and any(scoped.external for scoped in elsewhere):
        found.note("Every fold's model scores the external data, and the scores are averaged.")
    return found
