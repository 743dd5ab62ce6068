"""Finds the image that a sheet, an annotation or an outline's file means by a name.

People write a whole path, a part of it or only the file's name, in any letter case and with or
without the suffix. Two paths fit if one ends with the other. Folders such as images and masks count
for nothing in that.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from endostride.datasets.image_folders import is_image, place_in, without_suffix
from endostride.errors import listed

_Key = tuple[str, ...]
_MOST_SUGGESTIONS = 10
"""Each looks at every name, and only the first problems are shown."""
_MOST_NAMED = 3
_LONGEST_NAME_SHOWN = 200


def key_of(name: str) -> _Key:
    """Returns the parts of a path that tell images apart, the last being the file's name."""
    # Windows writes backslashes, and macOS stores accents apart from their letters.
    folder, _, file = unicodedata.normalize("NFC", name).replace("\\", "/").rpartition("/")
    return *place_in(folder).key, file.casefold()


class _Index:
    """Images by their whole keys, and by each ending of those."""

    def __init__(self, names: Sequence[str], keys: Sequence[_Key]) -> None:
        self.whole: dict[_Key, list[str]] = defaultdict(list)
        self._endings: dict[_Key, list[str]] = defaultdict(list)
        for name, key in zip(names, keys, strict=True):
            self.whole[key].append(name)
            for start in range(1, len(key)):
                self._endings[key[start:]].append(name)

    def fitting(self, key: _Key) -> list[str]:
        """Returns the images whose key is `key`; or else ends with it; or else is its ending."""
        found = self.whole.get(key) or self._endings.get(key)
        for start in range(1, len(key)):
            found = found or self.whole.get(key[start:])
        return found or []


class ImageFinder:
    """Looks names up among the images under one folder."""

    def __init__(self, root: Path, names: Sequence[str]) -> None:
        """`names` are the images' paths under `root`."""
        self._root = root
        self._names = names
        self._exact = set(names)
        self._suggestions = 0

    @cached_property
    def _by_file(self) -> _Index:
        return _Index(self._names, [key_of(name) for name in self._names])

    @cached_property
    def _by_stem(self) -> _Index:
        return _Index(self._names, [key_of(without_suffix(name)) for name in self._names])

    def fitting(self, written: str) -> list[str]:
        """Returns the images that a name may mean. It is clear only if there is one."""
        if written in self._exact:
            return [written]
        found = self._by_file.fitting(key_of(written)) if is_image(written) else []
        return found or self._by_stem.fitting(key_of(without_suffix(written)))

    def with_whole_path(self, written: str) -> list[str]:
        """Returns the images that a whole path under the root may mean."""
        if written in self._exact:
            return [written]
        return self._by_stem.whole.get(key_of(without_suffix(written)), [])

    def why_not(self, written: str, if_missing: str) -> str:
        """Says why a name does not give one image, and the fix. `if_missing` is that for none."""
        # Only the file's name, since the folders of an export may name its annotator.
        file = written.replace("\\", "/").rpartition("/")[2][:_LONGEST_NAME_SHOWN]
        if found := self.fitting(written):
            return (
                f"'{file}' fits {len(found):,} images under {self._root}: "
                f"{listed(found, _MOST_NAMED)}. Give it the folders that its image has there."
            )
        self._suggestions += 1
        if self._suggestions <= _MOST_SUGGESTIONS:
            alike = self.fitting(file) or self._spelled_like(written)
            if alike:
                if_missing = f"Did you mean {alike[0]}? {if_missing}"
        return f"there is no such image as '{file}' under {self._root}. {if_missing}"

    def _spelled_like(self, written: str) -> list[str]:
        """Returns the name that differs from `written` by a letter or two, if there is one."""
        best = process.extractOne(written, self._names, scorer=Levenshtein.distance, score_cutoff=2)
        return [best[0]] if best else []
