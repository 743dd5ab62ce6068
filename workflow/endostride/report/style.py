"""How figures look: sized for a page, with TrueType fonts, and readable without colour."""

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
_INCHES_PER_CHARACTER, LINE = 0.058, 0.12
"""Of the type in figures."""
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))

mpl.rcParams.update(
    {
        "pdf.fonttype": 42,
        "font.size": 7,
        **dict.fromkeys(("axes.titlesize", "axes.labelsize", "figure.labelsize"), 7.5),
        **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.title_fontsize"), 7),
        "legend.fontsize": 7,
        "legend.frameon": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "lines.linewidth": 1.2,
        "text.parse_math": False,  # A video's name may hold a dollar sign.
    }
)


def line_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def shades(count: int) -> np.ndarray:
    """RGB [count, 3] that get steadily lighter, so that they differ in grey too."""
    return mpl.colormaps["viridis"](np.linspace(0, 1, count))[:, :3]


def sized(settings: ReportSettings) -> AbstractContextManager[None]:
    """Figures drawn within are as wide as they will be printed, so their type keeps its size."""
    return mpl.rc_context({"figure.figsize": (settings.points / POINTS_IN_AN_INCH, 1)})


def full_width() -> float:
    """In inches, as are all lengths here."""
    return mpl.rcParams["figure.figsize"][0]


def abreast(count: int, least: float, beside: float = 0.4) -> int:
    """How many of `count` panels go in a row, if each is at `least` so wide."""
    rows = math.ceil(count / max(1, int((full_width() - beside) / least)))
    return math.ceil(count / rows)


def wrapped(text: str, width: float, most_lines: int = 4) -> str:
    length = max(6, int(width / _INCHES_PER_CHARACTER))
    joined = re.sub(r"(?<=stride) (?=\d)", "\N{NO-BREAK SPACE}", text)
    return "\n".join(
        textwrap.fill(line, length, max_lines=most_lines, placeholder="…")
        for line in joined.split("\n")
    ).replace("\N{NO-BREAK SPACE}", " ")


def height_of(texts: Iterable[str]) -> float:
    """Of the tallest."""
    return LINE * max((text.count("\n") + 1 for text in texts), default=0)


def panels(rows: int, columns: int, height: float, **shared: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure((full_width(), height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def flowing(count: int, least: float, height: float, **shared: Any) -> tuple[Figure, list[Axes]]:
    """Panels of that `height`, in as many rows as they need."""
    rows = math.ceil(count / (columns := abreast(count, least)))
    figure, grid = panels(rows, columns, 0.2 + height * rows, **shared)
    for axes in grid.flat[count:]:
        axes.set_axis_off()
    return figure, list(grid.flat[:count])


def grow(figure: Figure, height: float) -> None:
    figure.set_figheight(figure.get_figheight() + height)


def note_below(figure: Figure, text: str) -> None:
    figure.supxlabel(text := wrapped(text, full_width() - 0.1), fontsize=7)
    grow(figure, height_of([text]))


def legend_below(figure: Figure, entries: Mapping[str, Any], note: str = "") -> None:
    """The figure grows by what the legend needs."""
    if not entries:
        return
    names, note = (
        [wrapped(name, full_width() - 0.6) for name in entries],
        wrapped(note, full_width() - 0.2),
    )
    columns = abreast(len(names), 0.55 + _INCHES_PER_CHARACTER * max(map(len, names)), -0.1)
    grow(figure, math.ceil(len(names) / columns) * (height_of(names) + 0.03) + height_of([note]))
    figure.legend(
        entries.values(), names, loc="outside lower center", ncols=columns, title=note or None
    )


def legend_under(
    axes: Axes, entries: Mapping[str, Any], width: float, gap: float, **more: Any
) -> float:
    """For one panel of that `width`, `gap` below it. Returns the height that the legend needs."""
    names = [wrapped(name, width - 0.3, 3) for name in entries]
    below = axes.transAxes + ScaledTranslation(0, -gap, axes.figure.dpi_scale_trans)
    tight = {"handlelength": 1.6, "handletextpad": 0.3, "borderpad": 0, "labelspacing": 0.2}
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    options: dict[str, Any] = {**tight, **place, **more}
    axes.legend(entries.values(), names, **options)
    return sum(height_of([name]) + 0.02 for name in names)


def without_ticks(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def say_why_empty(axes: Axes, reason: str) -> None:
    reason = wrapped(reason, 0.9 * full_width() * axes.get_position().width)
    axes.text(0.5, 0.5, reason, ha="center", va="center", transform=axes.transAxes)
    axes.set_axis_off()


def empty_figure(reason: str) -> Figure:
    figure, axes = panels(1, 1, 0.8)
    say_why_empty(axes[0, 0], reason)
    return figure


def save_figure(figure: Figure, path: Path, synthetic: bool) -> None:
    """As `path`, a PDF, and as a PNG beside it."""
    if synthetic:
        grow(figure, LINE)
        figure.suptitle("Synthetic data", x=0.995, ha="right", fontsize=7, color="0.35")
    for suffix, metadata in ((".pdf", {"CreationDate": None}), (".png", None)):
        with replacing(path.with_suffix(suffix)) as temporary:
            figure.savefig(temporary, format=suffix[1:], dpi=240, metadata=metadata)
