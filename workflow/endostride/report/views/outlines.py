"""Shows where each encoder finds the labels: as a table of all scores, and drawn over the truth.

It is about the tasks whose labels are marked in the frame, by outlines or by boxes. A line is an
encoder at one stride, and a column is a task with a probe and a metric. A map holds a probe's logit
for each cell of the encoder's grid of tokens.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from endostride.formats.frames import FrameStore
from endostride.formats.regions import StoredRegions
from endostride.formats.scores import GRID_COLUMNS, GRID_ROWS
from endostride.metrics import Metric, metrics_of
from endostride.metrics.masks import Truth, enlarged
from endostride.report.captions import first_seed
from endostride.report.naming import place_of
from endostride.report.numbers import NOT_RUN, Numbers
from endostride.report.results import Results
from endostride.report.style import (
    COLOURS,
    empty_figure,
    full_width,
    legend_below,
    panels,
    without_ticks,
    wrapped,
)
from endostride.report.table import Table, number
from endostride.report.views.frames import NO_PIXELS
from endostride.report.wording import capital
from endostride.study.address import Address
from endostride.tasks.predictions import from_table, maps_in

_NEEDS = "It needs a task of the kind segmentation or localisation, and an encoder with a grid."
_CEILING = "dice_ceiling"
_CASES = {"Good": (0.95, 0.85), "Middling": (0.55, 0.45), "Bad": (0.15, 0.05)}
"""Where the shown images stand among all test images, from the worst at 0 to the best at 1."""
_NARROWEST = 0.62
_ROOM_FOR_NAMES = 0.45
_MOST_ROWS = 9
_LONGEST_SIDE_DRAWN = 320
_COLOURS_OF_LABELS = (COLOURS[5], COLOURS[2], COLOURS[0], COLOURS[4], COLOURS[3])
"""Blue and green come first, since the pictures are red."""


def _columns(results: Results) -> list[Address]:
    """Returns the columns of the tasks whose labels are marked in the frame."""
    tasks = results.study.tasks
    return [column for column in results.columns if tasks[column.task].target_kind.shape]


def grid_of(results: Results, address: Address) -> tuple[str, str]:
    """Returns the size of a fit's grid, such as "16 × 16", and where in the encoder it is from.

    Both are empty if the probe was not fitted.
    """
    facts = results.fit_record[results.fit_record["cell"] == address.cell._replace(external="")]
    rows = facts[facts["metric"] == GRID_ROWS]
    columns = facts[facts["metric"] == GRID_COLUMNS]
    if rows.empty:
        return "", ""
    return f"{rows['value'].iloc[0]:.0f} × {columns['value'].iloc[0]:.0f}", rows["note"].iloc[0]


def table(results: Results) -> Table:
    """Returns every score of each such task, with each encoder's grid and what that allows."""
    columns = _columns(results)
    metrics: dict[str, Metric] = {}
    for column in columns:
        metrics |= metrics_of(results.study.tasks[column.task].kind)
    scores = [name for name, metric in metrics.items() if not metric.is_reference]
    header = ["Encoder", "Grid", *(capital(metrics[name].title) for name in scores)]
    found = Table("outlines", "", [*header, "Ceiling"] if _CEILING in metrics else header)
    places = [results, *(scoped for scoped in results.elsewhere if scoped.external)]
    internal = Numbers(results, found)
    for column in columns:
        for scoped in places:
            addresses = [scoped.address(line, column) for line in results.lines]
            if not any(map(scoped.is_run, addresses)):
                continue
            numbers = Numbers(scoped, found) if scoped.external else internal
            title = f"{results.shown(column.task)}: {place_of(scoped, column.task)}"
            found.sections.append([[title], *_rows(numbers, addresses, scores)])
    internal.finish("Where each encoder finds the labels, tested")
    for name in scores:
        found.note(metrics[name].explanation)
    if _CEILING in metrics:
        found.note("The ceiling is the Dice of the true outline after shrinking it to the grid.")
    found.note(
        "The trivial answer is the mean training label, and for pointing the frame's centre."
        if columns
        else f"Not run. {_NEEDS}"
    )
    return found


def _rows(
    numbers: Numbers, addresses: Sequence[Address], scores: Sequence[str]
) -> Iterator[list[str]]:
    """Yields each encoder's scores with their intervals, and then those of the trivial answer."""
    results = numbers.results
    width = len(numbers.table.header)
    trivial = np.full(len(scores), np.nan)
    for address in addresses:
        own = [address.by(name) for name in scores]
        cells = [numbers.score(score) if results.has(score) else NOT_RUN for score in own]
        ceiling = address.by(_CEILING)
        cells.append(number(results.mean(ceiling)) if results.has(ceiling) else NOT_RUN)
        grid, origin = grid_of(results, address)
        if origin.startswith("stage"):
            numbers.table.note(f"The grid of {results.name(address.row)} is that of {origin}.")
        yield [results.name(address.line), grid or NOT_RUN, *cells][:width]
        intervals = [numbers.interval(score) if results.has(score) else "" for score in own]
        if any(intervals):
            yield ["95% interval", "", *intervals, ""][:width]
        trivial = np.where(np.isnan(trivial), list(map(results.trivial, own)), trivial)
    cells = [NOT_RUN if np.isnan(value) else number(value) for value in trivial]
    yield ["Trivial answer", NOT_RUN, *cells, NOT_RUN][:width]


class _Row(NamedTuple):
    """One encoder's predictions for the images that are shown."""

    address: Address
    cases: pd.DataFrame


