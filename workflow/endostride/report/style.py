"""Sets how figures look: sized for a page, with TrueType fonts, and readable without colour.

All lengths are in inches. A panel is one Matplotlib `Axes`. Importing this module changes
Matplotlib's defaults.
"""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from endostride.config.report import POINTS_IN_AN_INCH, ReportSettings
from endostride.formats.atomic import replacing

# Okabe and Ito's palette, which the colour-blind can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>PX*"
LINE = 0.12
"""The height of a line of text in a figure."""
_INCHES_PER_CHARACTER = 0.058
_FEWEST_CHARACTERS_IN_A_LINE = 6
_LEGEND_HANDLE_WIDTH = 0.55
"""What a legend's entry takes besides its text."""
_DPI = 240
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))

mpl.rcParams.update(
    {
        "pdf.fonttype": 42,
        "font.size": 7,
        "axes.titlesize": 7.5,
        "axes.labelsize": 7.5,
        "figure.labelsize": 7.5,
        "xtick.labelsize": 7,
        "ytick.labelsize": 7,
        "legend.title_fontsize": 7,
        "legend.fontsize": 7,
        "legend.frameon": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "lines.linewidth": 1.2,
        "text.parse_math": False,  # A video's name may hold a dollar sign.
    }
)


def line_style(number: int) -> dict[str, Any]:
    """Returns the colour and the dashes of the line with this number, as keywords for `plot`."""
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def shades(count: int) -> np.ndarray:
    """Returns RGB colours [count, 3] that get steadily lighter, so that they differ in grey too."""
    return mpl.colormaps["viridis"](np.linspace(0, 1, count))[:, :3]


def sized(settings: ReportSettings) -> AbstractContextManager[None]:
    """Returns a context in which figures are as wide as they will be printed.

    Their type then keeps its size on the page.
    """
    return mpl.rc_context({"figure.figsize": (settings.points / POINTS_IN_AN_INCH, 1)})


def full_width() -> float:
    """Returns the width that figures have at present; see `sized`."""
    return mpl.rcParams["figure.figsize"][0]


def abreast(count: int, least: float, beside: float = 0.4) -> int:
    """Returns how many of `count` panels go in a row, so that the rows are about equally full.

    Each panel is at least `least` wide, and `beside` is kept free of the figure's width.
    """
    most_in_a_row = max(1, int((full_width() - beside) / least))
    rows = math.ceil(count / most_in_a_row)
    return math.ceil(count / rows)


def wrapped(text: str, width: float, most_lines: int = 4) -> str:
    """Breaks each line of `text` to `width`, and cuts it short with "…" after `most_lines`.

    A phrase such as "stride 30" stays on one line.
    """
    length = max(_FEWEST_CHARACTERS_IN_A_LINE, int(width / _INCHES_PER_CHARACTER))
    joined = re.sub(r"(?<=stride) (?=\d)", "\N{NO-BREAK SPACE}", text)
    filled = [
        textwrap.fill(line, length, max_lines=most_lines, placeholder="…")
        for line in joined.split("\n")
    ]
    return "\n".join(filled).replace("\N{NO-BREAK SPACE}", " ")


def height_of(texts: Iterable[str]) -> float:
    """Returns the height of the text that has the most lines, or 0 if there is no text."""
    return LINE * max((text.count("\n") + 1 for text in texts), default=0)


def panels(rows: int, columns: int, height: float, **shared: Any) -> tuple[Figure, np.ndarray]:
    """Returns a figure of full width and that `height`, and its panels [rows, columns].

    `shared` goes to `Figure.subplots`, such as `sharey=True`.
    """
    figure = Figure((full_width(), height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def flowing(count: int, least: float, height: float, **shared: Any) -> tuple[Figure, list[Axes]]:
    """Returns a figure and its `count` panels, in as many rows as they need.

    Each panel is at least `least` wide, and each row is `height` high.
    """
    columns = abreast(count, least)
    rows = math.ceil(count / columns)
    figure, grid = panels(rows, columns, 0.2 + height * rows, **shared)
    for axes in grid.flat[count:]:
        axes.set_axis_off()
    return figure, list(grid.flat[:count])


def grow(figure: Figure, height: float) -> None:
    """Makes the figure taller by `height`."""
    figure.set_figheight(figure.get_figheight() + height)


def note_below(figure: Figure, text: str) -> None:
    """Writes `text` below all panels, and makes the figure taller to hold it."""
    text = wrapped(text, full_width() - 0.1)
    figure.supxlabel(text, fontsize=7)
    grow(figure, height_of([text]))


def legend_below(figure: Figure, entries: Mapping[str, Any], note: str = "") -> None:
    """Adds a legend below all panels, and makes the figure taller to hold it.

    `entries` are Matplotlib's handles by name, and `note` is the legend's title.
    """
    if not entries:
        return
    names = [wrapped(name, full_width() - 0.6) for name in entries]
    note = wrapped(note, full_width() - 0.2)
    entry_width = _LEGEND_HANDLE_WIDTH + _INCHES_PER_CHARACTER * max(map(len, names))
    columns = abreast(len(names), entry_width, beside=-0.1)
    rows = math.ceil(len(names) / columns)
    grow(figure, rows * (height_of(names) + 0.03) + height_of([note]))
    figure.legend(
        entries.values(), names, loc="outside lower center", ncols=columns, title=note or None
    )


def legend_under(
    axes: Axes, entries: Mapping[str, Any], width: float, gap: float, **more: Any
) -> float:
    """Adds a legend `gap` below one panel of that `width`. Returns the height that it needs.

    `entries` are Matplotlib's handles by name, and `more` goes to `Axes.legend`.
    """
    names = [wrapped(name, width - 0.3, most_lines=3) for name in entries]
    below = axes.transAxes + ScaledTranslation(0, -gap, axes.figure.dpi_scale_trans)
    tight = {"handlelength": 1.6, "handletextpad": 0.3, "borderpad": 0, "labelspacing": 0.2}
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    options: dict[str, Any] = {**tight, **place, **more}
    axes.legend(entries.values(), names, **options)
    return sum(height_of([name]) + 0.02 for name in names)


def without_ticks(axes: Axes) -> None:
    """Removes a panel's ticks and frame, and keeps its labels."""
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def say_why_empty(axes: Axes, reason: str) -> None:
    """Shows `reason` in place of a panel that has nothing to draw."""
    reason = wrapped(reason, 0.9 * full_width() * axes.get_position().width)
    axes.text(0.5, 0.5, reason, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()


def empty_figure(reason: str) -> Figure:
    """Returns a figure that only says why there is nothing to draw."""
    figure, axes = panels(rows=1, columns=1, height=0.8)
    say_why_empty(axes[0, 0], reason)
    return figure


def save_figure(figure: Figure, path: Path, synthetic: bool) -> None:
    """Writes the figure as a PDF at `path`, and as a PNG beside it.

    A figure of `synthetic` data says so in its corner.
    """
    if synthetic:
        grow(figure, LINE)
        figure.suptitle("Synthetic data", x=0.995, ha="right", fontsize=7, color="0.35")
    # Panels of a fixed shape need a second pass of the layout, or their titles and legends are cut.
    figure.draw_without_rendering()
    # Without a date, the same figure gives the same file.
    for file_format, metadata in (("pdf", {"CreationDate": None}), ("png", None)):
        with replacing(path.with_suffix(f".{file_format}")) as temporary:
            figure.savefig(temporary, format=file_format, dpi=_DPI, metadata=metadata)
        figure.set_layout_engine("none")  # The PNG takes the layout that the PDF has found.
