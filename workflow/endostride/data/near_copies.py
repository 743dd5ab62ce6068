"""Finds the images that show the same picture, from their grey thumbnails.

Endoscopy images share black borders and dark corners, so all of them look alike at a glance. They
are compared by their *detail*: the small changes of brightness inside the lit part, scaled so that
no single edge counts for much. An image with little detail is a copy of nothing.

A few candidates are found for each image by hashing, in time that grows as N log N. Each is then
confirmed on the whole thumbnail.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

_SIDE = 32
_UNLIT = 20
"""Grey levels up to this are the border's."""
_FINE, _COARSE, _CONTRAST_REACH = 0.7, 2.0, 2.0
"""The standard deviations of three blurs, in pixels."""
_NOISE = 1.0
"""Detail of about this many grey levels comes from rounding and compression."""
_LEAST_DETAILED_PIXELS = 200
_POOLED_SIDE = 8
_HASHES = 32
_BITS = 30
_NEIGHBOURS = np.array([-2, -1, 0, 1])
_CANDIDATES = 3
_LEAST_LIKENESS = 0.7
_LEAST_CORRELATION = 0.9
_MOST_GAIN = 1.3
_MOST_DIFFERENCE = 20
"""In grey levels. More than this, at any one place, is something that the other image lacks."""
_IMAGES_AT_ONCE = 512


