"""Scores over time, and the clock alone."""

import json
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, jaccard_score

from endostride.formats.dataset import LabelColumns
from endostride.metrics import Predictions, metrics_of
from endostride.metrics.segments import OVERLAPS, SEGMENT_SCORES
from endostride.report.references import by_clock
from endostride.tasks.samples import Samples
from endostride.tasks.task import Sampling, Task

METRICS = metrics_of("multiclass")
CLASSES = ("outside", "insertion", *"cdefghij")


def predictions(*videos):
    target, said = (np.concatenate(each) for each in zip(*videos, strict=True))
    video = np.repeat(np.arange(len(videos)), [len(true) for true, _ in videos])
    return Predictions("multiclass", CLASSES, target, np.eye(10)[said], said, video, video)


def test_the_official_scripts_numbers(reference):
    known = json.loads((reference / "reference/sequence_metrics.json").read_text())
    folder, whole = reference / "data/cholec80-phases", known["cholec80-phases"]
    cases = [
        (case, [[np.array([ord(c) - 97 for c in case[side]]) for side in ("truth", "predicted")]])
        for case in known["cases"].values()
    ]
    videos = [
        [np.loadtxt(folder / side / file.name, int)[:, 1] for side in ("truth", "predicted")]
        for file in sorted((folder / "truth").iterdir())
    ]
    for case, pairs in [*cases, (whole, videos)]:
        ours = [100 * METRICS[name](predictions(*pairs)).value for name in SEGMENT_SCORES]
        theirs = [case["edit"], *(case[f"f1@{k / 100}"]["f1"] for k in OVERLAPS)]
        assert ours == pytest.approx(theirs)
    whole["withdrawal_error"] = whole["wmape_of_classes_2_and_up"]
    for name in ("weighted_f1", "weighted_jaccard", "withdrawal_error"):
        assert METRICS[name](predictions(*videos)).value == pytest.approx(whole[name])


def _runs(labels):
    ends = np.cumsum([len(list(run)) for _, run in groupby(labels)])
    return [(labels[a], set(range(a, b))) for a, b in zip([0, *ends], ends, strict=False)]


PAIRS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=25)


@given(st.lists(PAIRS, min_size=2, max_size=4))
def test_they_agree_with_plain_loops_and_scikit_learn(videos):
    p, hits, segments = predictions(*(np.array(each).T for each in videos)), 0, 0
    for video in videos:
        true, said = map(_runs, zip(*video, strict=True))
        overlaps = [[(a == b) * len(x & y) / len(x | y) for b, y in true] for a, x in said]
        hits += len({int(np.argmax(each)) for each in overlaps if max(each) >= 0.25})
        segments += len(true) + len(said)
    assert METRICS["f1@25"](p).value == pytest.approx(2 * hits / segments)
    for name, score in (("weighted_f1", f1_score), ("weighted_jaccard", jaccard_score)):
        expected = score(p.target, p.predicted, average="weighted")
        assert METRICS[name](p).value == pytest.approx(expected)
    for metric in (each for each in METRICS.values() if each.leaving_out):
        each = [metric(p.where(p.video != video)).value for video in range(len(videos))]
        assert metric.leaving_out(p, p.video, len(videos)) == pytest.approx(each)


MERGED = {"hepatic_flexure": "transverse", "splenic_flexure": "transverse", "anal_canal": "rectum"}


@pytest.mark.parametrize(
    ("merged", "known"),
    [({}, (0.4992, 0.784, 0.3396, 0.506)), (MERGED, (0.6206, 0.977, 0.4162, 0.708))],
)
def test_the_clock_alone_on_cas_colon(reference, merged, known):
    labels = pd.read_csv(reference / "data/cas-colon/labels.csv").replace(merged)
    fold_of = pd.read_csv(reference / "data/cas-colon/folds.csv", index_col="video")["fold"]
    labels["time"] = list(map(range, labels["start"], labels["end"]))
    table = labels.explode("time", ignore_index=True).astype({"time": int})
    table = table.assign(centre=table["time"], end=table["time"], patient=table["video"])
    target, classes = pd.factorize(table["section"])  # Their order settles ties.
    names = ("weighted_f1", "edit")
    task = Task(
        name="section",
        kind="multiclass",
        level="frame",
        labels=LabelColumns(classes="section"),
        index="none",
        metric=names[0],
        metrics=names,
    )
    folds = []
    for fold in range(1, 6):
        table["split"] = np.where(table["video"].map(fold_of) == fold, "test", "train")
        vectors = np.empty((len(table), 0))
        samples = Samples(task, Sampling(hop=1), tuple(classes), table, target * 1.0, vectors, {})
        folds.append(list(by_clock(samples, "test")))
    ours = []
    for clock in (1, 0):  # The known answers pool the folds.
        tests = [each[clock] for each in folds]
        pooled = predictions(
            *(
                (p.target[p.video == v], p.predicted[p.video == v])
                for p in tests
                for v in set(p.video)
            )
        )
        ours += [METRICS[name](pooled).value for name in names]
    assert ours == pytest.approx(known, abs=6e-4)
