"""Says which files a study's results go into: its CSV files, its views and its page.

A view is one table, figure or part of report.html. Every run reads this file while it plans its
jobs, so the code that draws is only named here, and not imported.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

from endostride.jobs import paths
from endostride.study.ranking import RANKING
from endostride.study.record import StudyRecord

Form = Literal["table", "figure", "page"]
"""A view of the form "page" is only a part of report.html, and has no file of its own."""
VERDICT_COLUMNS = "verdict margin p_equivalent p_not_worse sought patients_needed seeds_needed"
"""The last columns of every study's differences.csv."""


class Section(NamedTuple):
    """A part of report.html."""

    anchor: str
    title: str
    introduction: str = ""


def always(study: StudyRecord) -> bool:
    """Returns True, as the condition of a view that every study has."""
    return True


@dataclass(frozen=True)
class View:
    """A table or a figure. One that does not apply is made only if it is asked for by name."""

    name: str
    form: Form
    function: str
    """As "module:name". From `Results`, it makes a `Table`, a figure or a list of blocks. The
    module of a figure also has the function `caption`."""
    section: Section
    applies: Callable[[StudyRecord], bool] = always
    is_on_page: Callable[[StudyRecord], bool] = always
    """False where the page already shows the same in another view."""
    needs: Literal["alarms", "projection", "ranking"] | None = None
    """What it reads besides the scores."""
    summary: str = ""
    """The name of a CSV file that is written with the scores, if this view is made."""

    def build(self, results: Any) -> Any:
        """Makes the table, the figure or the blocks from a study's `Results`."""
        return resolve_name(self.function)(results)

    def caption(self, results: Any) -> str:
        """Returns the caption of a figure."""
        module = self.function.partition(":")[0]
        return resolve_name(f"{module}:caption")(results)


class FinalRules(NamedTuple):
    """The Snakemake rules that write a study's results. One rule may serve for several parts."""

    scores: str
    tables: str
    figures: str
    named_table: str
    named_figure: str
    """These two make a view that does not apply, when it is asked for by name."""
    alarms: str | None = None
    contact_sheets: str | None = None
    page: str | None = None
    """The rule that writes a page about this study alone."""

    @property
    def unusable(self) -> str:
        """The rule that writes unusable.csv, which is the earliest that there is."""
        return self.contact_sheets or self.scores


@dataclass(frozen=True)
class Presentation:
    """How a study is shown. Functions are given as "module:name", and take its `Results`."""

    title: str
    folder: Path
    tables_folder: Path
    figures_folder: Path
    rules: FinalRules
    columns: Mapping[str, str]
    """The columns of each CSV file of scores, apart by spaces. "new=old" renames one."""
    views: Sequence[View]
    """In the order of the page."""
    lists_videos: bool = False
    """Whether it has videos.csv."""
    blanks_whole_fraction: bool = False
    """Whether the columns `fraction` and `draw` are empty where all the labels were used."""
    macro_prefix: str = ""
    """Tells two studies in one paper apart: "Msn" gives \\MsnPrimaryDelta and msn/."""
    in_per_cent: bool = False
    findings: Sequence[str] = ()
    warnings: Sequence[str] = ()
    """These two yield further sentences for the opening of the page."""
    methods: Mapping[str, str] = field(default_factory=dict)
    """By the heading of a paragraph of methods.tex, what yields further sentences for it."""
    exports: Sequence[str] = ()
    """Each writes further files, into the study's folder of predictions."""
    suits: Callable[[StudyRecord], bool] = always
    """Whether the labels of a study are what its views take them for."""

    def view(self, form: Form, name: str) -> View:
        """Returns the view of that form and name."""
        return next(view for view in self.views if (view.form, view.name) == (form, name))

    def files_of(self, view: View) -> list[Path]:
        """Returns a table's LaTeX, Markdown and bare tabular; or a figure's PDF and PNG."""
        if view.form == "figure":
            return [self.figures_folder / f"{view.name}{suffix}" for suffix in (".pdf", ".png")]
        if view.form == "page":
            return []
        folder = self.folder if view.name == "table1" else self.tables_folder
        return paths.table_files(folder / f"{view.name}.tex")

    @property
    def summaries(self) -> list[Path]:
        """Returns the paths of the CSV files of scores."""
        files = [self.folder / f"{name}.csv" for name in self.columns]
        return [*files, paths.VIDEOS] if self.lists_videos else files

    @property
    def unusable(self) -> Path:
        """Returns the path of the list of blank, frozen and blurred stretches."""
        return self.folder / "unusable.csv"

    @property
    def ranking(self) -> Path:
        """Returns the path of the CSV file of mean ranks, which not every study has."""
        return self.folder / RANKING

    def ranks(self, study: StudyRecord) -> bool:
        """Tells whether it shows a ranking of this study's encoders."""
        return any(view.needs == "ranking" and view.applies(study) for view in self.views)

    @property
    def prose(self) -> list[Path]:
        """Returns the paths of the macros, the methods and their references."""
        return [self.folder / name for name in ("macros.tex", "methods.tex", "references.bib")]

    @property
    def own_page(self) -> Path:
        """Returns the path of the page about this study alone."""
        return self.folder / "report.html"

    @property
    def views_with_files(self) -> list[View]:
        """Returns its tables and figures."""
        return [view for view in self.views if view.form != "page"]

    def files_by_rule(self, views: Sequence[View]) -> dict[str, list[Path]]:
        """Returns the files that each of its rules writes, if these are the views that are made."""
        rules = self.rules
        parts: list[tuple[str | None, list[Path]]] = [
            (rules.contact_sheets, [paths.CONTACT_SHEETS]),
            (rules.scores, self.summaries),
            (rules.unusable, [self.unusable]),
            (rules.alarms, [paths.BREAKDOWN, paths.POLYPS]),
        ]
        if any(view.needs == "ranking" for view in views):
            parts.append((rules.scores, [self.ranking]))
        for view in views:
            if view.summary:
                parts.append((rules.scores, [self.folder / view.summary]))
            rule = rules.figures if view.form == "figure" else rules.tables
            parts.append((rules.alarms if view.needs == "alarms" else rule, self.files_of(view)))
        parts += [(rules.tables, self.prose), (rules.page, [self.own_page])]
        files: dict[str, list[Path]] = {}
        for name, written in parts:
            if name:
                files.setdefault(name, []).extend(written)
        return files

    @property
    def every_file(self) -> list[Path]:
        """Returns all files that it may have. They keep their names when the settings change."""
        by_rule = self.files_by_rule(self.views_with_files)
        return [path for files in by_rule.values() for path in files]
