"""Builds sentences that hold citations. Any other text is escaped, so a user's name stays text.

A part is an objective, a probe or a data set. It may bring a Jinja template of its own sentences,
and a BibTeX entry.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from endostride.report.latex import latex_prose
from endostride.report.wording import counted, joined

_BIBLIOGRAPHY = Path(__file__).parents[1] / "templates/references.bib"
_brought_entries: dict[str, str] = {}
"""The BibTeX entries that parts have cited whole, by their keys."""


class Latex(str):
    """Text that is LaTeX already."""


def as_latex(value: Any) -> Latex:
    """Returns any value as LaTeX. A space at either end is kept."""
    if isinstance(value, Latex):
        return value
    text = f"{value:g}" if isinstance(value, float) else str(value)
    before = " " if text.startswith(" ") else ""
    after = " " if text.endswith(" ") and text.strip() else ""
    return Latex(before + latex_prose(text) + after)


def sentence(*pieces: str) -> Latex:
    """Joins pieces of plain text and of LaTeX, such as citations."""
    return Latex("".join(map(as_latex, pieces)))


def _key_of(entry: str) -> str:
    """Returns the key of a BibTeX entry."""
    return re.split("[{,]", entry)[1].strip()


def cite(reference: str) -> Latex:
    """Returns the citation of a key of references.bib, or of a whole BibTeX entry."""
    key = reference
    if reference.lstrip().startswith("@"):
        key = _key_of(reference)
        _brought_entries[key] = reference.strip()
    return Latex(rf"~\cite{{{key}}}")


def bibliography(latex: str) -> str:
    """Returns the BibTeX entries that `latex` cites."""
    shipped = _BIBLIOGRAPHY.read_text(encoding="utf-8").strip().split("\n\n")
    entries = {_key_of(entry): entry for entry in shipped} | _brought_entries
    cited = set(re.findall(r"\\cite\{(.*?)\}", latex))
    return "\n\n".join(entry for key, entry in entries.items() if key in cited) + "\n"


_TEMPLATES = Environment(
    finalize=as_latex, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.globals["cite"] = cite
_TEMPLATES.filters |= {"counted": counted, "joined": joined, "percent": "{:.0%}".format}


def phrase(template: str, settings: Mapping[str, Any]) -> Latex:
    """Fills in a part's template with its settings. Templates come from code, never from users."""
    return Latex(_TEMPLATES.from_string(template).render(**settings))


def sentences(template: str, settings: Mapping[str, Any]) -> Iterator[Latex]:
    """Yields each line of a filled template. An indented line goes on with the one before."""
    for line in re.sub(r"\n +", " ", phrase(template, settings)).splitlines():
        if line:
            yield Latex(line)
