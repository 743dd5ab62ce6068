"""EndoSSL's tables. Scores are in per cent, as in that paper."""

import math
from pathlib import Path
from string import ascii_lowercase

from endostride.config.architectures import size_name
from endostride.formats.encoder import read_card
from endostride.formats.results import read_history
from endostride.metrics.segments import SEGMENT_SCORES
from endostride.objectives.msn.collapse import collapse_warning
from endostride.presets.endossl.design import on_boxes
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.over_time import ABOUT_SEGMENTS, lines_over_time
from endostride.report.results import Results, View
from endostride.report.summary import Key
from endostride.report.table import Table, number
from endostride.report.wording import capital
from endostride.study.record import Row

TASK_NAMES = {"phases": "Phases", "polyps": "Polyp type"}
_SEEDLESS = "A score without ± is of a linear probe on an encoder that was not trained here."
_FAMILIES = {
    "supervised": "Supervised",
    "frozen": "Frozen encoders",
    "msn": "Self-supervised on endoscopy",
}


def rows_of(results: Results, panel: str = "") -> list[Row]:
    """Without a `panel`, those of Table 1."""
    return [row for row in results.study.rows if row.panel == panel]


def key_of(row: Row, task: str, protocol: str, metric: str = "f_f1") -> Key:
    return Key(row, "", task, protocol, metric)


def folders_of(results: Results, row: Row) -> dict[str, Path]:
    """The first seed's encoder for each task."""
    entries = (e for e in reversed(results.study.entries) if e.cell.row == row)
    return dict(reversed({e.cell.task: e.encoder for e in entries if e.encoder}.items()))


def _notes(results: Results, row: Row) -> dict[str, str]:
    return {e.cell.task: e.note for e in results.study.entries if e.cell.row == row and e.note}


def _score(numbers: Numbers, key: Key) -> str:
    results = numbers.results
    if not results.has(key):
        return NOT_RUN
    if len(results.values(key)) < _seed_count(results, bool(key.row.panel)):
        numbers.table.note(_SEEDLESS)
    return numbers.score(key)


def _seed_count(results: Results, of_ablations: bool) -> int:
    """Returns with how many seeds the ablations, or else the rows of Table 1, were run."""
    entries = (e for e in results.study.entries if bool(e.cell.row.panel) == of_ablations)
    return len({entry.seed for entry in entries})


def _seeds(results: Results, of_ablations: bool = False) -> str:
    count = _seed_count(results, of_ablations)
    return f"mean ± SD over {count} seeds" if count > 1 else "one seed"


def _described(results: Results, row: Row, folder: Path) -> list[str]:
    """Its architecture, and what it had seen before it met the labels."""
    card = read_card(folder)
    shape = card.image_architecture or card.architecture
    origin = {"untrained": "none", "colour": "none"}.get(card.kind, "public")
    if card.seen:
        corpora = {
            each.name: each.corpus for each in results.config.msn.rows if row.family == "msn"
        }
        corpus = corpora.get(row.encoder, results.shown(card.dataset or ""))
        origin = (
            f"{card.start or 'scratch'}, {'train + unlabelled' if corpus == 'both' else corpus}"
        )
    return [size_name(shape.encoder) if shape else "", origin]


