"""Alarms, and scores by video, site and polyp, as tables."""

from collections.abc import Iterator

import pandas as pd

from endostride.formats.scores import read_predictions
from endostride.metrics.alarms import DEADLINES, WINDOW_SECONDS
from endostride.metrics.intervals import Interval
from endostride.plan.study import Row
from endostride.report.general_table import tested_on
from endostride.report.numbers import capital
from endostride.report.results import Results, View
from endostride.report.table import Table, bounds, mean_and_sd, number
from endostride.studies.stride.clinical import CLIP_METRICS, clinical_scores, distance_scores
from endostride.studies.stride.focus import DISTANCES, short_name, yes_or_no_tasks
from endostride.studies.stride.watching import IN_TIME, Watch, WatchedVideo, sensitivity_intervals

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
        chosen &= (metrics["fold"] != "") == bool(results.study.folds)  # Only these files have val.
        sources = metrics[chosen].query("predictions != '' and metric == 'auroc' and on == ''")
        hop = config.tasks[task.name].every or config.evaluate.hop
        for _, _, of_view in _views(sources):
            watches, rows = [], []
            for _, folds in of_view.groupby("seed", sort=False):
                which = folds.iloc[0][[*_WHICH, *_ADDED]].to_dict()
                predictions = pd.concat(map(read_predictions, folds["predictions"]))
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
    rows = breakdown.query("by == 'all' and metric == 'polyp_free_time_in_alarm'")
    for task, own in rows.groupby("task", sort=False):
        told = [
            f"{share:.0%} of the time for {results.name(view)}"
            for view, _, seeds in _views(own)
            if view.row in {each.row for each in results.subjects}
            if (share := seeds["value"].mean()) > _ENDLESS
        ]
        if told:
            yield (
                f"The {results.shown(task)} alarm hardly stops, so what it detects says little. "
                f"With nothing to find in view it sounds {'; and '.join(told)}. Judge it by the "
                "detections at a matched rate of false alarms, in the table of alarms."
            )


def clinical_table(results: Results, breakdown: pd.DataFrame) -> Table:
    tasks = [task.name for task in yes_or_no_tasks(results, over_time=True)]
    event = "polyp" if tasks == ["polyp"] else "event"
    metrics = {
        "sensitivity": f"{capital(event)}s\ndetected",
        "median_seconds_to_detection": "Median\ndelay (s)",
        "false_alarms_per_minute": "False alarms\nper minute",
        "polyp_free_time_in_alarm": f"{capital(event)}-free\ntime in alarm",
        **{name: f"Found in\n{s} s" for name, s in zip(IN_TIME, DEADLINES, strict=True)},
    }
    table = Table("clinical", f"Alarms {tested_on(results)}.", ["Encoder", *metrics.values()])
    overall = breakdown[(breakdown["by"] == "all") & ~breakdown["metric"].isin(CLIP_METRICS)]
    if overall.empty:
        table.note(
            f"Undefined: no {tasks[0]} probe could be fitted."
            if tasks
            else "Not run: alarms need a yes/no label on clips or frames."
        )
    for (task, at), rows in overall.groupby(["task", "eval_stride"], sort=False):
        count = number(rows.loc[rows["metric"] == "polyps", "value"].max(), 0)
        parts = [
            results.shown(task) if event == "event" else "",
            at and f"Evaluated at stride {at}",
        ]
        table.sections.append([["; ".join([*filter(None, parts), f"{event}s: {count}"])]])
        for view, protocol, seeds in _views(rows):
            name = results.name(view, with_stride=not at)
            if rows["protocol"].nunique() > 1:
                name += f", {results.study.probes[protocol]}"
            own = dict(list(seeds.groupby("metric")))
            lines = [[name, *(mean_and_sd(own[each]["value"].to_numpy(), 2) for each in metrics)]]
            ends = (Interval(0, 0, *own[each][["low", "high"]].iloc[0]) for each in metrics)
            if set(intervals := [bounds(each, digits=2) for each in ends]) != {"–"}:
                lines.append(["95% interval", *(each.replace("–", "") for each in intervals)])
            chance, perfect = (
                [number(own[f"{each}_{kind}"]["value"].mean(), 2) for each in metrics]
                for kind in ("shifted", "perfect")
            )
            table.sections[-1] += [*lines, ["… by chance", *chance]]
        table.sections[-1].append(["A perfect probe", *perfect])
        table.note(
            "The threshold gives the best clip F1 on val. An alarm is timed at its clip's last "
            "frame, and consecutive alarms are one; so an alarm that never stops finds every "
            f"{event} with few false alarms, and shows only by its time in alarm."
        )
        table.note(
            "The last two columns use the threshold that gives every encoder at most "
            f"{results.config.evaluate.false_alarms_per_minute:g} false alarm(s) a minute on the "
            f"negative test clips, where each {WINDOW_SECONDS} s with an alarm counts as one. By "
            "chance: the same scores, shifted in time. A perfect probe gives each clip its label."
        )
        table.note(
            "An event is an unbroken stretch of positive frames." if event == "event" else ""
        )
        for note in filter(None, rows.loc[rows["metric"].isin(list(metrics)), "note"]):
            table.note(f"Undefined: {note}.")
    return table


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
        for by in ("video", "pool", "site", "size", "histology"):
            rows = own[(own["by"] == by) & own["metric"].isin(list(headings))]
            shown = {m: text for m, text in headings.items() if m in set(rows["metric"])}
            table = Table(
                by, f"{capital(results.shown(task))} probe by {by}.", [by.title(), *shown.values()]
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
