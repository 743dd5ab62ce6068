"""Makes EndoSSL's Table 1: each encoder's macro F1 on phases and polyp types, in per cent.

An `Address` names a row (an encoder), a column (a task, a probe and a metric), or the score where
they meet. Rows are grouped by family: supervised, frozen or MSN. A row with a `panel` is an
ablation, and is not shown here. A card is the description that is stored beside an encoder's
weights.
"""

from collections.abc import Sequence
from pathlib import Path

from endostride.config.architectures import size_name
from endostride.formats.encoder import read_card
from endostride.presets.endossl.comparisons import protocol_on_boxes
from endostride.presets.endossl.rows import (
    about_folds,
    about_seeds,
    folders_of,
    reasons_not_run,
    rows_of,
    score_of,
    written_score,
)
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.results import Results
from endostride.report.table import Table, number
from endostride.study.address import Address, column

_FAMILIES = {
    "supervised": "Supervised",
    "frozen": "Frozen encoders",
    "msn": "Self-supervised on endoscopy",
}
_REFERENCES = {"Commonest class": "majority", "Elapsed time alone": "time_only"}
"""The rows that see no picture, each with the ending of its metrics."""


def table(results: Results) -> Table:
    """Returns the rows by family, what no skill would score, and the paired differences."""
    columns = _columns(results)
    found = Table(
        "table1",
        f"Macro F1 (F-F1, %) on the test videos of {results.data_name()}{about_folds(results)}; "
        f"{about_seeds(results)}.",
        ["Method", "Arch.", "Pre-training", *columns],
    )
    numbers = Numbers(results, found, per_cent=True)
    shown = list(columns.values())
    for family, title in _FAMILIES.items():
        rows = [_row(numbers, row, shown) for row in rows_of(results) if row.family == family]
        if rows:
            found.sections.append([[title], *rows])
    found.sections.append(_reference_rows(results, shown))

    differences = []
    compared = ((first.row, second.row) for first, second in results.study.comparisons)
    for ours, other in dict.fromkeys(compared):
        if not ours.panel:
            label = [f"Δ ({results.name(ours)} − {results.name(other)})", "", ""]
            differences += numbers.difference_rows(label, _scores(ours, shown), other)
    found.sections.append(differences)

    _explain_columns(results, found)
    numbers.explain_choices()
    found.notes += results.caveats
    return found


def _direction(results: Results) -> str:
    """Returns "causal" if MS-TCN sees only the past, and else "offline"."""
    return "causal" if results.config.msn.temporal.causal else "offline"


def _columns(results: Results) -> dict[str, Address]:
    """Returns the columns by their headings. That of polyp types leaves its probe to the row."""
    columns = {
        "Phases\nlinear": column("phases", "linear", "f_f1"),
        "Phases\nfine-tuned": column("phases", "finetune", "f_f1"),
        f"MS-TCN\n({_direction(results)})": column("phases", "temporal", "f_f1"),
        "MS-TCN\nV-F1": column("phases", "temporal", "v_f1"),
        "Polyp\ntype": column("polyps", "", "f_f1"),
    }
    return {heading: found for heading, found in columns.items() if found.task in results.indices}


def _scores(row: Address, columns: Sequence[Address]) -> list[Address]:
    """Returns the address of a row's score in each column."""
    return [
        score_of(row, shown.task, shown.protocol or protocol_on_boxes(row), shown.metric)
        for shown in columns
    ]


def _row(numbers: Numbers, row: Address, columns: Sequence[Address]) -> list[str]:
    """Returns a row's texts: its name, origin and scores; or its name and why it is not run."""
    results = numbers.results
    name = results.shown(row.encoder)
    reasons = reasons_not_run(results, row)
    folders = list(folders_of(results, row).values())
    if not folders:
        return [name, next(iter(reasons.values()))]
    scores = [written_score(numbers, address) for address in _scores(row, columns)]
    for task, reason in reasons.items():
        numbers.table.note(f"{name}, {results.shown(task).lower()}: {reason}.")
    return [name, *_origin(results, row, folders[0]), *scores]


def _origin(results: Results, row: Address, folder: Path) -> list[str]:
    """Returns an encoder's architecture, and what it had seen before it met the labels."""
    card = read_card(folder)
    shape = card.image_architecture or card.architecture
    architecture = size_name(shape.encoder) if shape else ""
    if not card.seen:
        return [architecture, "none" if card.kind in ("untrained", "colour") else "public"]
    corpus = results.shown(card.dataset or "")
    if row.family == "msn":
        corpus = card.training["corpus"].replace("both", "train + unlabelled")
    return [architecture, f"{card.start or 'scratch'}, {corpus}"]


def _reference_rows(results: Results, columns: Sequence[Address]) -> list[list[str]]:
    """Returns the rows that see no picture: the commonest class, and the elapsed time alone."""
    on_test = results.metrics.query("split == 'test' and fraction == 1 and fold == ''")
    values = on_test.groupby(["task", "metric"])["value"].first()
    rows = []
    for label, ending in _REFERENCES.items():
        found = [values.get((shown.task, f"{shown.metric}_{ending}")) for shown in columns]
        if any(value is not None for value in found):
            cells = [NOT_RUN if value is None else number(100 * value, 1) for value in found]
            rows.append([label, "", "", *cells])
    return rows


def _explain_columns(results: Results, found: Table) -> None:
    """Adds the notes on how the columns of MS-TCN and of polyp types were scored."""
    temporal = results.config.msn.temporal
    if "phases" in results.indices:
        sees = "only the past" if temporal.causal else "the future too"
        found.note(
            f"MS-TCN ({_direction(results)}: it sees {sees}) takes fine-tuned features for "
            f"supervised rows and {temporal.features} ones for MSN. V-F1 is the mean over videos "
            "of the macro F1 of the classes in a video's labels or predictions."
        )
    if "polyps" in results.indices:
        found.note("Polyp type is by fine-tuning for supervised rows, and else by a linear probe.")
