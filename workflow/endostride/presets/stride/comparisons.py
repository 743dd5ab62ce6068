"""Says which rows of the main study are compared, and which comparison is the primary one.

A row is one encoder over all its seeds, and an own row is one that the study pre-trains. An arm is
one combination of the values under `sweep`. An `Address` names a row; with a task, a `protocol` (a
probe) and the stride of the scored clips, it names a cell. The matrix scores every encoder at every
stride, and has a column for each.

A `Pairing` sets two rows against each other. Its last field says which of their differences are
tested for significance: "all", "none", or only that of the "first" task and probe.
"""

from collections.abc import Iterator

from endostride.config.base import parts_of
from endostride.config.schema import Arm, Config
from endostride.presets.stride.rows import baseline_row, baselines_of, own_row, own_rows, start_of
from endostride.study.address import MEAN, Address, Comparison, matrix_protocol
from endostride.study.design import Pairing


def starts(config: Config) -> dict[Address, Address | None]:
    """Returns for each pre-trained row the baseline that it began as, if the study scores that."""
    return {row: _start_of(config, arm) for arm in config.arms for row in own_rows(config, arm)}


def _start_of(config: Config, arm: Arm) -> Address | None:
    """Returns the row of the baseline that an arm's pre-training begins from, or None."""
    untrained = (name for name in config.baselines if config.encoders[name].kind == "untrained")
    start = start_of(config, arm) if arm.pretrain.get("start") else next(untrained, None)
    return baseline_row(config, start, arm) if start else None


def pairings(config: Config) -> list[Pairing]:
    """Returns every pair of rows whose differences are reported."""
    found: list[Pairing] = []
    for arm in config.arms:
        found += _of_pretrained(config, arm) if arm.objective else _of_baselines(config, arm)
    return [pairing for pairing in dict.fromkeys(found) if pairing.first != pairing.second]


def _of_pretrained(config: Config, arm: Arm) -> Iterator[Pairing]:
    """Sets each row against the reference stride, the first arm and the baselines."""
    first_arm = config.arms[0]
    for row, stride in own_rows(config, arm).items():
        if stride:
            # A mixed stride, such as 1+30, is set against each of its parts.
            references = [config.compared_strides[0]] if row.own_stride else parts_of(stride)
            for reference in references:
                if reference in config.training_strides:
                    yield Pairing(row, own_row(arm, reference), "all")
        strides_in_first_arm = [stride] if stride else config.training_strides
        for in_first_arm in strides_in_first_arm:
            yield Pairing(row, own_row(first_arm, in_first_arm), "all")
        for label in baselines_of(config, arm):
            baseline = baseline_row(config, label, arm)
            yield Pairing(row, baseline, "first" if baseline == _start_of(config, arm) else "none")


def _of_baselines(config: Config, arm: Arm) -> Iterator[Pairing]:
    """Sets each baseline against the first one, and against itself in the first arm."""
    reference = baseline_row(config, config.baselines[0], arm)
    for label in config.baselines:
        row = baseline_row(config, label, arm)
        yield Pairing(row, reference, "all")
        yield Pairing(row, baseline_row(config, label, config.arms[0]), "all")


def primary_candidates(config: Config) -> Iterator[Comparison]:
    """Yields the cells in which the primary rows may be compared, the best first."""
    for rows in _primary_rows(config):
        yield from _in_each_cell(config, rows)


def _in_each_cell(config: Config, rows: Comparison) -> Iterator[Comparison]:
    """Yields the cells of the first task and probe in which two rows may be compared."""
    task = next(iter(config.tasks))
    probe = next(iter(config.probes))
    cell = rows.first._replace(task=task, protocol=probe)
    eval_stride = str(config.primary_eval_stride)
    if len(config.strides) > 1:
        # Either column alone would favour the encoder that was trained on such clips.
        column = eval_stride if config.statistics.primary.eval_stride else MEAN
        yield Comparison(cell._replace(protocol=matrix_protocol(probe)).at(column), rows.second)
    for stride in (cell.stride, eval_stride, ""):
        yield Comparison(cell.at(stride), rows.second)


def _primary_rows(config: Config) -> list[Comparison]:
    """Returns the pairs of rows that the primary comparison may be between, the best first.

    It prefers two strides, then two arms, then a mixed stride against a plain one, then the start,
    and then the first baseline.
    """
    first_arm, *other_arms = config.arms
    baselines = [baseline_row(config, label, first_arm) for label in config.baselines]
    if not first_arm.objective:
        baselines += [baseline_row(config, config.baselines[0], arm) for arm in other_arms]
        return [Comparison(baselines[1], baselines[0])] if len(baselines) > 1 else []

    reference, other = config.compared_strides
    trains_both = reference != other and {reference, other} <= set(config.training_strides)
    if trains_both and not first_arm.takes_images:
        return [Comparison(own_row(first_arm, other), own_row(first_arm, reference))]
    stride, *mixed_strides = config.training_strides
    row = own_row(first_arm, stride)
    if other_arms:
        return [Comparison(own_row(other_arms[0], stride), row)]
    if mixed_strides and not first_arm.takes_images:
        return [Comparison(own_row(first_arm, mixed_strides[0]), row)]
    against = baselines[:1]
    if start := start_of(config, first_arm):
        against.insert(0, baseline_row(config, start, first_arm))
    return [Comparison(row, baseline) for baseline in against]
