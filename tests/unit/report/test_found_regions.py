"""The table and the outlines of a new video, against PyTorch and SciPy."""

import cv2
import numpy as np
import pytest
import torch
from scipy import ndimage

from endostride.config.picture import Picture
from endostride.report.found_regions import Framing, found_regions


@pytest.mark.parametrize("seed", range(5))
def test_places_are_in_the_pixels_of_the_source_and_none_is_hidden(seed):
    maps = np.random.default_rng(seed).normal(-0.5, 1, (1, 2, 4, 6)).astype(np.float16)
    maps[0, 0, 0, 0] = 9  # The highest logit lies under the mask.
    maps[0, 1] = -1 - abs(maps[0, 1])
    picture = Picture(crop="30 10 150 90", mask="0 0 70 40")
    table, outlines = found_regions(maps, ["a", "b"], Framing.of(picture, np.empty((80, 120, 3))))

    source = np.full((100, 160), -np.inf)
    tensor = torch.from_numpy(maps).float()
    source[10:90, 30:150] = torch.nn.functional.interpolate(tensor, (80, 120), mode="bilinear")[
        0, 0
    ]
    source[:40, :70] = -np.inf
    (row,) = table.itertuples()
    assert source[row.y_a, row.x_a] == pytest.approx(source.max(), abs=1e-5)
    assert row.score_a == pytest.approx(1 / (1 + np.exp(-source.max())), abs=1e-5)
    assert row.area_a == pytest.approx((source > 0).sum() / np.isfinite(source).sum(), abs=1e-3)
    parts, _ = ndimage.label(source > 0, np.ones((3, 3)))
    rows, columns = ndimage.find_objects(parts)[parts[row.y_a, row.x_a] - 1]
    box = (columns.start, rows.start, columns.stop, rows.stop)
    assert (row.x1_a, row.y1_a, row.x2_a, row.y2_a) == box
    assert row.area_b == 0 and table["x1_b"].isna().all()

    path, nothing = outlines.paths[0]
    polygons = [np.array(part.split(), np.int32).reshape(-1, 2) for part in path[1:-1].split("ZM")]
    drawn = cv2.fillPoly(np.zeros((80, 120), np.uint8), polygons, 1)
    assert (drawn != (source[10:90, 30:150] > 0)).mean() < 0.002
    assert nothing == ""
