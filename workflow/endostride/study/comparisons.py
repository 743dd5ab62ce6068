"""Lists which scores of a study are compared, and which of those comparisons get a verdict.

A row is an encoder, and a cell is one encoder on one task by one probe. An `Entry` is one fit of a
cell, for one seed and fold. A `Pairing` names two rows, or two cells, to compare. The matrix scores
every encoder at every stride on the same samples, with one column for each stride.

A verdict says whether a difference is more than chance. The primary comparison, which the study
sets out to test, gets one. So do the secondary ones, which together are called the family.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from endostride.errors import StudyError, suggest
from endostride.jobs.records import Stride
from endostride.metrics import metric_named
from endostride.study.address import (
    DIAGONAL,
    INTERACTION,
    MEAN,
    Address,
    Comparison,
    matrix_protocol,
    terms,
)
from endostride.study.builder import PlanBuilder
from endostride.study.design import Design, Pairing
from endostride.study.record import Entry
from endostride.tasks.task import Task

CellsByRow = Mapping[Address, Mapping[Address, Entry]]
"""For each row, the cells that have a result, each with its first entry."""


def _cells_by_row(entries: Sequence[Entry]) -> CellsByRow:
    cells: dict[Address, dict[Address, Entry]] = {}
    for entry in entries:
        if entry.scores and not entry.diagnostic:
            cells.setdefault(entry.cell.row, {}).setdefault(entry.cell, entry)
    return cells


def _paired(pairing: Pairing, cells: CellsByRow) -> Iterator[Comparison]:
    """Yields each cell of the first row, against the second row's on the same clips.

    If the second has none there, it takes the cell at its own stride.
    """
    own = cells.get(pairing.first.row, {})
    theirs = cells.get(pairing.second.row, {})
    if pairing.first.task:
        if pairing.first in own and pairing.second in theirs:
            yield Comparison(pairing.first, pairing.second)
        return
    for cell, entry in own.items():
        if not entry.subset.is_whole and not entry.subset.is_shared:
            continue
        other = cell.in_row(pairing.second)
        if other not in theirs and cell.own_stride:
            other = other.at(other.stride)
        if other in theirs:
            yield Comparison(cell, other)


def comparisons_of(
    design: Design, entries: Sequence[Entry], compared_strides: Sequence[Stride]
) -> Iterator[Comparison]:
    """Yields every pair of cells whose difference is reported."""
    cells = _cells_by_row(entries)
    for pairing in design.pairings:
        yield from _with_matrix_summaries(pairing, cells, compared_strides)


def _with_matrix_summaries(
    pairing: Pairing, cells: CellsByRow, compared_strides: Sequence[Stride]
) -> Iterator[Comparison]:
    """Yields the pairing's comparisons, and those that combine the two compared strides.

    In the matrix, a comparison at the reference stride is followed by its mean over both strides.
    If the encoders were pre-trained at those two strides, the interaction and the diagonal follow.
    """
    reference, other = map(str, compared_strides)
    for pair in _paired(pairing, cells):
        yield pair
        in_matrix = cells[pair.first.row][pair.first].in_matrix
        if not (in_matrix and pair.first.eval_stride == reference != other):
            continue
        yield pair.with_both(eval_stride=MEAN)
        if {pair.first.stride, pair.second.stride} == {reference, other}:
            yield pair.with_both(eval_stride=INTERACTION)
            yield pair.with_both(eval_stride=DIAGONAL)


def primary_of(
    builder: PlanBuilder, design: Design, task: Task, comparisons: Sequence[Comparison]
) -> Comparison | None:
    """Returns the primary comparison with its metric, or None if the study has none.

    `task` is the study's first. Its `merit` is the metric that the validation split chooses by.
    """
    probe = task.probe(next(iter(design.probes.values())).kind)
    possible = []
    for name in task.metrics:
        metric = metric_named(name, task.kind)
        if metric and metric.has_interval and (probe.decides or not metric.needs_decisions):
            possible.append(name)
    if design.primary_metric and task.merit not in possible and not builder.problems:
        raise StudyError(
            "statistics.primary.metric: the first task and probe give no interval of "
            f"'{design.primary_metric}'. {suggest(design.primary_metric, possible)}"
        )
    if not possible:
        return None
    for wanted in design.primary:
        for pair in comparisons:
            if pair.first == wanted.first and wanted.second in (pair.second, pair.second.row):
                chosen = task.merit if task.merit in possible else task.ranking_metric
                return pair.with_both(metric=chosen)
    return None


def family_of(
    design: Design,
    entries: Sequence[Entry],
    primary: Comparison | None,
    compared_strides: Sequence[Stride],
) -> Iterator[Comparison]:
    """Yields the secondary comparisons, with their metrics.

    Each is taken on samples that both sides share. They follow from the settings alone, and so are
    fixed before there is a result.
    """
    cells = _cells_by_row(entries)
    fits: dict[Address, set[tuple[Path | None, str]]] = {}
    for entry in entries:
        fits.setdefault(entry.cell, set()).add((entry.scores, entry.part))

    def fits_behind(side: Address) -> frozenset[tuple[Path | None, str]]:
        """Returns the fits that one side's score comes from, each as its file and its name."""
        return frozenset(fit for term in terms(side, compared_strides) for fit in fits[term.cell])

    def test_of(pair: Comparison) -> tuple[object, ...]:
        """Returns a key that is equal for two comparisons of the same fits by the same metric."""
        return fits_behind(pair.first), fits_behind(pair.second), pair.first.metric

    # Two image encoders differ by the same on a frame task at every stride. That is one test.
    tested = {test_of(primary)} if primary else set()
    for pairing in design.pairings:
        pairs = list(_with_matrix_summaries(pairing, cells, compared_strides))
        for pair in pairs:
            measured = cells[pair.first.row].get(pair.first)
            metric = measured and _metric_of_verdict(design, pairing, measured)
            shared = _on_shared_samples(pair)
            if not metric or shared not in pairs:
                continue
            secondary = shared.with_both(metric=metric)
            if test_of(secondary) not in tested:
                tested.add(test_of(secondary))
                yield secondary


def _on_shared_samples(pair: Comparison) -> Comparison:
    """Returns `pair`; or if its sides saw clips of different strides, the matrix's mean column."""
    if pair.first.eval_stride == pair.second.eval_stride:
        return pair
    return pair.with_both(eval_stride=MEAN, protocol=matrix_protocol(pair.first.protocol))


def _metric_of_verdict(design: Design, pairing: Pairing, entry: Entry) -> str | None:
    """Returns the metric by which this cell of a pairing gets a verdict. None if it gets none."""
    cell = entry.cell
    probe = design.probes.get(cell.protocol)
    if pairing.verdicts == "none" or cell.external or not (probe and probe.gets_verdicts):
        return None
    if entry.subset.is_shared:  # A low-shot curve is a description.
        return None
    metric = entry.task.metric
    if pairing.verdicts == "first":
        if (cell.task, cell.protocol) != (design.tasks[0].name, next(iter(design.probes))):
            return None
        metric = entry.task.merit
    return metric if entry.decides else entry.task.ranking_metric
