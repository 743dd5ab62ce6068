"""What the numbers allow one to say, in plain sentences."""

import math

from endostride.metrics.intervals import Interval
from endostride.report.msn_results import MsnResults
from endostride.report.msn_tables import PROTOCOLS, TASK_NAMES
from endostride.report.results import METRIC_NAMES, Results, own
from endostride.report.summary import OURS, Comparison, primary_comparison, stride_comparison
from endostride.report.table import bounds, number

_TABLE_SCORES = {
    "polyp F1": ("polyp", "linear", "f1"),
    "brightness accuracy": ("brightness", "linear", "accuracy"),
    "Euclidean AUROC": ("polyp", "euclidean", "auroc"),
    "Mahalanobis AUROC": ("polyp", "mahalanobis", "auroc"),
}


_SYNTHETIC = "These data are synthetic. Nothing here is a finding about patients."


def msn_findings(results: MsnResults) -> list[str]:
    sentences = [_SYNTHETIC] * results.synthetic
    for task in results.indices:
        best: dict[str, tuple[float, str]] = {}
        for entry in results.entries(task=task):
            for protocol, label in PROTOCOLS.items():
                interval = results.interval(entry, protocol, "f_f1")
                if not math.isnan(interval.mean):
                    ends = "no interval" if math.isnan(interval.low) else bounds(interval)
                    told = f"{entry.encoder}, {label}: {number(interval.mean)}, {ends}"
                    best[entry.family] = max(
                        best.get(entry.family, (-1, "")), (interval.mean, told)
                    )
        told = "; ".join(f"{family}: {text}" for family, (_, text) in best.items())
        sentences.append(f"{TASK_NAMES[task]}, the highest test F-F1 of each family. {told}.")
    if len(results.settings.seeds) == 1:
        sentences.append("There is one seed, so no claim is made that one method beats another.")
    return sentences


def findings(results: Results) -> list[str]:
    sentences = [_SYNTHETIC] * results.index.synthetic
    if len(results.strides) > 1:
        sentences += [_primary(results), *_exploratory(results), *_prevalence(results)]
    else:
        sentences.append("There is one stride, so no strides are compared.")
    return sentences + _baselines(results) + _trivial(results) + _in_sample(results)


def _excludes_zero(interval: Interval) -> bool:
    return interval.low > 0 or interval.high < 0


def _stated(interval: Interval) -> str:
    return f"{number(interval.mean, signed=True)} {bounds(interval, signed=True)}"


def _primary(results: Results) -> str:
    pair = primary_comparison(results.config)
    key, interval = pair.key, results.difference(pair)
    clips = "each at its own stride, so on different clips and labels"
    if key.protocol == "matrix":
        clips = f"on the same clips at stride {key.eval_stride}"
    opening = (
        f"Primary comparison: the polyp {METRIC_NAMES[key.metric]} after pre-training at stride "
        f"{key.stride}, minus that at stride {pair.against.stride}, {clips}, is"
    )
    if math.isnan(interval.mean):
        return (
            f"{opening} undefined: {'; '.join(results.notes(key) or results.notes(pair.against))}."
        )
    if math.isnan(interval.low):
        return f"{opening} {number(interval.mean, signed=True)}. No claim is made: {interval.note}."
    verdict = "includes zero, so these data show no effect of stride, nor that there is none"
    if _excludes_zero(interval):
        better = key if interval.low > 0 else pair.against
        verdict = f"excludes zero, in favour of stride {better.stride}"
    return f"{opening} {_stated(interval)}. The 95% interval {verdict}."


def _exploratory(results: Results) -> list[str]:
    reference, other = map(str, results.config.compared_strides)
    intervals = {
        name: results.difference(stride_comparison(own(other, *column), results.config))
        for name, column in _TABLE_SCORES.items()
    }
    given = {name: interval for name, interval in intervals.items() if not math.isnan(interval.low)}
    if not given:
        return []
    clear = [f"{name} ({_stated(i)})" for name, i in given.items() if _excludes_zero(i)]
    return [
        f"Under the paper's protocol, of {len(given)} differences between strides {other} and "
        f"{reference}, the interval excludes zero for {', '.join(clear) or 'none'}. These and the "
        "comparisons below are exploratory, and not corrected for their number."
    ]


def _prevalence(results: Results) -> list[str]:
    reference, other = map(str, results.config.compared_strides)

    def change(metric: str) -> float:
        after, before = (
            results.mean(own(s, "polyp", "linear", metric)) for s in (other, reference)
        )
        return after - before

    if not abs(change("f1_always_positive")) >= 0.005:
        return []
    return [
        f"From stride {reference} to {other}, Table 1's F1 changes by "
        f"{number(change('f1'), signed=True)}. Prevalence alone moves the F1 of always answering "
        f"“polyp” by {number(change('f1_always_positive'), signed=True)}."
    ]


def _baselines(results: Results) -> list[str]:
    sentences = []
    for stride in results.strides if results.config.baselines else ():
        key = own(stride, "polyp", "linear", "auroc")
        verdicts: dict[str, list[str]] = {}
        for name in results.config.baselines:
            gap = results.difference(Comparison(key, key._replace(encoder=name, stride="")))
            if math.isnan(gap.mean):
                continue
            verdict = (
                "beats"
                if gap.low > 0
                else "is worse than"
                if gap.high < 0
                else "cannot be told from"
            )
            if math.isnan(gap.low):
                verdict, stated = (
                    "has no interval, and so no claim, against",
                    number(gap.mean, signed=True),
                )
            else:
                stated = _stated(gap)
            verdicts.setdefault(verdict, []).append(f"{name} ({stated})")
        if verdicts:
            told = "; it ".join(
                f"{verdict} {', '.join(names)}" for verdict, names in verdicts.items()
            )
            sentences.append(f"In polyp AUROC, {results.encoder_name(OURS, stride)}, {told}.")
    return sentences


def _trivial(results: Results) -> list[str]:
    def f1(stride: str, metric: str) -> float:
        return results.mean(own(stride, "polyp", "linear", metric))

    weak = [s for s in results.strides if f1(s, "f1") <= f1(s, "f1_always_positive") + 1e-12]
    where = f"At stride{'s' * (len(weak) > 1)} {', '.join(weak)}"
    return [f"{where}, the probe's F1 is no better than always answering “polyp”."] if weak else []


def _in_sample(results: Results) -> list[str]:
    rises = []
    for stride in results.strides:
        key = own(stride, "polyp", "mahalanobis_in_sample", "auroc")
        if any(note.startswith("inflated") for note in results.notes(key)):
            held_out = number(results.mean(key._replace(protocol="mahalanobis")))
            rises.append(f"from {held_out} to {number(results.mean(key))} at stride {stride}")
    if not rises:
        return []
    return [
        "Fitting the healthy Gaussian on the clips that it scores would inflate the Mahalanobis "
        f"AUROC {', and '.join(rises)}. Only the held-out values are results."
    ]
