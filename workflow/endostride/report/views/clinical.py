"""Alarms, and scores by video, site and polyp, as tables."""

import math
from collections.abc import Iterable, Iterator

import pandas as pd

from endostride.formats.scores import read_predictions
from endostride.metrics.alarms import DEADLINES, WINDOW_SECONDS
from endostride.metrics.intervals import Interval
from endostride.report.alarms.scores import CLIP_METRICS, clinical_scores, distance_scores
from endostride.report.alarms.watching import IN_TIME, Watch, WatchedVideo, sensitivity_intervals
from endostride.report.choices import choices_of, exceptions
from endostride.report.focus import DISTANCES, short_name, yes_or_no_tasks
from endostride.report.numbers import tested_on
from endostride.report.results import Results, View
from endostride.report.table import Table, bounds, mean_and_sd, number
from endostride.report.wording import capital, counted
from endostride.study.record import Row

_WHICH = ["encoder", "stride", "seed", "eval_stride", "protocol"]
_ADDED = ["synthetic", "task", "arm"]
_BREAKDOWN = [*_WHICH, "by", "group", "metric", "value", "note", *_ADDED, "low", "high"]
_ENDLESS = 0.5
"""The share of the time without an event from which on an alarm counts as never stopping."""
_POLYPS = [
    *_WHICH,
    *("video", "polyp", "size_mm", "histology", "first_seen_seconds", "frames"),
    *("detected", "seconds_to_detection", *_ADDED),
]


