"""Writes any text as LaTeX that needs no package, and estimates how wide it will be."""

import re
import unicodedata
from functools import cache
from pathlib import Path

import matplotlib as mpl
from matplotlib.font_manager import get_font
from matplotlib.ft2font import LoadFlags
from pylatexenc.latexencode import UnicodeToLatexEncoder

_ENCODER = UnicodeToLatexEncoder(unknown_char_policy="unihex", unknown_char_warning=False)
# These have no glyph in LaTeX's default font encoding, or would join with their neighbours.
# A glyph from another encoding can be a bitmap font, which journals refuse.
_SPELLED_OUT = {
    '"': r"\texttt{\char34}",
    "|": r"\textbar{}",
    "−": "$-$",
    "$": r"$\$$",
    "×": r"$\times$",
    "°": r"$^\circ$",
    "µ": r"$\mu$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "`": r"\`{}",
}


# Other commands need a package that the user's paper may lack, so their code point is shown.
_WITHOUT_PACKAGES = re.compile(
    r"[uvHcrdbijoOlL]|ss|ae|AE|oe|OE|aa|AA|ensuremath|pm|times|Delta|alpha|beta|gamma|mu"
    r"|text(quote(dbl)?(left|right)|e[nm]dash|ellipsis)"
)


_LONG_WORD = 24
"""A word of more characters may be broken, after every half of this many."""
_EMS = {" ": 0.36, "…": 1.25, "—": 1, "†": 0.5, "‡": 0.5, "“": 0.5, "”": 0.5}
"""The widths of some characters that are not measured in the font."""
_EMS_OF_A_SIGN = 0.85
_EMS_OF_A_FOREIGN_LETTER = 1
_EMS_OF_A_CODE_POINT = 3.7
_MEASURED_SIGNS = "()[].,:;%-+/"
_OPTICAL = {9: 1.04, 8: 1.075, 7: 1.16}
"""How much wider the letters of LaTeX's small sizes are, by the size in points."""


def latex_text(text: str) -> str:
    """Returns `text` as one line of LaTeX, in which hyphens do not join into dashes."""
    escaped = "".join(map(_latex_character, " ".join(text.split())))
    return re.sub(r"-(?=-)", "-{}", escaped)


@cache
def _latex_character(character: str) -> str:
    """Returns the LaTeX of a character, or of its code point if it would need a package."""
    if character in _SPELLED_OUT:
        return _SPELLED_OUT[character]
    written = _ENCODER.unicode_to_latex(character)
    commands = re.findall(r"\\([A-Za-z]+)", written)
    if character.isascii() or all(map(_WITHOUT_PACKAGES.fullmatch, commands)):
        return written
    return _code_point(character)


def _code_point(character: str) -> str:
    return rf"\texttt{{U+{ord(character):04X}}}"


def latex_prose(text: str) -> str:
    """Returns a paragraph as LaTeX, in which a long path or name may be broken across lines."""
    return " ".join(map(_breakable_word, text.split()))


def _breakable_word(word: str) -> str:
    if len(word) <= _LONG_WORD:
        return latex_text(word)
    step = _LONG_WORD // 2
    pieces = [word[start : start + step] for start in range(0, len(word), step)]
    return r"\allowbreak{}".join(map(latex_text, pieces))


def text_width(text: str, size: int) -> float:
    """Returns the width of `text` in points, in LaTeX's default font at a `size` of 7, 8 or 9.

    Times and most other fonts are narrower.
    """
    return sum(map(_ems, text)) * size * _OPTICAL[size]


@cache
def _ems(character: str) -> float:
    """Returns a character's width in ems. An accented letter is as wide as the plain one."""
    if _latex_character(character) == _code_point(character):
        return _EMS_OF_A_CODE_POINT
    if character in _EMS:
        return _EMS[character]
    plain = unicodedata.normalize("NFKD", character)[0]
    if plain.isascii() and (plain.isalnum() or plain in _MEASURED_SIGNS):
        font = get_font(Path(mpl.get_data_path(), "fonts/ttf/cmr10.ttf"))
        return font.load_char(ord(plain), LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM
    if plain.isalpha():
        return _EMS_OF_A_FOREIGN_LETTER
    return _EMS_OF_A_SIGN
