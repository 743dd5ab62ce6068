"""Writes the rows that tables of scores share: encoders, trivial answers and differences.

An `Address` names a line (an encoder with the stride of its scored clips), a column (a task with a
probe and a metric), or the score where they meet. A line's `row` is its encoder alone.
`results.subjects` are the lines that the study is about, and the rest are baselines.

A blind row sees no picture. It answers with what was usual in training at that time in a video (a
clock), or at that site. An entry is one planned fit of a probe, and its `note` says why it is not
run.
"""

import math
from collections.abc import Iterator, Sequence

from endostride.formats.encoder import read_card
from endostride.metrics.clock import CLOCKS
from endostride.report.naming import difference_name, is_named_by_stride, short_name, stride_word
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.references import SITE_ONLY
from endostride.report.results import Results
from endostride.report.table import number
from endostride.report.wording import counted_range, joined
from endostride.study.address import Address, Comparison

BLIND_ROWS = (
    "A line that ends in “alone” sees no picture. It answers with what was usual in training at "
    "that time or site."
)
_BLIND_REFERENCES = {**CLOCKS, SITE_ONLY: "Site alone"}
"""The ending of each reference's metrics, and the name of its row."""


def shown_differences(results: Results) -> list[Comparison]:
    """Returns the pairs of lines whose difference a table shows.

    Those are between the encoders that the study is about; or if it has just one, with the rest.
    """
    others: dict[Address, dict[Address, None]] = {}
    for pair in results.study.comparisons:
        others.setdefault(pair.first.row, {})[pair.second.row] = None
    pairs = []
    for line in results.subjects:
        for row in others.get(line.row, ()):
            if line.own_stride or not line.eval_stride or row.own_stride in ("", line.eval_stride):
                pairs.append(Comparison(line, row.at(row.own_stride or line.eval_stride)))
    return [pair for pair in pairs if pair.second in results.subjects] or pairs


def add_every_encoder(numbers: Numbers, columns: Sequence[Address]) -> None:
    """Adds every encoder's scores, what no skill would score, and the paired differences."""
    results = numbers.results
    table = numbers.table
    if columns:
        baselines = [line for line in results.lines if line not in results.subjects]
        for lines in (results.subjects, baselines):
            table.sections.append([row for line in lines for row in _rows(numbers, line, columns)])
        table.sections.append(constant_rows(results, columns) + blind_rows(results, columns))
        table.note(about_blind_rows(results, columns))
        table.sections.append([])
        for line, other in shown_differences(results):
            addresses = [results.address(line, column) for column in columns]
            label = f"Δ ({difference_name(results, line, other)})"
            table.sections[-1] += numbers.difference_rows([label], addresses, other)
    for sentence in _not_run(results):
        table.note(sentence)
    for column in columns:
        metric = results.metric(column)
        if metric and not metric.higher_is_better:
            table.note(f"In {metric.title}, lower is better.")
    for sentence in _about_tasks(results, columns):
        table.note(sentence)
    for caveat in results.caveats:
        table.note(caveat)


def _about_tasks(results: Results, columns: Sequence[Address]) -> Iterator[str]:
    """Yields what a reader must know of the tasks: their data, their input and their references."""
    has_several_datasets = len({index.name for index in results.indices.values()}) > 1
    for column in columns:
        task = results.study.tasks[column.task]
        patients = results.counts(results.address(line, column) for line in results.lines)
        if has_several_datasets and patients and not (results.external or results.fold):
            tested = counted_range(patients, results.noun_of(task.name))
            name = results.data_name(task.name)
            yield f"“{results.shown(task.name)}” is scored on {tested} of {name}."
        metric = results.metric(column)
        if not task.target_kind.has_classes and metric and isinstance(metric.reference, str):
            reference = results.metric_title(column.by(metric.reference))
            yield f"For {metric.title}, the constant answer is the {reference}."
    if repeated := seeing_stills_repeated(results):
        verb = "sees" if len(repeated) == 1 else "see"
        yield f"Being made for video, {joined(repeated)} {verb} each still image repeated."


def seeing_stills_repeated(results: Results) -> list[str]:
    """Returns the names of the video encoders, if any task is scored on still images."""
    if not any(video.is_still for index in results.indices.values() for video in index.videos):
        return []
    return [
        results.name(row)
        for row, folders in results.study.encoders().items()
        if (read_card(next(iter(folders))).frames or 1) > 1
    ]


