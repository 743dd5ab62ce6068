"""EndoSSL's figures."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from endostride.data.clips import single_frames
from endostride.formats.results import read_history
from endostride.presets.endossl.tables import TASK_NAMES, folders_of, key_of, rows_of
from endostride.report.results import Results
from endostride.report.style import (
    MARKERS,
    empty_figure,
    flowing,
    full_width,
    legend_below,
    line_style,
    panels,
    say_why_empty,
    shades,
    wrapped,
)
from endostride.study.record import Row

_RIBBON_VIDEOS = 6


def low_shot(results: Results) -> Figure:
    views = [
        ("phases", "Phases, frame by frame", False),
        ("phases", "Phases, MS-TCN", True),
        ("polyps", "Polyp type", False),
    ]
    views = [view for view in views if view[0] in results.indices]
    (figure, grid), legend = flowing(len(views), 1.3, 1.6, sharey=True), dict[str, Any]()
    for axes, (task, title, temporal) in zip(grid, views, strict=True):
        for method in rows_of(results):
            supervised = method.family == "supervised"
            protocol = "temporal" if temporal else "finetune" if supervised else "linear"
            key = key_of(method, task, protocol)
            shares = sorted({*results.config.msn.low_shot.fractions, 1})
            rows = pd.concat(results.rows(key._replace(fraction=share)) for share in shares)
            if rows["fraction"].nunique() < 2:
                continue
            scores = (100 * rows["value"]).groupby(100 * rows["fraction"]).agg(["mean", "std"])
            label = results.shown(method.encoder)
            label = f"Supervised ({label})" if supervised else label
            style = line_style(int(supervised))
            style |= {"marker": MARKERS[supervised], "ms": 3, "elinewidth": 0.7}
            legend[label] = axes.errorbar(scores.index, scores["mean"], scores["std"], **style)
            axes.set(xticks=[0, 50, 100], xlim=(0, 105))
            trivial = 100 * results.trivial(key)
        axes.set_title(title)
        if not axes.lines:
            say_why_empty(axes, "Not run (msn.low_shot)")
            continue
        legend["Commonest class"] = axes.axhline(trivial, color="0.45", ls=":", lw=0.9)
        axes.set_ylim(0, 102)
        axes.set_xlabel("Training videos (%)")
    grid[0].set_ylabel("F-F1 (%)")
    note = "Bars: SD over draws of the videos; at 100%, over seeds, if there are several."
    legend_below(figure, legend, note)
    return figure


def _shown(results: Results, task: str) -> tuple[Row, dict[str, pd.DataFrame]] | None:
    """The first MSN row that ran, else any; and its predictions by protocol."""
    for method in sorted(rows_of(results), key=lambda method: method.family != "msn"):
        found = {
            p: seeds[0]
            for p in results.study.probes
            if (seeds := results.predictions(key_of(method, task, p)))
        }
        if found:
            return method, found
    return None


def ribbons(results: Results) -> Figure:
    if not (shown := _shown(results, "phases")):
        return empty_figure("There is no phase task (msn.phases).")
    (method, found), classes = shown, results.indices["phases"].classes
    truth = next(iter(found.values()))
    videos = list(dict.fromkeys(truth["video"]))[:_RIBBON_VIDEOS]
    figure, grid = panels(len(videos), 1, 0.3 + 0.88 * len(videos))
    colours = shades(len(classes))
    for axes, video in zip(grid[:, 0], videos, strict=True):
        stored = next(each for each in results.indices["phases"].videos if each.name == video)
        assert results.config.msn.phases
        starts = single_frames(stored, results.config.msn.phases.every)
        # Frames without a label are not scored, and stay white.
        own = [
            each[each["video"] == video].set_index("start").reindex(starts)
            for each in found.values()
        ]
        lines = [own[0]["target"], *(frames["predicted"] for frames in own)]
        codes = np.array([pd.Index(classes).get_indexer(line) for line in lines])
        pixels = np.where(codes[..., None] < 0, 1.0, colours[codes])
        minutes = starts / stored.fps / 60
        axes.imshow(
            pixels,
            aspect="auto",
            interpolation="none",
            extent=(
                minutes.min(),
                max(minutes.max(), minutes.min() + 1e-3),
                len(lines) - 0.5,
                -0.5,
            ),
        )
        axes.hlines(
            np.arange(0.5, len(lines) - 1),
            0,
            1,
            transform=axes.get_yaxis_transform(),
            color="white",
            lw=1.5,
        )
        axes.set_yticks(range(len(lines)), ["truth", *(results.study.probes[p] for p in found)])
        title = f"{results.video_name(video)}: {results.shown(method.encoder)}"
        axes.set_title(wrapped(title, full_width() - 0.9, 1), loc="left", pad=2)
        axes.tick_params(length=2)
    grid[-1, 0].set_xlabel("Minutes")
    legend_below(figure, {name: Patch(color=c) for name, c in zip(classes, colours, strict=True)})
    return figure


def confusion(results: Results) -> Figure:
    views = []
    for task in results.indices:
        if shown := _shown(results, task):
            protocol = list(shown[1])[-1]
            views.append(
                (
                    task,
                    f"{TASK_NAMES[task]}: {results.shown(shown[0].encoder)}, "
                    + results.study.probes[protocol],
                    shown[1][protocol],
                )
            )
    if not views:
        return empty_figure("No row of Table 1 was run.")
    sizes = [len(results.indices[task].classes) for task, _, _ in views]
    heights = [0.22 * size for size in sizes]
    figure, grid = panels(len(views), 1, sum(heights) + 0.65 * len(views), height_ratios=heights)
    for axes, (task, title, frames) in zip(grid[:, 0], views, strict=True):
        classes = list(results.indices[task].classes)
        counts = pd.crosstab(frames["target"], frames["predicted"]).reindex(
            index=classes, columns=classes, fill_value=0
        )
        shares = 100 * counts.div(counts.sum(axis=1), axis=0).to_numpy()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
        for (row, column), share in np.ndenumerate(shares):
            text = "–" if np.isnan(share) else f"{share:.0f}"
            axes.text(
                column,
                row,
                text,
                ha="center",
                va="center",
                color="white" if share > 60 else "black",
                fontsize=7,
            )
        axes.set_xticks(range(len(classes)), [str(n + 1) for n in range(len(classes))])
        true = enumerate(counts.sum(axis=1).items(), 1)
        names = [
            wrapped(f"{n}. {name} ({total:,})", 0.45 * full_width(), 2) for n, (name, total) in true
        ]
        axes.set_yticks(range(len(classes)), names)
        axes.set(title=wrapped(title, 0.5 * full_width()), xlabel="Predicted (% of the row)")
        axes.spines[:].set_visible(False)
    grid[0, 0].set_ylabel("True (frames)")
    return figure


def prototypes(results: Results) -> Figure:
    """The rows of Table 1, and the ablation that is about collapse."""
    figure, grid = panels(1, 1, 2.1)
    axes = grid[0, 0]
    for method in (*rows_of(results), *rows_of(results, "collapse")):
        for task, folder in folders_of(results, method).items() if method.family == "msn" else ():
            if (used := read_history(folder, "prototypes_used")) is None:
                continue
            smooth = used.rolling(max(1, len(used) // 25), min_periods=1, center=True).mean()
            about = "ablation" if method.panel else TASK_NAMES[task].lower()
            label = f"{results.shown(method.encoder)} ({about})"
            axes.plot(
                smooth.iloc[:: max(1, len(used) // 500)], label=label, **line_style(len(axes.lines))
            )
    if not axes.lines:
        return empty_figure("No MSN encoder was trained.")
    axes.set(xlabel="Step", ylabel="Prototypes used in a batch", ylim=(0, None))
    legend_below(figure, {line.get_label(): line for line in axes.lines})
    return figure
