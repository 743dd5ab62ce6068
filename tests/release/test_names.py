"""The files in names/ were written by the first release. If a name changes, users' finished work
is orphaned."""

import shutil
from pathlib import Path

import pytest

from support.wide_plans import STUDIES, stored_names, write_sources


@pytest.mark.parametrize("study", STUDIES)
def test_every_stored_file_keeps_its_released_name(here, study):
    write_sources()
    Path("results/splits").mkdir(parents=True)
    shutil.copy(Path(__file__).parent / "names/phantom-split.json", "results/splits/phantom.json")
    released = (Path(__file__).parent / f"names/{study}.txt").read_text().splitlines()
    present = stored_names(study)
    # The untrained network has gained controls, so its job has more to do. Its folders stay.
    added = ("shuffled", "repeated", ".embedded")
    assert not [
        name
        for name in sorted(set(present) ^ set(released))
        if not (name.startswith("embeddings/untrained-") and any(word in name for word in added))
    ]
