"""Fits one probe for one task on one encoder, and stores its predictions.

A part is one fit of the job, such as that on one share of the labels. Its outcome names its file of
predictions, and holds facts: numbers that the predictions alone do not give. A control is a fit
whose target is changed, such as to shuffled labels, to show what else could explain a score.
"""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from endostride.config.base import Record
from endostride.config.parts import DIAGNOSTICS
from endostride.formats.embeddings import layer_columns
from endostride.formats.encoder import read_card
from endostride.formats.kept import kept_grids
from endostride.formats.locks import owning
from endostride.formats.origins import claim
from endostride.formats.remembering import remembered
from endostride.formats.scores import (
    INNER_FOLDS,
    SHIFTED,
    VAL_DRAWN_AGAIN,
    Fact,
    Outcome,
    read_predictions,
    write_outcomes,
    write_predictions,
)
from endostride.formats.weights import weights_id
from endostride.jobs.receipts import made_from
from endostride.jobs.records import FitJob, Part
from endostride.metrics import metric_named
from endostride.probes import CannotFit, Fit, FitEnvironment, context, controls
from endostride.probes.spectrum import effective_rank
from endostride.probes.thresholds import out_of_fold
from endostride.probes.validation import Validation, with_usable_val
from endostride.stages.launch import Allocation
from endostride.tasks.external_classes import with_external_classes, without_external_classes
from endostride.tasks.predictions import as_table, from_table
from endostride.tasks.samples import Samples, load_samples, read_vectors
from endostride.tasks.task import Sampling, Task


def run(file: Path, allocation: Allocation) -> None:
    """Fits every part of the job in `file`, and writes their outcomes as its output."""
    job = FitJob.read(file)
    weights = weights_id(job.encoder)
    with ExitStack() as stack:
        if job.trains:
            stack.enter_context(owning(job.output.parent))
            claim(job.output.parent, made_from(job))  # Trials must not resume from other weights.
        if job.shares_grids:
            claim(kept_grids(job.root), made_from(job))
        outcomes: dict[str, Outcome] = {}
        for part in job.parts:
            if job.by_layer:
                outcomes |= _fit_layers(job, part, allocation, weights)
            else:
                outcomes[part.name] = _fit(job, part, allocation, weights)
        write_outcomes(job.output, outcomes, weights)


def _samples(job: FitJob, part: Part, reads: str) -> Samples:
    """Returns a part's samples, with embeddings if the probe `reads` vectors or their sequence."""
    if job.task.level == "box" and read_card(job.encoder).frames:
        raise CannotFit("the encoder takes video, and a box is one image")
    if job.control:
        control = getattr(controls, job.control)
        return control(load_samples(job.task, part.sampling, part.features))
    if reads == "vectors":
        return load_samples(job.task, part.sampling, part.features).subset(part.subset)
    samples = load_samples(job.task, part.sampling).subset(part.subset)
    if reads != "sequence" or not part.features:
        return samples
    # Fine-tuning leaves features for its own subset alone.
    return replace(samples, vectors=read_vectors(samples.table, samples.stores, part.features))


def _fit_layers(
    job: FitJob, part: Part, allocation: Allocation, weights: str
) -> dict[str, Outcome]:
    """Fits the probe on each block's embeddings, and returns the outcomes by "part@block".

    Each says whether its block is the best on validation patients, if any block has a score there.
    """
    assert part.features
    outcomes = {}
    merits = []
    for number, columns in enumerate(layer_columns(part.features), start=1):
        layer = part._replace(name=f"{part.name}@{number}")
        outcome = _fit(job, layer, allocation, weights, columns)
        outcomes[layer.name] = outcome
        merits.append(_merit_on_val(job, outcome))
    if not outcomes:
        return {f"{part.name}@1": Outcome(None, fitted=False, note="there are no clips")}
    if np.isnan(merits).all():
        return outcomes
    best = list(outcomes)[np.nanargmax(merits)]
    return {
        name: outcome._replace(facts=[*outcome.facts, Fact("chosen_on_val", float(name == best))])
        for name, outcome in outcomes.items()
    }


def _merit_on_val(job: FitJob, outcome: Outcome) -> float:
    """Returns how well a fit did on validation patients, signed so that more is better."""
    name = job.task.merit if job.task.probe(job.probe).decides else "auroc"
    metric = metric_named(name, job.task.kind)
    if not (metric and outcome.fitted and outcome.predictions):
        return np.nan
    sign = 1 if metric.higher_is_better else -1
    # A probe that tried several settings has scored them, by cross-validation if it had to.
    if trials := [sign * fact.value for fact in outcome.facts if fact.trial]:
        return float(np.fmax.reduce(trials))
    val = read_predictions(outcome.predictions).query("split == 'val'")
    return sign * metric(from_table(val, job.task.kind)).value