def near_copies(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Returns int [N]: for each later image, an earlier one that is the same picture, or else -1.

    `earlier` and `later` are uint8 [M, 32, 32] and [N, 32, 32]. A copy may be compressed again,
    resized, or slightly brightened or shifted. Mirrored, turned and cropped copies are not found.
    """
    found = np.full(len(later), -1)
    originals, their_summaries = _summaries(earlier)
    images, summaries = _summaries(later)
    if not (len(originals) and len(images)):
        return found
    for candidates in _candidates(their_summaries, summaries).T:
        open_rows = np.flatnonzero((candidates >= 0) & (found[images] < 0))
        for part in _parts(len(open_rows)):
            ours = images[open_rows[part]]
            theirs = originals[candidates[open_rows[part]]]
            is_copy = _is_same(earlier[theirs], later[ours])
            found[ours[is_copy]] = theirs[is_copy]
    return found


def _parts(count: int) -> Iterator[slice]:
    return (slice(start, start + _IMAGES_AT_ONCE) for start in range(0, count, _IMAGES_AT_ONCE))


@cache
def _blur_matrix(deviation: float) -> np.ndarray:
    offsets = np.subtract.outer(np.arange(_SIDE), np.arange(_SIDE))
    weights = np.exp(-0.5 * (offsets / deviation) ** 2)
    weights[weights < 1e-4] = 0  # Arithmetic on tiny numbers is very slow.
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _blurred(images: np.ndarray, deviation: float) -> np.ndarray:
    matrix = _blur_matrix(deviation)
    return matrix @ images @ matrix.T


def _darkest_nearby(images: np.ndarray) -> np.ndarray:
    """Returns the least of the 3 x 3 pixels around each pixel of `images` [N, 32, 32]."""
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)), mode="edge")
    rows = np.minimum(np.minimum(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])
    return np.minimum(np.minimum(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:])


def _lit(images: np.ndarray) -> np.ndarray:
    """Returns float [N, 32, 32]: 1 for the pixels that are not at or in the border, else 0."""
    lit = (_darkest_nearby(images) > _UNLIT).astype(np.float32)
    lit[:, [0, -1]] = 0
    lit[:, :, [0, -1]] = 0
    return lit


def _detail(images: np.ndarray, lit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the images' detail [N, 32, 32], and whether each has enough of it to be compared."""

    def mean_nearby(values: np.ndarray, deviation: float) -> np.ndarray:
        return _blurred(values * lit, deviation) / (_blurred(lit, deviation) + 1e-6)

    # Twice, since once would leave a slope, such as a dark corner's, as detail along the border.
    rough = images - mean_nearby(images, _COARSE)
    detail = (mean_nearby(rough, _FINE) - mean_nearby(rough, _COARSE)) * lit
    contrast = np.sqrt(mean_nearby(np.square(detail), _CONTRAST_REACH))

    # Painted shapes and ramps have edges, but between those each pixel lies in line with the next.
    grey = images.astype(np.int16)
    bends = np.minimum(
        np.abs(np.diff(grey, 2, axis=1))[:, :, 1:-1], np.abs(np.diff(grey, 2, axis=2))[:, 1:-1]
    )
    detailed_pixels = ((bends > _NOISE) * lit[:, 1:-1, 1:-1]).sum(axis=(1, 2))
    return detail / (contrast + _NOISE), detailed_pixels >= _LEAST_DETAILED_PIXELS


def _summaries(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the numbers of the K images that have detail, and unit vectors [K, 64] of that."""
    block = _SIDE // _POOLED_SIDE
    pooling = np.repeat(np.eye(_POOLED_SIDE, dtype=np.float32), block, axis=1)
    summaries = np.zeros((len(images), _POOLED_SIDE**2), np.float32)
    has_detail = np.zeros(len(images), bool)
    for part in _parts(len(images)):
        detail, has_detail[part] = _detail(images[part], _lit(images[part]))
        summaries[part] = (pooling @ detail @ pooling.T).reshape(len(detail), -1)
    summaries = summaries[has_detail]
    lengths = np.linalg.norm(summaries, axis=1, keepdims=True)
    return np.flatnonzero(has_detail), summaries / (lengths + 1e-6)


def _candidates(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Returns int [N, 3]: the earlier summaries most like each later one, filled up with -1.

    Each bit of a hash tells on which side of a random plane a summary lies. Similar summaries
    share the leading bits of some hash, and so are neighbours when sorted by it.
    """
    random = np.random.default_rng(0)
    place_values = 1 << np.arange(_BITS)
    neighbours = []
    for _ in range(_HASHES):
        planes = random.standard_normal((earlier.shape[1], _BITS), np.float32)
        hashes = (earlier @ planes > 0) @ place_values
        order = np.argsort(hashes, kind="stable").astype(np.int32)
        places = np.searchsorted(hashes[order], (later @ planes > 0) @ place_values)
        neighbours.append(order.take(places[:, None] + _NEIGHBOURS, mode="clip"))
    met = np.sort(np.concatenate(neighbours, axis=1))

    best = np.full((len(later), _CANDIDATES), -1)
    for part in _parts(len(later)):
        likeness = (earlier[met[part]] @ later[part, :, None])[..., 0]
        likeness[:, 1:][np.diff(met[part]) == 0] = -1  # One that was met twice counts once.
        top = np.argsort(-likeness, kind="stable")[:, :_CANDIDATES]
        is_alike = np.take_along_axis(likeness, top, axis=1) >= _LEAST_LIKENESS
        best[part] = np.where(is_alike, np.take_along_axis(met[part], top, axis=1), -1)
    return best


def _is_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns bool [N]: whether each pair of uint8 images [N, 32, 32] shows one picture."""
    lit = _lit(first) * _lit(second)
    return (_correlation(first, second, lit) >= _LEAST_CORRELATION) & _agree(first, second, lit)


def _correlation(first: np.ndarray, second: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """Returns [N]: how well the pairs' detail correlates, at the best shift of up to a pixel."""
    ours, has_detail = _detail(first, lit)
    theirs, _ = _detail(second, lit)
    # A shift by a fraction of a pixel is a weighted sum of shifts by whole ones.
    shifts = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)]
    shifted = np.stack([np.roll(ours, shift, axis=(1, 2)) * lit for shift in shifts], axis=1)
    shifted = shifted.reshape(len(ours), len(shifts), -1)
    target = theirs.reshape(len(ours), -1, 1)
    products = shifted @ target
    weights = np.linalg.solve(shifted @ shifted.mT + np.eye(len(shifts)), products)
    explained = (weights * products).sum(axis=(1, 2)) / (np.square(target).sum(axis=(1, 2)) + 1e-6)
    return np.sqrt(explained.clip(0)) * has_detail


def _agree(first: np.ndarray, second: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """Returns bool [N]: whether the pairs are about as bright, and neither has what one lacks."""
    gain = ((second * lit).sum(axis=(1, 2)) + 1) / ((first * lit).sum(axis=(1, 2)) + 1)
    # Blurred, since a shift spreads a highlight over two pixels.
    ours = _blurred(np.minimum(first * gain[:, None, None], 255), _FINE)
    theirs = _blurred(second, _FINE)
    excess = [
        _darkest_nearby(ours) - theirs,
        _darkest_nearby(theirs) - ours,
        _darkest_nearby(-ours) + theirs,
        _darkest_nearby(-theirs) + ours,
    ]
    # A shift brings in something new along the edge.
    largest = np.max(excess, axis=0)[:, 2:-2, 2:-2].max(axis=(1, 2))
    return (largest <= _MOST_DIFFERENCE) & (np.maximum(gain, 1 / gain) <= _MOST_GAIN)
