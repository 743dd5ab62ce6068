"""An edit of a source is noticed, however small, and nothing else changes its fingerprint."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from endostride.datasets import fingerprints
from endostride.datasets.contents import Contents
from endostride.datasets.fingerprints import Fingerprints, measure, still_matches
from support.studies import spoil

RECORD = Path("sources.json")


@pytest.fixture(params=["file", "folder"])
def source(request, here):
    """Returns a source, and a file of it in whose middle no sample lies."""
    rng = np.random.default_rng(0)
    if request.param == "file":
        Path("video").write_bytes(rng.bytes(8_000_000))
        return Path("video"), Path("video")
    Path("video").mkdir()
    for number in range(40):
        Path(f"video/{number:02}.jpg").write_bytes(rng.bytes(100))
    return Path("video"), Path("video/01.jpg")


@pytest.fixture
def readings(monkeypatch):
    paths, checksum = [], Contents.checksum

    def counted(contents):
        paths.append(contents.path)
        return checksum(contents)

    monkeypatch.setattr(Contents, "checksum", counted)
    return paths


def in_a_run(path):
    known = Fingerprints(RECORD)
    fingerprint = known.of(path)
    known.save()
    return fingerprint


def test_an_edit_between_the_samples_is_noticed_and_can_be_undone(source):
    path, file = source
    original, plain = file.read_bytes(), measure(path)
    assert in_a_run(path) == plain
    spoil(file, length=1)
    assert measure(path) == plain
    edited = in_a_run(path)
    RECORD.unlink()
    assert in_a_run(path) == edited
    assert still_matches(path, edited, measure(path))
    spoil(file, at=0.51, length=1)
    assert len({plain, edited, in_a_run(path)}) == 3
    file.write_bytes(original)
    assert in_a_run(path) == plain


def test_a_source_is_read_once_and_again_after_a_touch_or_a_move(source, readings):
    path, file = source
    plain = Fingerprints(RECORD).of(path)
    assert not readings
    assert in_a_run(path) == in_a_run(path) == plain
    assert len(readings) == 1
    os.utime(file, (1e9, 1e9))
    assert in_a_run(path) == in_a_run(path) == plain
    moved = path.rename("moved")
    assert in_a_run(moved) == in_a_run(moved) == plain
    assert readings == [path, path, moved]


def test_a_long_read_is_announced_and_kept_even_by_a_dry_run(source, readings, monkeypatch, caplog):
    monkeypatch.setattr(fingerprints, "_LONG_READ_BYTES", 1000)
    path, file = source
    in_a_run(path)
    assert "This is done once" in caplog.text
    os.utime(file, (1e9, 1e9))
    Fingerprints(RECORD).of(path)
    in_a_run(path)
    assert len(readings) == 2


def test_an_original_and_its_edited_copy_in_one_study_are_told_apart(here):
    content = np.random.default_rng(0).bytes(8_000_000)
    for name in ("original", "copy", "edited"):
        Path(name).write_bytes(content)
    spoil(Path("edited"), length=1)
    known = Fingerprints(RECORD)
    assert known.of(Path("original")) == known.of(Path("copy")) != known.of(Path("edited"))


@pytest.mark.parametrize("written_since", [False, True])
def test_a_record_without_checksums_keeps_its_fingerprints(source, caplog, written_since):
    path, file = source
    earlier = {"format": "endostride.sources/1", "fingerprints": {str(path): measure(path)}}
    RECORD.write_text(json.dumps(earlier))
    if written_since:
        os.utime(RECORD, (1e9, 1e9))
    assert in_a_run(path) == measure(path)
    assert ("kept no checksum" in caplog.text) == written_since
    spoil(file, length=1)
    assert in_a_run(path) != measure(path)
