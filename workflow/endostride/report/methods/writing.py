"""Puts the paragraphs of the methods together, and writes them with their references.

A study's `Presentation` names the folder, and the functions that add sentences of its own.
"""

from pkgutil import resolve_name

from endostride.formats.atomic import write_text
from endostride.report import standings
from endostride.report.methods import data, encoders, probes, statistics, tasks
from endostride.report.methods.sentences import as_latex, bibliography
from endostride.report.presentation import Presentation
from endostride.report.results import Results

_PARAGRAPHS = {
    "Data": data.paragraph,
    "Encoders": encoders.paragraph,
    "Tasks": tasks.paragraph,
    "Probes": probes.paragraph,
    "Statistics": statistics.paragraph,
}


def write_methods(results: Results, presentation: Presentation) -> None:
    """Writes methods.tex, with a sentence on each line, and references.bib."""
    lines = [r"% Needs no package. Give references.bib to \bibliography.", r"{\sloppy"]
    paragraphs = dict(_PARAGRAPHS)
    if presentation.ranks(results.study):
        paragraphs["Ranking"] = standings.methods
    for heading, paragraph in paragraphs.items():
        sentences = list(paragraph(results))
        if heading in presentation.methods:
            sentences += resolve_name(presentation.methods[heading])(results)
        if written := [as_latex(sentence) for sentence in sentences if sentence]:
            lines += ["", rf"\noindent\textbf{{{heading}.}}", *written, r"\par\smallskip"]
    latex = "\n".join([*lines, "}", ""])
    write_text(presentation.folder / "methods.tex", latex)
    write_text(presentation.folder / "references.bib", bibliography(latex))
