"""Compares patients' ids, also where an exported encoder holds only keyed hashes of them.

A patient's marks are the two forms of the id that are compared. A key is a secret of one study,
without which the hashes in its exports cannot be matched to ids.
"""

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
_KEY_BYTES = 32
_HASH_DIGITS = 20


def loose_id(patient: str) -> str:
    """Returns what nearly equal ids have in common.

    Letter case, accents, spaces, punctuation, leading zeros and a final ".0" do not count. So
    "P-007" is "p7", but "1-12" is not "11-2".
    """
    text = unicodedata.normalize("NFKD", patient).casefold().strip()
    text = re.sub("[\u0300-\u036f]", "", text)
    text = re.sub(r"(?<=\d)[.,]0+$", "", text)
    parts = []
    # Unicode's categories begin with L for letters, M for their marks and N for numbers.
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
        """Returns the marks hashed with `key`. An empty loose mark stays empty."""
        loose = _keyed_hash(key, self.loose) if self.loose else ""
        return Marks(_keyed_hash(key, self.exact), loose)


def marks_of(dataset: str, patient: str, has_patient_id: bool) -> Marks:
    """Returns a patient's marks. Only a real patient id gives a loose mark."""
    return Marks(f"{dataset}/{patient}", loose_id(patient) if has_patient_id else "")


def seen_marks(video: SeenVideo, synthetic: bool) -> Marks | None:
    """Returns the marks of a video in an encoder's card, or None if it names no patient.

    They are hashed if the video has a `key`. Where the card does not say whether the id is a real
    one, it is taken as real unless the data are `synthetic`.
    """
    if video.key:
        return Marks(*video.patient_hashes)
    if not video.patient:
        return None
    has_patient_id = not synthetic if video.has_patient_id is None else video.has_patient_id
    return marks_of(video.dataset, video.patient, has_patient_id)


def _keyed_hash(key: str, text: str) -> str:
    return hmac.new(key.encode(), text.encode(), hashlib.sha256).hexdigest()[:_HASH_DIGITS]


def key_name(key: str) -> str:
    """Returns a key's public name. Keys are random and long, so the name gives nothing away."""
    return _keyed_hash(key, "")


def read_keys(study: Path = Path()) -> dict[str, str]:
    """Returns the keys in a study's folder, by their names."""
    files = sorted((study / KEYS).glob("*.key"))
    keys = [file.read_text("utf-8", errors="replace").strip() for file in files]
    return {key_name(key): key for key in keys if key}


def study_key(study: Path) -> str:
    """Returns a key of the study in this folder, and first makes one if it has none."""
    if keys := read_keys(study):
        return next(iter(keys.values()))
    key = secrets.token_hex(_KEY_BYTES)
    file = study / KEYS / f"{key_name(key)}.key"
    write_text(file, key + "\n")
    return key
