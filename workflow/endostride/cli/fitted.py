"""Rebuilds a study's fitted classifier from the files of one entry, its record of one result.

A probe that trains a network has left checkpoints. A linear probe has left no weights, so it is
fitted again on the stored embeddings, at the strength that the study chose.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from endostride.cli.entries import probe_options
from endostride.config.probes import LinearSettings
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import CHECKPOINTS, read_card
from endostride.formats.frames import FrameStore
from endostride.formats.scores import read_outcomes
from endostride.metrics.calibration import Calibration, calibrate
from endostride.models.encoders import ClipEncoder, open_encoder
from endostride.probes import CannotFit, linear
from endostride.probes.attentive import AttentiveSettings
from endostride.probes.attentive.applying import AttentiveReadOut, best_classifier
from endostride.probes.classifier import Classifier, ColourEncoder, Preprocessing, final_scores
from endostride.probes.linear import LinearHead, fitted_head
from endostride.probes.thresholds import out_of_fold
from endostride.report.fits import StoredFit, read_fit
from endostride.study.record import Entry, StudyRecord
from endostride.tasks.external_classes import without_external_classes
from endostride.tasks.samples import Samples, load_samples
from endostride.training.checkpoints import newest_undamaged

_BEST_ENCODER = "model/best.encoder."
_BEST_HEAD = "model/best.head."
_SAME_FIT = 0.01
"""Two fits on the same embeddings may differ by this share of the scores' standard deviation."""
_ROUNDING = 1e-4


class Fitted(NamedTuple):
    """A classifier, with what the study has stored of it."""

    classifier: Classifier
    samples: Samples
    """The study's samples of the task, with embeddings if the study has those of this encoder."""
    stored: StoredFit | None
    """None if the study's own fit is missing or out of date, so that this one is new."""


def preprocessing_of(study: StudyRecord, entry: Entry) -> Preprocessing:
    """Returns how the study made the clips that the entry's encoder saw."""
    assert entry.encoder and entry.sampling
    sampling = entry.sampling
    of_stills = entry.task.of_stills
    card = read_card(entry.encoder)
    frames = card.frames or (1 if of_stills else sampling.frames)
    stride = sampling.stride
    if sampling.trailing:
        stride = sampling.trailing_stride or card.own_stride or stride
    first_store = DatasetIndex.read(entry.task.index).videos[0].store
    return Preprocessing(
        size=FrameStore(first_store).info.size,
        jpeg_quality=study.config.frames.quality,
        frames=frames,
        stride=stride if frames > 1 and not of_stills else 1,
        hop=study.config.evaluate.hop if of_stills else sampling.hop,
        trailing=sampling.trailing,
        of_stills=of_stills,
    )


def rebuild(study: StudyRecord, entry: Entry, plugin: str | None = None) -> Fitted:
    """Returns the entry's classifier. `plugin` is the code that its encoder may run."""
    assert entry.encoder and entry.sampling
    options = probe_options(study, entry)
    kind = options.pop("kind")
    # A fine-tuned encoder has left the frozen one's embeddings behind.
    has_embeddings = entry.features and entry.features.exists() and kind != "finetune"
    samples = load_samples(entry.task, entry.sampling, entry.features if has_embeddings else None)
    samples = without_external_classes(samples)
    is_colour = read_card(entry.encoder).kind == "colour"
    encoder = ColourEncoder() if is_colour else open_encoder(entry.encoder, plugin)

    stored = None
    if entry.scores and entry.scores.exists():
        outcome = read_outcomes(entry.scores)[entry.part]
        if not outcome.fitted:
            raise StudyError(f"This study cannot score {entry.task.name}: {outcome.note}.")
        stored = read_fit(entry, outcome, study.config.evaluate.operating_point)

    head = None
    if kind == "linear":
        head, calibration, stored = _linear(study, samples, options, stored)
    else:
        assert entry.scores and stored and stored.calibration
        calibration = stored.calibration
        folder = entry.scores.parent / entry.part
        if kind == "attentive":
            probe = best_classifier(folder, AttentiveSettings(**options))
            encoder = AttentiveReadOut(encoder, probe)
        else:
            head = _fine_tune(encoder, folder, stored)
    preprocessing = preprocessing_of(study, entry)
    classifier = Classifier(encoder, head, entry.task.kind, calibration, preprocessing)
    return Fitted(classifier, samples, stored)


