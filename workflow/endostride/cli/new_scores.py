"""For endostride score: from a new video's embeddings to its scores, and the doubts about them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from endostride.cli.one_video import Embedded
from endostride.config.parts import probe_named
from endostride.config.schema import Config
from endostride.errors import StudyError
from endostride.formats.scores import read_outcomes
from endostride.metrics.novelty import standing
from endostride.probes import CannotFit
from endostride.probes.attentive.applying import Seen
from endostride.probes.thresholds import (
    best_thresholds,
    cross_validated_thresholds,
)
from endostride.report.fits import read_fit
from endostride.report.review import Lane
from endostride.study.record import Entry
from endostride.tasks.samples import Samples

_ENDLESS = 0.9


def _with_video(samples: Samples, new: Embedded) -> Samples:
    """As one more split, which has no labels. The test split is left out."""
    known = samples.of("train", "val")
    added = pd.DataFrame({"split": "new", "start": new.positions[:, 0]})
    unknown = np.full((len(added), *known.target.shape[1:]), np.nan)
    return replace(
        known,
        table=pd.concat([known.table, added], ignore_index=True),
        target=np.concatenate([known.target, unknown]),
        vectors=np.concatenate([known.vectors, new.vectors]),
    )


def new_scores(
    config: Config, entry: Entry, known: Samples, new: Embedded, seen: Seen | None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Scores the clips by the attentive probe that has `seen` them, or else by the linear one.

    A yes/no task also gets the two distances. Returns the table, and the thresholds from 0 to 1:
    one for a yes/no task, one for each label of a multilabel task, and else none.
    """
    samples, task = _with_video(known, new), known.task
    is_new = samples.held_out.in_split("new")
    columns = {"start": new.positions[:, 0], "time": new.times[:, 0], "end_time": new.times[:, -1]}
    try:
        scores, thresholds = _attentive(entry, seen) if seen else _linear(config, samples)
        distances = {}
        if known.kind.is_yes_or_no:
            for name in ("euclidean", "mahalanobis"):
                distances[name] = probe_named(name).fit(samples).scores[is_new, 1]
    except CannotFit as reason:
        raise StudyError(f"This study cannot score {task.name}: {reason}.") from None
    # Where the study could choose no threshold it answered yes from 0.5 on, which is a logit of 0.
    cuts = np.nan_to_num(list(thresholds.values()), nan=0.0)
    if known.kind.is_yes_or_no:
        logits = scores[:, 1] - scores[:, 0]
        columns |= {f"{task.name}_score": expit(logits), "alarm": (logits >= cuts[0]).astype(int)}
        return pd.DataFrame(columns | distances), expit(cuts)
    shown = expit(scores) if known.kind.has_several_labels else scores
    columns |= {f"score_{name}": shown[:, i] for i, name in enumerate(samples.classes)}
    if not known.kind.has_several_labels:
        columns["predicted"] = np.array(samples.classes)[scores.argmax(axis=1)]
    return pd.DataFrame(columns), expit(cuts)


def _linear(config: Config, samples: Samples) -> tuple[np.ndarray, dict[str, float]]:
    """Fits the linear probe as the study did. Returns the new scores [N, C], and its thresholds."""
    held_out = samples.held_out
    linear = probe_named("linear")
    settings = dict(config.probes.get("linear") or config.evaluate.probe.model_dump())
    settings.pop("kind", None)
    fit = linear.fit(samples, linear.Settings(**settings))
    thresholds = {}
    if samples.kind.has_thresholds:
        thresholds = best_thresholds(held_out.predictions(fit.scores))
        chosen = linear.Settings(**settings | fit.chosen)
        for fact in cross_validated_thresholds(linear, samples, chosen, None):
            if fact.metric in thresholds:
                thresholds[fact.metric] = fact.value
    return fit.scores[held_out.in_split("new")], thresholds


def _attentive(entry: Entry, seen: Seen) -> tuple[np.ndarray, dict[str, float]]:
    """Returns the attentive probe's new scores [N, C], and the thresholds that the study chose."""
    assert entry.scores
    if not entry.task.target_kind.has_thresholds:
        return softmax(seen.logits, 1), {}
    return seen.logits, read_fit(entry, read_outcomes(entry.scores)[entry.part]).thresholds


def doubts_about(
    known: Samples, new: Embedded, scores: pd.DataFrame, synthetic: bool
) -> Iterator[str]:
    if synthetic:
        yield "The model has seen only synthetic video, so its scores say nothing about a patient."
    own = known.of("train", "val", "test")
    found = standing(
        own.vectors, own.table["patient"].to_numpy(), own.in_split("train"), new.vectors
    )
    if found.is_unlike:
        yield (
            f"This video is unlike the training data, more so than {found.closer} of the study's "
            f"own {found.patients} patients. Before you trust its scores, check that it shows the "
            "same kind of procedure, and is cropped alike."
        )
    if "alarm" in scores and scores["alarm"].mean() > _ENDLESS:
        yield (
            f"The alarm sounds in {scores['alarm'].sum()} of {len(scores)} clips, so it singles "
            "out no part of this video."
        )


def lanes_of(scores: pd.DataFrame, known: Samples, name: str, thresholds: np.ndarray) -> list[Lane]:
    """Returns a lane of the page for each class or label. `name` is what the task is called."""
    if known.kind.is_yes_or_no:
        own = scores[f"{known.task.name}_score"].to_numpy()
        return [Lane(name, own, scores["alarm"].to_numpy() == 1, thresholds[0])]
    columns = {each: scores[f"score_{each}"].to_numpy() for each in known.classes}
    if known.kind.has_several_labels:
        return [
            Lane(label, own, own >= threshold, threshold)
            for (label, own), threshold in zip(columns.items(), thresholds, strict=True)
        ]
    said = scores["predicted"].to_numpy()
    return [Lane(each, own, said == each) for each, own in columns.items()]
