"""Diagnostics: what a score would be with the signal taken away, or with a shortcut allowed."""

from dataclasses import replace

import numpy as np
from scipy.linalg import svdvals
from scipy.special import entr

from endostride.config.schema import ControlSettings, ProbeSettings
from endostride.formats.scores import Evaluation, Score
from endostride.protocols.anomaly import anomaly_scores
from endostride.protocols.clips import Clips
from endostride.protocols.linear import fit_logistic, polyp_probe
from endostride.protocols.scoring import predictions_of

INFLATION = 0.05
"""An in-sample AUROC this far above the held-out one is flagged."""
_MOST_IDENTITY_CLIPS = 10_000


def run_controls(
    clips: Clips, reordered: dict[str, Clips], switches: ControlSettings, probe: ProbeSettings
) -> list[Evaluation]:
    """`reordered` holds the same clips, embedded with their frames in another order."""
    # Diagnostics get no intervals, which spares their jackknife.
    clips = replace(clips, test_patients=())
    evaluations = []
    if switches.in_sample:
        evaluations.append(in_sample_gaussian(clips))
    if switches.shuffled_labels:
        shuffled = with_shuffled_labels(clips)
        evaluations.append(polyp_probe(shuffled, probe, "linear_shuffled_labels"))
        evaluations.append(anomaly_scores(shuffled, "mahalanobis", "mahalanobis_shuffled_labels"))
        if switches.in_sample:
            name = "mahalanobis_in_sample_shuffled_labels"
            evaluations.append(anomaly_scores(shuffled, "mahalanobis", name, in_sample=True))
    for order, other in reordered.items():
        evaluation = polyp_probe(replace(other, test_patients=()), probe, f"linear_{order}_frames")
        evaluation.scores.append(_similarity(clips, other))
        evaluations.append(evaluation)
    if switches.identity:
        evaluations += [video_probe(clips, probe), site_probe(clips, probe)]
    if switches.effective_rank:
        rank = effective_rank(clips.vectors[clips.in_split("test")])
        evaluations.append(Evaluation("embedding", "spectrum", [rank]))
    return evaluations


def in_sample_gaussian(clips: Clips) -> Evaluation:
    evaluation = anomaly_scores(clips, "mahalanobis", "mahalanobis_in_sample", in_sample=True)
    in_sample, held_out = evaluation.scores[0], anomaly_scores(clips, "mahalanobis").scores[0]
    if in_sample.value - held_out.value > INFLATION:
        note = "inflated: the Gaussian was fitted on the clips that it scores"
        evaluation.scores[0] = replace(in_sample, note=note)
    return evaluation


def with_shuffled_labels(clips: Clips) -> Clips:
    """Shuffled within each split, so that class balance stays and nothing else does."""
    labels, rng = clips.table["polyp"].to_numpy(copy=True), np.random.default_rng(0)
    for split in ("train", "val", "test"):
        chosen = clips.in_split(split) & ~np.isnan(labels)
        labels[chosen] = rng.permutation(labels[chosen])
    return clips.with_polyp(labels)


def _similarity(clips: Clips, other: Clips) -> Score:
    """The mean cosine between each test clip and its reordered self, about the test mean."""
    test, name = clips.in_split("test"), "cosine_to_natural_order"
    if test.sum() < 2:
        return Score.undefined(name, "the test split has fewer than 2 clips")
    first, second = (c.vectors[test] - clips.vectors[test].mean(axis=0) for c in (clips, other))
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return Score(name, float(np.mean((first * second).sum(axis=1) / np.maximum(lengths, 1e-12))))


def effective_rank(vectors: np.ndarray) -> Score:
    """exp of the entropy of the normalised singular values (Roy and Vetterli, 2007)."""
    if len(vectors) < 2 or not np.ptp(vectors, axis=0).any():
        return Score.undefined("effective_rank", "the test embeddings do not vary")
    spectrum = svdvals(vectors - vectors.mean(axis=0, dtype=np.float64))
    rank = np.exp(entr(spectrum / spectrum.sum()).sum())
    return Score("effective_rank", float(rank), clips=len(vectors))


def video_probe(clips: Clips, settings: ProbeSettings) -> Evaluation:
    """Which test video is this? Fitted on each one's first half, and scored on its second."""
    clips = clips.where(clips.in_split("test"))
    table = clips.table
    middle = table.groupby("video")["end"].transform("max") / 2
    early, late = table["end"] < middle, table["start"] >= middle
    in_both = table["video"].isin(set(table["video"][early]) & set(table["video"][late]))
    fit, score = (early & in_both).to_numpy(), (late & in_both).to_numpy()
    return _identity_probe(clips, "video", fit, np.zeros_like(fit), score, settings)


def site_probe(clips: Clips, settings: ProbeSettings) -> Evaluation:
    """Which site is this new patient from?"""
    sites = clips.table["site"]
    clips = clips.where(sites.isin(sites[clips.in_split("train")].dropna()))
    fit, tune, score = (clips.in_split(split) for split in ("train", "val", "test"))
    return _identity_probe(clips, "site", fit, tune, score, settings)


def _identity_probe(
    clips: Clips,
    task: str,
    fit: np.ndarray,
    tune: np.ndarray,
    score: np.ndarray,
    settings: ProbeSettings,
) -> Evaluation:
    target = clips.table[task].to_numpy(str)
    if len(set(target[score])) < 2:
        reason = f"fewer than 2 {task}s have clips to fit on and other clips to score"
        scores = [Score.undefined(metric, reason) for metric in ("balanced_accuracy", "chance")]
        return Evaluation(task, "identity", scores)
    rows = np.flatnonzero(fit)[:: 1 + fit.sum() // _MOST_IDENTITY_CLIPS]
    probe, _ = fit_logistic(
        clips.vectors[rows],
        target[rows],
        clips.vectors[tune],
        lambda predicted: _balanced_accuracy(target[tune], predicted),
        settings,
    )
    vectors = clips.vectors[score]
    predicted, confidence = probe.predict(vectors), probe.predict_proba(vectors).max(axis=1)
    scores = [
        Score(
            "balanced_accuracy", _balanced_accuracy(target[score], predicted), clips=len(vectors)
        ),
        Score("chance", 1 / len(set(target[score])), clips=len(vectors)),
    ]
    predictions = predictions_of(
        clips.where(score), target=target[score], score=confidence, predicted=predicted
    )
    return Evaluation(task, "identity", scores, predictions)


def _balanced_accuracy(target: np.ndarray, predicted: np.ndarray) -> float:
    return float(
        np.mean([np.mean(predicted[target == name] == name) for name in np.unique(target)])
    )