def stored_scores(samples: Samples, stored: StoredFit) -> tuple[np.ndarray, np.ndarray]:
    """Returns which `samples` have a stored prediction [M], in order, and its scores [M, C]."""
    assert stored.table is not None
    keys = ["video", "start"]
    columns = [f"score_{name}" for name in samples.classes]
    numbered = samples.table[keys].assign(position=np.arange(len(samples)))
    both = pd.merge(numbered, stored.table.reindex(columns=[*keys, *columns]), on=keys)
    return both["position"].to_numpy(), both[columns].to_numpy(np.float64)


def agree(scores: np.ndarray, expected: np.ndarray, spread: float, share: float) -> bool:
    """Tells whether all scores are as `expected`, within that `share` of their `spread`."""
    return bool(np.all(np.abs(scores - expected) <= share * spread + _ROUNDING))


def _linear(
    study: StudyRecord, samples: Samples, options: dict[str, Any], stored: StoredFit | None
) -> tuple[LinearHead, Calibration, StoredFit | None]:
    """Returns the linear probe, its calibration, and `stored` if this probe made those scores."""
    settings = LinearSettings(**options)
    facts = stored.outcome.facts if stored else ()
    strength = next((fact.value for fact in facts if fact.metric == "c"), None)
    try:
        if not (stored and stored.calibration and strength in settings.c):
            return *_fit_anew(study, samples, settings), None
        head = fitted_head(samples, settings, strength)
        rows, expected = stored_scores(samples, stored)
        scores = final_scores(samples.kind, head.logits(samples.vectors[rows]))
        if not (len(rows) and agree(scores, expected, expected.std(), _SAME_FIT)):
            return *_fit_anew(study, samples, settings), None
        if not all(stored.calibration.is_fitted):
            # A fit that was stored without its cross-validation may be calibrated after all.
            new_head, calibration = _fit_anew(study, samples, settings)
            if calibration.is_fitted != stored.calibration.is_fitted:
                return new_head, calibration, None
        return head, stored.calibration, stored
    except CannotFit as reason:
        raise StudyError(f"This study cannot score {samples.task.name}: {reason}.") from None


def _fit_anew(
    study: StudyRecord, samples: Samples, settings: LinearSettings
) -> tuple[LinearHead, Calibration]:
    """Tunes, fits and calibrates a linear probe on train and val, as a run of the study does."""
    known = samples.of("train", "val")
    fit = linear.fit(known, settings)
    assert fit.scores is not None
    chosen = settings.model_copy(update=dict(fit.chosen))
    val = known.held_out.predictions(fit.scores)
    if validation := out_of_fold(linear.PROBE, known, chosen, None):
        val = validation.samples.predictions(validation.scores[0])
    calibration = calibrate(val, study.config.evaluate.operating_point)
    return fitted_head(known, settings, chosen.c[0]), calibration


def _fine_tune(encoder: ClipEncoder, folder: Path, stored: StoredFit) -> LinearHead:
    """Gives `encoder` the weights of the best trial in `folder`, and returns that trial's head."""
    best: dict[str, Any] = {}
    for fact in stored.outcome.facts:
        if not fact.trial:
            continue
        checkpoint = newest_undamaged(folder / fact.trial / CHECKPOINTS)
        if not checkpoint:
            raise StudyError(
                f"{folder / fact.trial} has lost the fine-tuned weights. Delete {folder.parent}, "
                "and run the study."
            )
        _, tensors = checkpoint
        if not best or tensors["model/merits"].max() > best["model/merits"].max():
            best = tensors
    of_encoder = (name for name in best if name.startswith(_BEST_ENCODER))
    encoder.load_state_dict({name.removeprefix(_BEST_ENCODER): best[name] for name in of_encoder})
    weight = best[f"{_BEST_HEAD}weight"].double().numpy()
    bias = best[f"{_BEST_HEAD}bias"].double().numpy()
    width = weight.shape[1]
    return LinearHead(np.zeros(width), np.ones(width), weight, bias)
