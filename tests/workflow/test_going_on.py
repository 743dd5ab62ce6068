"""From pixels to a verdict, in a world where it is known that going on from the start helps."""

import pandas as pd
import pytest

from endostride.jobs import paths
from support import outputs
from support.starts import write_image_start
from support.studies import ALL_RULES, NO_EXTRAS, planned, run_jobs

pytestmark = pytest.mark.slow

# The label is the direction of a faint ramp, whose sign is arbitrary. Random weights read little
# of that, while MSN gives each kind of ramp its prototypes.
STUDY = {
    "dataset": "fast",
    "datasets": {"fast": {"kind": "world", "name": "fast"}},
    "clip": {"frames": 1},
    "encoders": {"blind": {"kind": "saved", "path": "start"}},
    "baselines": [],
    "pretrain": {
        "objective": "msn",
        "start": "blind",
        "every": 5,
        "epochs": 5,
        "learning_rate": 1e-3,
        "focal_views": 0,
        "prototypes": 8,
        "head_width": 64,
        "blur": False,
    },
    "evaluate": {"tasks": ["ramp"], "probes": ["linear"], "hop": 15, "checkpoints": [0.25]},
    "controls": NO_EXTRAS["controls"],
    "device": "cpu",
}


def test_going_on_from_a_start_that_cannot_read_the_cue_is_better(here):
    write_image_start(here / "start", size=32)
    run_jobs(planned(STUDY), *ALL_RULES)
    report = paths.REPORT.read_text()
    assert "At the task “ramp”, MSN is better than blind." in report
    assert "against the steps of pre-training" in report
    assert pd.read_csv(outputs.DIFFERENCES).query("primary")["mean"].item() > 0.2
