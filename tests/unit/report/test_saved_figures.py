"""What a figure shows lies within its page."""

import numpy as np
from PIL import Image

from endostride.config.load import load_config
from endostride.report.style import flowing, grow, legend_under, save_figure, sized


def test_square_panels_keep_their_titles_and_their_long_legends(tmp_path):
    with sized(load_config({}).report):
        figure, grid = flowing(2, 1.4, 1.8)
        for axes in grid:
            names = [f"dinov2-small, at stride {stride}: 0.183 (0.159)" for stride in range(6)]
            lines = {name: axes.plot([0, 1], [0, 1])[0] for name in names}
            axes.set(title="polyp", xlabel="Probability", ylabel="Share", box_aspect=1)
            height = legend_under(axes, lines, 2.08, 0.33)
        grow(figure, height)
        save_figure(figure, tmp_path / "figure.pdf", synthetic=False)
    # The PNG has the layout of the PDF. Text that is cut off leaves ink in its outermost rows.
    pixels = np.asarray(Image.open(tmp_path / "figure.png").convert("L"))
    assert (pixels[[0, -1]] == 255).all()