def table1(results: Results) -> Table:
    temporal = results.config.msn.temporal
    kind = "causal" if temporal.causal else "offline"
    columns = {
        "Phases\nlinear": ("phases", "linear", "f_f1"),
        "Phases\nfine-tuned": ("phases", "finetune", "f_f1"),
        f"MS-TCN\n({kind})": ("phases", "temporal", "f_f1"),
        "MS-TCN\nV-F1": ("phases", "temporal", "v_f1"),
        "Polyp\ntype": ("polyps", "", "f_f1"),
    }
    columns = {text: column for text, column in columns.items() if column[0] in results.indices}
    table = Table(
        "msn-table1",
        f"Macro F1 (F-F1, %) on the test videos of {results.data_name()}; {_seeds(results)}.",
        ["Method", "Arch.", "Pre-training", *columns],
    )
    numbers = Numbers(results, table, per_cent=True)

    def keys(row: Row) -> list[Key]:
        return [key_of(row, task, p or on_boxes(row), m) for task, p, m in columns.values()]

    for family, title in _FAMILIES.items():
        lines = [[title]]
        for row in (row for row in rows_of(results) if row.family == family):
            notes, folders = _notes(results, row), list(folders_of(results, row).values())
            if not folders:
                lines.append([results.shown(row.encoder), next(iter(notes.values()))])
                continue
            scores = [_score(numbers, key) for key in keys(row)]
            lines.append(
                [results.shown(row.encoder), *_described(results, row, folders[0]), *scores]
            )
            for task, note in notes.items():
                table.note(f"{results.shown(row.encoder)}, {TASK_NAMES[task].lower()}: {note}.")
        table.sections.append(lines if lines[1:] else [])
    on_test = results.metrics.query("split == 'test' and fraction == 1")
    references = on_test.groupby(["task", "metric"])["value"].first()
    table.sections.append([])
    for label, suffix in (("Commonest class", "majority"), ("Elapsed time alone", "time_only")):
        values = [references.get((task, f"{m}_{suffix}")) for task, _, m in columns.values()]
        if any(value is not None for value in values):
            shown = (NOT_RUN if value is None else number(100 * value, 1) for value in values)
            table.sections[-1].append([label, "", "", *shown])
    table.sections.append([])
    compared = ((a.row, b.row) for a, b in results.study.comparisons if not a.row.panel)
    for ours, other in dict.fromkeys(compared):
        pairs = [(key, results.against(key, other)) for key in keys(ours)]
        label = f"Δ ({results.name(View(ours))} − {results.name(View(other))})"
        table.sections[-1] += numbers.difference_rows([label, "", ""], pairs)
    if "phases" in results.indices:
        table.note(
            f"MS-TCN ({kind}: it sees {'only the past' if temporal.causal else 'the future too'}) "
            f"takes fine-tuned features for supervised rows and {temporal.features} ones for MSN. "
            "V-F1 is the mean over videos of the macro F1 of the classes in a video's labels or "
            "predictions."
        )
    if "polyps" in results.indices:
        table.note("Polyp type is by fine-tuning for supervised rows, and else by a linear probe.")
    numbers.explain_choices()
    table.notes += results.caveats
    return table


