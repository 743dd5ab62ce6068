"""Distance from a Gaussian of healthy clips. An AUROC below 0.5 is never flipped."""

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular
from sklearn.covariance import empirical_covariance, ledoit_wolf, shrunk_covariance

from endostride.formats.scores import Evaluation, Score
from endostride.metrics.binary import RANKING
from endostride.protocols.clips import Clips
from endostride.protocols.scoring import not_fitted, predictions_of, score_predictions

METRICS = (*RANKING, "prevalence")
_CLIPS_PER_DIMENSION = 5
_BARELY_SHRUNK = 1e-6
"""Just enough to invert. Real shrinkage would hide the artefact that the in-sample fit shows."""


def anomaly_scores(
    clips: Clips, distance: str, protocol: str | None = None, in_sample: bool = False
) -> Evaluation:
    """`distance` is euclidean or mahalanobis. The Gaussian is fitted on healthy training clips,
    or with `in_sample`, as a diagnostic, on the healthy test clips that it then scores."""
    protocol, fitted_on = protocol or distance, "test" if in_sample else "train"
    clips = clips.where(clips.table["polyp"].notna())
    target = clips.table["polyp"].to_numpy(np.int64)
    healthy = clips.vectors[clips.in_split(fitted_on) & (target == 0)].astype(np.float64)
    count, width = healthy.shape

    def failed(reason: str) -> Evaluation:
        return not_fitted("polyp", protocol, METRICS, reason, target[clips.in_split("test")])

    if count < 3:
        return failed(
            f"the {fitted_on} split has {count} clip(s) labelled healthy, and 3 are needed"
        )
    scored = ~clips.in_split("train")
    offsets = clips.vectors[scored] - healthy.mean(axis=0)
    facts, note = {"healthy_clips": count, "dimensions": width}, ""
    if distance == "mahalanobis":
        if in_sample:
            covariance = shrunk_covariance(empirical_covariance(healthy), _BARELY_SHRUNK)
        else:
            covariance, facts["shrinkage"] = ledoit_wolf(healthy)
        try:
            offsets = solve_triangular(cholesky(covariance, lower=True), offsets.T, lower=True).T
        except LinAlgError:
            return failed("the healthy clips' embeddings do not vary")
        if count < _CLIPS_PER_DIMENSION * width and not in_sample:
            note = f"a covariance rests on under {_CLIPS_PER_DIMENSION} healthy clips per dimension"
    predictions = predictions_of(
        clips.where(scored), target=target[scored], score=np.linalg.norm(offsets, axis=1)
    )
    scores = score_predictions(predictions, METRICS, clips.test_patients, note)
    scores += [Score(name, float(value), split=fitted_on) for name, value in facts.items()]
    return Evaluation("polyp", protocol, scores, predictions)
