"""The tables that a reviewer would ask for: matrix, baselines, controls and data."""

import numpy as np
import pandas as pd

from endostride.config.base import SPLITS
from endostride.data.clips import ClipGrid
from endostride.errors import listed
from endostride.report.cells import Cells, sentence
from endostride.report.paper_tables import label_rule, setting
from endostride.report.results import METRIC_NAMES, Results, own
from endostride.report.summary import OURS, Key, stride_comparison
from endostride.report.table import Table, mean_and_sd, number

# The setting that switches a row on, its label, and its number.
_CONTROLS = [
    ("", "Polyp probe, AUROC", ("polyp", "linear", "auroc")),
    ("shuffled_labels", "… with shuffled labels", ("polyp", "linear_shuffled_labels", "auroc")),
    ("shuffled_frames", "… with shuffled frames", ("polyp", "linear_shuffled_frames", "auroc")),
    (
        "repeated_frames",
        "… with the centre frame repeated",
        ("polyp", "linear_repeated_frames", "auroc"),
    ),
    ("", "Mahalanobis, AUROC, held out", ("polyp", "mahalanobis", "auroc")),
    (
        "shuffled_labels",
        "… with shuffled labels",
        ("polyp", "mahalanobis_shuffled_labels", "auroc"),
    ),
    ("in_sample", "… fitted in sample", ("polyp", "mahalanobis_in_sample", "auroc")),
    (
        "in_sample shuffled_labels",
        "… in sample, shuffled labels",
        ("polyp", "mahalanobis_in_sample_shuffled_labels", "auroc"),
    ),
    (
        "shuffled_frames",
        "Cosine to the clip shuffled",
        ("polyp", "linear_shuffled_frames", "cosine_to_natural_order"),
    ),
    (
        "repeated_frames",
        "Cosine to its centre repeated",
        ("polyp", "linear_repeated_frames", "cosine_to_natural_order"),
    ),
    ("identity", "Video identity, balanced accuracy", ("video", "identity", "balanced_accuracy")),
    ("identity", "… by chance", ("video", "identity", "chance")),
    ("identity", "Site identity, balanced accuracy", ("site", "identity", "balanced_accuracy")),
    ("identity", "… by chance", ("site", "identity", "chance")),
    ("effective_rank", "Effective rank", ("embedding", "spectrum", "effective_rank")),
]


def matrix_table(results: Results) -> Table:
    config = results.config
    table = Table(
        "matrix",
        f"Polyp probe of every encoder at every stride {setting(results)}.",
        ["Encoder", *(f"Evaluated at\nstride {stride}" for stride in results.strides)],
    )
    if not config.evaluate.matrix:
        table.note("The matrix is switched off (evaluate.matrix).")
        return table
    table.note("All cells share their clip centres. Within a column, only the encoder differs.")
    table.note(label_rule(config.evaluate.matrix_label_rule, config.evaluate.label_fraction))
    cells, (reference, other) = Cells(results, table), map(str, config.compared_strides)

    def across(encoder: str, stride: str, metric: str) -> list[Key]:
        return [Key(encoder, stride, at, "polyp", "matrix", metric) for at in results.strides]

    for metric in dict.fromkeys([config.statistics.primary.metric, "auroc", "f1"]):
        rows = [[sentence(METRIC_NAMES[metric])[:-1]]]
        for each in results.encoders:
            rows.append([results.encoder_name(*each), *map(cells.score, across(*each, metric))])
        if reference != other:
            pairs = [stride_comparison(key, config) for key in across(OURS, other, metric)]
            rows += cells.difference_rows(f"Δ (stride {other} − {reference})", pairs)
        table.sections.append(rows)
    table.sections.append(
        [
            [label, *map(cells.fixed, across(OURS, reference, metric))]
            for label, metric in (
                ("Always “polyp” F1", "f1_always_positive"),
                ("Prevalence", "prevalence"),
            )
        ]
    )
    return table


def baselines_table(results: Results) -> Table:
    table = Table(
        "baselines",
        f"Encoders and baselines under the protocol of Table 1 on {results.data_name}: "
        "mean over seeds, with its 95% interval over patients and seeds.",
        [
            "Encoder",
            "Polyp F1",
            "Polyp AUROC",
            "Average\nprecision",
            "Mahalanobis\nAUROC",
            "Brightness\naccuracy",
        ],
    )
    cells = Cells(results, table)
    for at in results.strides:
        prevalence, trivial = (
            cells.fixed(own(at, "polyp", "linear", metric))
            for metric in ("prevalence", "f1_always_positive")
        )
        rows = [[f"Evaluated at stride {at}: prevalence {prevalence}, always “polyp” F1 {trivial}"]]
        for each in [(OURS, at), *((name, "") for name in results.config.baselines)]:
            probe = Key(*each, at, "polyp", "linear", "f1")
            rows.append(
                [
                    "VideoMAE" if each[0] == OURS else each[0],
                    cells.with_interval(probe),
                    cells.with_interval(probe._replace(metric="auroc")),
                    cells.fixed(probe._replace(metric="average_precision")),
                    cells.fixed(probe._replace(protocol="mahalanobis", metric="auroc")),
                    cells.fixed(probe._replace(task="brightness", metric="accuracy")),
                ]
            )
        table.sections.append(rows)
    return table


