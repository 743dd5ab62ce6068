"""Shows a yes/no probe's worst mistakes: as frames for a paper, and as clips on the page.

A mistake is a false alarm or a missed positive clip. Its `telling` frame is the one nearest its
centre that has the clip's label. A line is an encoder at one stride.
"""

from itertools import islice

from matplotlib.figure import Figure

from endostride.formats.frames import FrameStore
from endostride.report.alarms.mistakes import WORST_SHOWN, worst_mistakes
from endostride.report.blocks import Movies, Shot, movie
from endostride.report.captions import first_seed
from endostride.report.naming import short_name
from endostride.report.results import Results
from endostride.report.style import empty_figure, full_width, panels, without_ticks, wrapped
from endostride.report.views.frames import NO_PIXELS, show_frame

_MOST_ROWS_DRAWN = 6
_MOST_ROWS_PLAYED = 10


def figure(results: Results) -> Figure:
    """Draws a row of frames for each encoder's false alarms, and one for its misses."""
    if not results.config.report.pixels:
        return empty_figure(NO_PIXELS)
    rows = list(islice(worst_mistakes(results).items(), _MOST_ROWS_DRAWN))
    if not rows:
        return empty_figure("This needs a fitted probe of a yes/no label on clips or frames.")
    room = full_width() - 0.45
    count = min(WORST_SHOWN, int(room / 0.8))
    side = min(0.9, room / count)
    drawn, grid = panels(len(rows), count, (side + 0.27) * len(rows))
    for axes in grid.flat:
        without_ticks(axes)
    for row, ((line, kind), mistakes) in zip(grid, rows, strict=True):
        row[0].set_ylabel(f"{wrapped(short_name(results, line), 1.05, 2)}\n{kind}", fontsize=7)
        if not mistakes:
            row[0].text(0.5, 0.5, "none", ha="center", va="center")
        for axes, mistake in zip(row, mistakes, strict=False):
            title = f"{wrapped(mistake.video.name, side - 0.05, 1)}\n{mistake.time}"
            show_frame(axes, FrameStore(mistake.video.store), mistake.telling, title)
    return drawn


def caption(results: Results) -> str:
    """Returns the figure's caption."""
    subject = "The worst mistakes at the threshold of the alarms, each from another video"
    return subject + first_seed(results)


def page(results: Results) -> list[Movies]:
    """Returns the same mistakes as clips, or nothing if no probe could be fitted."""
    rows = {}
    for (line, kind), mistakes in islice(worst_mistakes(results).items(), _MOST_ROWS_PLAYED):
        rows[f"{short_name(results, line)}: {kind}"] = [
            Shot(movie(mistake.video, mistake.positions), f"{mistake.video.name}, {mistake.time}")
            for mistake in mistakes
        ]
    if not rows:
        return []
    text = f"{caption(results)} They play the frames that the encoder saw, four a second."
    return [Movies(rows, text, "figures/worst_clips.pdf")]
