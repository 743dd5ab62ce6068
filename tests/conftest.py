import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

# Two test processes share the machine, and sums must not depend on the number of threads.
# UMAP would otherwise raise it for the whole process.
os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "1"
# A job that gets several threads would let them spin while they wait, on cores that others need.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
os.environ["SLURM_CONF"] = os.devnull
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# The test processes take whole files in this order, and then the rest. A long file that began last
# would leave the other cores idle. `pytest --durations=25` shows what belongs here.
LONGEST_FILES = (
    "workflow/test_slurm.py",
    "workflow/test_reruns.py",
    "workflow/test_known_answers.py",
    "workflow/test_real_video.py",
    "workflow/test_random_edits.py",
    "workflow/test_terminal.py",
    "release/",
    "install/",
    "workflow/",
    "unit/presets/",
    "unit/training/",
    "unit/report/",
    "unit/objectives/",
    "unit/models/",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    def place(item):
        name = item.path.relative_to(Path(__file__).parent).as_posix()
        places = (n for n, start in enumerate(LONGEST_FILES) if name.startswith(start))
        return next(places, len(LONGEST_FILES))

    items.sort(key=place)


def pytest_collection_finish():
    """Keeps the imported libraries out of garbage collections, each of which would visit them."""
    gc.freeze()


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
