"""Writes the methods' sentences on the subgroups."""

from collections.abc import Iterator

from endostride.report.results import Results
from endostride.report.wording import joined


def about_subgroups(results: Results) -> Iterator[str]:
    """Yields by which columns the scores were broken down, and how."""
    groupings = results.study.subgroups
    if not groupings:
        return
    columns = joined(grouping.column for grouping in groupings)
    yield (
        f"Scores were also computed within subgroups by {columns}, from the same predictions, "
        "with intervals but without any test."
    )
    if banded := [grouping.column for grouping in groupings if grouping.has_bands]:
        yield f"The values of {joined(banded)} were put in round bands, which no score affected."
    yield (
        f"Missing values formed a group of their own, and any {results.noun} with data in several "
        "groups counted in each."
    )