def _rows(numbers: Numbers, line: Address, columns: Sequence[Address]) -> Iterator[list[str]]:
    """Yields one encoder's scores, and under them their intervals if there are any."""
    results = numbers.results
    addresses = [results.address(line, column) for column in columns]
    scores = [
        numbers.score(address) if results.is_run(address) else NOT_RUN for address in addresses
    ]
    yield [results.name(line), *scores]
    intervals = [numbers.interval(address) for address in addresses]
    if any(intervals):
        yield ["95% interval", *intervals]


def add_subjects(
    numbers: Numbers, scores: Sequence[Address], fixed: Sequence[Address] = ()
) -> None:
    """Adds a line for each encoder that the study is about, and their differences.

    The columns in `fixed` hold numbers that no seed changes.
    """
    results = numbers.results
    rows = []
    for line in results.subjects:
        cells = [numbers.score(results.address(line, column)) for column in scores]
        cells += [numbers.fixed(results.address(line, column)) for column in fixed]
        rows.append([short_name(results, line), *cells])

    reference, other = map(str, results.config.compared_strides)
    differences = []
    for line, against in shown_differences(results):
        label = difference_name(results, line, against)
        if is_named_by_stride(results, line):
            if (line.eval_stride, against.stride) != (other, reference):
                continue
            label = f"{stride_word(results, line)} − {stride_word(results, against)}"
        addresses = [results.address(line, column) for column in (*scores, *fixed)]
        differences += numbers.difference_rows([f"Δ ({label})"], addresses, against)
    numbers.table.sections += [rows, differences]


def _not_run(results: Results) -> Iterator[str]:
    """Yields why cells are empty. A cell that no encoder has needs no encoder's name."""
    shown = {(column.task, column.protocol) for column in results.columns}
    probes: dict[tuple[str, str, str], dict[str, None]] = {}
    for entry in results.study.entries:
        cell = entry.cell
        if not entry.note or cell.panel:
            continue
        if not cell.protocol:
            yield f"{results.name(cell.row)}, {results.shown(cell.task)}: {entry.note}."
            continue
        who = f", for {results.shown(cell.encoder)}" if (cell.task, cell.protocol) in shown else ""
        title = results.study.probes[cell.protocol]
        probes.setdefault((cell.task, who, entry.note), {})[title] = None
    for (task, who, reason), titles in probes.items():
        yield f"Not run: {results.shown(task)} by {' or '.join(titles)}{who}, since {reason}."


def about_blind_rows(results: Results, columns: Sequence[Address]) -> str:
    """Explains the lines of the clock and the site, if the table has any."""
    for column in columns:
        address = results.address(results.subjects[0], column)
        if any(results.has(address.by(address.metric + suffix)) for suffix in _BLIND_REFERENCES):
            return BLIND_ROWS
    return ""


def constant_rows(results: Results, columns: Sequence[Address]) -> list[list[str]]:
    """Returns what always giving the same answer would score."""
    return _reference_rows(results, columns, "Constant answer", None)


def blind_rows(results: Results, columns: Sequence[Address]) -> list[list[str]]:
    """Returns what the clock alone and the site alone would score."""
    return [
        row
        for suffix, label in _BLIND_REFERENCES.items()
        for row in _reference_rows(results, columns, label, suffix)
    ]


def _reference_rows(
    results: Results, columns: Sequence[Address], label: str, suffix: str | None
) -> list[list[str]]:
    """Returns a reference's row; or one for each stride, if its scores differ between them.

    `suffix` ends the names of a blind reference's metrics. None stands for the constant answer.
    """

    def cell(eval_stride: str, column: Address) -> str:
        for line in results.lines:
            if line.eval_stride != eval_stride:
                continue
            address = results.address(line, column)
            if suffix:
                value = results.mean(address.by(address.metric + suffix))
            else:
                value = results.trivial(address)
            if not math.isnan(value):
                return number(value)
        return NOT_RUN

    strides = dict.fromkeys(line.eval_stride for line in results.lines)
    by_stride = {stride: [cell(stride, column) for column in columns] for stride in strides}
    if len({tuple(cells) for cells in by_stride.values()}) == 1:
        by_stride = {"": next(iter(by_stride.values()))}
    return [
        [f"{label}, at stride {stride}" if stride else label, *cells]
        for stride, cells in by_stride.items()
        if any(text != NOT_RUN for text in cells)
    ]
