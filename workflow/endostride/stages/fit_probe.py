"""Fits one probe for one task on one encoder, and stores its predictions."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from endostride.config.base import Record
from endostride.config.parts import DIAGNOSTICS
from endostride.formats.embeddings import layer_columns
from endostride.formats.encoder import read_card
from endostride.formats.locks import owning
from endostride.formats.origins import claim
from endostride.formats.scores import (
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
from endostride.probes import CannotFit, Fit, Workplace, context, controls
from endostride.probes.spectrum import effective_rank
from endostride.probes.thresholds import cross_validated_thresholds
from endostride.probes.validation import with_usable_val
from endostride.stages.launch import Allocation
from endostride.tasks.external_classes import with_external_classes, without_external_classes
from endostride.tasks.predictions import as_table, from_table
from endostride.tasks.samples import Samples, load_samples, read_vectors


def run(file: Path, allocation: Allocation) -> None:
    job = FitJob.read(file)
    weights = weights_id(job.encoder)
    with ExitStack() as stack:
        if job.trains:
            stack.enter_context(owning(job.output.parent))
            claim(job.output.parent, made_from(job))  # Trials must not resume from other weights.
        outcomes: dict[str, Outcome] = {}
        for part in job.parts:
            if job.by_layer:
                outcomes |= _fit_layers(job, part, allocation, weights)
            else:
                outcomes[part.name] = _fit(job, part, allocation, weights)
        write_outcomes(job.output, outcomes, weights)


def _samples(job: FitJob, part: Part, reads: str) -> Samples:
    if job.task.level == "box" and read_card(job.encoder).frames:
        raise CannotFit("the encoder takes video, and a box is one image")
    if job.control:
        return getattr(controls, job.control)(load_samples(job.task, part.sampling, part.features))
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
    """By "part@layer". Each says whether val would choose it."""
    assert part.features
    outcomes, merits = {}, []
    for number, columns in enumerate(layer_columns(part.features), 1):
        layer = part._replace(name=f"{part.name}@{number}")
        outcome = outcomes[layer.name] = _fit(job, layer, allocation, weights, columns)
        merits.append(_merit_on_val(job, outcome))
    if np.isnan(merits).all():
        return outcomes or {f"{part.name}@1": Outcome(None, False, "there are no clips")}
    return {
        name: each._replace(
            facts=[*each.facts, Fact("chosen_on_val", float(n == np.nanargmax(merits)))]
        )
        for n, (name, each) in enumerate(outcomes.items())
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
    probe, folder, split = job.task.probe(job.probe), job.output.parent, job.splits[-1]
    try:
        samples = _samples(job, part, probe.reads)
    except CannotFit as reason:
        return Outcome(None, False, str(reason))
    if columns:
        samples = replace(samples, vectors=samples.vectors[:, columns])
    workplace = Workplace(
        folder / part.name,
        job.seed,
        job.encoder,
        job.plugin,
        part.features,
        job.device,
        allocation.gpus,
        allocation.threads,
        job.compute,
    )
    facts: list[Fact] = []
    if job.trains and (redrawn := with_usable_val(samples)):
        samples = redrawn
        claim(workplace.folder, VAL_DRAWN_AGAIN)  # No trial may resume from other patients.
        patients = samples.of("val").table["patient"].nunique()
        facts.append(Fact(VAL_DRAWN_AGAIN, patients, split="val"))
    given = samples if job.probe in DIAGNOSTICS else samples.hiding("test", "external")
    given = without_external_classes(given)
    held_out = samples.held_out
    try:
        fit, fitted = probe.fit(given, probe.Settings(**job.settings), workplace), True
        if fit.scores is not None:
            fit = fit._replace(scores=with_external_classes(samples, fit.scores))
    except CannotFit as reason:
        nothing = np.full((len(held_out), len(samples.classes)), np.nan)
        fit, fitted = Fit(nothing, note=str(reason)), False
    chosen = probe.Settings(**job.settings | dict(fit.chosen))
    if part.subset.is_shared:
        facts.append(context.training_patients(samples))
    if job.control not in controls.IDENTITIES:  # They have no labels to tell of.
        facts += fit.facts
        if probe.decides and not columns:
            facts += context.about_labels(samples, split)
    if fitted and probe.decides and not job.trains and job.rule != "evaluate_controls":
        thresholds = cross_validated_thresholds(probe, given, chosen, workplace)
        facts += [fact for fact in thresholds if fact not in facts]
    if job.control == "shuffled_labels" and fitted:
        facts += _scores_of_shifts(job, part, chosen, workplace)
    if part.natural:
        whole = (load_samples(job.task, part.sampling, f) for f in (part.natural, part.features))
        facts.append(context.similarity(*whole))
    if job.with_rank:
        facts.append(effective_rank(samples, split))
    if fit.scores is None:
        return Outcome(None, fitted, fit.note, facts)
    kept, path = held_out.in_split(*job.splits), folder / f"predictions-{part.name}.parquet"
    table = as_table(held_out.where(kept), fit.scores[kept], probe.decides and fitted, job.fold)
    write_predictions(path, table, weights)
    return Outcome(path, fitted, fit.note, facts)


def _scores_of_shifts(
    job: FitJob, part: Part, settings: Record, workplace: Workplace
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
    for draw in range(controls.SHIFTS):
        shifted = controls.shuffled_labels(samples, draw)
        with suppress(CannotFit):
            scores = probe.fit(shifted, settings, workplace).scores
            tested = shifted.of("test").predictions(scores[shifted.held_out.in_split("test")])
            facts.append(Fact(name + SHIFTED, metric(tested).value, trial=str(draw)))
    return facts
