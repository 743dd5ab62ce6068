"""Gathers from a finished study what the card of an exported model says.

An entry is the study's record of one result. Nothing here may name a patient, a video or a path.
"""

import math
import re
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from endostride.cli.entries import model_name, probe_kind
from endostride.cli.fitted import Fitted
from endostride.formats.encoder import read_card
from endostride.metrics.clinical import SHARES
from endostride.probes.attentive.applying import AttentiveReadOut
from endostride.probes.model_card import AttentiveShape, Data, Hiding, ModelCard, Score, SplitSize
from endostride.probes.model_folder import card_to_build
from endostride.report.fits import answers_at_half
from endostride.report.results import Results
from endostride.report.timeline import RESEARCH_ONLY
from endostride.running.listings import index_job
from endostride.study.record import Entry, StudyRecord
from endostride.study.recordings import reading_for

_PATH = re.compile(r"[^,=]*[/\\][^,]*")
"""The value of a swept setting, or an encoder's name, if it may be a path."""


def describe(study: StudyRecord, entry: Entry, fitted: Fitted, hiding: Hiding) -> ModelCard:
    """Returns the card of the entry's model."""
    assert entry.encoder
    results = Results(study)
    classifier = fitted.classifier
    calibration = classifier.calibration
    preprocessing = classifier.preprocessing
    job = index_job(study, entry.task.index)
    attentive = None
    if isinstance(classifier.encoder, AttentiveReadOut):
        probe = classifier.encoder.classifier
        width = probe.linear.in_features
        attentive = AttentiveShape(width=width, heads=probe.heads, depth=len(probe.blocks) + 1)
    is_a_clip = preprocessing.frames > 1 and not preprocessing.of_stills
    name = model_name(study, entry, preprocessing.stride if is_a_clip else None)
    kind: Any = probe_kind(study, entry)
    return ModelCard(
        name=_PATH.sub("(left out)", name),
        notice=RESEARCH_ONLY,
        task=entry.task.name,
        kind=entry.task.kind,
        level=entry.task.level,
        box_margin=job.crops.margin if job.crops else None,
        probe=kind,
        attentive=attentive,
        encoder=card_to_build(read_card(entry.encoder)),
        preprocessing=preprocessing,
        reading=reading_for(job, ""),
        hiding=hiding,
        calibration=calibration,
        operating_point=study.config.evaluate.operating_point,
        probability_thresholds=calibration.probability_thresholds if calibration.thresholds else (),
        seed=entry.seed,
        seeds=len({other.seed for other in study.entries if other.cell == entry.cell}),
        fold=entry.fold,
        folds=len(study.folds) if entry.fold else 0,
        data=_data(results, entry, fitted),
        scores=tuple(_scores(results, entry)),
        software=f"endostride {version('endostride')}",
    )


def _data(results: Results, entry: Entry, fitted: Fitted) -> Data:
    """Returns the name and the size of the data, in the entry's fold."""
    assert entry.encoder
    index = results.index_of(entry.task)
    table = fitted.samples.table[fitted.samples.labelled]
    splits = []
    for split in ("train", "val", "test"):
        rows = table[table["split"] == split]
        patients = rows["patient"].nunique()
        videos = rows["video"].nunique()
        splits.append(SplitSize(split=split, patients=patients, videos=videos, samples=len(rows)))
    return Data(
        name=results.shown(index.name),
        credit=index.credit,
        synthetic=index.synthetic,
        unit=results.noun_of(entry.task.name),
        splits=tuple(splits),
        pretrained_on=read_card(entry.encoder).dataset,
    )


def _scores(results: Results, entry: Entry) -> Iterator[Score]:
    """Yields the scores that describe this model, on the test and on each external data set."""
    task = entry.task
    metrics = [task.ranking_metric, task.metric, *SHARES, "brier"]
    point = results.config.evaluate.operating_point
    if task.target_kind.is_yes_or_no and answers_at_half(entry, point):
        # The table's own metric follows a paper's threshold, which is not the one exported.
        del metrics[1]
    seed = "" if entry.seed is None else str(entry.seed)
    for external in dict.fromkeys(other.cell.external for other in results.study.entries):
        for metric in dict.fromkeys(metrics):
            address = entry.cell._replace(metric=metric, external=external)
            if not results.has(address):
                continue
            interval = results.interval(address)
            runs = results.runs(address._replace(fold=entry.fold))
            own = runs.loc[runs["seed"] == seed, "value"]
            yield Score(
                metric=metric,
                title=results.metric_title(address),
                external=external and results.shown(external),
                value=_finite(results.mean(address)),
                low=_finite(interval.low),
                high=_finite(interval.high),
                of_this_model=_finite(own.mean()),
            )


def _finite(value: float) -> float | None:
    """Returns the value, or None if it is undefined, since JSON has no NaN."""
    return float(value) if math.isfinite(value) else None
