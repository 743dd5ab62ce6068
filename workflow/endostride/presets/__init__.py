"""Lists the presets: the built-in studies, each with its paper's tables and figures.

A preset turns the settings into a `Design`, which says what is trained, scored and compared. Its
`Presentation` says which files show the results. Every run imports this file while it plans its
jobs, so no module that draws is imported here.
"""

from collections.abc import Callable

from endostride.config.schema import Config
from endostride.presets.endossl import design as endossl_design
from endostride.presets.endossl.presentation import ENDOSSL
from endostride.presets.stride import design as stride_design
from endostride.presets.stride.presentation import BENCHMARK, STRIDE_PAPER
from endostride.report.presentation import Presentation
from endostride.study.design import Design
from endostride.study.record import StudyRecord

DESIGNS: dict[str, Callable[[Config], Design]] = {
    "stride": stride_design.design,
    "msn": endossl_design.design,
}
"""What builds each study's design, by its name in the setting `studies`. The first is the main
study."""
PRESENTATIONS = {"stride": BENCHMARK, "msn": ENDOSSL}
"""Each study's usual presentation. Any other one of that study has the same files."""
_OF_A_PAPER = {stride_design.AS_THE_PAPER: STRIDE_PAPER}


def presentation_of(study: StudyRecord) -> Presentation:
    """Returns the presentation that the study's design names, if its labels turned out to suit."""
    named = _OF_A_PAPER.get(study.presentation)
    return named if named and named.suits(study) else PRESENTATIONS[study.rule]
