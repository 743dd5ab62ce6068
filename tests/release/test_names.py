"""The files in names/ were written by the first release. If a name changes, users' finished work
is orphaned."""

import re
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import torch

from support.wide_plans import STUDIES, stored_names, write_sources

NAMES = Path(__file__).parent / "names"
# The baselines that take more than the 64 pixels at which these studies store their frames.
LARGE_BASELINES = {
    "default-msn": {"deit3-base", "dino-base", "dino-small", "mae-base", "resnet50", "vit-small"},
    "sheet-msn": {"file"},
}


@pytest.fixture(autouse=True)
def sources(here, monkeypatch):
    write_sources()
    # The released names rest on the bytes of its file, so the plug-in gets its class from here.
    monkeypatch.syspath_prepend(here)
    monkeypatch.setattr(import_module("wide_plug_in"), "Net", torch.nn.Identity)
    Path("results/splits").mkdir(parents=True)
    shutil.copy(NAMES / "phantom-split.json", "results/splits/phantom.json")


def released_names(study):
    return set((NAMES / f"{study}.txt").read_text().splitlines())


@pytest.mark.parametrize("study", STUDIES)
def test_every_stored_file_keeps_its_released_name(study):
    changes = {"frames": {"size": 64}} if study in LARGE_BASELINES else {}
    # The record of the check for leakage is new, and nothing is named after it.
    present = {name for name in stored_names(study, **changes) if "-held-out-" not in name}
    # The untrained network has gained controls, so its job has more to do. Its folders stay.
    added = ("shuffled", "repeated", ".embedded")
    assert not [
        name
        for name in sorted(present ^ released_names(study))
        if not (name.startswith("embeddings/untrained-") and any(word in name for word in added))
    ]


@pytest.mark.parametrize("study", LARGE_BASELINES)
def test_frames_of_their_own_size_rename_only_what_large_baselines_made_of_enlarged_ones(study):
    lost = released_names(study) - set(stored_names(study))
    made_by = r"(?:embeddings|evaluations/\w+)/([\w-]+)-[0-9a-f]{10}/.*"
    assert {re.sub(made_by, r"\1", name) for name in lost} == LARGE_BASELINES[study]
