"""EndoSSL's tables. Scores are in per cent, as in that paper."""

import math
from string import ascii_lowercase

import pandas as pd

from endostride.config.architectures import size_name
from endostride.formats.encoder import read_card
from endostride.formats.results import read_history
from endostride.metrics.collapse import collapse_warning
from endostride.plan.jobs import Entry
from endostride.report.msn_results import MsnResults
from endostride.report.table import Table, mean_and_sd, number

PROTOCOLS = {"linear": "linear", "finetune": "fine-tuned", "temporal": "MS-TCN"}
TASK_NAMES = {"phases": "Phases", "polyps": "Polyp type"}
_SEEDLESS = "A score without ± is of a linear probe on an encoder that no seed changes."
_FAMILIES = {
    "supervised": "Supervised",
    "frozen": "Frozen encoders",
    "msn": "Self-supervised on endoscopy",
}


def _per_cent(
    results: MsnResults, table: Table, entry: Entry, protocol: str, metric: str = "f_f1"
) -> str:
    values = results.values(entry, protocol, metric)
    if not len(values):
        return "–"
    text = mean_and_sd(100 * values, 1)
    if len(values) < len(results.settings.seeds):
        table.note(_SEEDLESS)
    for suffix, mark, meaning in (
        ("majority", "†", "always answering the commonest class"),
        ("time_only", "*", "the usual phase at that elapsed time"),
    ):
        trivial = results.values(entry, protocol, f"{metric}_{suffix}")
        if len(trivial) and values.mean() <= trivial[0] + 1e-12:
            table.note(f"{mark} No better than {meaning}.")
            return text + mark
    return text


def _seeds(results: MsnResults) -> str:
    count = len(results.settings.seeds)
    return f"mean ± SD over {count} seeds" if count > 1 else "one seed"


def _described(entry: Entry) -> list[str]:
    """Its architecture, and what it had seen before it met the labels."""
    if entry.folder is None:
        return ["", ""]
    card = read_card(entry.folder)
    shape = card.image_architecture or card.architecture
    origin = {"untrained": "none", "colour": "none"}.get(card.kind, "public")
    if card.seen:
        corpus = {"train": "train", "both": "train + unlabelled"}.get(entry.corpus, entry.corpus)
        origin = f"{card.start or 'scratch'}, {corpus or card.dataset}"
    return [size_name(shape.encoder) if shape else "", origin]


def table1(results: MsnResults) -> Table:
    temporal = results.settings.temporal
    kind = "causal" if temporal.causal else "offline"
    columns = {
        "Phases\nlinear": ("phases", "linear", "f_f1"),
        "Phases\nfine-tuned": ("phases", "finetune", "f_f1"),
        f"MS-TCN\n({kind})": ("phases", "temporal", "f_f1"),
        "MS-TCN\nV-F1": ("phases", "temporal", "v_f1"),
        "Polyp\ntype": ("polyps", "", "f_f1"),
    }
    columns = {
        heading: column for heading, column in columns.items() if column[0] in results.indices
    }
    table = Table(
        "msn-table1",
        f"Macro F1 (F-F1, %) on the test videos of {results.data_name()}; {_seeds(results)}.",
        ["Method", "Arch.", "Pre-training", *columns],
    )
    entries = results.entries()
    for family, title in _FAMILIES.items():
        rows = [[title]]
        for name in dict.fromkeys(entry.encoder for entry in entries if entry.family == family):
            by_task = {e.task: e for e in entries if (e.family, e.encoder) == (family, name)}
            ran = [entry for entry in by_task.values() if not entry.note]
            if not ran:
                rows.append([name, next(iter(by_task.values())).note])
                continue
            on_crops = "finetune" if family == "supervised" else "linear"
            cells = [
                _per_cent(results, table, by_task[t], p or on_crops, m)
                for t, p, m in columns.values()
            ]
            rows.append([name, *_described(ran[0]), *cells])
            for entry in by_task.values():
                table.note(
                    entry.note and f"{name}, {TASK_NAMES[entry.task].lower()}: {entry.note}."
                )
        table.sections.append(rows if len(rows) > 1 else [])
    on_test = results.metrics.query("split == 'test' and fraction == 1")
    references = on_test.groupby(["task", "metric"])["value"].first()
    table.sections.append([])
    for label, suffix in (("Commonest class", "majority"), ("Elapsed time alone", "time_only")):
        values = [references.get((task, f"{m}_{suffix}")) for task, _, m in columns.values()]
        if any(value is not None for value in values):
            table.sections[-1].append(
                [label, "", "", *("–" if v is None else number(100 * v, 1) for v in values)]
            )
    if "phases" in results.indices:
        table.note(
            f"MS-TCN ({kind}: it sees "
            f"{'only the past' if temporal.causal else 'the future too'}) takes fine-tuned "
            "features for "
            f"supervised rows and {temporal.features} ones for MSN. V-F1 is the mean over "
            "videos of the macro F1 of "
            "the classes in a video's labels or predictions."
        )
    if "polyps" in results.indices:
        table.note("Polyp type is by fine-tuning for supervised rows, and else by a linear probe.")
    for warning in _data_warnings(results):
        table.note(warning)
    return table


