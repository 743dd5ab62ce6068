"""Makes the table of anomaly scores: how well a distance from normal samples finds the others.

A column is a task with a `protocol` (here, a distance) and a metric. The rows are the encoders that
the study is about, which are called its subjects.
"""

from endostride.report.catalogue import DISTANCES
from endostride.report.numbers import Numbers
from endostride.report.results import Results
from endostride.report.score_rows import add_subjects
from endostride.report.table import Table


def table(results: Results) -> Table:
    """Returns the AUROC of each distance, for each yes/no task."""
    tasks = [task.name for task in results.study.tasks.values() if task.is_a_finding]
    columns = [
        column
        for column in results.columns
        if column.task in tasks and column.protocol in DISTANCES
    ]
    header = ["Encoder"]
    for column in columns:
        task = f"{results.shown(column.task)}\n" if len(tasks) > 1 else ""
        header.append(task + column.protocol.title())
    subject = "Anomaly detection (AUROC)"
    if len(tasks) == 1 and tasks != ["polyp"]:
        subject = f"Anomaly detection of {results.shown(tasks[0])} (AUROC)"
    found = Table("anomaly", f"{subject}.", header)
    if not columns:
        found.note("Not run: it needs a yes/no label, and the probe euclidean or mahalanobis.")
        return found
    found.note(
        f"A sample's score is its distance from the negative ones of the training {results.noun}s. "
        "Chance is 0.5."
    )
    numbers = Numbers(results, found)
    add_subjects(numbers, columns)
    numbers.finish(subject)
    return found
