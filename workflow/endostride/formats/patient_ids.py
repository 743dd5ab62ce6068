"""Compares patients' ids, also where an exported encoder holds only keyed hashes of them."""

import hashlib
import hmac
import re
import secrets
import unicodedata
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from endostride.formats.atomic import write_text
from endostride.formats.encoder import SeenVideo

KEYS = Path("results/splits")
"""Where a study keeps the keys of its exports, beside the other files that name its patients."""


def loose_id(patient: str) -> str:
    """Returns what nearly equal ids have in common.

    Letter case, accents, spaces, punctuation, leading zeros and a final ".0" do not count. So
    "P-007" is "p7", but "1-12" is not "11-2".
    """
    text = unicodedata.normalize("NFKD", patient).casefold().strip()
    text = re.sub("[\u0300-\u036f]", "", text)
    text = re.sub(r"(?<=\d)[.,]0+$", "", text)
    parts = []
    for kind, run in groupby(text, key=lambda character: unicodedata.category(character)[0]):
        if kind in "LM":
            parts.append("".join(run))
        elif kind == "N":
            digits = "".join(str(unicodedata.digit(character, character)) for character in run)
            parts.append(f"({digits.lstrip('0')})")
    return "".join(parts) or text


class Marks(NamedTuple):
    """What a patient is recognised by."""

    exact: str
    """The id together with the name of its data set."""
    loose: str
    """Holds in any data set. Empty if the id is only a video's name, or is made up."""

    def hashed(self, key: str) -> "Marks":
        return Marks(_keyed(key, self.exact), _keyed(key, self.loose) if self.loose else "")


def marks_of(dataset: str, patient: str, has_patient_id: bool) -> Marks:
    return Marks(f"{dataset}/{patient}", loose_id(patient) if has_patient_id else "")


def seen_marks(video: SeenVideo, synthetic: bool) -> Marks | None:
    """Returns the marks of a video in a card, which are hashed if it has a `key`."""
    if video.key:
        return Marks(*video.patient_hashes)
    if not video.patient:
        return None
    has_patient_id = not synthetic if video.has_patient_id is None else video.has_patient_id
    return marks_of(video.dataset, video.patient, has_patient_id)


def _keyed(key: str, text: str) -> str:
    return hmac.new(key.encode(), text.encode(), hashlib.sha256).hexdigest()[:20]


def key_name(key: str) -> str:
    """Keys are random and long, so their names give nothing away."""
    return _keyed(key, "")


def read_keys(study: Path = Path()) -> dict[str, str]:
    """Returns the keys in a study's folder, by their names."""
    files = sorted((study / KEYS).glob("*.key"))
    keys = [file.read_text("utf-8", errors="replace").strip() for file in files]
    return {key_name(key): key for key in keys if key}


def study_key(study: Path) -> str:
    """Returns a key of the study in this folder, and first makes one if it has none."""
    if keys := read_keys(study):
        return next(iter(keys.values()))
    key = secrets.token_hex(32)
    file = study / KEYS / f"{key_name(key)}.key"
    write_text(file, key + "\n")
    return key
