"""Makes the page's tables of the first yes/no task by video, by site and by kind of polyp.

They are read from breakdown.csv, whose column `by` names the grouping and `protocol` the probe. The
grouping "pool" is all videos that have an event, such as a polyp. A line is an encoder at one
stride, and its `row` is the encoder alone.
"""

from collections.abc import Iterator, Sequence

import pandas as pd

from endostride.formats.results import read_results
from endostride.jobs import paths
from endostride.report.alarms.breakdown import by_probe
from endostride.report.blocks import Folded
from endostride.report.catalogue import DISTANCES
from endostride.report.naming import short_name
from endostride.report.results import Results
from endostride.report.table import Table, mean_and_sd

_GROUPINGS = ("video", "pool", "site", "size", "histology")
_SAME_FOR_EVERY_SEED = ("polyps", "prevalence", "f1_always_positive")


def page(results: Results) -> Iterator[Folded]:
    """Yields a table for each grouping, of the first probe that sounds alarms."""
    breakdown = read_results(paths.BREAKDOWN)
    deciding = breakdown.query("metric == 'f1'")
    if deciding.empty:
        return
    task = deciding["task"].iloc[0]
    protocol = deciding["protocol"].iloc[0]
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
    # Each distance has only an AUROC, which becomes one more column of the probe's table.
    metric = own["metric"].where(own["protocol"] == protocol, own["protocol"])
    own = own.assign(metric=metric, protocol=protocol)

    subject = f"The {results.study.probes[protocol]} probe for {results.shown(task)}"
    for grouping in _GROUPINGS:
        rows = own[(own["by"] == grouping) & own["metric"].isin(list(headings))]
        shown = [name for name in headings if name in set(rows["metric"])]
        header = [grouping.title(), *(headings[name] for name in shown)]
        table = Table(grouping, f"{subject}, by {grouping}.", header)
        _fill(results, table, rows, shown)
        if table.sections:
            yield Folded(f"By {grouping}", table)


def _fill(results: Results, table: Table, rows: pd.DataFrame, metrics: Sequence[str]) -> None:
    """Adds a group of rows for each encoder that the study is about."""
    subjects = {line.row for line in results.subjects}
    for probe, of_probe in by_probe(rows):
        if probe.row not in subjects:
            continue
        lines = [[short_name(results, probe.row.at(probe.eval_stride or probe.stride))]]
        for (grouping, group), seeds in of_probe.groupby(["by", "group"], sort=False):
            cells = [results.video_name(group) if grouping == "video" else group]
            for metric in metrics:
                values = seeds.loc[seeds["metric"] == metric, "value"].to_numpy()
                if metric in _SAME_FOR_EVERY_SEED:
                    values = values[:1]
                cells.append(mean_and_sd(values, 0 if metric == "polyps" else 2))
            lines.append(cells)
        table.sections.append(lines)
        if reasons := sorted(set(of_probe["note"]) - {""}):
            table.note(f"Undefined where {'; or '.join(reasons)}.")
