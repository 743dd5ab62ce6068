"""Any text as LaTeX that needs no package, and how wide it will be."""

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
_EMS = {" ": 0.36, "…": 1.25, "—": 1, "†": 0.5, "‡": 0.5, "“": 0.5, "”": 0.5}
_WIDEST_SIGN, _CODE_POINT = 0.85, 3.7
_OPTICAL = {9: 1.04, 8: 1.075, 7: 1.16}
"""LaTeX's small sizes have wider letters."""


def latex_text(text: str) -> str:
    escaped = "".join(map(_latex_character, " ".join(text.split())))
    return re.sub(r"-(?=-)", "-{}", escaped)


@cache
def _latex_character(character: str) -> str:
    if character in _SPELLED_OUT:
        return _SPELLED_OUT[character]
    written = _ENCODER.unicode_to_latex(character)
    commands = re.findall(r"\\([A-Za-z]+)", written)
    if character.isascii() or all(map(_WITHOUT_PACKAGES.fullmatch, commands)):
        return written
    return rf"\texttt{{U+{ord(character):04X}}}"


def latex_prose(text: str) -> str:
    """For a paragraph, in which a long path or name may have to be broken."""
    return " ".join(
        r"\allowbreak{}".join(
            latex_text(word[start : start + _LONG_WORD // 2])
            for start in range(0, len(word), _LONG_WORD // 2)
        )
        if len(word) > _LONG_WORD
        else latex_text(word)
        for word in text.split()
    )


def text_width(text: str, size: int) -> float:
    """In points, in LaTeX's default font at `size` points. Times and most others are narrower."""
    return sum(map(_ems, text)) * size * _OPTICAL[size]


@cache
def _ems(character: str) -> float:
    if _latex_character(character).startswith(r"\texttt{U+"):
        return _CODE_POINT
    plain = unicodedata.normalize("NFKD", character)[0]
    if character in _EMS or not (plain.isascii() and (plain.isalnum() or plain in "()[].,:;%-+/")):
        return _EMS.get(
            character, _WIDEST_SIGN if character.isascii() or not plain.isalpha() else 1
        )
    font = get_font(Path(mpl.get_data_path(), "fonts/ttf/cmr10.ttf"))
    return font.load_char(ord(plain), LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM
