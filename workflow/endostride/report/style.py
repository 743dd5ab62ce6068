"""How figures look: sized for a page, with TrueType fonts, and readable without colour."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from endostride.formats.atomic import replacing

PAGE_WIDTH = 6.75
"""Inches."""
# Okabe and Ito's palette, which the colour-blind can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>PX*"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))

mpl.rcParams.update(
    {
        "pdf.fonttype": 42,
        "font.size": 8,
        "axes.titlesize": 8,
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


def panels(
    rows: int, columns: int, height: float, width: float = PAGE_WIDTH, **shared: Any
) -> tuple[Figure, np.ndarray]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def legend_below(figure: Figure, entries: dict[str, Any]) -> None:
    """The figure grows by what the legend needs."""
    if not entries:
        return
    room = int(figure.get_figwidth() / (0.55 + 0.055 * max(map(len, entries))))
    abreast = max(1, min(len(entries), room))
    figure.set_figheight(figure.get_figheight() + 0.15 * ((len(entries) - 1) // abreast))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=abreast)


def without_ticks(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def say_why_empty(axes: Axes, reason: str) -> None:
    axes.text(0.5, 0.5, reason, ha="center", va="center", wrap=True, transform=axes.transAxes)
    axes.set_axis_off()


def empty_figure(reason: str) -> Figure:
    figure, axes = panels(1, 1, 0.8)
    say_why_empty(axes[0, 0], reason)
    return figure


def save_figure(figure: Figure, path: Path, synthetic: bool) -> None:
    """As `path`, a PDF, and as a PNG beside it."""
    if synthetic:
        figure.suptitle("Synthetic data", x=0.995, ha="right", fontsize=7, color="0.35")
    for suffix, metadata in ((".pdf", {"CreationDate": None}), (".png", None)):
        with replacing(path.with_suffix(suffix)) as temporary:
            figure.savefig(temporary, format=suffix[1:], dpi=200, metadata=metadata)
