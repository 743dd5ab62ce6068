"""Compiled code reaches torch's loader only if this user has signed it."""

import hashlib
import stat

import pytest
import torch

from endostride.training.compiling import CompileCache


@pytest.fixture
def loaded(here, monkeypatch):
    """Collects what torch is given to load."""
    contents = []

    def load(content):
        contents.append(content)
        return True

    monkeypatch.setattr(torch.compiler, "save_cache_artifacts", lambda: (b"some code", None))
    monkeypatch.setattr(torch.compiler, "load_cache_artifacts", load)
    monkeypatch.setenv("HOME", str(here / "me"))
    monkeypatch.setenv("XDG_CONFIG_HOME", "study")
    return contents


def cache(here):
    return CompileCache(here / "study", torch.device("cpu"), (8, 3))


def test_ones_own_file_is_loaded_and_its_key_is_private_and_outside_the_study(here, loaded):
    cache(here).save()
    assert cache(here).loaded and loaded == [b"some code"]
    assert [path.suffix for path in (here / "study").rglob("*")] == [".compiled"]
    key = here / "me/.config/endostride/compiled.key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600


@pytest.mark.parametrize("origin", ["another user", "only a checksum", "edited"])
def test_any_other_file_is_ignored_and_compiled_anew(here, loaded, monkeypatch, origin):
    cache(here).save()
    (own,) = (here / "study").iterdir()
    if origin == "another user":
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CONFIG_HOME", str(here / "other"))
            cache(here).save()
        (theirs,) = set((here / "study").iterdir()) - {own}
        theirs.replace(own)
    elif origin == "only a checksum":
        own.write_bytes(hashlib.sha256(b"other code").hexdigest().encode() + b" other code")
    else:
        own.write_bytes(own.read_bytes().replace(b"some", b"other"))
    cache(here).save()
    assert not loaded
    assert cache(here).loaded and loaded == [b"some code"]


def test_without_a_place_for_the_key_nothing_is_kept(here, loaded, caplog):
    (here / "me").write_text("not a folder")
    cache(here).save()
    assert not (here / "study").exists()
    assert "XDG_CONFIG_HOME" in caplog.text
