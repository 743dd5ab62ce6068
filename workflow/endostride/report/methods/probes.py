"""Writes the methods' paragraph on the probes: what each was, and how it made its choices.

A column is a task with a `protocol` (a probe) and a metric. An entry is one planned fit of a probe.
It has `scores` if it is run, `decides` if the probe gives answers and does not only rank, and its
`subset` is the share of the training labels that it had.
"""

from collections.abc import Iterator

from endostride.config.parts import is_plugin
from endostride.metrics.alarms import DEADLINES
from endostride.report.catalogue import has_alarms
from endostride.report.choices import choices_of, exceptions, tuned_by
from endostride.report.methods.sentences import phrase, sentence
from endostride.report.results import Results
from endostride.report.wording import counted, joined
from endostride.study.address import Address


def paragraph(results: Results) -> Iterator[str]:
    """Yields a sentence on each probe, and then those on tuning, thresholds and fewer labels."""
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

    with_threshold = [
        entry for entry in entries if entry.decides and entry.task.target_kind.has_thresholds
    ]
    some_at_half = any(entry.decides_at_half for entry in with_threshold)
    some_on_val = not all(entry.decides_at_half for entry in with_threshold)
    on_val = f"the threshold with the best F1 on the validation {units}"
    if some_at_half:
        yield (
            "As in the paper, the linear probe of an encoder's main scores answered yes from a "
            "probability of 0.5 on."
        )
        if some_on_val:
            yield f"On clips that the strides share, it used {on_val}."
    elif some_on_val:
        yield f"A probe answered yes from {on_val}."
    if has_alarms(results.study):
        yield f"Alarms used {on_val if some_at_half else 'that threshold too'}."
    yield from exceptions(results, record)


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
