"""Linear probes: fitted on train, tuned on val, scored once on test."""

import copy
from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from endostride.config.schema import ProbeSettings
from endostride.formats.scores import Evaluation, Score
from endostride.metrics.binary import RANKING, REFERENCES, THRESHOLDED, binary_metric
from endostride.protocols.clips import Clips
from endostride.protocols.scoring import not_fitted, predictions_of, score_predictions

METRICS = (*THRESHOLDED, *RANKING, *REFERENCES)
_WIDEST_FOR_NEWTON = 1024


def fit_logistic(
    train: np.ndarray,
    target: np.ndarray,
    val: np.ndarray,
    merit: Callable[[np.ndarray], float],
    settings: ProbeSettings,
) -> tuple[Pipeline, bool]:
    """The probe whose predictions for `val` have the most `merit`; the simpler one on a tie.

    Also says whether it was tuned: if `val` cannot tell, the middle strength is taken.
    """
    scaler = StandardScaler()
    standardised = scaler.fit_transform(train.astype(np.float64), target)
    # Newton's method takes a few steps however correlated the features are, at a cost of width^2.
    newton = train.shape[1] <= _WIDEST_FOR_NEWTON and len(np.unique(target)) == 2
    model = LogisticRegression(
        solver="newton-cholesky" if newton else "lbfgs",
        class_weight="balanced" if settings.balanced else None,
        max_iter=100 if newton else 300,
        warm_start=True,
    )
    trials = [
        make_pipeline(scaler, copy.deepcopy(model.set_params(C=c).fit(standardised, target)))
        for c in sorted(settings.c)
    ]
    merits = np.array([merit(trial.predict(val)) if len(val) else np.nan for trial in trials])
    if np.isnan(merits).all():
        return trials[len(trials) // 2], False
    return trials[np.nanargmax(merits)], True


def binary_probe(
    clips: Clips, target: np.ndarray, task: str, protocol: str, settings: ProbeSettings
) -> Evaluation:
    """`target` [N] is 1, 0, or NaN for the clips that are left out."""
    known = ~np.isnan(target)
    unlabelled = Score("unlabelled_clips", float((~known & clips.in_split("test")).sum()))
    clips, target = clips.where(known), target[known].astype(np.int64)
    train, val = clips.in_split("train"), clips.in_split("val")
    if len(np.unique(target[train])) < 2:
        reason = "the training clips are all of one class"
        reason = reason if train.any() else f"no training clip has a {task} label"
        return not_fitted(task, protocol, METRICS, reason, target[clips.in_split("test")])
    headline = "f1" if task == "polyp" else "accuracy"
    probe, tuned = fit_logistic(
        clips.vectors[train],
        target[train],
        clips.vectors[val],
        lambda predicted: binary_metric(headline, target[val], predicted, predicted).value,
        settings,
    )
    held_out = clips.where(~train)
    # Logits, since probabilities round to 1 and would then tie in a ranking.
    score = probe.decision_function(clips.vectors.astype(np.float64))[~train]
    predictions = predictions_of(
        held_out, target=target[~train], score=score, predicted=(score > 0).astype(np.int64)
    )
    note = "" if tuned else f"the {task} probe is not tuned: val has no clip to tune it on"
    scores = score_predictions(predictions, METRICS, clips.test_patients, note)
    chosen = Score("c", float(probe[-1].C), note, "val", clips=int(val.sum()))
    return Evaluation(task, protocol, [*scores, unlabelled, chosen], predictions)


def polyp_probe(clips: Clips, settings: ProbeSettings, protocol: str = "linear") -> Evaluation:
    return binary_probe(clips, clips.table["polyp"].to_numpy(), "polyp", protocol, settings)


def brightness_probe(clips: Clips, settings: ProbeSettings, protocol: str = "linear") -> Evaluation:
    """Brighter than the median training clip, or not."""
    brightness, train = clips.table["brightness"].to_numpy(), clips.in_split("train")
    target = brightness > np.median(brightness[train]) if train.any() else brightness * np.nan
    return binary_probe(clips, target.astype(float), "brightness", protocol, settings)


def brightness_regression(clips: Clips, settings: ProbeSettings) -> Evaluation:
    """R², which unlike the accuracy does not depend on where a threshold falls."""
    brightness = clips.table["brightness"].to_numpy()
    train, val, test = (clips.in_split(split) for split in ("train", "val", "test"))
    if not (train.any() and val.any() and len(np.unique(brightness[test])) > 1):
        reason = "it needs clips in every split, and test clips that differ in brightness"
        return Evaluation("brightness", "ridge", [Score.undefined("r2", reason)])
    # One fit gives every strength: each is a copy of the target with its own penalty.
    ridge = make_pipeline(StandardScaler(), Ridge(1 / np.array(settings.c)))
    vectors = clips.vectors.astype(np.float64)
    ridge.fit(vectors[train], np.repeat(brightness[train, None], len(settings.c), axis=1))
    errors = ridge.predict(vectors).reshape(len(vectors), -1) - brightness[:, None]
    score = brightness + errors[:, (errors[val] ** 2).sum(axis=0).argmin()]
    r2 = Score("r2", float(r2_score(brightness[test], score[test])), clips=int(test.sum()))
    predictions = predictions_of(clips, target=brightness, score=score)[~train]
    return Evaluation("brightness", "ridge", [r2], predictions)
