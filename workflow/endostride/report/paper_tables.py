"""The stride paper's own tables: each encoder at its own stride."""

from collections.abc import Sequence

from endostride.report.cells import Cells
from endostride.report.results import Results, own
from endostride.report.summary import stride_comparison
from endostride.report.table import Table, number

Column = tuple[str, str, str]
"""Task, protocol and metric."""

# Published: "Temporal stride as an inductive bias for semantic learning in medical videos",
# Table 1 and section 3.2. One seed; stride 1, then stride 30.
PUBLISHED: dict[str, tuple[Column, dict[str, float]]] = {
    "Polyp F1": (("polyp", "linear", "f1"), {"1": 0.603, "30": 0.768}),
    "Brightness accuracy": (("brightness", "linear", "accuracy"), {"1": 0.968, "30": 0.955}),
    "Euclidean AUROC": (("polyp", "euclidean", "auroc"), {"1": 0.449, "30": 0.565}),
    "Mahalanobis AUROC": (("polyp", "mahalanobis", "auroc"), {"1": 0.925, "30": 0.998}),
}


def setting(results: Results) -> str:
    """The end of a caption: what was tested, and what ± means."""
    patients = len({video.patient for video in results.index.videos if video.split == "test"})
    seeds = len(results.config.seeds)
    spread = f"mean ± SD over {seeds} seeds" if seeds > 1 else "one seed"
    return f"on {results.data_name}, {patients} held-out patient{'s' * (patients != 1)}; {spread}"


def label_rule(rule: str, fraction: float) -> str:
    frames = {"any": "any of its frames", "centre": "its centre frame"}
    where = frames.get(rule, f"at least {fraction:.0%} of its frames")
    return f"A clip is positive if a polyp is in {where}."


def _by_stride(
    results: Results, table: Table, scores: Sequence[Column], fixed: Sequence[Column]
) -> None:
    cells = Cells(results, table)
    table.sections.append(
        [
            [
                results.stride_name(stride),
                *(cells.score(own(stride, *column)) for column in scores),
                *(cells.fixed(own(stride, *column)) for column in fixed),
            ]
            for stride in results.strides
        ]
    )
    reference, other = map(str, results.config.compared_strides)
    if reference != other:
        words = [results.stride_name(stride).split()[0] for stride in (other, reference)]
        pairs = [stride_comparison(own(other, *c), results.config) for c in (*scores, *fixed)]
        table.sections.append(cells.difference_rows("Δ ({} − {})".format(*words), pairs))


def table1(results: Results) -> Table:
    settings = results.config.evaluate
    table = Table(
        "table1",
        f"Linear probes {setting(results)}.",
        [
            "Encoder",
            "Polyp detection\n(F1)",
            "Brightness\n(accuracy)",
            "Polyp\nprevalence",
            "Always\n“polyp” F1",
        ],
    )
    table.note("Each encoder is evaluated at its pre-training stride.")
    table.note(label_rule(settings.label_rule, settings.label_fraction))
    _by_stride(
        results,
        table,
        [("polyp", "linear", "f1"), ("brightness", "linear", "accuracy")],
        [("polyp", "linear", "prevalence"), ("polyp", "linear", "f1_always_positive")],
    )
    trivial = [
        results.mean(own(s, "polyp", "linear", "f1_always_positive")) for s in results.strides
    ]
    if max(trivial) - min(trivial) >= 0.005:
        table.note(
            "Prevalence differs between the rows, and F1 rises with it"
            + "; the stride matrix holds it fixed" * settings.matrix
            + "."
        )
    majority = [
        results.mean(own(s, "brightness", "linear", "accuracy_majority")) for s in results.strides
    ]
    if max(majority) > 0:
        table.note(
            f"The commoner brightness class holds {', '.join(map(number, majority))} of the clips."
        )
    return table


def anomaly_table(results: Results) -> Table:
    table = Table(
        "anomaly",
        f"Anomaly detection (AUROC) {setting(results)}.",
        ["Encoder", "Euclidean", "Mahalanobis"],
    )
    table.note("The Gaussian is fitted on the healthy clips of training patients. Chance is 0.5.")
    _by_stride(results, table, [("polyp", d, "auroc") for d in ("euclidean", "mahalanobis")], [])
    return table


def published_table(results: Results) -> Table:
    table = Table(
        "published",
        f"The paper's published values beside ours {setting(results)}.",
        ["Score", "Stride", "Published", "Ours"],
        notes=["The paper gives one seed and no split, so the two need not share a test set."],
    )
    cells = Cells(results, table)
    table.sections = [
        [
            [
                name,
                stride,
                number(value),
                cells.score(own(stride, *column)) if stride in results.strides else "not run",
            ]
            for stride, value in values.items()
        ]
        for name, (column, values) in PUBLISHED.items()
    ]
    return table
