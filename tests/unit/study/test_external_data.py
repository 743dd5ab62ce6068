"""External data are only scored: they change no number of the study's own test."""

import pandas as pd
import pytest

from endostride.errors import StudyError
from endostride.formats.results import read_results
from support import outputs
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    planned,
    run_jobs,
    small,
    write_labelled_study,
)
from support.videos import footage, write_video

INTERNAL = small(
    NO_EXTRAS,
    strides=[1],
    baselines=["colour"],
    tasks={
        "bbps": {"kind": "ordinal"},
        "diagnosis": {"level": "video"},
    },
    evaluate={
        "tasks": ["phase", "bbps", "diagnosis", "bleeding"],
        "probes": ["linear", "temporal"],
        "probe": {"c": [0.01, 1]},
    },
    probes={"temporal": {"epochs": 1, "layers": 2, "channels": 4, "learning_rate": [0.01]}},
    controls={"shuffled_labels": True},
) | {"pretrain": False}
AWAY = {"kind": "sheet", "videos": "away.csv", "labels": "away-labels.csv"}
WITH_EXTERNAL = small(INTERNAL, datasets={"away": AWAY}, evaluate={"external": ["away"]})


@pytest.fixture
def two_hospitals(here):
    """The grade 2, the phase "between" and the diagnosis "cancer" occur only in the second."""
    write_labelled_study(here)
    labels = pd.read_csv("labels.csv")
    labels.replace({"BBPS": {2: 1}}).to_csv("labels.csv", index=False)
    for number in range(2):
        write_video(here / f"away{number}.mp4", footage(50 + number))
    (here / "away.csv").write_text(
        "video,path,patient,Diagnosis\nv0,away0.mp4,a,cancer\nv1,away1.mp4,b,HEALTHY\n"
    )
    away = labels[labels["video"].isin(["v0", "v1"])]
    away = away.replace({"phase": {"In": "between", "OUT": "out"}})
    away.to_csv("away-labels.csv", index=False)


def numbers_of(config):
    run_jobs(planned(config), *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
    metrics = read_results(outputs.METRICS)
    return metrics.set_index(["split", "task", "protocol", "metric"])[
        ["value", "note"]
    ].sort_index()


def join_the_sheets():
    """Makes the second hospital's videos rows of the first's sheets, with the split external."""
    videos = pd.read_csv("away.csv").assign(split="external")
    for own, away in (("videos.csv", videos), ("labels.csv", pd.read_csv("away-labels.csv"))):
        away = away.assign(video="a" + away["video"])
        pd.concat([pd.read_csv(own), away]).to_csv(own, index=False)


def test_no_internal_number_changes(two_hospitals):
    alone = numbers_of(INTERNAL)
    with_a_data_set = numbers_of(WITH_EXTERNAL)
    join_the_sheets()
    with_rows = numbers_of(INTERNAL)
    for numbers in (with_a_data_set, with_rows):
        pd.testing.assert_frame_equal(numbers.drop("external"), alone, atol=1e-9)
        # The class that no probe can know still counts against it.
        external = numbers["value"]["external"]
        assert external["diagnosis", "linear", "accuracy"] <= 0.5
        assert external["diagnosis", "linear", "chance"] == 0.5


def test_an_external_cell_cannot_change_the_kind_of_task(two_hospitals):
    away = pd.read_csv("away-labels.csv")
    away.replace({"Bleeding": {"yes": "2"}}).to_csv("away-labels.csv", index=False)
    with pytest.raises(StudyError, match=r"away-labels\.csv, row \d+: 'bleeding' is '2'"):
        planned(WITH_EXTERNAL)