def breakdown_and_events(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    """breakdown.csv and polyps.csv."""
    breakdown, events, config = [], [], results.config
    for task in yes_or_no_tasks(results, over_time=True):
        index, metrics = results.indices[task.name], results.metrics
        videos = [WatchedVideo.load(task, index, video) for video in index.tested()]
        protocols = [c.protocol for c in results.columns if c.task == task.name]
        chosen = (metrics["task"] == task.name) & metrics["protocol"].isin(protocols)
        # Every probe gets a prevalence, whose row counts the test clips of all folds.
        sources = metrics[chosen].query(
            "predictions != '' and metric == 'prevalence' and on == '' and fold == ''"
        )
        hop = config.tasks[task.name].every or config.evaluate.hop
        for _, _, seeds in _views(sources):
            tables = [read_predictions(f).query("split == 'test'") for f in seeds["predictions"]]
            if [len(table) for table in tables] != seeds["clips"].tolist():
                continue  # A fold could not be fitted, and its patients must not drop out.
            watches, rows = [], []
            for which, predictions in zip(
                seeds[[*_WHICH, *_ADDED]].to_dict("records"), tables, strict=True
            ):
                if "predicted" in predictions:
                    rate = config.evaluate.false_alarms_per_minute
                    watches.append(Watch(predictions, videos, hop, rate))
                    scores, found = clinical_scores(watches[-1])
                    events += [which | row for row in found]
                else:
                    scores = distance_scores(predictions, videos)
                rows += [which | row for row in scores]
            least = config.statistics.min_patients
            intervals = sensitivity_intervals(watches, least) if watches and videos else {}
            for row in rows:
                if row["by"] == "all" and (interval := intervals.get(row["metric"])):
                    row |= {"low": interval.low, "high": interval.high}
            breakdown += rows
    return pd.DataFrame(breakdown, columns=_BREAKDOWN), pd.DataFrame(events, columns=_POLYPS)


def _views(rows: pd.DataFrame) -> Iterator[tuple[View, str, pd.DataFrame]]:
    for (*row, at, protocol), seeds in rows.groupby(
        ["encoder", "stride", "arm", "eval_stride", "protocol"], sort=False
    ):
        yield View(Row(*row), at), protocol, seeds


def endless_alarms(results: Results, breakdown: pd.DataFrame) -> Iterator[str]:
    """Yields a warning for each task, which names every encoder whose alarm hardly stops."""
    rows = breakdown.query("by == 'all' and metric == 'polyp_free_time_in_alarm'")
    for task, own in rows.groupby("task", sort=False):
        told = []
        for view, protocol, seeds in _views(own):
            if (share := seeds["value"].mean()) > _ENDLESS:
                name = _with_probe(results, results.name(view), protocol, own)
                told.append(f"{number(share, 2)} for {name}")
        if told:
            yield (
                f"The {results.shown(task)} alarm hardly stops, so what it detects says little. "
                "With nothing to find in view, its share of the time in alarm is "
                f"{'; '.join(told)}. Judge it by the detections at a matched rate of false alarms, "
                "in the table of alarms."
            )


def _with_probe(results: Results, name: str, protocol: str, rows: pd.DataFrame) -> str:
    """Adds the probe to an encoder's name, if `rows` are of several."""
    several = rows["protocol"].nunique() > 1
    return f"{name}, {results.study.probes[protocol]}" if several else name


def clinical_table(results: Results, breakdown: pd.DataFrame) -> Table:
    """Shows what each probe's alarms find and cost, beside chance and a perfect probe."""
    tasks = [task.name for task in yes_or_no_tasks(results, over_time=True)]
    event = "polyp" if tasks == ["polyp"] else "event"
    headings = {
        "sensitivity": f"{capital(event)}s\ndetected",
        "median_seconds_to_detection": "Median\ndelay (s)",
        "false_alarms_per_minute": "False alarms\nper minute",
        "polyp_free_time_in_alarm": f"{capital(event)}-free\ntime in alarm",
        **{name: f"Found in\n{s} s" for name, s in zip(IN_TIME, DEADLINES, strict=True)},
    }
    table = Table("clinical", "Alarms.", ["Encoder", *headings.values()])
    overall = breakdown[(breakdown["by"] == "all") & ~breakdown["metric"].isin(CLIP_METRICS)]
    if overall.empty:
        table.note(
            f"Undefined: no {tasks[0]} probe that answers yes or no could be fitted."
            if tasks
            else "Not run: alarms need a yes/no label on clips or frames."
        )
        return table
    keys = []
    for (task, at), rows in overall.groupby(["task", "eval_stride"], sort=False):
        count = int(rows.loc[rows["metric"] == "polyps", "value"].max())
        title = [results.shown(task)] if event == "event" else []
        if at and len(results.strides) > 1:
            title.append(f"at stride {at}")
        title.append(f"all {counted(count, event)} in the test videos")
        table.sections.append([[capital(", ".join(title))], *_alarm_lines(results, rows, headings)])
        keys += [results.key(view, task, probe, "auroc") for view, probe, _ in _views(rows)]
    patients = overall.loc[overall["metric"] == "patients", "value"].astype(int)
    table.caption = f"Alarms {tested_on(results, keys, spread=True, patients=set(patients))}."
    table.notes += _about_alarms(results, event)
    table.notes += exceptions(results, choices_of(results, (key.cell for key in keys)))
    for note in filter(None, overall.loc[overall["metric"].isin(list(headings)), "note"]):
        table.note(f"Undefined: {note}.")
    return table


def _alarm_lines(results: Results, rows: pd.DataFrame, metrics: Iterable[str]) -> list[list[str]]:
    """Returns the lines of one task at one stride."""
    lines = []
    for view, protocol, seeds in _views(rows):
        name = _with_probe(results, results.name(view, with_stride=not view.at), protocol, rows)
        own = dict(list(seeds.groupby("metric")))
        lines.append([name, *(mean_and_sd(own[m]["value"].to_numpy(), 2) for m in metrics)])
        ends = (Interval(0, 0, *own[metric][["low", "high"]].iloc[0]) for metric in metrics)
        intervals = ["" if math.isnan(end.low) else bounds(end, digits=2) for end in ends]
        if any(intervals):
            lines.append(["95% interval", *intervals])
        by_chance = (own[f"{metric}_shifted"]["value"].mean() for metric in metrics)
        lines.append(["… by chance", *(number(value, 2) for value in by_chance)])
    perfect = (own[f"{metric}_perfect"]["value"].mean() for metric in metrics)
    return [*lines, ["A perfect probe", *(number(value, 2) for value in perfect)]]


def _about_alarms(results: Results, event: str) -> list[str]:
    rate = results.config.evaluate.false_alarms_per_minute
    ranked = ", with all folds' scores on one scale" if results.study.folds else ""
    return [
        f"What is detected or found is a share of all those {event}s. One {event} is an unbroken "
        "stretch of positive frames, or all frames with one id where the labels give ids. The "
        "delay is that of the detected ones.",
        f"The threshold gives the best clip F1 on the validation {results.noun}s. An alarm is "
        "timed at its clip's last frame, and consecutive alarms are one; so an alarm that never "
        "stops has few false alarms, and shows only by its time in alarm.",
        f"The last two columns use the threshold that gives every encoder at most {rate:g} false "
        f"alarm{'' if rate == 1 else 's'} a minute on the negative test clips{ranked}, where each "
        f"{WINDOW_SECONDS} s with an alarm counts as one. By chance: the same scores, shifted in "
        "time. A perfect probe gives each clip its label.",
    ]


def breakdown_tables(results: Results, breakdown: pd.DataFrame) -> Iterator[Table]:
    """Of the first yes/no task, by the first probe that sounds alarms."""
    for task, protocol in breakdown.query("metric == 'f1'")[["task", "protocol"]].to_numpy()[:1]:
        headings = {
            "polyps": "Polyps" if task == "polyp" else "Events",
            "sensitivity": "Detected",
            "median_seconds_to_detection": "Median time\nto detection (s)",
            "false_alarms_per_minute": "False alarms\nper minute",
            "f1": "F1",
            "prevalence": "Prevalence",
            "f1_always_positive": f"Always\n“{results.shown(task)}” F1",
            "auroc": "AUROC",
            **{name: f"{name.title()}\nAUROC" for name in DISTANCES},
        }
        own = breakdown[
            (breakdown["task"] == task) & breakdown["protocol"].isin([protocol, *DISTANCES])
        ]
        own = own.assign(
            metric=own["metric"].where(own["protocol"] == protocol, own["protocol"]),
            protocol=protocol,
        )
        subject = f"The {results.study.probes[protocol]} probe for {results.shown(task)}"
        for by in ("video", "pool", "site", "size", "histology"):
            rows = own[(own["by"] == by) & own["metric"].isin(list(headings))]
            shown = {m: text for m, text in headings.items() if m in set(rows["metric"])}
            table = Table(
                by,
                f"{subject}, by {by}.",
                [by.title(), *shown.values()],
            )
            _fill(results, table, rows, list(shown))
            if table.sections:
                yield table


def _fill(results: Results, table: Table, rows: pd.DataFrame, metrics: list[str]) -> None:
    subjects = {view.row for view in results.subjects}
    for view, _, of_view in _views(rows):
        if view.row not in subjects:
            continue
        table.sections.append([[short_name(results, view._replace(at=view.at or view.row.stride))]])
        for group, seeds in of_view.groupby("group", sort=False):
            cells = [results.video_name(group) if table.name == "video" else group]
            for metric in metrics:
                values = seeds.loc[seeds["metric"] == metric, "value"].to_numpy()
                unseeded = metric in ("polyps", "prevalence", "f1_always_positive")
                digits = 0 if metric == "polyps" else 2
                cells.append(mean_and_sd(values[:1] if unseeded else values, digits))
            table.sections[-1].append(cells)
        if reasons := sorted(set(of_view["note"]) - {""}):
            table.note(f"Undefined where {'; or '.join(reasons)}.")