def controls_table(results: Results) -> Table:
    table = Table(
        "controls",
        f"Diagnostics, not results, {setting(results)}.",
        ["Diagnostic", *(f"Stride {stride}" for stride in results.strides)],
    )
    switches, cells = results.config.controls.model_dump(), Cells(results, table)
    if not any(switches.values()):
        table.note("All controls are switched off.")
        return table
    table.note("With shuffled labels, an AUROC far from 0.5 comes from the protocol.")
    for needed, label, column in _CONTROLS:
        if not needed or label.startswith("Cosine to the"):
            table.sections.append([])
        if all(switches[name] for name in needed.split()):
            keys = [own(stride, *column) for stride in results.strides]
            show = cells.fixed if column[2] == "chance" else cells.score
            digits = 1 if column[2] == "effective_rank" else 3
            table.sections[-1].append([label, *(show(key, digits) for key in keys)])
    return table


def clip_grids(results: Results, stride: int | str) -> list[ClipGrid]:
    frames, hop = results.config.clip.frames, results.config.evaluate.hop
    return [ClipGrid.of(v, frames, stride, hop) for v in results.index.videos]


def too_short(results: Results) -> list[str]:
    sentences = []
    for stride in results.config.strides:
        pairs = zip(results.index.videos, clip_grids(results, stride), strict=True)
        if names := [
            f"{video.name} ({video.split})" for video, grid in pairs if not len(grid.centres)
        ]:
            sentences.append(
                f"Too short for an evaluation clip at stride {stride}: {listed(names, 30)}."
            )
    return sentences


def data_table(results: Results) -> Table:
    videos = results.index.videos
    table = Table("data", f"The data set {results.data_name}.", ["", *SPLITS])
    groups = [[video for video in videos if video.split == split] for split in SPLITS]
    counts = {
        "Patients": lambda group: len({video.patient for video in group}),
        "… with a polyp": lambda group: len({v.patient for v in group if v.polyp_frames}),
        "Videos": len,
        "Frames": lambda group: sum(video.frames for video in group),
        "… labelled": lambda group: sum(video.labelled_frames for video in group),
        "… with a polyp ": lambda group: sum(video.polyp_frames for video in group),
    }
    table.sections.append(
        [[label, *(f"{count(g):,}" for g in groups)] for label, count in counts.items()]
    )
    rows = []
    for stride in results.config.strides:
        pairs = list(zip(videos, clip_grids(results, stride), strict=True))
        spans = [np.ptp(grid.offsets) / video.fps for video, grid in pairs]
        span = " to ".join(dict.fromkeys(number(s, 2) for s in (min(spans), max(spans))))
        clips = [sum(len(g.centres) for v, g in pairs if v.split == split) for split in SPLITS]
        rows.append([f"Clips at stride {stride} ({span} s)", *(f"{n:,}" for n in clips)])
    table.sections.append(rows)
    table.notes = list(filter(None, [results.index.credit, *too_short(results)]))
    return table


def clinical_table(results: Results, breakdown: pd.DataFrame) -> Table:
    metrics = {
        "sensitivity": "Polyps\ndetected",
        "median_seconds_to_detection": "Median time to\ndetection (s)",
        "false_alarms_per_minute": "False alarms\nper minute",
        "polyp_free_time_in_alarm": "Polyp-free\ntime in alarm",
    }
    table = Table("clinical", f"Alarms {setting(results)}.", ["Encoder", *metrics.values()])
    overall = breakdown[(breakdown["by"] == "all") & (breakdown["protocol"] == "linear")]
    if overall.empty:
        table.note("Undefined: no polyp probe could be fitted.")
    for at, rows in overall.groupby("eval_stride", sort=False):
        polyps = rows.loc[rows["metric"] == "polyps", "value"].max()
        table.sections.append([[f"Evaluated at stride {at}; polyps: {number(polyps, 0)}"]])
        for encoder, seeds in rows.groupby("encoder", sort=False):
            values = [
                seeds.loc[seeds["metric"] == metric, "value"].to_numpy() for metric in metrics
            ]
            name = "VideoMAE" if encoder == OURS else encoder
            table.sections[-1].append([name, *(mean_and_sd(v, 2) for v in values)])
        table.note(
            "The threshold gives the best clip F1 on val. An alarm is timed at its clip's last "
            "frame, and consecutive alarms are one; so an alarm that never stops finds every "
            "polyp with few false alarms, and shows only in the last column."
        )
        for note in filter(None, rows.loc[rows["metric"].isin(list(metrics)), "note"]):
            table.note(f"Undefined: {note}.")
    return table
