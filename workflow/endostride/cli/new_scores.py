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
from endostride.formats.scores import read_outcomes, read_predictions
from endostride.metrics.alarms import best_f1_threshold
from endostride.metrics.novelty import standing
from endostride.plan.study import Entry
from endostride.probes import CannotFit
from endostride.probes.attentive.applying import Seen
from endostride.report.review import Lane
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
) -> tuple[pd.DataFrame, float]:
    """By the attentive probe that has `seen` the clips, or else by the linear one. A yes/no task
    also gets the two distances, and the alarm's threshold."""
    samples, task = _with_video(known, new), known.task
    is_new = samples.held_out.in_split("new")
    columns = {"start": new.positions[:, 0], "time": new.times[:, 0], "end_time": new.times[:, -1]}
    try:
        scores, threshold = _attentive(entry, seen) if seen else _linear(config, samples)
        distances = {
            name: probe_named(name).fit(samples).scores[is_new, 1]
            for name in (("euclidean", "mahalanobis") if task.kind == "binary" else ())
        }
    except CannotFit as reason:
        raise StudyError(f"This study cannot score {task.name}: {reason}.") from None
    if task.kind != "binary":
        scores = expit(scores) if task.kind == "multilabel" else scores
        columns |= {f"score_{name}": scores[:, i] for i, name in enumerate(samples.classes)}
        if task.kind != "multilabel":
            columns["predicted"] = np.array(samples.classes)[scores.argmax(axis=1)]
        return pd.DataFrame(columns), np.nan
    logits = scores[:, 1] - scores[:, 0]
    alarm = np.nan if np.isnan(threshold) else (logits >= threshold).astype(int)
    table = pd.DataFrame(
        columns | {f"{task.name}_score": expit(logits), "alarm": alarm} | distances
    )
    return table, float(expit(threshold))


def _linear(config: Config, samples: Samples) -> tuple[np.ndarray, float]:
    held_out, linear = samples.held_out, probe_named("linear")
    settings = config.probes.get("linear") or config.evaluate.probe.model_dump()
    given = linear.Settings(**{key: each for key, each in settings.items() if key != "kind"})
    scores, threshold = linear.fit(samples, given).scores, np.nan
    if samples.task.kind == "binary":
        val = held_out.predictions(scores)
        threshold = best_f1_threshold(val.target, val.scores[:, 1])
    return scores[held_out.in_split("new")], threshold


def _attentive(entry: Entry, seen: Seen) -> tuple[np.ndarray, float]:
    assert entry.scores
    if entry.task.kind != "binary":
        return seen.logits if entry.task.kind == "multilabel" else softmax(seen.logits, 1), np.nan
    stored = read_outcomes(entry.scores)[entry.part].predictions
    val = read_predictions(stored or "").query("split == 'val'")
    return seen.logits, best_f1_threshold(val["target"].to_numpy(), val["score"].to_numpy())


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
    if "alarm" in scores and scores["alarm"].isna().any():
        yield "There are no alarms, since the study's validation videos cannot give a threshold."
    elif "alarm" in scores and scores["alarm"].mean() > _ENDLESS:
        yield (
            f"The alarm sounds in {scores['alarm'].sum()} of {len(scores)} clips, so it singles "
            "out no part of this video."
        )


def lanes_of(scores: pd.DataFrame, known: Samples, name: str, threshold: float) -> list[Lane]:
    """`name` is what the task is called."""
    if known.task.kind == "binary":
        own = scores[f"{known.task.name}_score"].to_numpy()
        return [Lane(name, own, scores["alarm"].to_numpy() == 1, threshold)]
    columns = {each: scores[f"score_{each}"].to_numpy() for each in known.classes}
    if known.task.kind == "multilabel":
        return [Lane(each, own, own > 0.5, 0.5) for each, own in columns.items()]
    said = scores["predicted"].to_numpy()
    return [Lane(each, own, said == each) for each, own in columns.items()]
