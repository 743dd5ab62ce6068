"""The metrics of outlines and boxes, from the counts that are stored for each image and label.

Each is a mean over the images that have the label: first within a patient, then over patients, and
last over the labels. An image in which nothing is predicted scores 0, and the background never
counts. In the shapes, N is the number of images and C that of the labels.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from endostride.metrics import Metric, Predictions, Value, undefined

MEASURES = (
    "overlap",
    "predicted_area",
    "true_area",
    "hit",
    "box_hit",
    "centre_hit",
    "mean_overlap",
    "mean_area",
    "mean_box_hit",
    "ceiling_overlap",
    "ceiling_area",
)
"""What `masks.Truth.measure` counts for the probe, and the same for the references: the frame's
centre, the mean training outline, and the best that the encoder's grid allows. Areas are pixels."""
Counts = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class _MeanOverPatients:
    """A score of single images, averaged as this module's metrics are."""

    of_images: Callable[[Counts], np.ndarray]
    """Returns [N, C]."""
    target: int = 1
    """1 for the images that have the label, and 0 for those that lack it."""

    def by_patient(self, predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
        """Returns each patient's mean [P, C], which may be NaN, and a sample of each [P]."""
        _, first, patient = np.unique(predictions.patient, return_index=True, return_inverse=True)
        counted = predictions.target == self.target
        totals = np.zeros((len(first), counted.shape[1]))
        images = np.zeros_like(totals)
        with np.errstate(invalid="ignore", divide="ignore"):
            np.add.at(totals, patient, np.where(counted, self.of_images(predictions.details), 0))
            np.add.at(images, patient, counted)
            return totals / images, first

    def __call__(self, predictions: Predictions) -> float | Value:
        if not predictions.details:
            return undefined("the probe drew no outlines")
        means, _ = self.by_patient(predictions)
        if np.isnan(means).all():
            return undefined("no image has a finding" if self.target else "no image is normal")
        return _over_labels(np.nansum(means, axis=0), np.isfinite(means).sum(axis=0)).item()

    def leaving_out(self, predictions: Predictions, block: np.ndarray, blocks: int) -> np.ndarray:
        """Returns the metric without each block of patients [G]."""
        means, first = self.by_patient(predictions)
        totals = np.zeros((blocks, means.shape[1]))
        patients = np.zeros_like(totals)
        np.add.at(totals, block[first], np.nan_to_num(means))
        np.add.at(patients, block[first], np.isfinite(means))
        return _over_labels(totals.sum(axis=0) - totals, patients.sum(axis=0) - patients)

    def patients(self, predictions: Predictions) -> int:
        """Returns how many patients have an image that counts."""
        return len(set(predictions.patient[(predictions.target == self.target).any(axis=1)]))


def _over_labels(totals: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Returns the mean of `totals` / `patients` [..., C], over the labels that have a patient."""
    with np.errstate(invalid="ignore"):
        return (totals / np.maximum(patients, 1)).sum(axis=-1) / (patients > 0).sum(axis=-1)


def _dice(overlap: str, area: str) -> _MeanOverPatients:
    return _MeanOverPatients(
        lambda counts: 2 * counts[overlap] / (counts[area] + counts["true_area"])
    )


def _iou(overlap: str, area: str) -> _MeanOverPatients:
    return _MeanOverPatients(
        lambda counts: counts[overlap] / (counts[area] + counts["true_area"] - counts[overlap])
    )


def _share(hit: str) -> _MeanOverPatients:
    return _MeanOverPatients(lambda counts: counts[hit])


def _score(mean: _MeanOverPatients, title: str, reference: str | None, explanation: str) -> Metric:
    return Metric(
        mean,
        title,
        limits=(0, 1),
        reference=reference,
        usual=True,
        rests_on=mean.patients,
        leaving_out=mean.leaving_out,
        explanation=explanation,
    )


def _reference(mean: _MeanOverPatients, title: str) -> Metric:
    return replace(_score(mean, title, None, ""), is_reference=True, has_interval=False)


OF_BOXES = {
    "pointing": _score(
        _share("hit"),
        "pointing",
        "pointing_centre",
        "Pointing is the share of images in which the probe's highest point lies on the finding.",
    ),
    "corloc": _score(
        _share("box_hit"),
        "CorLoc",
        "corloc_mean_outline",
        "CorLoc is the share of images in which the box around the probe's strongest region "
        "overlaps a true box by at least half of their union.",
    ),
    "pointing_centre": _reference(_share("centre_hit"), "pointing of the frame's centre"),
    "corloc_mean_outline": _reference(_share("mean_box_hit"), "CorLoc of the mean outline"),
}
OF_OUTLINES = {
    "dice": _score(
        _dice("overlap", "predicted_area"),
        "Dice",
        "dice_mean_outline",
        "Dice is the overlap of the drawn and the true outline, over their mean area. It is 1 if "
        "they are equal, and 0 if they do not meet.",
    ),
    "iou": _score(
        _iou("overlap", "predicted_area"),
        "IoU",
        "iou_mean_outline",
        "IoU is the overlap of the drawn and the true outline, over their union.",
    ),
    **OF_BOXES,
    "false_finding_rate": replace(
        _score(
            _MeanOverPatients(lambda counts: counts["predicted_area"] > 0, target=0),
            "false findings",
            None,
            "False findings are the share of images without the finding in which any is drawn.",
        ),
        higher_is_better=False,
    ),
    "dice_mean_outline": _reference(_dice("mean_overlap", "mean_area"), "Dice of the mean outline"),
    "iou_mean_outline": _reference(_iou("mean_overlap", "mean_area"), "IoU of the mean outline"),
    "dice_ceiling": _reference(_dice("ceiling_overlap", "ceiling_area"), "ceiling of the grid"),
}
