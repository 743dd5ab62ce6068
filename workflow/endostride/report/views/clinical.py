"""Makes the table of alarms: what each probe would find during a video, and at what cost.

An alarm is a run of clips that a probe calls positive. An event is a polyp, or for another label,
an unbroken stretch of it. The numbers are read from breakdown.csv. `by_probe` groups its rows under
an `Address`, whose `line` is the encoder with its stride, and whose `protocol` is the probe.
"""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from endostride.formats.results import read_results
from endostride.jobs import paths
from endostride.metrics.alarms import DEADLINES, WINDOW_SECONDS
from endostride.metrics.intervals import Interval
from endostride.report.alarms.breakdown import by_probe
from endostride.report.alarms.scores import CLIP_METRICS
from endostride.report.alarms.watching import IN_TIME
from endostride.report.choices import choices_of, exceptions
from endostride.report.numbers import tested_on
from endostride.report.operating_point import chosen_threshold
from endostride.report.results import Results
from endostride.report.table import Table, bounds, mean_and_sd, number
from endostride.report.wording import capital, counted
from endostride.study.address import Address, column

_ENDLESS = 0.5
"""The share of the time without an event from which on an alarm counts as never stopping."""


def table(results: Results) -> Table:
    """Returns each probe's detections and false alarms, beside chance and a perfect probe."""
    tasks = [task.name for task in results.study.alarm_tasks]
    event = "polyp" if tasks == ["polyp"] else "event"
    headings = {
        "sensitivity": f"{capital(event)}s\ndetected",
        "median_seconds_to_detection": "Median\ndelay (s)",
        "false_alarms_per_minute": "False alarms\nper minute",
        "polyp_free_time_in_alarm": f"{capital(event)}-free\ntime in alarm",
    }
    for metric, seconds in zip(IN_TIME, DEADLINES, strict=True):
        headings[metric] = f"Found in\n{seconds} s"
    found = Table("clinical", "Alarms.", ["Encoder", *headings.values()])
    breakdown = read_results(paths.BREAKDOWN)
    overall = breakdown[(breakdown["by"] == "all") & ~breakdown["metric"].isin(CLIP_METRICS)]
    if overall.empty:
        if tasks:
            found.note(f"Undefined: no {tasks[0]} probe that answers yes or no could be fitted.")
        else:
            found.note("Not run: alarms need a yes/no label on clips or frames.")
        return found

    addresses = []
    for (task, eval_stride), rows in overall.groupby(["task", "eval_stride"], sort=False):
        title = [] if tasks == ["polyp"] else [results.shown(task)]
        if eval_stride and len(results.strides) > 1:
            title.append(f"at stride {eval_stride}")
        events = int(rows.loc[rows["metric"] == "polyps", "value"].max())
        title.append(f"all {counted(events, event)} in the test videos")
        lines = _alarm_lines(results, rows, list(headings))
        found.sections.append([[capital(", ".join(title))], *lines])
        for probe, _ in by_probe(rows):
            addresses.append(results.address(probe.line, column(task, probe.protocol, "auroc")))
    patients = set(overall.loc[overall["metric"] == "patients", "value"].astype(int))
    found.caption = f"Alarms {tested_on(results, addresses, spread=True, patients=patients)}."
    found.notes += _about_alarms(results, event)
    found.notes += exceptions(results, choices_of(results, (score.cell for score in addresses)))
    for note in filter(None, overall.loc[overall["metric"].isin(list(headings)), "note"]):
        found.note(f"Undefined: {note}.")
    return found


def _name(results: Results, probe: Address, rows: pd.DataFrame, with_stride: bool = True) -> str:
    """Returns an encoder's name, with its probe if `rows` are of several."""
    name = results.name(probe.line, with_stride)
    if rows["protocol"].nunique() > 1:
        name += f", {results.study.probes[probe.protocol]}"
    return name


def _alarm_lines(results: Results, rows: pd.DataFrame, metrics: Sequence[str]) -> list[list[str]]:
    """Returns the table's rows for one task at one stride: each probe's, then a perfect one's."""
    lines = []
    for probe, seeds in by_probe(rows):
        own = dict(list(seeds.groupby("metric")))
        name = _name(results, probe, rows, with_stride=not probe.eval_stride)
        scores = [mean_and_sd(own[metric]["value"].to_numpy(), 2) for metric in metrics]
        lines.append([name, *scores])
        intervals = [_interval(own[metric].iloc[0]) for metric in metrics]
        if any(intervals):
            lines.append(["95% interval", *intervals])
        by_chance = (own[f"{metric}_shifted"]["value"].mean() for metric in metrics)
        lines.append(["… by chance", *(number(value, 2) for value in by_chance)])
    # All probes have the same clips, so the last one's perfect probe stands for all.
    perfect = (own[f"{metric}_perfect"]["value"].mean() for metric in metrics)
    return [*lines, ["A perfect probe", *(number(value, 2) for value in perfect)]]


def _interval(row: pd.Series) -> str:
    """Returns the interval in a row of breakdown.csv as text, or "" if it has none."""
    if math.isnan(row["low"]):
        return ""
    return bounds(Interval(row["value"], 0, row["low"], row["high"]), digits=2)


def _about_alarms(results: Results, event: str) -> list[str]:
    """Returns the notes that explain the table's columns."""
    rate = counted(results.config.evaluate.false_alarms_per_minute, "false alarm")
    ranked = ", with all folds' scores on one scale" if results.study.folds else ""
    return [
        f"What is detected or found is a share of all those {event}s. One {event} is an unbroken "
        "stretch of positive frames, or all frames with one id where the labels give ids. The "
        "delay is that of the detected ones.",
        f"A clip raises an alarm from {chosen_threshold(results)}. An alarm is "
        "timed at its clip's last frame, and consecutive alarms are one; so an alarm that never "
        "stops has few false alarms, and shows only by its time in alarm.",
        f"The last two columns use the threshold that gives every encoder at most {rate} a minute "
        f"on the negative test clips{ranked}, where each {WINDOW_SECONDS} s with an alarm counts "
        "as one. By chance: the same scores, shifted in time. A perfect probe gives each clip its "
        "label.",
    ]


def endless_alarms(results: Results) -> Iterator[str]:
    """Yields a warning for each task, which names every encoder whose alarm hardly stops."""
    breakdown = read_results(paths.BREAKDOWN)
    rows = breakdown.query("by == 'all' and metric == 'polyp_free_time_in_alarm'")
    for task, own in rows.groupby("task", sort=False):
        told = []
        for probe, seeds in by_probe(own):
            share = seeds["value"].mean()
            if share > _ENDLESS:
                told.append(f"{number(share, 2)} for {_name(results, probe, own)}")
        if told:
            yield (
                f"The {results.shown(task)} alarm hardly stops, so what it detects says little. "
                "With nothing to find in view, its share of the time in alarm is "
                f"{'; '.join(told)}. Judge it by the detections at a matched rate of false alarms, "
                "in the table of alarms."
            )
