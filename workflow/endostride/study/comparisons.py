"""What is compared with what, and which comparisons may earn a verdict."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from endostride.config.base import parts_of
from endostride.config.parts import objective_named, probe_named
from endostride.config.schema import Arm, Config
from endostride.errors import StudyError, suggest
from endostride.metrics import metric_named
from endostride.study.builder import PlanBuilder
from endostride.study.record import (
    DIAGONAL,
    INTERACTION,
    MEAN,
    Cell,
    Comparison,
    Entry,
    Row,
    combined,
    matrix_protocol,
    paired,
)
from endostride.tasks.task import Task

_SHAPING_THE_UNTRAINED = ("pretrain.model", "pretrain.tubelet")


def own_row(arm: Arm, stride: int | str) -> Row:
    assert arm.objective
    return Row(arm.objective, str(stride), arm.label)


def baseline_row(config: Config, label: str, arm: Arm) -> Row:
    """A baseline has a row for each arm that changes what it is, or what it sees."""
    shaping = []
    if config.encoders[label].kind == "untrained":
        families = {objective_named(a.objective).family for a in config.arms if a.objective}
        shaping = [*_SHAPING_THE_UNTRAINED, *(["pretrain.objective"] if len(families) > 1 else [])]
    kept = {k: v for k, v in arm.coordinates.items() if k.startswith("clip.") or k in shaping}
    return Row(label, arm=arm.model_copy(update={"coordinates": kept}).label)


def _pairs(config: Config) -> Iterator[tuple[Row, Row]]:
    first, reference = config.arms[0], config.compared_strides[0]
    for arm in config.arms:
        baselines = [baseline_row(config, label, arm) for label in config.baselines]
        for stride in config.training_strides if arm.objective else ():
            row = own_row(arm, stride)
            strides = [reference] if row.own_stride else parts_of(stride)
            others = [own_row(arm, each) for each in strides if each in config.training_strides]
            others += [own_row(first, stride), *baselines]
            yield from ((row, other) for other in others if other != row)
        for row in () if arm.objective else baselines:
            others = [baselines[0], baseline_row(config, row.encoder, first)]
            yield from ((row, other) for other in others if other != row)


def _primary_rows(config: Config) -> tuple[Row, Row] | None:
    (first, *arms), (reference, other) = config.arms, config.compared_strides
    baselines = [baseline_row(config, label, first) for label in config.baselines]
    if not first.objective:
        rows = [*baselines, *(baseline_row(config, config.baselines[0], arm) for arm in arms)]
        return (rows[1], rows[0]) if rows[1:] else None
    if reference != other and {reference, other} <= set(config.training_strides):
        return own_row(first, other), own_row(first, reference)
    stride, *mixed = config.training_strides
    if arms or mixed:
        row = own_row(arms[0], stride) if arms else own_row(first, mixed[0])
        return row, own_row(first, stride)
    return (own_row(first, stride), baselines[0]) if baselines else None


def primary_of(
    builder: PlanBuilder, task: Task, comparisons: Sequence[Comparison]
) -> tuple[Comparison, str] | None:
    config = builder.config
    name, options = next(iter(config.probes.items()))
    probe, asked = probe_named(options["kind"]), config.statistics.primary.metric
    metrics = {each: metric_named(each, task.kind) for each in task.metrics}
    possible = [
        each
        for each, metric in metrics.items()
        if metric and metric.has_interval and (probe.decides or not metric.needs_decisions)
    ]
    metric = task.merit if task.merit in possible else None
    if asked and not metric and not builder.problems:
        raise StudyError(
            f"statistics.primary.metric: the first task and probe give no interval of '{asked}'. "
            + suggest(asked, possible)
        )
    if not (rows := _primary_rows(config)) or not possible:
        return None
    at = str(config.primary_eval_stride)
    cells = [Cell(rows[0], each, task.name, name) for each in (rows[0].stride, at, "")]
    if len(config.strides) > 1:
        # Either column alone would favour the encoder that was trained on such clips.
        column = at if config.statistics.primary.eval_stride else MEAN
        cells.insert(0, Cell(rows[0], column, task.name, matrix_protocol(name)))
    candidates = {each.cell: each for each in comparisons if each.against.row == rows[1]}
    found = next((candidates[cell] for cell in cells if cell in candidates), None)
    return found and (found, metric or "auroc")


def compared(config: Config, entries: Sequence[Entry]) -> Iterator[Comparison]:
    reference, other = map(str, config.compared_strides)
    in_matrix = {entry.cell for entry in entries if entry.in_matrix}
    for pair in paired(entries, dict.fromkeys(_pairs(config))):
        yield pair
        if pair.cell in in_matrix and pair.cell.at == reference != other:
            strides = {cell.row.stride for cell in pair}
            for at in (MEAN, INTERACTION, DIAGONAL) if strides == {reference, other} else (MEAN,):
                yield Comparison(*(cell._replace(at=at) for cell in pair))


def start_of(config: Config, row: Row) -> Row | None:
    """The baseline that a pre-trained row began as, if the study has it."""
    arm = next(arm for arm in config.arms if arm.label == row.arm)
    untrained = [name for name in config.baselines if config.encoders[name].kind == "untrained"]
    start = arm.pretrain.get("start") or next(iter(untrained), None)
    return baseline_row(config, start, arm) if start in config.baselines else None


def family_of(
    config: Config,
    entries: Sequence[Entry],
    comparisons: Sequence[Comparison],
    primary: tuple[Comparison, str] | None,
) -> Iterator[tuple[Comparison, str]]:
    """Yields the comparisons besides the primary one that can earn a verdict, with their metrics.

    They are Table 1's differences, each taken on samples that both sides share, and each
    pre-trained encoder against its start. They follow from the settings alone, and so are fixed
    before there is a result.
    """
    by_cell: dict[Cell, list[Entry]] = {}
    for entry in entries:
        by_cell.setdefault(entry.cell, []).append(entry)

    def fits_of(cell: Cell) -> frozenset[tuple[Path | None, str]]:
        cells = combined(cell, config.compared_strides)
        return frozenset((entry.scores, entry.part) for each in cells for entry in by_cell[each])

    # Two image encoders differ by the same on a frame task at every stride. That is one test.
    tested = set()
    if primary:
        tested.add((*map(fits_of, primary[0]), primary[1]))
    planned = set(comparisons)
    for pair in comparisons:
        if pair.cell.on or pair.cell.protocol not in config.probes:
            continue
        metric = _metric_in_family(config, by_cell[pair.cell][0], pair.against)
        shared = _on_shared_samples(pair)
        if not metric or shared not in planned:
            continue
        test = (*map(fits_of, shared), metric)
        if test not in tested:
            tested.add(test)
            yield shared, metric


def _on_shared_samples(pair: Comparison) -> Comparison:
    """Returns `pair`; or if its sides saw clips of different strides, the matrix's mean column."""
    if pair.cell.at == pair.against.at:
        return pair
    protocol = matrix_protocol(pair.cell.protocol)
    return Comparison(*(cell._replace(at=MEAN, protocol=protocol) for cell in pair))


def _metric_in_family(config: Config, entry: Entry, other: Cell) -> str | None:
    """None for a pre-trained encoder against a baseline, except against its own start by the
    first task and probe."""
    cell = entry.cell
    metric = entry.task.metric
    if cell.row.stride and not other.row.stride:
        first = (next(iter(config.tasks)), config.evaluate.probes[0])
        if (cell.task, cell.protocol) != first or other.row != start_of(config, cell.row):
            return None
        metric = entry.task.merit
    return metric if entry.decides else "auroc"
