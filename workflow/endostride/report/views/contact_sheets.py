"""Shows the stored frames on the page, as strips of small pictures."""

from endostride.report.blocks import ContactSheets
from endostride.report.contact_sheets import sheets_of_study
from endostride.report.results import Results

_MOST_SHEETS = 300


def page(results: Results) -> list[ContactSheets]:
    """Returns a few frames of each video of each data set, and a sample of its still images."""
    indices = {task.index: results.index_of(task) for task in results.study.tasks.values()}
    unusable = results.folder / "unusable.csv"
    return sheets_of_study(results.study, indices.__getitem__, unusable, most=_MOST_SHEETS)
