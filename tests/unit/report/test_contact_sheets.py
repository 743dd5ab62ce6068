"""frames.html: which pictures it shows, and what is drawn on them."""

import base64
import html
import re
import shutil
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
import pytest
import simplejpeg

from endostride.formats.regions import Regions, filled, packed
from endostride.jobs import paths
from endostride.report.stored_pictures import draw_regions
from support.shapes import HEIGHT, planted, write_outlined_images, write_outlined_videos
from support.studies import DATA_RULES, NO_EXTRAS, edit, planned, run_jobs, small


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Videos with boxes, stills with outlines of which one is a copy, and stills with a number."""
    with chdir(tmp_path_factory.mktemp("sheets")):
        videos = write_outlined_videos(Path("v"))
        edit(Path("v/videos.csv"), "v1,", "v10,")
        edit(Path("v/labels.csv"), "v1,", "v10,")
        del videos["outlines"]
        stills = write_outlined_images(Path("stills"), 60)
        shutil.copy("stills/images/0.png", "stills/images/58.png")
        config = small(
            NO_EXTRAS,
            pretrain=False,
            strides=[1],
            clip={"frames": 2, "size": 96},
            baselines=["untrained"],
            datasets={"stills": stills, "other": write_outlined_images(Path("other"), 12, 500)},
            tasks={
                "size_mm": {"kind": "regression"},
                "where": {"kind": "localisation", "columns": ["polyp"]},
                "outline": {"kind": "segmentation", "dataset": "stills"},
                "area": {"kind": "regression", "dataset": "other"},
            },
            evaluate={"tasks": ["size_mm", "where", "outline", "area"], "probes": ["linear"]},
            report={"names": {"mine": "Ours & <b>"}},
        )
        config["datasets"]["mine"] = videos
        run_jobs(planned(config), *DATA_RULES, "write_contact_sheets")
        return paths.CONTACT_SHEETS.read_text()


def sheets_in(page):
    """Returns each sheet's pictures by their labels, under its heading."""
    sheets = {}
    for heading, rest in re.findall(r"<h4 id=[^>]*>(.*?)</h4>\s*(.*)", page):
        shots = re.findall(r'base64,([^"]*)"[^>]*>(.*?)</div>', rest)
        sheets[html.unescape(heading)] = {
            label: simplejpeg.decode_jpeg(base64.b64decode(source)) for source, label in shots
        }
    return sheets


def drawn_box(picture):
    """Returns the corners of what is drawn in green or cyan, in the source's pixels."""
    red, green, _ = np.moveaxis(picture.astype(int), -1, 0)
    x, y, width, height = cv2.boundingRect((green - red > 120).astype(np.uint8))
    return [x, y * HEIGHT / 96, x + width, (y + height) * HEIGHT / 96]


def test_every_data_set_is_shown_under_its_name_and_in_natural_order(page):
    assert re.findall(r"<h2 id=\"\w+/\">(.*?)</h2>", page) == [
        "Ours &amp; &lt;b&gt;: 6 videos",
        "stills: 60 images",
        "other: 12 images",
    ]
    names = [heading.partition(":")[0] for heading in sheets_in(page)]
    assert names[:6] == ["v0", "v2", "v3", "v4", "v5", "v10"]
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r' id="([^"]+)"', page))


def test_boxes_of_another_task_lie_on_their_frames(page):
    shots = next(shots for heading, shots in sheets_in(page).items() if heading.startswith("v2:"))
    assert next(iter(shots)) == "0.0 s, size_mm 5"
    sheet = re.search(r'<h4 id="mine/v2">.*\s*(.*)', page)[1]
    sources = re.findall(r'base64,([^"]*)"', sheet)
    assert len(sources) == 8
    for frame, source in enumerate(sources):
        expected = planted(1200 + frame)[2] if frame < 6 else [0, 0, 0, 0]
        found = drawn_box(simplejpeg.decode_jpeg(base64.b64decode(source)))
        np.testing.assert_allclose(found, expected, atol=1.5)


def test_still_images_are_sampled_by_split_and_class_with_their_outlines(page):
    sheets = sheets_in(page)
    shots = sheets["test, outline: 10 of 14 images"]
    for label, picture in shots.items():
        seed = int(label.partition(".")[0])
        np.testing.assert_allclose(drawn_box(picture), planted(seed)[2], atol=1.5)
    assert len(sheets["test, no outline: 5 of 5 images"]) == 5


def test_a_copy_is_shown_after_its_original(page):
    (shots,) = (shots for heading, shots in sheets_in(page).items() if "copies" in heading)
    original, copy = shots
    assert original.startswith("0.png")
    assert copy == "Its copy: 58.png, test"


@pytest.mark.parametrize("has_outline", [False, True])
def test_nothing_is_drawn_on_hidden_pixels(has_outline):
    box = (100, 100, 700, 300)
    outline = packed(filled([box], 960, 480)) if has_outline else b""
    image = np.zeros((96, 96, 3), np.uint8)
    draw_regions(image, Regions(960, 480, [(300, 0, 400, 480)], [[box]], [outline]), [(0, 255, 0)])
    assert cv2.boundingRect(image[..., 1].copy()) == (10, 20, 60, 40)
    assert not image[:, 30:40].any()
