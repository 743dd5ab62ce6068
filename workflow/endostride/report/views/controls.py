"""Makes the table of diagnostics: could chance, the video or the hospital explain the scores?

A diagnostic, or control, is a probe on changed data, such as shifted labels, or another check of
the features. `column(task, protocol, metric)` names its number in metrics.csv, where `protocol` is
the probe or its variant. A line is an encoder at one stride; here each heads a column of the table.
An entry is one planned fit.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from endostride.formats.scores import SHIFTED
from endostride.metrics.intervals import Interval
from endostride.probes.controls import SHIFTS
from endostride.report.naming import is_named_by_stride
from endostride.report.numbers import Numbers
from endostride.report.references import SITE_ONLY
from endostride.report.results import Results
from endostride.report.table import Table, bounds, number
from endostride.report.wording import capital
from endostride.study.address import Address, column

_SHIFTED = "… with labels shifted in time"


class _Control(NamedTuple):
    """One row of the table."""

    label: str
    column: Address
    shows: Literal["score", "fixed", "shifts"] = "score"
    """A score with its SD, a number that no seed changes, or the mean and range over shifts."""
    digits: int = 3


def _controls(results: Results) -> list[list[_Control]]:
    """Returns the rows that the table may have, in their groups."""
    task = results.study.first_task

    def linear(protocol: str, metric: str = task.ranking_metric) -> Address:
        return column(task.name, protocol, metric)

    def gaussian(protocol: str) -> Address:
        return column(task.name, protocol, "auroc")

    title = results.metric_title(linear("linear"))
    cosine = "cosine_to_natural_order"
    video = column("video", "identity", "balanced_accuracy")
    site = column("site", "identity", "balanced_accuracy")
    return [
        [
            _Control(
                f"{capital(results.shown(task.name))}, linear probe, {title}", linear("linear")
            ),
            _Control("… within patients", linear("linear", "within_patient_auroc")),
            _Control(
                "… of the site alone", linear("linear", task.ranking_metric + SITE_ONLY), "fixed"
            ),
            _Control(_SHIFTED, linear("linear_shuffled_labels"), "shifts"),
            _Control("… with shuffled frames", linear("linear_shuffled_frames")),
            _Control("… with the centre frame's label", linear("linear_centre_labels")),
            _Control("… and only that frame, repeated", linear("linear_repeated_frames")),
        ],
        [
            _Control("Mahalanobis, AUROC, held out", gaussian("mahalanobis")),
            _Control(_SHIFTED, gaussian("mahalanobis_shuffled_labels"), "shifts"),
            _Control("… fitted in sample", gaussian("mahalanobis_in_sample")),
            _Control(
                "… in sample, labels shifted in time",
                gaussian("mahalanobis_in_sample_shuffled_labels"),
                "shifts",
            ),
        ],
        [
            _Control("Cosine to the clip shuffled", linear("linear_shuffled_frames", cosine)),
            _Control("Cosine to its centre repeated", linear("linear_repeated_frames", cosine)),
            _Control("Video identity, balanced accuracy", video),
            _Control("… by chance", video.by("chance"), "fixed"),
            _Control("Site identity, balanced accuracy", site),
            _Control("… by chance", site.by("chance"), "fixed"),
            _Control("Effective rank", column("embedding", "spectrum", "effective_rank"), digits=1),
        ],
    ]


def table(results: Results) -> Table:
    """Returns a row for each diagnostic that was run, and a column for each diagnosed encoder."""
    diagnosed = {entry.cell.row for entry in results.study.entries if entry.diagnostic}
    lines = [line for line in results.lines if line.row in diagnosed] or results.subjects
    header = ["Diagnostic"]
    for line in lines:
        if is_named_by_stride(results, line):
            header.append(f"Stride {line.eval_stride}")
        else:
            header.append("\n".join(results.name_parts(line)))
    found = Table("controls", "Diagnostics, not results.", header)
    if not diagnosed:
        found.note("All controls are switched off.")
        return found

    numbers = Numbers(results, found)
    for controls in _controls(results):
        rows = []
        for control in controls:
            addresses = [results.address(line, control.column) for line in lines]
            if not any(map(results.has, addresses)):
                continue
            if control.shows == "shifts":
                rows += _over_shifts(numbers, control.label, addresses)
                continue
            show = numbers.fixed if control.shows == "fixed" else numbers.score
            rows.append([control.label, *(show(address, control.digits) for address in addresses)])
        found.sections.append(rows)
    numbers.finish("Diagnostics, not results,")
    if results.study.folds:
        found.note(
            "The lines on shifted labels, cosines, video identity and effective rank are means "
            "over the folds."
        )
    return found


def _over_shifts(numbers: Numbers, label: str, addresses: Sequence[Address]) -> list[list[str]]:
    """Returns a row of the mean over the shifts of the labels, and a row of their range."""
    numbers.table.note(
        f"Shifted labels keep their runs, but no longer match the picture: a score inside their "
        f"range, over {SHIFTS} shifts and all seeds, shows no signal. Labels that never change "
        "within a video are swapped between videos instead."
    )
    values = numbers.results.values
    means = []
    ranges = []
    for address in addresses:
        mean = values(address.by(f"{address.metric}_mean{SHIFTED}")).mean()
        least = values(address.by(f"{address.metric}_least{SHIFTED}")).min()
        most = values(address.by(f"{address.metric}_most{SHIFTED}")).max()
        means.append(number(mean))
        ranges.append(bounds(Interval(mean, 0, least, most), digits=2))
    return [[label, *means], ["… their range", *ranges]]
