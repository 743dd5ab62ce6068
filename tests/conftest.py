import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

# Two test processes share the machine, and sums must not depend on the number of threads.
# UMAP would otherwise raise it for the whole process.
os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"
os.environ["SLURM_CONF"] = os.devnull
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def lacking(reason):
    (pytest.fail if os.environ.get("ENDOSTRIDE_REQUIRE_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def reference():
    if not os.environ.get("ENDOSTRIDE_REFERENCE_DIR"):
        lacking("ENDOSTRIDE_REFERENCE_DIR does not name the folder of real data and references")
    return Path(os.environ["ENDOSTRIDE_REFERENCE_DIR"]).resolve()


@pytest.fixture(scope="session")
def need():
    def check(program, root=False):
        if not shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin"):
            lacking(f"{program} is not installed")
        if root and os.geteuid():
            lacking(f"starting {program} needs root")

    return check


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
