"""What a study's CSV files and tables look like, apart from the numbers that vary with the CPU.

The files in tests/release/outputs hold that for one study of each paper.
"""

import csv
import re
from pathlib import Path

PINNED = Path(__file__).parents[1] / "release/outputs"
_KEYS = ("encoder", "family", "panel", "stride", "eval_stride", "task", "protocol", "against")
_DEPEND_ON_THE_SCORES = ("at_grid_end", "95% interval")
_CLINICAL = re.compile(
    r"(sensitivity|specificity)(_on_val)?|[pn]pv|brier(_prevalence)?|probability_threshold"
    r"|(true|false)_(posi|nega)tives"
)
"""Metrics that the pinned counts leave out. Each has a line of its own."""
_OF_SCORES = ("metrics.csv", "intervals.csv", "differences.csv")


def outline(results):
    """Returns, by file name, the lines that describe each CSV file and each table."""
    found = {}
    for path in sorted(results.glob("*.csv")):
        with path.open(newline="", encoding="utf-8") as file:
            reader = csv.DictReader(file)
            rows = [row for row in reader if row.get("metric") not in _DEPEND_ON_THE_SCORES]
        found[path.name] = [f"column {name}" for name in reader.fieldnames]
        metrics = {}
        clinical = set()
        for row in rows:
            if path.name in _OF_SCORES and _CLINICAL.fullmatch(row["metric"]):
                clinical.add(row["metric"])
                continue
            key = " | ".join(row[name] for name in _KEYS if name in row)
            metrics.setdefault(key, set()).add(row.get("metric"))
        found[path.name] += [f"{key}: {len(names)}" for key, names in metrics.items()]
        found[path.name] += [f"metric {name}" for name in sorted(clinical)]
    for path in sorted([*results.glob("*.md"), *results.glob("tables/*.md")]):
        caption, *lines = path.read_text(encoding="utf-8").splitlines()
        grid = [line.split("|")[1:-1] for line in lines if line.startswith("| ")]
        header = [" | ".join(cell.strip() for cell in row) for row in grid[:1]]
        labels = [row[0].strip() for row in grid[1:]]
        labels = [label for label in labels if not label.startswith(_DEPEND_ON_THE_SCORES)]
        found[path.name] = [caption, *header, *labels]
    return found


def as_text(outlines):
    return "".join(f"{name}: {line}\n" for name, lines in outlines.items() for line in lines)


def changes(results, pinned):
    """Returns the pinned lines that are gone, and the lines that are new."""
    before = (PINNED / pinned).read_text(encoding="utf-8").splitlines()
    now = as_text(outline(results)).splitlines()
    return [line for line in before if line not in now], [
        line for line in now if line not in before
    ]
