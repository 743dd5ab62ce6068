"""Writes the methods' paragraph on the probes: what each was, and how it made its choices.

A column is a task with a `protocol` (a probe) and a metric. An entry is one planned fit of a probe.
It has `scores` if it is run, `decides` if the probe gives answers and does not only rank, and its
`subset` is the share of the training labels that it had.
"""

from collections.abc import Iterator

import pandas as pd

from endostride.config.parts import is_plugin
from endostride.metrics.alarms import DEADLINES
from endostride.report.catalogue import has_alarms
from endostride.report.choices import choices_of, exceptions, tuned_by
from endostride.report.fits import PROBABILITY_THRESHOLD, TEMPERATURE, answers_at_half
from endostride.report.methods.sentences import phrase, sentence
from endostride.report.operating_point import chosen_threshold
from endostride.report.results import Results
from endostride.report.wording import counted, joined
from endostride.study.address import Address
from endostride.study.record import Entry


def paragraph(results: Results) -> Iterator[str]:
    """Yields a sentence on each probe, and then those on its choices and on fewer labels."""
    yield f"Probes were fitted on the training {results.noun}s."
    yield from dict.fromkeys(_about_probe(results, column) for column in results.columns)
    yield from _about_choices(results)
    if has_alarms(results.study):
        rate = counted(results.config.evaluate.false_alarms_per_minute, "false alarm")
        yield (
            f"Only for the detections within {joined(DEADLINES)} s was the threshold set on the "
            f"test, to give every encoder at most {rate} a minute."
        )
    if results.study.by_layer:
        yield "Each block of an encoder was also probed on its own."
    yield from _about_low_shot(results)


def _about_probe(results: Results, column: Address) -> str:
    """Returns the sentence that describes one probe, with its settings."""
    options = results.study.probe_options[column.protocol]
    kind = options["kind"]
    template = "" if is_plugin(kind) else results.study.tasks[column.task].probe(kind).methods
    opening = f"The {results.study.probes[column.protocol]} probe "
    return sentence(opening, phrase(template, options) or f"was {kind}.")


def _about_choices(results: Results) -> Iterator[str]:
    """Yields what each probe chose, by which metric and on whom, as its fits recorded it."""
    units = f"{results.noun}s"
    entries = [entry for entry in results.entries.values() if entry.scores and not entry.diagnostic]
    record = choices_of(results, (entry.cell for entry in entries))
    by_metric: dict[tuple[str, str], dict[str, None]] = {}
    for (task, protocol), metric in tuned_by(results, record).items():
        by_metric.setdefault((task, metric), {})[results.probe_title(protocol)] = None
    for (task, metric), probes in by_metric.items():
        yield (
            f"For {results.shown(task)}, the settings of the {joined(probes)} "
            f"{'probes' if len(probes) > 1 else 'probe'} were chosen by {metric} on the validation "
            f"{units}."
        )

    yield from _about_thresholds(results, entries)
    yield from _about_calibration(results, record)
    yield from exceptions(results, record)


def _about_thresholds(results: Results, entries: list[Entry]) -> Iterator[str]:
    """Yields from which score on a probe answered yes, and where its paper's rule held instead."""
    deciding = [
        entry for entry in entries if entry.decides and entry.task.target_kind.has_thresholds
    ]
    if not deciding:
        return
    yield f"A probe answered yes from {chosen_threshold(results)}."
    if has_alarms(results.study):
        yield "Alarms used that threshold too."
    point = results.config.evaluate.operating_point
    if any(answers_at_half(entry, point) for entry in deciding):
        where = "the F1 and the accuracy of the linear probe on each encoder's own clips"
    elif any(entry.decides_at_half for entry in deciding):
        where = "the F1 and the accuracy in the tables that follow the paper"
    else:
        return
    yield f"The exceptions are {where}, which as in the paper were taken at a probability of 0.5."


def _about_calibration(results: Results, record: pd.DataFrame) -> Iterator[str]:
    """Yields how scores became probabilities, for the kinds of calibration that some fit made."""
    on_val = f"on the validation {results.noun}s"
    if record["metric"].str.startswith(PROBABILITY_THRESHOLD).any():
        yield (
            "Yes/no scores were turned into probabilities by Platt's logistic regression "
            f"{on_val}, with its slope kept positive so that no rank or answer changed."
        )
    if (record["metric"] == TEMPERATURE).any():
        yield f"The probabilities of classes were calibrated by one temperature, fitted {on_val}."


def _about_low_shot(results: Results) -> Iterator[str]:
    """Yields the sentence on the fits with a share of the labels, if there are any."""
    entries = (entry for entry in results.study.entries if entry.scores)
    subsets = {entry.subset for entry in entries if not entry.subset.is_whole}
    if not subsets:
        return
    fractions = sorted({subset.fraction for subset in subsets})
    shares = joined(f"{100 * fraction:g}%" for fraction in fractions)
    draws = counted(len({subset.draw for subset in subsets}), "draw")
    if any(subset.is_shared for subset in subsets):
        yield (
            f"Probes were also fitted on {shares} of the labelled training {results.noun}s, in "
            f"{draws} each, which all encoders shared. The validation {results.noun}s kept their "
            "labels."
        )
    else:
        yield (
            f"Probes were also fitted on {shares} of the training videos, in {draws} each, with "
            "one seed."
        )
