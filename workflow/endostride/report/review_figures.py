"""The figures that a reviewer would ask for."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from endostride.data.sequence import StoredFrames
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_polyp_labels
from endostride.report.paper_figures import show_frame, why_undefined
from endostride.report.results import METRIC_NAMES, Results, own
from endostride.report.style import (
    MARKERS,
    empty_figure,
    line_style,
    panels,
    say_why_empty,
    without_ticks,
)
from endostride.report.summary import OURS, Key
from endostride.report.table import number

_WORST_SHOWN = 6


def matrix(results: Results) -> Figure:
    if not results.config.evaluate.matrix:
        return empty_figure("The matrix is switched off (evaluate.matrix).")
    metric, encoders = results.config.statistics.primary.metric, results.encoders
    keys = [
        [Key(*each, at, "polyp", "matrix", metric) for at in results.strides] for each in encoders
    ]
    means = np.array([[results.mean(key) for key in row] for row in keys])
    if np.isnan(means).all():
        return empty_figure(why_undefined(results, keys[0][0]))
    figure, grid = panels(1, 1, 1.0 + 0.36 * len(encoders), 2.3 + 0.6 * len(results.strides))
    axes = grid[0, 0]
    # A fixed scale, so that a difference of 0.01 does not look like a large one.
    lowest = min(0.5 if metric == "auroc" else 0.0, np.nanmin(means))
    image = axes.imshow(means, cmap="Blues", vmin=lowest, vmax=1, aspect="auto")
    for (row, column), mean in np.ndenumerate(means):
        colour = "white" if image.norm(mean) > 0.6 else "black"
        axes.text(column, row, number(mean), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(results.strides)), results.strides)
    axes.set_yticks(range(len(encoders)), [results.encoder_name(*each) for each in encoders])
    axes.set_xlabel("Evaluation stride")
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label=f"Polyp {METRIC_NAMES[metric]}")
    return figure


def stride_curves(results: Results) -> Figure:
    """Table 1's protocol, and under it one column of the matrix, where only the encoder varies."""
    fixed = str(results.config.primary_eval_stride)
    rows = [None, *[fixed] * results.config.evaluate.matrix]
    columns = [
        ("Polyp F1", "polyp", "linear", "f1"),
        ("Polyp AUROC", "polyp", "linear", "auroc"),
        ("Polyp AP", "polyp", "linear", "average_precision"),
        ("Mahalanobis AUROC", "polyp", "mahalanobis", "auroc"),
        ("Brightness accuracy", "brightness", "linear", "accuracy"),
    ]
    trivial = {
        "f1": "f1_always_positive",
        "accuracy": "accuracy_majority",
        "average_precision": "prevalence",
    }
    figure, grid = panels(
        len(rows), len(columns), 0.9 + 1.45 * len(rows), sharex=True, sharey="col"
    )
    places, legend = np.arange(len(results.strides)), {}
    for row, at in zip(grid, rows, strict=True):
        for axes, (title, task, protocol, metric) in zip(row, columns, strict=True):
            if at:
                protocol = "matrix" if protocol == "linear" else "matrix_mahalanobis"
            keys = [Key(OURS, s, at or s, task, protocol, metric) for s in results.strides]
            means, _, low, high = np.array([results.interval(key)[:4] for key in keys]).T
            axes.set_title(title * (not at), fontsize=7)
            if np.isnan(means).all():
                say_why_empty(axes, "undefined")
                continue
            style = line_style(0)
            (legend["VideoMAE"],) = axes.plot(places, means, marker="o", ms=3.5, zorder=3, **style)
            if not np.isnan(low).all():
                axes.vlines(places, low, high, color=style["color"], lw=0.6)
                band = axes.fill_between(places, low, high, color=style["color"], alpha=0.15, lw=0)
                legend["95% interval"] = band
            for n, name in enumerate(results.config.baselines, 1):
                values = [results.mean(key._replace(encoder=name, stride="")) for key in keys]
                marker = MARKERS[n % len(MARKERS)]
                (legend[name],) = axes.plot(
                    places, values, marker=marker, ms=2.5, lw=0.9, **line_style(n)
                )
            chance = [
                results.mean(key._replace(metric=trivial[metric])) if metric in trivial else 0.5
                for key in keys
            ]
            (legend["constant answer"],) = axes.plot(
                places, chance, color="0.45", ls=":", marker="_", lw=0.9
            )
            axes.set_xticks(places, results.strides)
            axes.margins(x=0.12)
        row[0].set_ylabel(f"Matrix, at stride {at}" if at else "At its own stride")
    grid[-1, len(columns) // 2].set_xlabel("Pre-training stride")
    if legend:
        figure.legend(
            legend.values(), legend, loc="outside lower center", ncols=min(len(legend), 6)
        )
    return figure


def worst_clips(results: Results) -> Figure:
    """The first seed's most confident mistakes, no two of which share a frame."""
    keys = [own(stride, "polyp", "linear", "f1") for stride in results.strides]
    scored = {key.stride: seeds[0] for key in keys if (seeds := results.test_predictions(key))}
    if not scored:
        return empty_figure(why_undefined(results, keys[0]))
    videos = {video.name: video for video in results.index.videos}
    figure, grid = panels(2 * len(scored), _WORST_SHOWN, 0.3 + 2.6 * len(scored))
    for axes in grid.flat:
        without_ticks(axes)
    rows = [(stride, target) for stride in scored for target in (0, 1)]
    for row, (stride, target) in zip(grid, rows, strict=True):
        clips = scored[stride]
        wrong = clips[(clips["target"] == target) & (clips["predicted"] != target)]
        wrong = wrong.sort_values("score", ascending=bool(target))
        row[0].set_ylabel(f"Stride {stride}\n{'missed' if target else 'false alarms'}")
        if wrong.empty:
            row[0].text(0.5, 0.5, "none", ha="center", va="center")
        for axes in row:
            if wrong.empty:
                break
            clip = wrong.iloc[0]
            video = videos[clip["video"]]
            position = _telling_frame(
                video.labels, clip["start"], clip["centre"], clip["end"], target
            )
            minutes, seconds = divmod(round(FrameStore(video.store).times[position], 1), 60)
            title = (
                f"{video.name[:20]}\n{minutes:.0f}:{seconds:04.1f}, logit "
                f"{number(clip['score'], 1, True)}"
            )
            show_frame(axes, StoredFrames(video.store), position, title)
            apart = (wrong["start"] > clip["end"]) | (wrong["end"] < clip["start"])
            wrong = wrong[(wrong["video"] != video.name) | apart]
    return figure


def _telling_frame(labels: Path, start: int, centre: int, end: int, target: int) -> int:
    """The frame nearest the centre that has the clip's label."""
    matching = start + np.flatnonzero(read_polyp_labels(labels)[start : end + 1] == target)
    return int(matching[np.abs(matching - centre).argmin()])
