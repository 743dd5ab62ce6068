"""Says where a yes/no probe's threshold lies, and whether the test keeps what val promised there.

The operating point is what the threshold must reach on val. An `Address` names a score. A line is
an encoder at one stride, and `results.subjects` are the lines that the study is about. A finding is
one yes/no question: a yes/no task, or one label of a multilabel task.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from endostride.metrics.thresholds import aim_of
from endostride.report.fits import ON_VAL
from endostride.report.naming import place_of
from endostride.report.results import Results
from endostride.report.table import bounds, number
from endostride.study.address import Address, column
from endostride.tasks.samples import classes_of
from endostride.tasks.task import Task

PROMISED = ("sensitivity", "specificity")
NOTABLE_FALL = 0.05
"""A score that was not aimed at falls short only if it is this much lower than on val."""


class Finding(NamedTuple):
    """One yes/no question, as one probe answers it."""

    task: str
    protocol: str
    label: str = ""
    """Empty unless the task has several labels."""

    def score(self, results: Results, line: Address, metric: str) -> Address:
        """Returns the address of one line's number, such as its "sensitivity"."""
        name = f"{metric}_{self.label}" if self.label else metric
        return results.address(line, column(self.task, self.protocol, name))

    def title(self, results: Results) -> str:
        """Returns the name of the task, with that of the label."""
        return ", ".join(filter(None, (results.shown(self.task), self.label)))


def classifying_probes(results: Results, task: Task) -> list[str]:
    """Returns the probes that were run for a task, and that answer rather than only rank."""
    deciding = {
        cell.protocol
        for cell, entry in results.entries.items()
        if cell.task == task.name and entry.scores and entry.decides
    }
    return [protocol for protocol in results.study.probes if protocol in deciding]


def labelled_first(tasks: list[Task]) -> list[Task]:
    """Returns the tasks that have labels; or if none has, all. Brightness is no clinical matter."""
    return [task for task in tasks if task.labels.columns] or tasks


def findings_of(results: Results) -> Iterator[Finding]:
    """Yields each yes/no question of the study, by each probe that answers it."""
    tasks = [task for task in results.study.tasks.values() if task.target_kind.has_thresholds]
    for task in labelled_first(tasks):
        labels: tuple[str, ...] = ("",)
        if task.target_kind.has_several_labels:
            labels = classes_of(task, results.indices[task.name])
        for protocol in classifying_probes(results, task):
            yield from (Finding(task.name, protocol, label) for label in labels)


def chosen_threshold(results: Results) -> str:
    """Returns a phrase such as "the threshold with the best F1 on the validation patients"."""
    on_val = f"on the validation {results.noun}s"
    aim = aim_of(results.config.evaluate.operating_point)
    if not aim:
        return f"the threshold with the best F1 {on_val}"
    aimed, least = aim
    (other,) = set(PROMISED) - {aimed}
    return f"the threshold with the best {other} at a {aimed} of at least {least:g} {on_val}"


def threshold_rule(results: Results, at_half: bool) -> str:
    """Returns the sentence on how a probe's scores became yes or no: at 0.5, or as val chose."""
    if at_half:
        return "As in the paper, a probe answers yes from a probability of 0.5 on."
    return f"A probe answers yes from {chosen_threshold(results)}."


def on_val(results: Results, address: Address) -> np.ndarray:
    """Returns a fact of each fit behind a score: one for each seed and fold that has it."""
    folds = [address.fold] if address.fold else results.study.folds or [""]
    fits = (address._replace(external="", fold=fold) for fold in folds)
    values = np.concatenate([results.values(fit) for fit in fits])
    return values[~np.isnan(values)]


def mean_on_val(results: Results, finding: Finding, line: Address, metric: str) -> float:
    """Returns the sensitivity or specificity that a line's thresholds gave on val, or NaN."""
    values = on_val(results, finding.score(results, line, metric + ON_VAL))
    return float(values.mean()) if len(values) else math.nan


def broken_promise(results: Results, finding: Finding, line: Address, metric: str) -> float | None:
    """Returns what val promised of a sensitivity or a specificity, if the test falls short of it.

    The one that was aimed at falls short if it is under its aim. Any other does so if it is notably
    lower than on val, and its interval, if it has one, lies under that value too.
    """
    address = finding.score(results, line, metric)
    tested = results.mean(address)
    reached = mean_on_val(results, finding, line, metric)
    aim = aim_of(results.config.evaluate.operating_point)
    if math.isnan(reached):
        return None
    if aim and aim[0] == metric:
        return aim[1] if round(tested, 9) < aim[1] else None
    may_be_chance = results.interval(address).high >= reached
    return reached if tested < reached - NOTABLE_FALL and not may_be_chance else None


def shortfalls(results: Results) -> Iterator[str]:
    """Warns where a task's first probe does worse on the test, or elsewhere, than val promised."""
    places = [results, *(scoped for scoped in results.elsewhere if scoped.external)]
    first_probes: dict[str, str] = {}
    cases: dict[tuple[str, str], list[str]] = {}
    for finding in findings_of(results):
        if first_probes.setdefault(finding.task, finding.protocol) != finding.protocol:
            continue
        for metric in PROMISED:
            for scoped in places:
                told = list(_short_lines(scoped, finding, metric))
                cases.setdefault((finding.task, metric), []).extend(told)
    for (task, metric), told in cases.items():
        if told:
            yield (
                f"For {results.shown(task)}, the {metric} falls short of what the validation "
                f"{results.noun}s promised: {'; '.join(told)}. Report these values, and not the "
                "promised ones."
            )


def _short_lines(results: Results, finding: Finding, metric: str) -> Iterator[str]:
    """Yields a phrase for each of the study's own lines that breaks its promise."""
    for line in results.subjects:
        promised = broken_promise(results, finding, line, metric)
        if promised is None:
            continue
        address = finding.score(results, line, metric)
        tested = number(results.mean(address))
        if not math.isnan(results.interval(address).low):
            tested += f" {bounds(results.interval(address), digits=2)}"
        whose = [results.name(line), finding.label, place_of(results) if results.external else ""]
        yield f"{tested} against {number(promised)} for {', '.join(filter(None, whose))}"
