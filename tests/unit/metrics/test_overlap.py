"""The scores of outlines, boxes and numbers, against known answers and other libraries."""

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.metrics import mean_absolute_error, r2_score

from endostride.config.picture import Picture
from endostride.datasets.markings import MarkedFrame, Marking
from endostride.datasets.regions import regions_in
from endostride.metrics import Predictions, metrics_of
from endostride.metrics.masks import Truth, enlarged
from endostride.metrics.quantities import weighted_median
from endostride.probes.dense.head import Head


def truth_of(outline, picture=None, shape="outlines", boxes=()):
    height, width = outline.shape
    frame = MarkedFrame(0, width, height, {"polyp": Marking(boxes, outline)})
    presence, regions = regions_in(frame, picture or Picture(), ["polyp"], shape)
    return presence, Truth(regions)


def predictions_of(measures, patients):
    details = {name: np.array([own[name] for own in measures], float) for name in measures[0]}
    target = (details["true_area"] > 0).astype(float)
    classes = tuple(map(str, range(target.shape[1])))
    video = np.arange(len(target))
    patients = np.array(list(map(str, patients)))
    return Predictions("segmentation", classes, target, target, target, video, patients, details)


def score(name, predictions):
    return metrics_of(predictions.kind)[name](predictions).value


@pytest.mark.parametrize(
    ("maps", "masks", "dice", "iou"),
    [
        ("pranet/cvc-clinicdb", "cvc-clinicdb/PNG/Ground Truth", 0.905258, 0.857551),
        ("pranet/kvasir-seg", "kvasir-seg/masks", 0.899296, 0.842704),
        ("su2023/cvc-clinicdb", "cvc-clinicdb/PNG/Ground Truth", 0.928045, 0.879541),
        ("su2023/kvasir-seg", "kvasir-seg/masks", 0.917458, 0.869079),
    ],
)
def test_published_maps_get_their_known_scores(reference, maps, masks, dice, iou):
    files = {file.stem: file for file in (reference / "data" / masks).iterdir()}
    measures = []
    for file in (reference / "data/predicted-masks" / maps).iterdir():
        _, truth = truth_of(cv2.imread(str(files[file.stem]), cv2.IMREAD_GRAYSCALE) > 128)
        measures.append(truth.measure(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)[None] - 127.5))
    predictions = predictions_of(measures, range(len(measures)))
    assert round(score("dice", predictions), 6) == dice
    assert round(score("iou", predictions), 6) == iou


def test_logits_are_enlarged_as_torch_does():
    logits = np.random.default_rng(0).normal(size=(2, 5, 7)).astype(np.float32)
    expected = torch.nn.functional.interpolate(
        torch.tensor(logits)[None], (33, 50), mode="bilinear"
    )
    np.testing.assert_allclose(enlarged(logits, 50, 33), expected[0], atol=1e-4)


def test_an_outline_gets_the_crop_and_hidden_pixels_count_for_nothing():
    outline = np.zeros((40, 60), bool)
    outline[10:20, 30:50] = True
    picture = Picture(crop=(20, 5, 60, 35), mask=(40, 0, 60, 40))
    presence, truth = truth_of(outline, picture)
    assert presence == [1]
    assert truth.boxes == [[(10, 5, 20, 15)]]
    everywhere = np.ones((1, 3, 4))
    everywhere[0, 0, 3] = 9  # The highest point is hidden.
    counts = truth.measure(everywhere)
    assert (counts["overlap"], counts["true_area"], counts["predicted_area"]) == (100, 100, 600)
    assert truth_of(outline, Picture(mask=(30, 10, 50, 20)))[0] == [0]


def test_pointing_and_corloc_go_by_the_region_around_the_highest_point():
    _, truth = truth_of(np.zeros((20, 20), bool), shape="boxes", boxes=[(10, 0, 20, 10)])
    logits = -np.ones((1, 20, 20))
    logits[0, 0:10, 10:16] = 1
    logits[0, 14:20, 0:6] = 1
    logits[0, 2, 12] = 2
    assert (truth.measure(logits)["hit"], truth.measure(logits)["box_hit"]) == (True, True)
    logits[0, 0:10, 14:16] = -1  # An overlap of 0.4.
    assert (truth.measure(logits)["hit"], truth.measure(logits)["box_hit"]) == (True, False)
    assert (truth.measure(logits - 5)["hit"], truth.measure(logits - 5)["box_hit"]) == (True, False)
    logits[0, 15, 2] = 3
    assert not truth.measure(logits)["hit"]


@given(st.integers(0, 10**6))
def test_scores_are_means_within_and_then_over_patients(seed):
    rng = np.random.default_rng(seed)
    true = rng.integers(0, 3, (30, 2)) * 50
    overlap = (true * rng.random((30, 2))).round()
    predicted = overlap + rng.integers(0, 2, (30, 2)) * 30
    patients = rng.integers(0, 6, 30)
    measures = [
        {"true_area": own[0], "overlap": own[1], "predicted_area": own[2]}
        for own in zip(true, overlap, predicted, strict=True)
    ]
    predictions = predictions_of(measures, patients)
    dice = pd.DataFrame(2 * overlap / np.where(true > 0, true + predicted, np.nan))
    assert score("dice", predictions) == pytest.approx(dice.groupby(patients).mean().mean().mean())
    wrong = pd.DataFrame(np.where(true == 0, predicted > 0, np.nan)).groupby(patients).mean()
    assert score("false_finding_rate", predictions) == pytest.approx(wrong.mean().mean())

    quick = metrics_of("segmentation")["dice"].leaving_out(predictions, patients, 6)
    slow = [score("dice", predictions.where(patients != patient)) for patient in range(6)]
    np.testing.assert_allclose(quick, slow)


def test_labels_that_never_overlap_share_no_place():
    weight = np.array([[1, 0], [0, 1], [-1, -1]], np.float32)
    grids = np.array([[[[3, 2], [1, 4], [-1, 0.5]]]], np.float32)
    together = Head(weight, np.zeros(3, np.float32), is_exclusive=False).maps(grids)[0, :, 0] > 0
    apart = Head(weight, np.zeros(3, np.float32), is_exclusive=True).maps(grids)[0, :, 0] > 0
    assert together[:2, :2].all()
    assert apart[:, :2].tolist() == [[True, False], [False, True], [False, False]]


@given(st.integers(0, 10**6))
def test_a_weight_counts_as_so_many_copies_of_a_sample(seed):
    rng = np.random.default_rng(seed)
    target = rng.permutation(np.arange(12) % 7).astype(float)
    estimate = target + rng.normal(size=12).round(1)
    copies = rng.integers(1, 4, 12)
    details = {"weight": copies[:, None] / 3}
    names = np.arange(12)
    predictions = Predictions(
        "regression", ("size",), target, estimate[:, None], estimate, names, names, details
    )
    repeated = target.repeat(copies), estimate.repeat(copies)
    assert score("mae", predictions) == pytest.approx(mean_absolute_error(*repeated))
    assert score("r2", predictions) == pytest.approx(r2_score(*repeated))
    assert score("spearman", predictions) == pytest.approx(spearmanr(*repeated).statistic)
    assert weighted_median(target, copies / 3) == np.median(repeated[0])
