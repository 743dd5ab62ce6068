"""Several files of labels together; numbers and markings; and `endostride labels`."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from endostride.cli import main
from endostride.config.load import load_config
from endostride.datasets.fingerprints import whole_file
from endostride.errors import StudyError
from endostride.formats.dataset import DatasetIndex, LabelColumns
from endostride.formats.labels import read_classes, read_flags
from endostride.running.plans import build_plan
from support.exports import (
    Labelled,
    blank_video,
    boris_project,
    cvat,
    cvat_box,
    cvat_track,
    element,
    key_frame,
    read_rows,
    rectangles,
    studio_task,
    write_json,
)
from support.studies import (
    DATA_RULES,
    NO_EXTRAS,
    edit,
    planned,
    run_jobs,
    small,
    write_sheet_study,
)


@pytest.fixture
def video(here):
    return blank_video("v.mp4", 10)


def sheet(name, *lines):
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def test_a_single_sheet_keeps_the_fingerprint_of_its_bytes(video):
    labels = sheet("labels.csv", "[Our study]", "video,frame,polyp", "v,0,1")
    for written in (labels, [labels]):
        (listed,) = Labelled(written, video).videos
        assert listed.label_fingerprint == whole_file(Path(labels))
        assert listed.label_source == Path(labels)


@pytest.mark.parametrize("labels", [["a.csv", "a.csv"], {"a": 1}, [["a.csv"]], "a\0"])
def test_faulty_settings_of_labels_get_one_message(labels):
    with pytest.raises(StudyError, match=r"^[^\n]*datasets\.mine\.labels\b[^\n]*$"):
        load_config(small(datasets={"mine": {"labels": labels}}))


@pytest.mark.parametrize("unlisted", ["unknown", "negative"])
def test_a_file_says_nothing_about_anothers_column(video, unlisted):
    cvat("cvat/a.xml", [cvat_track(2, 4)], stop=5)
    blood = sheet("blood.csv", "video,frame,blood", "v,3,1", "v,4,", "v,8,1")
    study = Labelled(["cvat", blood], video, unlisted=unlisted)
    expected = ["001100....", "...1?...1."]
    filled = [flag.replace(".", "0" if unlisted == "negative" else "?") for flag in expected]
    assert [study.flag("polyp"), study.flag("blood")] == filled


def test_files_that_disagree_are_both_named(video):
    labels = [
        cvat("a.xml", [cvat_track(2, 4)], stop=9),
        sheet("b.csv", "video,frame,polyp", "v,3,0"),
    ]
    (fault,) = Labelled(labels, video).dataset.label_faults(
        Labelled(labels, video).videos[0], LabelColumns(flags=("polyp",))
    )
    assert fault.startswith("b.csv, row 2 and a.xml, track 0 disagree on 'polyp' at frame 3")


def test_jobs_that_overlap_give_each_box_once(video):
    cvat("jobs/1.xml", [cvat_track(2, 6)], stop=5)
    cvat("jobs/2.xml", [cvat_track(4, 8, corners=(9, 9, 24, 20))], start=4, stop=9)
    study = Labelled("jobs", video)
    assert [box.x1 for box in study.boxes()] == [8, 8, 8, 8, 9, 9]
    assert "annotated twice" in study.dataset.warnings[0]


def numbers(study, column="size_mm"):
    flag = study.dataset.numbers(*study.stored(), column)
    known = np.flatnonzero(~np.isnan(flag.values)).tolist()
    return {frame: (flag.values[frame], *flag.ids[frame]) for frame in known}


def test_numbers_are_known_where_the_lesions_in_view_agree(video):
    rows = ["v;0;-2,5;a", "v;1;4;a", "v;1;6;b", "v;2;4;a", "v;2;4;b", "v;3;4;a", "v;3;;b", "v;4;7;"]
    study = Labelled(sheet("a.csv", "video;frame;depth;polyp_id", *rows), video)
    assert numbers(study, "depth") == {0: (-2.5, "a"), 2: (4, "a", "b"), 4: (7,)}


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        (["v,1,4,a", "v,1,6,a"], "a.csv, rows 2 and 3 disagree on 'depth' at frame 1"),
        (["v,1,4,", "v,1,6,"], "a.csv, rows 2 and 3 disagree on 'depth' at frame 1"),
        (["v,1,4,a", "v,2,6 mm,a"], "a.csv, row 3: 'depth' is '6 mm'"),
    ],
)
def test_faulty_numbers_are_found_before_decoding(video, rows, fault):
    study = Labelled(sheet("a.csv", "video,frame,depth,depth_id", *rows), video)
    (found,) = study.dataset.label_faults(study.videos[0], LabelColumns(number="depth"))
    assert found.startswith(fault)


def test_a_sheets_sizes_go_with_tracks_and_its_ids_replace_theirs(video):
    export = cvat("a.xml", [cvat_track(2, 4, number=5)], stop=9)
    sizes = sheet("sizes.csv", "video,start,end,size_mm", "v,0.08,0.16,6")
    assert numbers(Labelled([export, sizes], video)) == {2: (6, "track 5"), 3: (6, "track 5")}
    sheet(sizes, "video,start,end,polyp,polyp_id,size_mm", "v,0.08,0.16,1,a,6")
    study = Labelled([export, sizes], video)
    assert numbers(study) == {2: (6, "a"), 3: (6, "a")}
    assert study.dataset.flag(*study.stored(), "polyp").ids[2] == ("a",)


BOXES = "video,frame,polyp,tool,polyp_id,x1,y1,x2,y2"


def test_a_sheets_yes_needs_a_box_to_be_a_marking(video):
    rows = ["v,0,0,1,,,,,", "v,1,1,,1,4,4,20,20", "v,1,1,,1,30,4,40,20", "v,2,1,,1,,,,"]
    study = Labelled(sheet("a.csv", BOXES, *rows), video)
    assert study.dataset.marked_labels("boxes") == ["polyp"]
    assert study.dataset.marked_labels("outlines") == []
    assert study.markings(["polyp"], "boxes") == {
        0: {"polyp": ((), None)},
        1: {"polyp": ([(4, 4, 20, 20), (30, 4, 40, 20)], None)},
    }


def test_files_of_outlines_join_the_sheets_absences_and_boxes(video):
    Path("masks/v").mkdir(parents=True)
    outline = np.zeros((48, 64), np.uint8)
    outline[5:9, 10:20] = 255
    for frame in (1, 5):
        Image.fromarray(outline).save(f"masks/v/{frame}.png")
    rows = ["v,0,0,,,,,,", "v,1,1,,,4,4,20,20", "v,2,1,,,4,4,20,20", "v,7,0,,,,,,"]
    study = Labelled(sheet("a.csv", BOXES, *rows), video, outlines="masks")
    outlines = study.markings(["polyp"], "outlines")
    assert list(outlines) == [0, 1, 5, 7]
    assert np.array_equal(outlines[1]["polyp"].outline, outline > 0)
    boxes = study.markings(["polyp"], "boxes")
    assert list(boxes) == [0, 1, 2, 5, 7]
    assert boxes[1]["polyp"].boxes == [(4, 4, 20, 20)]


@pytest.mark.parametrize(
    ("box", "fault"), [("0.1,0.1,0.5,0.5", "lie within 0 to 1"), ("70,4,90,20", "wholly outside")]
)
def test_boxes_that_are_no_pixels_of_their_frame_are_a_fault(video, box, fault):
    study = Labelled(sheet("a.csv", BOXES, f"v,1,1,,,{box}"), video)
    wanted = LabelColumns(flags=("polyp",), regions="boxes")
    assert fault in study.dataset.label_faults(study.videos[0], wanted)[0]


def write_labels(study, out="read.csv", *flags):
    settings = {"dataset": "mine", "datasets": {"mine": study.settings}}
    Path("study.yaml").write_text(yaml.safe_dump(settings))
    return main(["labels", "--out", out, *flags])


@pytest.mark.parametrize("unlisted", ["unknown", "negative"])
def test_the_written_sheet_gives_the_same_labels(here, unlisted):
    videos = blank_video("v.mp4"), blank_video("=w.mp4")
    moving = element("track", cvat_box(2), cvat_box(11, (9, 9, 40, 30), rotation=20), label="polyp")
    keys = [key_frame(3, rate=24), key_frame(17, (5, 5, 9, 9), False, rate=24, rotation=5)]
    events = [(0.3, "blood"), (0.71, "blood"), (0.5, "end"), (1.001, "blood"), (1.002, "blood")]
    labels = [
        cvat("a.xml", [moving], start=2, stop=29, step=3),
        write_json("a.json", [studio_task([rectangles(keys, "snare", 30)], "=w.mp4")]),
        write_json("a.boris", boris_project(events, states=["blood"], points=["end"])),
        sheet("a.csv", "video;start;end;depth;note", "v;1;end;1,234;=1+1"),
    ]
    study = Labelled(labels, *videos, unlisted=unlisted)
    assert write_labels(study) == 0
    again = Labelled("read.csv", *videos, unlisted=unlisted)
    for number in (0, 1):
        for column in ("polyp", "snare", "blood", "is_end"):
            assert again.flag(column, number) == study.flag(column, number)
        assert again.boxes(number) == study.boxes(number) != []
    assert numbers(again, "depth") == numbers(study, "depth") != {}
    assert not any(cell.startswith("=") for row in read_rows("read.csv") for cell in row.values())


PLUG_IN = """
class Boxed:
    def videos(self):
        yield {"video": "v", "path": "v.mp4", "patient": "p"}

    def labels(self):
        yield {"video": "v", "frame": 3, "polyp": True, "x1": 4, "y1": 5, "x2": 20, "y2": 30}