def _image_dice(results: Results, task: str, table: pd.DataFrame) -> pd.Series:
    """Returns each image's mean Dice over its findings, or NaN if it has none."""
    counts = from_table(table, results.study.tasks[task].kind).details
    true_area = np.where(counts["true_area"] > 0, counts["true_area"], np.nan)
    dice = 2 * counts["overlap"] / (counts["predicted_area"] + true_area)
    return pd.DataFrame(dice, table.index).mean(axis=1)


def _rows_to_draw(results: Results, column: Address, quantiles: Sequence[float]) -> list[_Row]:
    """Returns each encoder's predictions for the same images, which favour none of them."""
    tables = {}
    for line in results.lines:
        address = results.address(line, column)
        for table in results.predictions(address)[:1]:
            if "map" in table and len(table):
                table = table.set_index(["video", "centre"], drop=False)
                tables[address] = table.assign(dice=_image_dice(results, column.task, table))
    if not tables:
        return []
    by_encoder = pd.concat([table["dice"] for table in tables.values()], axis=1).dropna()
    ranked = by_encoder.mean(axis=1).sort_values(kind="stable").index
    if ranked.empty:
        return []
    chosen = [ranked[round(quantile * (len(ranked) - 1))] for quantile in quantiles]
    return [_Row(address, table.loc[chosen]) for address, table in tables.items()]


def figure(results: Results) -> Figure:
    """Draws a row for each encoder, with its outlines in good, middling and bad test images."""
    if not results.config.report.pixels:
        return empty_figure(NO_PIXELS)
    room = full_width() - _ROOM_FOR_NAMES
    of_each = 2 if room > 2 * len(_CASES) * _NARROWEST else 1
    titles = [title for title in _CASES for _ in range(of_each)]
    quantiles = [quantile for own in _CASES.values() for quantile in own[:of_each]]
    columns = _columns(results)
    rows = [row for column in columns for row in _rows_to_draw(results, column, quantiles)]
    if not rows:
        return empty_figure(_NEEDS)

    shown = rows[:_MOST_ROWS]
    side = room / len(titles)
    drawn, grid = panels(len(shown), len(titles), (side + 0.12) * len(shown) + 0.15)
    labels: dict[str, str] = {}
    for row, row_of_axes in zip(shown, grid, strict=True):
        name = results.name(row.address.line)
        if len(columns) > 1:
            name = f"{results.shown(row.address.task)}: {name}"
        row_of_axes[0].set_ylabel(wrapped(name, side, 3), fontsize=7)
        for label in results.study.tasks[row.address.task].labels.flags:
            labels.setdefault(label, _COLOURS_OF_LABELS[len(labels) % len(_COLOURS_OF_LABELS)])
        _draw_row(results, row, row_of_axes, labels)
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title)
    entries = {"Truth": Line2D([], [], color="0.6", lw=2.5)}
    for label, colour in labels.items():
        entries[f"Found: {label}" if len(labels) > 1 else "Found"] = Line2D([], [], color=colour)
    entries["Highest point"] = Line2D([], [], color="0.2", marker="+", ls="")
    left_out = len(rows) - len(shown)
    legend_below(drawn, entries, f"{left_out} more rows are left out." if left_out else "")
    return drawn


def _draw_row(
    results: Results, row: _Row, row_of_axes: Sequence[Axes], colours: dict[str, str]
) -> None:
    """Draws each of the row's images, with the truth in white and the probe's outline over it."""
    task = results.entries[row.address.cell].task
    index = results.index_of(task)
    videos = {video.name: video for video in index.videos}
    cases = zip(row.cases.itertuples(), maps_in(row.cases), strict=True)
    for axes, (case, logits) in zip(row_of_axes, cases, strict=True):
        video = videos[case.video]
        regions = StoredRegions(video.labels).at(case.centre)
        assert regions
        truth = Truth(regions)
        scale = _LONGEST_SIDE_DRAWN / max(truth.width, truth.height)
        size = max(2, round(scale * truth.width)), max(2, round(scale * truth.height))
        (frame,) = FrameStore(video.store).decode([case.centre])
        axes.imshow(cv2.resize(frame, size))
        visible = cv2.resize(truth.visible.astype(np.float32), size) > 0.5
        layers = zip(task.labels.flags, truth.pixels, enlarged(logits, *size), strict=True)
        for label, pixels, layer in layers:
            _draw_border(axes, cv2.resize(pixels.astype(np.float32), size) - 0.5, "white", 1.6)
            _draw_border(axes, np.where(visible, layer, -1), colours[label], 0.9)
            if pixels.any():
                peak = np.where(visible, layer, -np.inf).argmax()
                y, x = np.unravel_index(peak, layer.shape)
                axes.plot(x, y, "+", color=colours[label], ms=5)
        without_ticks(axes)
        axes.set(xlim=(-0.5, size[0] - 0.5), ylim=(size[1] - 0.5, -0.5))
        axes.set_xlabel(f"Dice {number(case.dice, 2)}", fontsize=7, labelpad=1)


def _draw_border(axes: Axes, values: np.ndarray, colour: str, width: float) -> None:
    """Draws a closed line around where `values` [H, W] are above zero."""
    if values.max() > 0:
        height, length = values.shape
        padded = np.pad(values, 1, constant_values=-1)
        places = np.arange(-1, length + 1), np.arange(-1, height + 1)
        axes.contour(*places, padded, [0], colors=colour, linewidths=width)


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    subject = (
        "What each encoder's probe outlines, over the truth in white. The test images are good, "
        "middling and bad ones by their mean Dice over all encoders"
    )
    return subject + first_seed(results)
