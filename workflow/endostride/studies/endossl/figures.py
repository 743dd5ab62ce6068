"""EndoSSL's figures."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from endostride.data.clips import single_frames
from endostride.formats.results import read_history
from endostride.plan.study import Row
from endostride.report.results import Results
from endostride.report.style import MARKERS, empty_figure, line_style, panels, say_why_empty, shades
from endostride.studies.endossl.tables import TASK_NAMES, folders_of, key_of, rows_of

_RIBBON_VIDEOS = 6


def low_shot(results: Results) -> Figure:
    views = [
        ("phases", "Phases, frame by frame", False),
        ("phases", "Phases, MS-TCN", True),
        ("polyps", "Polyp type", False),
    ]
    views = [view for view in views if view[0] in results.indices]
    figure, grid = panels(1, len(views), 2.7, 0.45 + 2.1 * len(views), sharey=True)
    for axes, (task, title, temporal) in zip(grid[0], views, strict=True):
        for method in rows_of(results):
            supervised = method.family == "supervised"
            protocol = "temporal" if temporal else "finetune" if supervised else "linear"
            key = key_of(method, task, protocol)
            shares = sorted({*results.config.msn.low_shot.fractions, 1})
            rows = pd.concat(results.rows(key._replace(fraction=share)) for share in shares)
            if rows["fraction"].nunique() < 2:
                continue
            scores = (100 * rows["value"]).groupby(100 * rows["fraction"]).agg(["mean", "std"])
            label = (
                f"Supervised ({method.encoder})"
                if supervised
                else f"{method.encoder}, {results.study.probes[protocol]}"
            )
            style = line_style(int(supervised))
            style |= {"marker": MARKERS[supervised], "ms": 3, "elinewidth": 0.7, "label": label}
            axes.errorbar(scores.index, scores["mean"], scores["std"], **style)
            axes.set_xticks(scores.index, [f"{share:.0f}" for share in scores.index])
            trivial = 100 * results.trivial(key)
        axes.set_title(title)
        if not axes.lines:
            say_why_empty(axes, "Not run (msn.low_shot)")
            continue
        axes.axhline(trivial, color="0.45", ls=":", lw=0.9, label="Commonest class")
        axes.set_ylim(0, 102)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.24), labelspacing=0.2)
        axes.set_xlabel("Training videos (%)")
    grid[0, 0].set_ylabel("F-F1 (%)")
    figure.supxlabel(
        "Bars: SD over draws of the videos; at 100%, over seeds, if there are several.", fontsize=7
    )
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
    figure, grid = panels(len(videos), 1, 0.9 + 0.85 * len(videos))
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
        axes.set_yticks(
            range(len(lines)), ["truth", *(results.study.probes[p] for p in found)], fontsize=6
        )
        axes.set_title(f"{video}: {method.encoder}", loc="left", fontsize=7, pad=2)
        axes.tick_params(labelsize=6, length=2)
    grid[-1, 0].set_xlabel("Minutes")
    figure.legend(
        [Patch(color=colour) for colour in colours], classes, loc="outside lower center", ncols=4
    )
    return figure


def confusion(results: Results) -> Figure:
    views = []
    for task in results.indices:
        if shown := _shown(results, task):
            protocol = list(shown[1])[-1]
            views.append(
                (
                    task,
                    f"{TASK_NAMES[task]}: {shown[0].encoder}, {results.study.probes[protocol]}",
                    shown[1][protocol],
                )
            )
    if not views:
        return empty_figure("No row of Table 1 was run.")
    sizes = [len(results.indices[task].classes) for task, _, _ in views]
    figure, grid = panels(1, len(views), 3.4, 3.37 * len(views), width_ratios=sizes)
    for axes, (task, title, frames) in zip(grid[0], views, strict=True):
        classes = list(results.indices[task].classes)
        counts = pd.crosstab(frames["target"], frames["predicted"]).reindex(
            index=classes, columns=classes, fill_value=0
        )
        shares = 100 * counts.div(counts.sum(axis=1), axis=0).to_numpy()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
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
        axes.set_xticks(range(len(classes)), classes, rotation=40, ha="right", fontsize=7)
        axes.set_yticks(
            range(len(classes)),
            [f"{name} ({n:,})" for name, n in counts.sum(axis=1).items()],
            fontsize=7,
        )
        axes.set(title=title, xlabel="Predicted (% of the row)")
        axes.spines[:].set_visible(False)
    grid[0, 0].set_ylabel("True (frames)")
    return figure


def prototypes(results: Results) -> Figure:
    """The rows of Table 1, and the ablation that is about collapse."""
    figure, grid = panels(1, 1, 2.6, 5)
    axes = grid[0, 0]
    for method in (*rows_of(results), *rows_of(results, "collapse")):
        for task, folder in folders_of(results, method).items() if method.family == "msn" else ():
            if (used := read_history(folder, "prototypes_used")) is None:
                continue
            smooth = used.rolling(max(1, len(used) // 25), min_periods=1, center=True).mean()
            label = f"{method.encoder} ({'ablation' if method.panel else TASK_NAMES[task].lower()})"
            axes.plot(
                smooth.iloc[:: max(1, len(used) // 500)], label=label, **line_style(len(axes.lines))
            )
    if not axes.lines:
        return empty_figure("No MSN encoder was trained.")
    axes.set(xlabel="Step", ylabel="Prototypes used in a batch", ylim=(0, None))
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure
