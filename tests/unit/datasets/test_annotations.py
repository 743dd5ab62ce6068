"""What each annotation tool means by its export, and what is refused."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from endostride.datasets import sheet_placing
from endostride.datasets.annotations import files
from endostride.datasets.annotations.video_names import ListedVideo, VideoFinder
from endostride.errors import StudyError
from support.exports import (
    PERSON,
    Labelled,
    blank_video,
    boris_project,
    cholect50,
    cvat,
    cvat_box,
    cvat_track,
    element,
    key_frame,
    rectangles,
    studio_task,
    timeline,
    write_json,
)

TEN_TO_TWENTY = "0" * 10 + "1" * 10 + "0" * 20


@pytest.fixture
def video(here):
    return blank_video("v.mp4")


def track(*entries, label="polyp", **more):
    return element("track", *entries, label=label, **more)


def test_the_format_is_told_by_the_content_also_in_a_zip_file(video):
    Path(cvat("a.xml", [cvat_track(10, 20)])).rename("labels.csv")
    with zipfile.ZipFile("task.zip", "w") as archive:
        archive.write("labels.csv", "annotations.xml")
        archive.writestr("images/frame_000000.PNG", "pixels")
    assert Labelled("labels.csv", video).flag("polyp") == TEN_TO_TWENTY
    assert Labelled("task.zip", video).flag("polyp") == TEN_TO_TWENTY


def test_a_cvat_project_numbers_frames_on_through_each_subset(video):
    tasks = [
        {"id": 1, "source": "v.mp4", "subset": "Test"},
        {"id": 2, "source": "w.mp4", "subset": "Test"},
        {"id": 3, "source": "x.mp4", "subset": "Train"},
    ]
    tracks = [
        track(cvat_box(first), cvat_box(first + 10, outside=1), task_id=task)
        for task, first in ((2, 50), (3, 10))
    ]
    export = cvat("a.xml", tracks, tasks=tasks)
    study = Labelled(export, video, blank_video("w.mp4"), blank_video("x.mp4"))
    assert [study.flag("polyp", n) for n in range(3)] == ["0" * 40, TEN_TO_TWENTY, TEN_TO_TWENTY]
    assert "have v without any mark" in study.dataset.warnings[0]


def test_frames_that_cvat_deleted_or_stepped_over_are_never_negative(video):
    entries = [cvat_box(4), cvat_box(6, keyframe=0), cvat_box(12, keyframe=0)]
    export = cvat("a.xml", [track(*entries, cvat_box(14, outside=1))], start=2, stop=16, step=2)
    assert Labelled(export, video).flag("polyp") == "??0?1?1?????1?0?0" + "?" * 23
    negative = Labelled(export, video, unlisted="negative")
    assert negative.flag("polyp") == "000?1?1?????1?0?0" + "0" * 23


def test_a_single_shape_before_the_last_frame_is_not_held(video):
    study = Labelled(cvat("a.xml", [track(cvat_box(38))]), video)
    assert study.flag("polyp").endswith("010")
    assert not any(study.dataset.flag(*study.stored(), "polyp").ids)


def test_cvat_turns_a_box_about_its_centre_by_the_shorter_way(video):
    entries = (
        cvat_box(0, (20, 20, 40, 30), rotation=315),
        cvat_box(2, (20, 20, 40, 30), rotation=45),
    )
    upright = cvat_box(3, (20, 20, 40, 30), rotation=90)
    boxes = Labelled(cvat("a.xml", [track(*entries, upright)]), video).boxes()
    assert boxes[1][:5] == (1, 20, 20, 40, 30)
    assert boxes[3][:5] == (3, 25, 15, 35, 35)


def test_polygons_and_ellipses_are_outlines_and_a_box_is_none(video):
    squares = (
        element("polygon", frame=0, points="0,0;10,0;10,10;0,10"),
        element("polygon", frame=2, points="20,10;25,10;30,10;30,20;20,20"),
        element("polygon", frame=3, points="0,0;9,0;9,9", outside=1),
    )
    ellipse = {"cx": 30, "cy": 24, "rx": 20, "ry": 4, "rotation": 45}
    ellipses = (
        element("ellipse", frame=5, **ellipse),
        element("ellipse", frame=8, outside=1, **ellipse),
    )
    export = cvat("a.xml", [track(*squares), track(*ellipses), cvat_track(7, 9)])
    study = Labelled(export, video)
    outlines = study.markings(["polyp"], "outlines")
    assert outlines[0]["polyp"].outline[:10, :10].all()
    assert outlines[0]["polyp"].outline.sum() == 100
    assert outlines[1]["polyp"].boxes == [(10, 5, 20, 15)]
    assert outlines[1]["polyp"].outline[5:15, 10:20].sum() == 100
    turned = outlines[5]["polyp"].outline
    assert turned.sum() == pytest.approx(np.pi * 80, rel=0.05)
    assert turned[34, 40] and not turned[14, 40]
    assert outlines[4] == {"polyp": ((), None)}
    assert 7 not in outlines and 8 not in outlines
    assert len(study.markings(["polyp"], "boxes")[7]["polyp"].boxes) == 2


def test_shapes_follow_a_scaled_copy_and_refuse_another_shape_of_frame(video):
    square = element("polygon", frame=39, points="20,20;40,20;40,40;20,40")
    study = Labelled(cvat("a.xml", [track(square)], size=(128, 96)), video)
    marking = study.markings(["polyp"], "outlines")[39]["polyp"]
    assert marking.boxes == [(10, 10, 20, 20)]
    assert marking.outline[10:20, 10:20].sum() == marking.outline.sum() == 100
    with pytest.raises(StudyError, match=r"a\.xml: it was drawn on 96 x 96 .* v has 64 x 48"):
        Labelled(cvat("a.xml", [track(square)], size=(96, 96)), video).boxes()


def test_tags_and_attributes_become_columns_but_not_those_about_people(video):
    attributes = {"Size mm": "6", "polyp_id": "a", "Annotator": PERSON, "to": f"{PERSON}@a.org"}
    box = cvat_box(1, attributes=attributes, label="polyp")
    image = element("image", box, element("tag", label="Start"), name="frame_000001")
    study = Labelled(cvat("a.xml", [element("image", name="frame_000000"), image]), video)
    assert study.dataset.label_columns("clip") == [
        "polyp",
        "is_start",
        "label",
        "size_mm",
        "polyp_id",
    ]
    assert study.flag("is_start") == "01" + "?" * 38
    assert study.dataset.lesions(study.videos[0])["a"].size_mm == 6
    assert study.dataset.marked_labels("boxes") == ["polyp"]
    assert PERSON not in str(study.rows())


def test_a_tag_is_not_called_absent_by_the_export_that_drops_tags(video):
    export = Path(cvat("a.xml", [cvat_track(10, 20)], labels=("polyp", "caecum")))
    export.write_text(export.read_text().replace("caecum</name>", "caecum</name><type>tag</type>"))
    study = Labelled(export, video)
    assert study.flag("caecum") == "?" * 40
    assert "drops the tags caecum" in study.dataset.warnings[0]


def test_the_option_columns_renames_a_label(video):
    export = cvat("a.xml", [cvat_track(10, 20, "Polyp (any)")], labels=())
    assert Labelled(export, video, columns={"polyp": "Polyp (any)"}).flag("polyp") == TEN_TO_TWENTY
    with pytest.raises(StudyError, match="neither sheet has the heading 'Polip'"):
        Labelled(export, video, columns={"polyp": "Polip"})


def test_images_find_their_frames_by_name(here):
    folders = [blank_video(name, [5, 10, 20]) for name in "ab"]
    images = [
        element("image", cvat_box(0, label="polyp"), name="b/000020.jpg"),
        element("image", name="b/000005.png"),
    ]
    study = Labelled(cvat("x.xml", images, mode="annotation"), *folders)
    assert (study.flag("polyp", 0), study.flag("polyp", 1)) == ("???", "0?1")
    bare = [image.replace("b/", "") for image in images]
    assert Labelled(cvat("a.xml", bare, mode="annotation"), *folders).flag("polyp") == "0?1"
    with pytest.raises(StudyError, match=r"a, b all have an image '000020\.jpg'"):
        Labelled(cvat("x.xml", bare, mode="annotation"), *folders)


def test_label_studio_counts_at_its_own_rate(video):
    keys = [key_frame(3, (0, 0, 50, 50), rate=5), key_frame(4, (50, 0, 50, 50), False, rate=5)]
    export = write_json("a.json", [studio_task([rectangles(keys, count=8)])])
    study = Labelled(export, video)
    assert study.flag("polyp") == TEN_TO_TWENTY
    assert [box.x1 for box in study.boxes()] == [0] * 5 + [32] * 5
    # The browser played the file at its own rate, whatever the sheet says.
    assert Labelled(export, video, fps=50).flag("polyp") == TEN_TO_TWENTY


def test_label_studio_turns_a_box_about_its_corner_in_pixels(video):
    keys = [key_frame(1, (50, 25, 25, 50), False, rotation=90)]
    study = Labelled(write_json("a.json", [studio_task([rectangles(keys)])]), video)
    assert study.boxes() == [(0, 8, 12, 32, 28, "polyp")]


def test_a_timeline_without_a_rate_asks_for_it(video):
    export = write_json("a.json", [studio_task([timeline(11, 20), timeline(15, 30, "blood")])])
    with pytest.raises(StudyError, match=r"a\.json, task 1: .* label_studio_fps"):
        Labelled(export, video)
    study = Labelled(export, video, label_studio_fps=25)
    assert study.flag("polyp") == TEN_TO_TWENTY
    assert study.flag("blood") == "0" * 14 + "1" * 16 + "0" * 10
    with pytest.raises(StudyError, match="Where labels overlap, give the task their yes/no"):
        study.dataset.classes(*study.stored(), "label")


def test_only_a_finished_annotation_makes_frames_negative(video):
    tasks = [studio_task([rectangles([key_frame(11), key_frame(20, enabled=False)])])]
    tasks += [studio_task([], "w.mp4"), studio_task([], "x.mp4")]
    tasks[2]["annotations"][0]["was_cancelled"] = True
    videos = video, blank_video("w.mp4"), blank_video("x.mp4")
    study = Labelled(write_json("a.json", tasks), *videos)
    assert [study.flag("polyp", n) for n in range(3)] == [TEN_TO_TWENTY, "0" * 40, "?" * 40]
    tasks[0]["annotations"].append({"result": []})
    with pytest.raises(StudyError, match="task 1 has 2 annotations"):
        Labelled(write_json("a.json", tasks), *videos)
    tasks[0]["annotations"][0]["ground_truth"] = True
    assert Labelled(write_json("a.json", tasks), *videos).flag("polyp") == TEN_TO_TWENTY


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-Case_1.mp4",
        "/data/local-files/?d=videos/Case%20(1).mp4",
        "https://example.org/Case%20%281%29.MP4?signature=abc",
        "/tasks/1/presign/?fileuri=czM6Ly9iL0Nhc2UgKDEpLm1wNA==",
    ],
)
def test_a_task_finds_its_video_behind_an_address(video, address):
    export = write_json("a.json", [studio_task([timeline(11, 20)], address)])
    study = Labelled(export, video, blank_video("Case (1).mp4"), label_studio_fps=25)
    assert study.flag("polyp", 1) == TEN_TO_TWENTY


def test_files_of_one_name_are_told_apart_by_their_folders():
    finder = VideoFinder(ListedVideo(name, Path(name, "video.mp4")) for name in ("p1", "p2"))
    assert finder.find(["D:\\work\\P2\\video.mp4"], "a").name == "p2"
    with pytest.raises(StudyError, match=r"'video\.mp4' may be p1, p2"):
        finder.find(["video.mp4"], "a")


def test_an_export_of_another_video_is_refused_unless_it_is_named_as_ours(video):
    with pytest.raises(StudyError, match=r"a\.xml labels w\.mp4, which the video sheet lacks"):
        Labelled(cvat("a.xml", [cvat_track(10, 20)], source="w.mp4"), video)
    renamed = cvat("v.xml", [cvat_track(10, 20)], source="w.mp4")
    assert Labelled(renamed, video).flag("polyp") == TEN_TO_TWENTY


def test_boris_points_limits_and_unpaired_states(video):
    events = [(0.4, "polyp"), (0.8, "polyp"), (0.5, "cut")]
    limited = {"observation time interval": [0.2, 1.2]}
    study = Labelled(write_json("a.boris", boris_project(events, points=["cut"], **limited)), video)
    assert study.flag("polyp") == "?" * 5 + TEN_TO_TWENTY[5:30] + "?" * 10
    assert study.flag("cut").index("1") == study.flag("cut").rindex("1") == 12
    with pytest.raises(
        StudyError, match=r"observation 1 of 2025-03-04 10:20: .* 'polyp' at 0\.4 s"
    ):
        Labelled(write_json("a.boris", boris_project(events[:1])), video)
    longer = write_json("a.boris", boris_project(events[:2], {"v.mp4": 60}))
    with pytest.raises(StudyError, match=r"goes on to 60\.00 s, but v ends at 1\.60 s"):
        Labelled(longer, video).flag("polyp")


def test_cholect50_labels_one_frame_a_second_of_a_video_file(here):
    export = write_json("a.json", cholect50({0: [], 1: [[1, 0.25, 0.25, 0.5, 0.5]]}))
    study = Labelled(export, blank_video("video07.mp4"))
    assert study.flag("hook_retract_liver") == "0" + "?" * 24 + "1" + "?" * 14
    assert study.boxes(task="verb") == [(25, 16, 12, 48, 36, "retract")]
    assert study.dataset.classes(*study.stored(), "phase")[0] == "preparation"


BOMB = '<?xml version="1.0"?><!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "has a DOCTYPE"),
        ("<annotations>" + "<a>" * 100_000, "nested more than 50 deep"),
        ('{"a":' * 60 + "1" + "}" * 60, "nested more than 50 deep"),
        ('{"a":' * 100_000, "nested more than 50 deep"),
        ('[{"video": "v.mp4", "box": []}]', "none of the formats of labels.*not JSON-MIN"),
        ('{"annotations": [\n{"result": [', "line 2, column 13: this is not valid JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_that_is_no_export_is_refused(video, text, message):
    Path("a").write_text(text)
    with pytest.raises(StudyError, match=message):
        Labelled("a", video)


def test_limits_of_size_and_of_rows(video, monkeypatch):
    export = cvat("a.xml", [cvat_track(0, 39, number=number) for number in range(3)])
    monkeypatch.setattr(sheet_placing, "MOST_ROWS", 100)
    with pytest.raises(StudyError, match="come to over 100 rows"):
        Labelled(export, video).flag("polyp")
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", "<annotations>" + " " * 20_000)
    monkeypatch.setattr(files, "MOST_XML_BYTES", 10_000)
    with pytest.raises(StudyError, match="20,013 bytes, and at most 10,000 are read"):
        Labelled("a.zip", video)
