"""Reads where the labels are in each sample, and compares maps of logits with that.

A sample's regions are its boxes or outlines. A map holds a logit for each cell of an encoder's grid
of tokens. In the shapes, N is the number of samples and C that of the labels.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from endostride.formats.regions import Regions, StoredRegions
from endostride.metrics.masks import Truth, best_cut, enlarged
from endostride.tasks.samples import Samples

_MEAN_GRID = (16, 16)
"""The mean outline has this grid for every encoder, so that it is one reference for all."""
_MOST_FRAMES_IN_THE_MEAN = 500


def regions_of(samples: Samples) -> Iterator[Regions]:
    """Yields each sample's regions. A sample whose label is hidden must not be among them."""
    assert samples.labelled.all()
    videos = samples.table["video"].to_numpy()
    centres = samples.table["centre"].to_numpy()
    for rows in samples.by_store():
        stored = StoredRegions(samples.label_files[videos[rows[0]]])
        for centre in centres[rows]:
            regions = stored.at(centre)
            assert regions
            yield regions


def truths_of(samples: Samples) -> Iterator[Truth]:
    """Yields each sample's regions as pixels, one sample at a time."""
    return map(Truth, regions_of(samples))


def spread_over_patients(samples: Samples, most: int) -> np.ndarray:
    """Returns bool [N]: at most that many samples, drawn alike for every encoder.

    Each patient's frames with a finding are as likely as any other's, and as those without one.
    """
    chosen = np.ones(len(samples), bool)
    if len(samples) > most:
        has_finding = (samples.target == 1).any(axis=1)
        group = samples.table.groupby([samples.table["patient"], has_finding]).ngroup().to_numpy()
        chance = 1 / np.bincount(group)[group]
        drawn = np.random.default_rng(0).choice(
            len(samples), most, replace=False, p=chance / chance.sum()
        )
        chosen = np.isin(np.arange(len(samples)), drawn)
    return chosen


def _stacked(by_sample: Iterable[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Joins each sample's measures [C] to arrays [N, C]."""
    columns: dict[str, list[list[float]]] = {}
    for measures in by_sample:
        for name, values in measures.items():
            columns.setdefault(name, []).append(values.tolist())
    return {name: np.array(rows, float) for name, rows in columns.items()}


def with_measures(samples: Samples, maps: np.ndarray) -> Samples:
    """Returns the samples with what `maps` [N, C, rows, columns] got right as their details."""
    pairs = zip(truths_of(samples), maps, strict=True)
    return samples.with_details(**_stacked(truth.measure(logits) for truth, logits in pairs))


def with_references(samples: Samples, train: Samples, grid: Sequence[int]) -> Samples:
    """Adds what the frame's centre, the mean of `train` and a perfect map on `grid` get right."""
    mean_map = _mean_map(train) if len(samples) else None

    def references(truth: Truth) -> dict[str, np.ndarray]:
        assert mean_map is not None
        of_the_mean = truth.measure(mean_map)
        shares, _ = truth.shares(grid)
        ceiling = (enlarged(shares, truth.width, truth.height) > 0.5) & truth.visible
        return {
            "centre_hit": truth.pixels[:, truth.height // 2, truth.width // 2],
            "mean_overlap": of_the_mean["overlap"],
            "mean_area": of_the_mean["predicted_area"],
            "mean_box_hit": of_the_mean["box_hit"],
            "ceiling_overlap": np.count_nonzero(ceiling & truth.pixels, axis=(1, 2)),
            "ceiling_area": np.count_nonzero(ceiling, axis=(1, 2)),
        }

    return samples.with_details(**_stacked(map(references, truths_of(samples))))


def _mean_map(train: Samples) -> np.ndarray:
    """Returns [C, 16, 16]: how often each place shows each label, less the cut that suits train."""
    train = train.where(spread_over_patients(train, _MOST_FRAMES_IN_THE_MEAN))
    total = np.zeros((len(train.classes), *_MEAN_GRID), np.float32)
    for truth in truths_of(train):
        total += truth.shares(_MEAN_GRID)[0]
    frames_with_label = (train.target == 1).sum(axis=0).clip(min=1)
    mean = total / frames_with_label[:, None, None].astype(np.float32)
    return mean - best_cut(mean, truths_of(train))[:, None, None]