def _fit(
    job: FitJob, part: Part, allocation: Allocation, weights: str, columns: slice | None = None
) -> Outcome:
    """Fits one part, writes its predictions, and returns its outcome.

    `weights` identifies the encoder's weights. `columns` are one block's share of the embeddings.
    """
    probe = job.task.probe(job.probe)
    scored_split = job.splits[-1]
    try:
        samples = _samples(job, part, probe.reads)
    except CannotFit as reason:
        return Outcome(None, fitted=False, note=str(reason))
    if columns:
        samples = replace(samples, vectors=samples.vectors[:, columns])
    environment = _workplace(job, part, allocation)
    facts: list[Fact] = []
    redrawn = with_usable_val(samples) if job.trains else None
    if redrawn:
        samples = redrawn
        claim(environment.folder, VAL_DRAWN_AGAIN)  # No trial may resume from other patients.
        patients = samples.of("val").table["patient"].nunique()
        facts.append(Fact(VAL_DRAWN_AGAIN, patients, split="val"))

    # Only a diagnostic may see the labels that it is scored on.
    given = samples if job.probe in DIAGNOSTICS else samples.hiding("test", "external")
    given = without_external_classes(given)
    try:
        fit = probe.fit(given, probe.Settings(**job.settings), environment)
        if fit.scores is not None:
            fit = fit._replace(scores=with_external_classes(samples, fit.scores))
        fitted = True
    except CannotFit as reason:
        no_scores = np.full((len(samples.held_out), len(samples.classes)), np.nan)
        fit = Fit(no_scores, note=str(reason))
        fitted = False
    chosen = probe.Settings(**job.settings | dict(fit.chosen))

    if part.subset.is_shared:
        facts.append(context.training_patients(samples))
    if job.control not in controls.IDENTITIES:  # They have no labels to tell of.
        facts += fit.facts
        if probe.decides and not columns:
            facts += context.about_labels(samples, scored_split)
    validation = None
    if fitted and probe.decides and not job.trains and job.rule != "evaluate_controls":
        validation = out_of_fold(probe, given, chosen, environment, fit.out_of_fold)
    if validation and all(fact.metric != INNER_FOLDS for fact in facts):
        facts.append(Fact(INNER_FOLDS, validation.inner_folds, split="val"))
    if job.control == "shuffled_labels" and fitted:
        facts += _scores_of_shifts(job, part, chosen, environment)
    facts += _facts_about_embeddings(job, part, samples, scored_split)

    if fit.scores is None:
        return Outcome(None, fitted, fit.note, facts)
    held_out = samples.kind.judged(samples, fit.maps)
    kept = held_out.in_split(*job.splits)
    maps = None if fit.maps is None else fit.maps[kept]
    decides = probe.decides and fitted
    table = as_table(held_out.where(kept), fit.scores[kept], decides, job.fold, maps)
    path = job.output.parent / f"predictions-{part.name}.parquet"
    write_predictions(path, table, weights)
    inner = _write_out_of_fold(job, part, validation, weights) if validation else None
    return Outcome(path, fitted, fit.note, facts, inner)


def _write_out_of_fold(job: FitJob, part: Part, validation: Validation, weights: str) -> Path:
    """Stores the scores that stand in for val's, so that another operating point needs no fit."""
    path = job.output.parent / f"out-of-fold-{part.name}.parquet"
    table = as_table(validation.samples, validation.scores[0], True, job.fold)
    write_predictions(path, table, weights)
    return path


def _workplace(job: FitJob, part: Part, allocation: Allocation) -> FitEnvironment:
    """Returns the folder, the encoder and the hardware, for a probe that trains a network."""
    return FitEnvironment(
        folder=job.output.parent / part.name,
        seed=job.seed,
        encoder=job.encoder,
        plugin=job.plugin,
        features=part.features,
        device=job.device,
        gpus=allocation.gpus,
        threads=allocation.threads,
        compute=job.compute,
        grids=kept_grids(job.root) if job.shares_grids else None,
        embeddings=(job.root, made_from(job)) if job.shares_embeddings else None,
    )


def _facts_about_embeddings(job: FitJob, part: Part, samples: Samples, split: str) -> list[Fact]:
    """Returns the embeddings' similarity to those in natural order, and their rank, if wanted."""
    facts = []
    if part.natural:
        natural = load_samples(job.task, part.sampling, part.natural)
        reordered = load_samples(job.task, part.sampling, part.features)
        facts.append(context.similarity(natural, reordered))
    if job.with_rank:
        facts.append(effective_rank(samples, split))
    return facts


def _scores_of_shifts(
    job: FitJob, part: Part, settings: Record, environment: FitEnvironment
) -> list[Fact]:
    """Scores the probe after each of many shifts of the labels, since one shift says little.

    `settings` are those that it chose for the first.
    """
    probe = job.task.probe(job.probe)
    name = job.task.ranking_metric
    metric = metric_named(name, job.task.kind)
    assert metric
    samples = load_samples(job.task, part.sampling, part.features)
    facts = []
    for draw, target in enumerate(_shifted_targets(job.task, part.sampling)):
        shifted = replace(samples, target=target)
        with suppress(CannotFit):
            scores = probe.fit(shifted, settings, environment).scores
            tested = shifted.of("test").predictions(scores[shifted.held_out.in_split("test")])
            facts.append(Fact(name + SHIFTED, metric(tested).value, trial=str(draw)))
    return facts


@remembered
def _shifted_targets(task: Task, sampling: Sampling) -> list[np.ndarray]:
    """Returns the targets after each shift, which all encoders and probes share."""
    samples = load_samples(task, sampling)
    return [controls.shuffled_labels(samples, draw).target for draw in range(controls.SHIFTS)]
