"""Compares a map of logits with the truth in one frame, at the truth's own size.

A map has a value for each cell of a coarse grid, and for each of C labels. It is enlarged, and the
truth is never shrunk. Hidden pixels belong to neither.
"""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from endostride.formats.regions import Corners, Regions

_LEAST_BOX_OVERLAP = 0.5
_CUTS = np.arange(1, 10, dtype=np.float32) / 10


def enlarged(maps: np.ndarray, width: int, height: int) -> np.ndarray:
    """Returns `maps` [C, rows, columns] as float32 [C, height, width], enlarged bilinearly."""
    layers = maps.astype(np.float32)
    return np.stack([cv2.resize(layer, (width, height)) for layer in layers])


def _shrunk(pixels: np.ndarray, grid: Sequence[int]) -> np.ndarray:
    """Returns the share of each cell [rows, columns] that bool `pixels` [H, W] cover."""
    rows, columns = grid
    if pixels.all() or not pixels.any():  # As where nothing is hidden, or there is no finding.
        return np.full((rows, columns), pixels[0, 0], np.float32)
    return cv2.resize(pixels.astype(np.float32), (columns, rows), interpolation=cv2.INTER_AREA)


class Truth:
    """Where each label is in one frame."""

    def __init__(self, regions: Regions) -> None:
        self.width = regions.width
        self.height = regions.height
        self.boxes = regions.boxes
        self.visible = regions.visible()
        """bool [H, W]."""
        self.pixels = regions.truth()
        """bool [C, H, W]."""

    def shares(self, grid: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Returns each label's share of what is visible in each cell [C, rows, columns].

        It also returns the share of each cell that is visible [rows, columns].
        """
        visible = _shrunk(self.visible, grid)
        covered = np.stack([_shrunk(layer, grid) for layer in self.pixels])
        return covered / visible.clip(min=1e-6), visible

    def measure(self, maps: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the counts [C] from which every score of `maps` [C, rows, columns] follows.

        A `hit` is a highest point that lies on the truth. A `box_hit` is a predicted region around
        that point whose box overlaps a true box by at least half of their union.
        """
        logits = enlarged(maps, self.width, self.height)
        np.copyto(logits, -np.inf, where=~self.visible)
        predicted = logits > 0
        hits = []
        box_hits = []
        for label, layer in enumerate(logits):
            y, x = divmod(int(layer.argmax()), self.width)
            hits.append(self.pixels[label, y, x])
            box = _box_of_region(predicted[label], x, y) if self.boxes[label] else None
            overlaps = [box_iou(box, true) for true in self.boxes[label]] if box else []
            box_hits.append(max(overlaps, default=0) >= _LEAST_BOX_OVERLAP)
        return {
            "overlap": _areas(predicted & self.pixels),
            "predicted_area": _areas(predicted),
            "true_area": _areas(self.pixels),
            "hit": np.array(hits),
            "box_hit": np.array(box_hits),
        }


def _areas(pixels: np.ndarray) -> np.ndarray:
    """Returns how many pixels are set in each layer of bool [C, H, W]."""
    return np.array([np.count_nonzero(layer) for layer in pixels])


def _box_of_region(predicted: np.ndarray, x: int, y: int) -> Corners | None:
    """Returns the box of the connected region of bool `predicted` [H, W] that holds the point."""
    if not predicted[y, x]:
        return None
    *_, (left, top, width, height) = cv2.floodFill(
        predicted.astype(np.uint8), None, (x, y), 2, flags=8
    )
    return left, top, left + width, top + height


def box_iou(first: Corners, second: Corners) -> float:
    """Returns the area that two boxes share, over the area that they cover together."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    shared = max(width, 0) * max(height, 0)
    areas = [(x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (first, second)]
    return shared / (sum(areas) - shared)


def best_cut(shares: np.ndarray, truths: Iterable[Truth]) -> np.ndarray:
    """Returns [C]: the tenth at which to cut `shares` [C, rows, columns] for the best mean Dice."""
    total_dice = np.zeros((len(shares), len(_CUTS)))
    for truth in truths:
        for label, layer in enumerate(enlarged(shares, truth.width, truth.height)):
            inside = layer[truth.pixels[label]]
            if not len(inside):
                continue
            np.copyto(layer, -np.inf, where=~truth.visible)
            for number, cut in enumerate(_CUTS):
                areas = np.count_nonzero(layer > cut) + len(inside)
                total_dice[label, number] += 2 * np.count_nonzero(inside > cut) / areas
    return _CUTS[total_dice.argmax(axis=1)]
