"""Real exports of each annotation tool, against what was found in them by other means."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import yaml

from endostride.cli import main
from endostride.datasets.annotations.cvat import read_cvat_images
from endostride.errors import StudyError
from endostride.formats.dataset import LabelColumns
from support.exports import Labelled, blank_video, read_rows, write_json
from support.videos import store_of


@pytest.fixture
def samples(reference, here):
    return reference / "data/annotations"


def frames_with(flag):
    return [frame for frame, value in enumerate(flag) if value == "1"]


def intervals(rows, video, column):
    yes = [row for row in rows if row["video"] == video and row.get(column) == "1"]
    return [(float(row["start"]), float(row["end"])) for row in yes if "start" in row]


def test_cvat_for_video(samples):
    study = Labelled(samples / "cvat/for-video.xml", blank_video("t", 21, (25, 20)))
    assert study.flag("ii") == "??????????1??1??0??0?"
    assert study.flag("klhg") == "??????????1??0??0??0?"
    assert study.flag("z_u_k") == "??????????0??0??0??0?"
    assert study.boxes() == [(10, 3, 4, 10, 5, "II")]
    assert study.dataset.classes(*study.stored(), "hgl")[10] == "hgkf"


def test_cvat_masks(samples):
    study = Labelled(samples / "cvat/for-video-masks.xml", blank_video("race", 1, (1920, 1080)))
    store = store_of(Path("race.arrow"), np.zeros((3995, 8, 8, 3), np.uint8))
    frames = study.dataset.markings(study.videos[0], store, ["opponent_car"], "outlines")
    first = next(frames)
    second = next(frames)
    assert (first.position, second.position) == (1995, 1996)
    assert second.labels["opponent_car"].outline is None
    outline = first.labels["opponent_car"].outline
    assert (outline[:, 1300:].sum(), outline[:, :1300].sum()) == (1118, 3516)
    y, x = np.argwhere(outline[:, 1300:]).mean(axis=0)
    assert (x + 1300, y) == pytest.approx((1346.86, 651.91), abs=0.005)


def test_cvat_for_images(samples):
    images = read_cvat_images(samples / "cvat/for-images-project.xml")
    assert [image.name for image in images[1:3]] == ["Test/img1.jpg", "Train/img0.jpg"]
    assert len(images) == 6
    assert [drawn[:2] for drawn in images[0].shapes] == [("label1", (0, 2, 4, 4)), ("label2", None)]
    assert images[1].shapes[0].outline().shape == (10, 10)


def test_label_studio_rectangles(samples):
    video = blank_video("possum.mp4", 1009, (400, 200), fps=24)
    study = Labelled(samples / "label-studio/video-rectangles.json", video)
    boxes = study.boxes()
    counted_from_one = {
        label: [box.frame + 1 for box in boxes if box.label == label]
        for label in ("Car", "Airplane", "Possum")
    }
    assert counted_from_one == {
        "Car": [*range(1, 6)],
        "Airplane": [*range(33, 58), *range(76, 1010)],
        "Possum": [*range(6, 1010)],
    }
    # Its height is negative in the file.
    airplane = next(box for box in boxes if box.label == "Airplane")
    assert airplane[1:5] == pytest.approx((86.5625, 152.2222, 138.125, 184.1667), abs=1e-3)
    wanted = LabelColumns(flags=("car", "airplane", "possum"), regions="boxes")
    assert study.dataset.label_faults(study.videos[0], wanted) == []


def test_label_studio_timeline(samples):
    videos = blank_video("other.mp4"), blank_video("opossum_snow_short.mp4", 20)
    study = Labelled(samples / "label-studio/timeline-labels.json", *videos)
    assert study.flag("car", 1) == "1" * 10 + "0" * 10
    assert frames_with(study.flag("croquet_ball", 1)) == [*range(4, 15)]
    assert set(study.flag("car", 0)) == {"?"}


@pytest.fixture
def boris_videos(here):
    return [blank_video(f"video_test_25fps_{s}s.mp4", 2 * s, (16, 16), 2) for s in (360, 180)]


def test_boris_tabular(samples, boris_videos):
    study = Labelled(samples / "boris/events-tabular.tsv", *boris_videos)
    found = intervals(study.rows(), boris_videos[0].stem, "s")
    assert found == [(3.3, 7.75), (9.9, 16.2), (18.35, 24.475), (38.425, 46.1)]
    assert study.flag("s").startswith("0" * 7 + "1" * 9 + "0" * 4 + "1")
    assert "?" not in study.flag("s")


def test_boris_time_runs_on_across_files(samples, boris_videos):
    project = json.loads((samples / "boris/project.boris").read_text())
    project["observations"] = {"second": project["observations"]["observation #2"]}
    flags = []
    for export in (samples / "boris/events-aggregated.tsv", write_json("one.boris", project)):
        study = Labelled(export, *boris_videos)
        assert intervals(study.rows(), boris_videos[0].stem, "s")[0] == (47.805, 73.53)
        assert intervals(study.rows(), boris_videos[1].stem, "s")[0] == (1.8, 8.125)
        flags.append([study.flag(column, video) for column in "sp" for video in (0, 1)])
    assert flags[0] == flags[1]
    # The points at 32.825, 34.15 and 34.925 s, each in the frame that is on screen.
    assert frames_with(flags[0][3]) == [65, 68, 69]


def test_boris_project(samples, boris_videos):
    study = Labelled(samples / "boris/project.boris", *boris_videos)
    assert "5 observation(s) are not of a video file" in " ".join(study.dataset.warnings)
    assert "also labels video1.mp4, video2.mp4" in " ".join(study.dataset.warnings)
    assert "/home/user" not in " ".join(study.dataset.warnings)
    rows = [row for row in study.rows() if row["video"] == boris_videos[1].stem]
    # A second player that starts 20 s late shows 22.425 s at its own 2.425 s.
    assert any(row.get("p") == "1" and row.get("frame") == "4" for row in rows)
    assert {row.get("q_modifier") for row in rows} == {None, "m1", "m2", "m3"}
    with pytest.raises(StudyError, match=r"observation 2 of 2016-12-11 00:58 and .* disagree"):
        study.flag("s")


def test_cholect50(samples, reference, capsys):
    data = reference / "data/cholect50"
    labels = str(samples / "cholect50")
    entry = {"kind": "sheet", "videos": str(data / "videos.csv"), "labels": labels}
    Path("study.yaml").write_text(yaml.safe_dump({"dataset": "t50", "datasets": {"t50": entry}}))
    assert main(["labels", "--out", "read.csv"]) == 0
    rows = read_rows("read.csv")
    frames = Counter(video for video, _ in {(row["video"], row["frame"]) for row in rows})
    assert frames == {"VID68": 243, "VID70": 164, "VID74": 441}
    boxes = Counter(row["video"] for row in rows if row["x1"])
    assert boxes == {"VID68": 296, "VID70": 196, "VID74": 522}
    (row,) = (row for row in rows[:3] if row["triplet"] == "grasper_grasp_gallbladder")
    first = [float(row[corner]) / 224 for corner in ("x1", "y1", "x2", "y2")]
    assert first == pytest.approx([0.507752, 0.216590, 0.812661, 0.495392], abs=1e-5)

    tools = ("grasper", "bipolar", "hook", "scissors", "clipper", "irrigator")
    ours = {
        (row["video"], row["frame"], tool) for row in rows for tool in tools if row[tool] == "1"
    }
    theirs = {
        (row["video"], row["second"], tool)
        for row in read_rows(data / "labels.csv")
        for tool in tools
        if row[tool] == "1" and row["video"] in frames
    }
    assert ours == theirs


@pytest.mark.parametrize(("export", "boxes", "empty"), [("voc", 39, 0), ("yolo", 17, 7)])
def test_exports_of_images_label_a_folder_of_frames(samples, export, boxes, empty):
    Path("v").mkdir()
    for image in (samples / export).rglob("*.jpg"):
        Path("v", image.name).symlink_to(image)
    rows = Labelled(samples / export, "v").rows()
    assert sum("x1" in row for row in rows) == boxes
    assert sum("x1" not in row for row in rows) == empty