"""


def test_a_plug_ins_labels_are_written_and_a_built_in_kinds_are_not(video, monkeypatch, capsys):
    Path("boxed_labels.py").write_text(PLUG_IN)
    monkeypatch.syspath_prepend(Path.cwd())
    phantom = {"kind": "phantom", "patients": 3, "seconds": 1}
    datasets = {"mine": {"kind": "boxed_labels:Boxed"}, "made": phantom}
    Path("study.yaml").write_text(yaml.safe_dump({"dataset": "mine", "datasets": datasets}))
    assert main(["labels", "--out", "read.csv"]) == 0
    assert Labelled("read.csv", video).markings(["polyp"], "boxes") == {
        3: {"polyp": ([(4, 5, 20, 30)], None)}
    }
    assert main(["labels", "--out", "read.csv", "--dataset", "made"]) == 1
    assert "cannot be written as a sheet" in capsys.readouterr().err


def test_frames_of_a_folder_are_written_as_the_settings_count_them(here, capsys):
    folder = blank_video("v", [5, 10, 20])
    export = cvat("a.xml", [element("image", name="000010.png")], mode="annotation")
    assert write_labels(Labelled(export, folder)) == 0
    assert read_rows("read.csv")[0]["frame"] == "1"
    assert "frame_numbers: position" in capsys.readouterr().err
    assert write_labels(Labelled(export, folder, frame_numbers="file_name")) == 0
    assert read_rows("read.csv")[0]["frame"] == "10"


def test_the_command_writes_over_nothing_but_its_own_sheet(video, capsys):
    cvat("cvat/a.xml", [cvat_track(2, 4)], stop=9)
    study = Labelled("cvat", video)
    assert write_labels(study) == write_labels(study) == 0
    refusals = [
        (study, "videos.csv", "is an input"),
        (study, "cvat/read.csv", "one more file of the labels"),
        (study, sheet("mine.csv", "a,b"), "this command did not make it"),
        (Labelled("read.csv", video), "read.csv", "is an input"),
        (Labelled(None, video), "new.csv", "has no labels"),
    ]
    for dataset, out, message in refusals:
        assert write_labels(dataset, out) == 1
        assert message in capsys.readouterr().err
    assert write_labels(study, "new.csv", "--dataset", "min") == 1
    assert "Did you mean 'mine'?" in capsys.readouterr().err
    assert not Path("results").exists()


def test_a_study_stores_exports_and_only_an_edited_videos_labels_again(here):
    write_sheet_study(here)
    for number in range(5):
        tracks = [cvat_track(15, 25), cvat_track(30, 32, "snare", 1)]
        cvat(f"cvat/{number}.xml", tracks, source=f"{number}.mp4", size=(64, 64))
    tasks = {"label": {"level": "box"}, "where": {"kind": "localisation", "columns": ["polyp"]}}
    config = small(
        NO_EXTRAS,
        datasets={"mine": {"labels": "cvat"}},
        tasks=tasks,
        evaluate={"tasks": ["polyp", *tasks]},
        pretrain=False,
        baselines=["colour"],
    )
    plan = planned(config)
    run_jobs(plan, *DATA_RULES)
    for data in plan.data:
        stored = DatasetIndex.read(data.index.output).videos[0].labels
        if data.request.crops:
            assert read_classes(stored) == ["polyp"] * 10 + ["snare"] * 2
        else:
            assert np.flatnonzero(read_flags(stored, ["polyp"])).tolist() == [*range(15, 25)]

    edit(Path("cvat/1.xml"), 'frame="15"', 'frame="16"')
    edit(Path("cvat/2.xml"), "example.org", "example.com")
    stale = {
        video.video.name
        for data in planned(config).data
        for video in data.videos
        if not video.labels.exists()
    }
    assert stale == {"v1"}

    for number in range(5):
        edit(Path(f"cvat/{number}.xml"), 'xbr="24"', 'xbr="90"')
    config["evaluate"]["tasks"] = ["where"]
    assert "reach far outside the picture" in " ".join(build_plan(load_config(config)).problems)
