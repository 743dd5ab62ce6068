"""The files that the docs promise, written out here so that a renamed one fails a test."""

from pathlib import Path

RESULTS = Path("results")
METRICS = RESULTS / "metrics.csv"
INTERVALS = RESULTS / "intervals.csv"
DIFFERENCES = RESULTS / "differences.csv"
TRIALS = RESULTS / "trials.csv"
MACROS = RESULTS / "macros.tex"
METHODS = RESULTS / "methods.tex"
PREDICTIONS = RESULTS / "predictions"
MSN = RESULTS / "msn"
HEADLINE = {"stride": RESULTS / "table1.md", "msn": MSN / "table1.md"}


def table(name, suffix=".tex"):
    return (RESULTS if name == "table1" else RESULTS / "tables") / f"{name}{suffix}"


def figure(name, suffix=".pdf"):
    return RESULTS / "figures" / f"{name}{suffix}"


def tables_in(folder):
    """Every LaTeX table of the main study that was made in `folder`."""
    return [folder / table("table1"), *sorted(folder.glob("results/tables/*.tex"))]


def figures_in(folder):
    return sorted(folder.glob("results/figures/*.pdf"))