def _final_use(row: Row, folder: Path) -> tuple[float, str | None]:
    """Of prototypes, over the last tenth of the steps; with the warning if that is a collapse."""
    if row.family != "msn" or (history := read_history(folder, "prototypes_used")) is None:
        return math.nan, None
    used, settings = history.tail(max(1, len(history) // 10)).mean(), read_card(folder).training
    return used, collapse_warning(used, settings["prototypes"], settings["batch_size"])


def collapses(results: Results) -> list[str]:
    runs = {
        (e.cell.row, e.cell.task, e.seed): e.encoder for e in results.study.entries if e.encoder
    }
    return [
        f"{row.encoder} ({row.panel.replace('_', ' ') or task}, seed {seed}). {warning}"
        for (row, task, seed), folder in runs.items()
        if (warning := _final_use(row, folder)[1])
    ]


def table2(results: Results) -> Table:
    task, msn = next(iter(results.indices)), results.config.msn
    table = Table(
        "msn-table2",
        f"Ablations: {TASK_NAMES[task].lower()} by linear probe (F-F1, %) on the validation "
        f"videos of {results.data_name(task)}; {_seeds(results, of_ablations=True)}.",
        ["Setting", "F-F1", "95% interval", "Δ", "Prototypes used"],
    )
    numbers = Numbers(results, table, per_cent=True)
    references = {cell.row: other for cell, other in results.study.comparisons}
    for letter, (panel, variants) in zip(ascii_lowercase * 2, msn.panels.items(), strict=False):
        lines = [[f"{letter}) {panel.replace('_', ' ').capitalize()}"]]
        for variant, row in zip(variants, rows_of(results, panel), strict=True):
            is_default = variant.settings == msn.pretrain and not variant.frozen
            name = f"{variant.name} (default)" if is_default else variant.name
            if notes := _notes(results, row):
                lines.append([name, notes[task]])
                continue
            key = key_of(row, task, "linear")
            other = references.get(row)
            change = " ".join(numbers.difference(key, key.in_cell(other))) if other else ""
            used, warning = _final_use(row, folders_of(results, row)[task])
            shown = NOT_RUN if math.isnan(used) else number(used, 1)
            score, interval = _score(numbers, key), numbers.interval(key, 0) or NOT_RUN
            lines.append(
                [name, score, interval, change.strip(), f"{shown} (collapse)" if warning else shown]
            )
        table.sections.append(lines)
    if not table.sections:
        table.note("No ablation was asked for (msn.ablations).")
        return table
    majority = results.metrics.query("split == 'val' and metric == 'f_f1_majority'")["value"].max()
    table.note(f"Always answering the commonest class scores {number(100 * majority, 1)}.")
    table.note("Δ is the paired difference from the panel's default, or else from its first line.")
    table.note(
        "The same videos choose each probe's strength, so these scores are a little optimistic."
    )
    table.note(
        "Prototypes used: how many are nearest to the images of a batch (of "
        f"{msn.pretrain.batch_size} by default), at the end of training."
    )
    return table


def scores_table(results: Results) -> Table:
    headings = {
        "f_f1": "F-F1",
        "v_f1": "V-F1",
        "v_f1_present": "V-F1, true\nclasses only",
        "accuracy": "Accuracy",
        "jaccard": "Jaccard",
    }
    table = Table(
        "msn-scores",
        f"Test scores (%) on {results.data_name()}, with 95% intervals.",
        ["Method", *headings.values()],
    )
    numbers = Numbers(results, table, per_cent=True)
    for task in results.indices:
        keys = [key_of(r, task, p) for r in rows_of(results) for p in results.study.probes]
        if not (keys := list(filter(results.has, keys))):
            continue
        share = number(100 * results.mean(keys[0]._replace(metric="accuracy_majority")), 1)
        lines = [[f"{TASK_NAMES[task]}: the commonest class holds {share}% of the frames"]]
        for key in keys:
            scores = (numbers.with_interval(key._replace(metric=name), 0) for name in headings)
            lines.append(
                [f"{results.name(View(key.row))}, {results.study.probes[key.protocol]}", *scores]
            )
        table.sections.append(lines)
    return table


def segments_table(results: Results) -> Table:
    caption = f"The phases' runs (%) on {results.data_name()}."
    table = Table("msn-segments", caption, ["Method", *map(capital, SEGMENT_SCORES)])
    keys = (key_of(row, "phases", p) for row in rows_of(results) for p in results.study.probes)
    named = {
        f"{results.name(View(key.row))}, {results.study.probes[key.protocol]}": key
        for key in filter(results.has, keys)
    }
    if not (named and results.config.msn.phases):
        table.note("Not run: it needs msn.phases.")
        return table
    numbers = Numbers(results, table, per_cent=True)
    table.sections.append(lines_over_time(numbers, named, SEGMENT_SCORES))
    table.note(f"{ABOUT_SEGMENTS}, here {results.config.msn.phases.every}.")
    return table


def published_table() -> Table:
    """Table 1 of Hirsch et al., "Self-supervised learning for endoscopic video analysis", 2023."""
    rows = (
        "Supervised, ResNet50, ImageNet, 71.5, –, 80.3, 72.1",
        "TeCNO, ResNet50, ImageNet, –, 83.3, –, –",
        "OperA, ResNet50, ImageNet, –, 84.4, –, –",
        "DINO, ViT-S, ImageNet, 64.9, 77.4, 72.4, 61.0",
        "DINO, ResNet50, public, 71.1, –, 81.6, 72.4",
        "MSN, ViT-S, public, 65.0, 83.4, 80.9, 70.6",
        "MSN, ViT-B, public, 71.2, 82.6, 82.9, 74.6",
        "MSN, ViT-L, public, 65.6, 84.0, 82.0, 73.6",
        "MSN, ViT-S, private, 70.7, 87.0, 84.3, 78.5",
        "MSN, ViT-B, private, 73.5, 87.3, 85.8, 78.2",
        "MSN, ViT-L, private, 76.3, 89.6, 86.9, 80.4",
    )
    scores = ["Phases\nfine-tuned", "MS-TCN\nF-F1", "MS-TCN\nV-F1", "Polyp\ntype"]
    return Table(
        "msn-published",
        "Published values (%) on Cholec80 and PolypsSet, from Table 1 of Hirsch et al. (2023). "
        "None was measured here.",
        ["Method", "Arch.", "Pre-training", *scores],
        [[row.split(", ") for row in rows]],
        ["The private videos are not available. The paper gives no intervals."],
    )
