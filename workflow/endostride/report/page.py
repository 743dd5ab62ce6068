"""Writes report.html, as one file that needs nothing else.

A study's `Presentation` lists its views. A view is a table, a figure or another part of the page,
and gives one or more blocks for the HTML templates.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from endostride.jobs import paths
from endostride.report import findings
from endostride.report.blocks import Block, picture
from endostride.report.presentation import Presentation, Section, View
from endostride.report.provenance import provenance
from endostride.report.results import Results
from endostride.report.shortcomings import warnings_of
from endostride.report.standings import who_leads

_ALWAYS_SHOWN = {"studies", "dataset", "different_people", "device", "compute"}
"""Settings that change no table, but say how the study was run."""
_LINKED = {
    ("figure", "outlines"): "Outlines",
    ("figure", "curves"): "ROC curves",
    ("figure", "calibration"): "Calibration",
    ("page", "worst_clips"): "Clips of the worst mistakes",
    ("page", "contact_sheets"): "Contact sheets",
}
"""The views that the first screen links to, besides every section."""
_TEMPLATES = Environment(
    loader=PackageLoader("endostride.report"), autoescape=True, undefined=StrictUndefined
)
_TEMPLATES.tests["number_text"] = lambda cell: not any(map(str.isalpha, str(cell)))
_TEMPLATES.filters["kind"] = lambda block: type(block).__name__


class Numbering:
    """Counts the tables and the figures of one page."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def __call__(self, kind: str) -> str:
        """Returns the next label, such as "Table 3."."""
        self._counts[kind] += 1
        return f"{kind} {self._counts[kind]}."


def render(template: str, **content: Any) -> str:
    """Fills in one of the HTML files in report/templates. All text is escaped."""
    return _TEMPLATES.get_template(template).render(**content)


def render_report(studies: Sequence[tuple[Results, Presentation]]) -> str:
    """Returns the page of these studies, with the settings that they were run with."""
    number = Numbering()
    first, _ = studies[0]
    titles = {_top(presentation): presentation.title for _, presentation in studies}
    return render(
        "page.html",
        title=first.data_name(),
        sections=[
            _render_study(results, presentation, number, titles)
            for results, presentation in studies
        ],
        provenance=provenance(),
        config=_settings([results for results, _ in studies]),
    )


def opening(results: Results, presentation: Presentation) -> dict[str, list[str]]:
    """Returns the sentences that a study's page begins with: `answer`, `warnings`, `details`."""

    def from_preset(functions: Sequence[str]) -> list[str]:
        return [sentence for name in functions for sentence in resolve_name(name)(results)]

    with_alarms = bool(presentation.rules.alarms)
    overall = who_leads(results) if presentation.ranks(results.study) else []
    return {
        "answer": findings.answer(results, overall),
        "warnings": warnings_of(results, from_preset(presentation.warnings), with_alarms),
        "details": from_preset(presentation.findings) + findings.details(results),
    }


def _render_study(
    results: Results, presentation: Presentation, number: Numbering, studies: Mapping[str, str]
) -> str:
    """Returns the HTML of one study: its opening sentences, and then its views by section.

    `studies` has the title of each study on the page, by its anchor.
    """
    prefix = presentation.macro_prefix.lower()
    sections: dict[Section, list[tuple[str, Block]]] = {}
    links: dict[Section, dict[str, str]] = {}
    for view in presentation.views:
        if not (view.applies(results.study) and view.is_on_page(results.study)):
            continue
        section = view.section
        for position, block in enumerate(_blocks(results, presentation, view)):
            anchor = f"{prefix}{view.form}-{view.name}" if position == 0 else ""
            sections.setdefault(section, []).append((anchor, block))
            links.setdefault(section, {f"{prefix}{section.anchor}": section.title})
            if anchor and (view.form, view.name) in _LINKED:
                links[section][anchor] = _LINKED[view.form, view.name]
    own_links = {anchor: text for found in links.values() for anchor, text in found.items()}
    others = {anchor: title for anchor, title in studies.items() if anchor != _top(presentation)}
    return render(
        "study.html",
        title=f"{presentation.title}: {results.data_name()}",
        prefix=prefix,
        top=_top(presentation),
        opening=opening(results, presentation),
        links=own_links | others | {"provenance": "Provenance"},
        sections=sections,
        number=number,
    )


def _top(presentation: Presentation) -> str:
    """Returns the anchor of a study's heading."""
    return f"{presentation.macro_prefix.lower()}study"


def _blocks(results: Results, presentation: Presentation, view: View) -> Iterator[Block]:
    """Yields what one view puts on the page. A figure is read from its finished PNG."""
    if view.form == "table":
        yield view.build(results)
    elif view.form == "page":
        yield from view.build(results)
    else:
        pdf, png = presentation.files_of(view)
        yield picture(png, view.caption(results), str(pdf.relative_to(paths.RESULTS)))


def _settings(studies: Sequence[Results]) -> str:
    """Returns as YAML the settings that these studies use."""
    config = studies[0].config
    shown = _ALWAYS_SHOWN.union(*(results.study.sections for results in studies))
    if not any(results.study.splits_by_settings for results in studies):
        shown.discard("split")
    if config.report.pixels:  # Their paths and lists may name patients.
        shown |= {"datasets", "encoders"}
    settings = config.model_dump(mode="json", include=shown)
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
