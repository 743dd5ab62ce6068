"""The files in names/ were written by the first release. If a name changes, users' finished work
is orphaned."""

from pathlib import Path

import pytest

from support.wide_plans import STUDIES, stored_names, write_sources


@pytest.mark.parametrize("study", STUDIES)
def test_every_stored_file_keeps_its_released_name(here, study):
    write_sources()
    released = (Path(__file__).parent / f"names/{study}.txt").read_text().splitlines()
    assert stored_names(study) == released
