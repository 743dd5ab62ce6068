"""What endostride init makes of a folder."""

import csv
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import yaml

from endostride.cli import init, main
from endostride.config.load import load_config
from endostride.running.plans import build_plan
from support.shapes import planted, write_image
from support.videos import write_video

schema_text = cache(init.schema_text)


@pytest.fixture(autouse=True)
def with_one_schema(here, monkeypatch):
    """The schema takes most of the command's time, and does not depend on the folder."""
    monkeypatch.setattr(init, "schema_text", schema_text)


def write(images, masks=(), count=4):
    for number in range(count):
        for seed, pattern in enumerate(images):
            write_image(Path("in", pattern.format(number)), planted(100 * seed + number)[0])
        for seed, pattern in enumerate(masks):
            write_image(Path("in", pattern.format(number)), planted(100 * seed + number)[1])


def started(folder="in"):
    assert main(["init", ".", "--videos", str(folder)]) == 0
    return yaml.safe_load(Path("study.yaml").read_text())


@pytest.mark.parametrize(
    ("images", "masks", "task"),
    [
        (["polyp/{}.png", "normal/{}.png"], [], "class"),
        (["a/x ({}).png", "b/x ({}).png"], [], "class"),
        (["Train/0/{}.png", "Train/1/{}.png", "Test/0/{}.png", "Test/1/{}.png"], [], "class"),
        (["images/{}.jpg"], ["masks/{}.jpg"], "outline"),
        (["it's: here/{}.png"], ["drawn/{}.png"], "outline"),
        (["{}.jpg"], ["{}_mask.jpg"], "outline"),
        (
            ["train/images/{}.png", "val/images/{}.png"],
            ["train/gt/{}.png", "val/gt/{}.png"],
            "outline",
        ),
    ],
)
def test_still_images_get_a_study_that_can_be_planned(images, masks, task):
    write(images, masks, count=12)
    study = started()
    assert (study["datasets"]["mine"]["kind"], study["evaluate"]["tasks"]) == ("images", [task])
    plan = build_plan(load_config(study), "stride")
    assert plan.problems == []
    assert len(plan.data[0].sources[0].videos) == 12 * len(images)


@pytest.mark.parametrize(
    ("images", "masks", "outlines"),
    [
        (["frames/{}.png"], [], None),
        (["anna/frame_{}.png", "ben/frame_{}.png"], [], None),
        (["train/polyp1/{}.png", "test/polyp2/{}.png"], [], None),
        (["v/a/{}.png", "v/b/{}.png"], ["masks/a/{}.png", "masks/b/{}.png"], "./in/masks"),
        (["v/a/{}.png", "v/b/{}.png"], ["drawn/a/{}.png", "drawn/b/{}.png"], "./in/drawn"),
        (["s1/images/{}.png", "s2/images/{}.png"], ["s1/masks/{}.png", "s2/masks/{}.png"], "./in"),
    ],
)
def test_numbered_frames_stay_videos_and_masks_never_are(images, masks, outlines):
    write(images, masks)
    assert started()["datasets"]["mine"].get("outlines") == outlines
    paths = [row["path"] for row in csv.DictReader(Path("videos.csv").read_text().splitlines())]
    assert paths == sorted(f"./in/{Path(pattern).parent}" for pattern in images)


def test_video_files_get_their_masks():
    write([], ["masks/a/{}.png"])
    write_video(Path("in/a.mp4"), np.zeros((4, 64, 96, 3), np.uint8))
    assert started()["datasets"]["mine"]["outlines"] == "./in/masks"
    assert len(Path("videos.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("folder", "task"),
    [
        ("kvasir-seg", "outline"),
        ("cvc-clinicdb/PNG", "outline"),
        ("cp-child/CP-CHILD-B", "class"),
        ("wcebleedgen", "class"),
        ("annotations/yolo", "where"),
        ("annotations/voc", "where"),
    ],
)
def test_real_folders_are_recognised(reference, folder, task):
    study = started(reference / "data" / folder)
    assert study["evaluate"]["tasks"] == [task]
    assert build_plan(load_config(study), "stride").problems == []


def test_the_flag_images_settles_what_looks_like_videos():
    write(["a/{}.png", "b/{}.png"])
    assert main(["init", ".", "--images", "in"]) == 0
    assert yaml.safe_load(Path("study.yaml").read_text())["evaluate"]["tasks"] == ["class"]
