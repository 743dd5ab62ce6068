"""A class is the same in the full-width letters that East Asian keyboards type."""

import json

import pytest

from endostride.datasets import sheet, sheet_label_set
from endostride.formats.labels import read_classes
from endostride.formats.sheets import class_key
from endostride.jobs import paths
from support.studies import DATA_RULES, NO_EXTRAS, planned, run_jobs, small, write_sheet_study

WIDE_SSL = "\uff33\uff33\uff2c"


@pytest.mark.parametrize(
    ("one", "other", "are_one"),
    [(WIDE_SSL, "ssl", True), ("\uff8e\uff9f", "\u30dd", True), ("10²", "102", False)],
)
def test_only_the_width_of_a_letter_is_ignored(one, other, are_one):
    assert (class_key(one) == class_key(other)) == are_one


def test_labels_that_were_stored_as_two_classes_are_stored_again_with_a_notice(here, monkeypatch):
    write_sheet_study(here)
    rows = f"v0,0,SSL\nv0,1,{WIDE_SSL}\nv1,0,ulcer\n"
    (here / "labels.csv").write_text(f"video,frame,finding\n{rows}", encoding="utf-8")
    study = small(NO_EXTRAS, evaluate={"tasks": ["finding"]})
    with monkeypatch.context() as earlier:
        for module in (sheet, sheet_label_set):
            earlier.setattr(module, "class_key", str.casefold)
        before = planned(study)
        run_jobs(before, *DATA_RULES)
    old = [video.labels for video in before.data[0].videos]
    assert read_classes(old[0])[:2] == ["SSL", WIDE_SSL]
    record = json.loads(paths.NAMES.read_text())
    paths.NAMES.write_text(json.dumps(record | {"readers": 1}))

    after = planned(study)
    assert "full-width letters in the classes of 'finding'" in after.names.notices[0]
    run_jobs(after, *DATA_RULES)
    new = [video.labels for video in after.data[0].videos]
    assert read_classes(new[0])[:2] == ["SSL", "SSL"]
    assert new[1:] == old[1:]