def _data_warnings(results: MsnResults) -> list[str]:
    return [w for index in results.indices.values() for w in index.warnings if "identical" in w]


def prototype_use(entry: Entry) -> pd.Series | None:
    """By step, for an encoder that was trained by MSN."""
    if entry.family != "msn" or entry.folder is None:
        return None
    return read_history(entry.folder, "prototypes_used")


def _final_use(entry: Entry) -> tuple[float, str | None]:
    """Over the last tenth of the steps, with the warning if that is a collapse."""
    if (history := prototype_use(entry)) is None or entry.folder is None:
        return math.nan, None
    used, settings = (
        history.tail(max(1, len(history) // 10)).mean(),
        read_card(entry.folder).training,
    )
    return used, collapse_warning(used, settings["prototypes"], settings["batch_size"])


def collapses(results: MsnResults) -> list[str]:
    return [
        f"{entry.encoder} ({entry.panel.replace('_', ' ') or entry.task}, seed "
        f"{entry.seed}). {warning}"
        for entry in results.study.entries
        if (warning := _final_use(entry)[1])
    ]


def table2(results: MsnResults) -> Table:
    task = next(iter(results.indices))
    table = Table(
        "msn-table2",
        f"Ablations: {TASK_NAMES[task].lower()} by linear probe (F-F1, %) on the validation "
        f"videos of {results.data_name(task)}; {_seeds(results)}.",
        ["Setting", "F-F1", "95% interval", "Prototypes used"],
    )
    default = results.settings.pretrain
    for letter, (panel, cells) in zip(
        ascii_lowercase * 2, results.settings.panels.items(), strict=False
    ):
        rows = [[f"{letter}) {panel.replace('_', ' ').capitalize()}"]]
        for cell, entry in zip(cells, results.entries(panel), strict=True):
            name = cell.name + " (default)" * (cell.settings == default and not cell.frozen)
            if entry.note:
                rows.append([name, entry.note])
                continue
            if len(results.values(entry, "linear", "f_f1")) < len(results.settings.seeds):
                table.note(_SEEDLESS)
            used, warning = _final_use(entry)
            shown = "–" if math.isnan(used) else number(used, 1) + " (collapse)" * bool(warning)
            rows.append(
                [
                    name,
                    mean_and_sd(100 * results.values(entry, "linear", "f_f1"), 1),
                    _bounds(results, table, entry, "linear", "f_f1") or "–",
                    shown,
                ]
            )
        table.sections.append(rows)
    if not table.sections:
        table.note("No ablation was asked for (msn.ablations).")
        return table
    majority = results.metrics.query("split == 'val' and metric == 'f_f1_majority'")["value"].max()
    table.note(f"Always answering the commonest class scores {number(100 * majority, 1)}.")
    table.note(
        "The same videos choose each probe's strength, so these scores are a little optimistic."
    )
    table.note(
        "Prototypes used: how many are nearest to the images of a batch (of "
        f"{default.batch_size} by default), at the end of training."
    )
    return table


def _bounds(results: MsnResults, table: Table, entry: Entry, protocol: str, metric: str) -> str:
    interval = results.interval(entry, protocol, metric)
    if math.isnan(interval.low):
        table.note(f"No interval: {interval.note.replace('test patient', 'held-out patient')}.")
        return ""
    table.note(interval.note and f"Intervals are {interval.note}.")
    return f"[{100 * interval.low:.0f}, {100 * interval.high:.0f}]"


def scores_table(results: MsnResults) -> Table:
    headings = {
        "f_f1": "F-F1",
        "v_f1": "V-F1",
        "v_f1_present": "V-F1, true\nclasses only",
        "accuracy": "Accuracy",
        "jaccard": "Jaccard",
    }
    table = Table(
        "msn-scores",
        f"Test scores (%) on {results.data_name()}, with 95% intervals over patients and seeds.",
        ["Method", *headings.values()],
    )
    for task in results.indices:
        rows = []
        for entry in results.entries(task=task):
            for protocol, label in PROTOCOLS.items():
                if len(trivial := results.values(entry, protocol, "accuracy_majority")):
                    heading = (
                        f"{TASK_NAMES[task]}: the commonest class holds {100 * trivial[0]:.1f}% "
                        "of the frames"
                    )
                    cells = [
                        f"{100 * results.values(entry, protocol, m).mean():.1f} "
                        f"{_bounds(results, table, entry, protocol, m)}"
                        for m in headings
                    ]
                    rows.append([f"{entry.encoder}, {label}", *cells])
        table.sections.append([[heading], *rows] if rows else [])
    return table
