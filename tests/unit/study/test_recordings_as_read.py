"""How a study reads its recordings and their labels, and what it does about earlier readings."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import openpyxl
import pytest

from endostride.config.load import load_config
from endostride.errors import StudyError
from endostride.formats.frames import FrameStore
from endostride.formats.labels import read_classes, read_flags
from endostride.formats.sheets import Sheet
from endostride.jobs import paths
from endostride.running.plans import build_plan
from endostride.study.recordings import reading_for
from support.recordings import late_video
from support.studies import DATA_RULES, planned, run_jobs
from support.videos import footage, write_video

SPLITS = ("train", "val", "test")
BOXES = {"tasks": {"kind": {"level": "box"}}, "task": "kind"}


def study(task="polyp", tasks=None, **options):
    return {
        "dataset": "mine",
        "datasets": {"mine": {"kind": "sheet", "videos": "videos.csv", **options}},
        "pretrain": False,
        "baselines": ["colour"],
        "clip": {"frames": 1, "size": 32},
        "evaluate": {"hop": 1, "tasks": [task], "probes": ["linear"]},
        "tasks": tasks or {},
    }


def write(path, *lines):
    Path(path).write_text("\n".join(lines) + "\n")


def write_sheet(sources):
    rows = [f"v{n},{source},p{n},{SPLITS[n % 3]},25" for n, source in enumerate(sources)]
    write("videos.csv", "video,path,patient,split,fps", *rows)


def write_folders(numbers=range(12), side=64):
    for video in range(3):
        Path(f"v{video}").mkdir()
        for number, image in zip(numbers, footage(video, len(numbers), side), strict=True):
            cv2.imwrite(f"v{video}/case7_{number:04d}.png", image)
    write_sheet(["v0", "v1", "v2"])


def write_deep_folder(name, brightest, seed):
    Path(name).mkdir()
    for number, image in enumerate(footage(seed, 4, 32).astype(np.uint16) * 3):
        image[0, 0] = brightest
        cv2.imwrite(f"{name}/{number}.png", image)


def write_labels(heading, *rows):
    write("labels.csv", heading, *(f"v{video},{row}" for video in range(3) for row in rows))


def stored(config):
    plan = planned(config)
    run_jobs(plan, *DATA_RULES)
    return plan


def stores(plan):
    return [each.store for each in plan.data[0].videos]


def told(config):
    """Returns the plan's problems and its warnings, each as one text."""
    plan = build_plan(load_config(config))
    return "\n".join(plan.problems), "\n".join(plan.study.warnings)


def positives(plan, video=0):
    flags = read_flags(plan.data[0].videos[video].labels, ("polyp",))
    return np.flatnonzero(flags[:, 0] == 1).tolist()


def as_if_from_an_earlier_release():
    record = json.loads(paths.NAMES.read_text())
    del record["readers"]
    record["readings"] = {}
    paths.NAMES.write_text(json.dumps(record))


@pytest.fixture(params=["times_from", "colour_matrix", "bit_depth"])
def change(request, here, need):
    """Three videos, of which only v0 is read otherwise than before; and the two choices."""
    write_folders()
    if request.param == "times_from":
        need("ffmpeg")
        first = late_video(here / "late.mkv", footage(5, 8), seconds=2)
        choices = "first_picture", "player"
    elif request.param == "colour_matrix":
        frames = [cv2.resize(image, (1280, 64)) for image in footage(5, 3)]
        first = write_video(here / "wide.mp4", frames)
        choices = "bt601", "auto"
    else:
        shutil.rmtree("v1")
        write_deep_folder("dim", 1000, seed=5)
        write_deep_folder("v1", 4000, seed=6)
        first = here / "dim"
        choices = "each", 12
    write_sheet([first.name, "v1", "v2"])
    return request.param, *choices


def test_stores_that_were_read_otherwise_stop_the_study_until_it_chooses(change):
    setting, keep, redo = change
    before = stores(stored(study(**{setting: keep})))
    as_if_from_an_earlier_release()

    problems, _ = told(study())
    assert problems.startswith("The stored frames of v0 ") and "\n" not in problems
    assert f"{setting}: {keep} in" in problems and f"{setting}: {redo} in" in problems
    assert not run_jobs(planned(study(**{setting: keep})), *DATA_RULES)

    after = stores(stored(study(**{setting: redo})))
    assert after[0] != before[0] and after[1:] == before[1:]
    assert stores(planned(study())) == after


@pytest.mark.parametrize("is_old", [True, False])
def test_a_study_whose_sources_are_gone_keeps_its_reading(change, here, is_old):
    setting, keep, _ = change
    before = stores(stored(study(**{setting: keep} if is_old else {})))
    for source in (*here.glob("*.m??"), *here.glob("*/*.png")):
        source.unlink()
    assert stores(planned(study())) == before
    paths.NAMES.unlink()
    assert stores(planned(study())) == before


def test_a_new_video_is_read_as_the_study_read_its_own(change):
    setting, keep, _ = change
    index = planned(study(**{setting: keep})).data[0].index
    assert getattr(reading_for(index, "a new video"), setting) == keep
    by_default = reading_for(planned(study()).data[0].index, "a new video")
    assert getattr(by_default, setting) == (12 if setting == "bit_depth" else None)


def test_labels_in_seconds_go_by_a_players_clock(here, need):
    need("ffmpeg")
    write_folders()
    write_sheet([late_video(here / "late.mp4", footage(5, 20), seconds=2).name, "v1", "v2"])
    write("labels.csv", "video,start,end,polyp", "v0,2.18,2.58,1")
    assert positives(stored(study(labels="labels.csv"))) == list(range(5, 15))


def test_a_data_set_has_one_depth_and_a_brighter_folder_does_not_change_it_unasked(here):
    for name, brightest in (("a", 1000), ("b", 4000), ("c", 900), ("d", 16000)):
        write_deep_folder(name, brightest, seed=ord(name))
    write_sheet("abc")
    for name, store in zip("abc", stores(stored(study())), strict=True):
        expected = cv2.imread(f"{name}/0.png", cv2.IMREAD_UNCHANGED).mean() / 4095
        assert FrameStore(store).brightness[0] == pytest.approx(expected, abs=0.005)
    assert "taken to have 12" in told(study())[1]
    assert "bit" not in told(study(bit_depth=12))[1]
    assert "pixels of v1 do not fit" in told(study(bit_depth=10))[1]
    write_sheet("abcd")
    assert "v0, v2 were scaled as 12 bits" in told(study())[0]


def test_a_row_states_its_own_reading(here):
    write_folders()
    write("videos.csv", "video,path,split,Bit depth", "a,v0,train,12", "b,v1,test,deep")
    plan = build_plan(load_config(study(bit_depth=10)))
    assert plan.data[0].sources[0].videos[0].reading.bit_depth == 12
    assert "row 3: 'bit_depth' is 'deep'. Write a number of bits" in plan.problems[0]


@pytest.mark.parametrize(
    ("numbers", "frames", "stated", "expected", "warning"),
    [
        (range(0, 100, 5), (10, 15), None, [2, 3], "are taken to mean them"),
        (range(0, 100, 5), (10, 15), "position", [10, 15], None),
        (range(0, 100, 5), (10, 11), None, [10, 11], "count the images from 0"),
        (range(0, 100, 5), (10, 11), "file_name", [2], "3 frames in the labels"),
        (range(1, 13), (11, 12), None, [10, 11], "are taken to mean them"),
        (range(1, 13), (3, 4), None, [3, 4], "count the images from 0"),
        (range(1, 13), (0, 4), None, [0, 4], None),
        (range(1, 13), (3, 4), "file_name", [2, 3], None),
        (range(500, 512), (503, 504), None, [3, 4], "are taken to mean them"),
        (range(500, 512), (3, 4), None, [3, 4], None),
        ([0, 1, 2, 7, 8, 20], (7, 20), None, [3, 5], "are taken to mean them"),
        (range(12), (3, 4), None, [3, 4], None),
    ],
)
def test_labels_by_frame_find_their_images(here, numbers, frames, stated, expected, warning):
    write_folders(numbers, side=32)
    write_labels("video,frame,polyp", *(f"{frame},1" for frame in frames))
    plan = stored(study(labels="labels.csv", frame_numbers=stated))
    assert positives(plan) == expected
    assert [warning in each for each in plan.study.warnings] == [True] * bool(warning)


def test_frames_that_fit_neither_the_names_nor_the_count_are_refused(here):
    write_folders(range(1, 13))
    write_labels("video,frame,polyp", "0,1", "12,1")
    assert "Correct them, or choose" in told(study(labels="labels.csv"))[0]


def test_labels_that_were_on_other_images_are_stored_again_with_a_notice(here):
    write_folders(range(0, 100, 5), side=32)
    write_labels("video,frame,polyp", "10,1", "15,1")
    before = stored(study(labels="labels.csv", frame_numbers="position"))
    as_if_from_an_earlier_release()
    after = stored(study(labels="labels.csv"))
    assert stores(after) == stores(before) and positives(after) == [2, 3]
    assert "frame numbers that were read otherwise" in after.names.notices[0]
    assert not planned(study(labels="labels.csv")).names.notices


@pytest.mark.parametrize(
    ("boxes", "problem"),
    [
        (["0,a,0.5,0.5,0.83,1.0"], "lie within 0 to 1"),
        (["0,a,150,150,900,700"], "reach far outside"),
        (["0,a,-300,10,60,60"], "reach far outside"),
        (["0,a,10,10,150,150", "1,a,300,300,340,340"], "3 of 6 boxes, in v0, v1, v2, lie wholly"),
        ([f"{n},a,{40 + n},50,80.5,90" for n in range(4)], "per cent"),
        (["9,a,10,10,150,150"], "past the end"),
        (["0,a,-3,100,203,202"], None),
    ],
)
@pytest.mark.parametrize("form", ["folder", "file"])
def test_boxes_that_cannot_be_in_pixels_are_refused_before_extraction(here, boxes, problem, form):
    if form == "folder":
        write_folders(range(4), side=200)
    else:
        write_sheet([write_video(here / f"{n}.mp4", footage(n, 4, 200)).name for n in range(3)])
    write_labels("video,frame,kind,x1,y1,x2,y2", *boxes)
    problems, warnings = told(study(labels="labels.csv", **BOXES))
    assert problem in problems and "\n" not in problems if problem else not problems
    assert "boxes" not in warnings


def test_a_width_and_height_in_place_of_a_corner_are_named(here):
    write_folders()
    write_labels("video,frame,kind,x1,y1,x2,y2", "0,a,40,30,20,20")
    with pytest.raises(StudyError, match="width and height"):
        planned(study(labels="labels.csv", **BOXES))


def write_workbook(path, **worksheets):
    book = openpyxl.Workbook()
    for title, rows in worksheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row.split(","))
    book.save(path)


def test_every_worksheet_is_read_or_named(here):
    write_folders()
    write_workbook(
        "labels.xlsx",
        first=["video,frame,polyp", "v0,1,1"],
        second=["A title", "polyp,note,video,frame", "1,small,v1,2", "1,,v0,3"],
        hidden=["video,frame,polyp", "v2,4,1"],
        renamed=["video,frame,lesion", "v2,5,1"],
    )
    before = stored(study(labels="labels.xlsx", worksheets={"labels": "first"}))
    assert [positives(before, video) for video in range(3)] == [[1], [], []]
    assert not before.study.warnings
    as_if_from_an_earlier_release()
    after = stored(study(labels="labels.xlsx"))
    assert [positives(after, video) for video in range(3)] == [[1, 3], [2], []]
    assert "hidden, renamed" in after.study.warnings[0]
    assert "worksheets that were read otherwise" in after.names.notices[0]
    source = after.data[0].sources[0]
    assert source.dataset.without_label_rows(source.videos) == ["v2"]


def test_one_workbook_can_hold_videos_on_several_worksheets_and_their_labels(here):
    write_folders()
    write_workbook(
        "all.xlsx",
        labels=["video,frame,polyp", "v2,1,1"],
        north=["video,path,patient,split,fps", "v0,v0,a,train,25", "v1,v1,b,val,25"],
        south=["video,path,patient,split,fps", "v2,v2,c,test,25", "v3,nowhere,d,test,25"],
    )
    problems, warnings = told(study(videos="all.xlsx", labels="all.xlsx"))
    assert problems.startswith("all.xlsx, worksheet 'south', row 3: nowhere does not exist")
    assert "worksheet" not in warnings


def test_videos_that_join_from_a_later_worksheet_are_named_first(here):
    write_folders()
    heading = "video,path,split,fps"
    write_workbook("v.xlsx", old=[heading, "a,v0,train,25"], new=[heading, "b,v1,train,25"])
    stored(study(videos="v.xlsx", worksheets={"videos": "old"}))
    as_if_from_an_earlier_release()
    assert planned(study(videos="v.xlsx")).names.notices[0].startswith("b of mine are on")


@pytest.mark.parametrize("ending", ["\n", "\r\n", ""])
def test_a_quoted_cell_may_end_in_a_line_break_but_must_be_closed(here, ending):
    Path("closed.csv").write_text(f'video,note\na,"one\n"\nb,"two\n\n"{ending}')
    assert [row.cells["note"] for row in Sheet(Path("closed.csv"), ["video"])] == ["one", "two"]
    Path("open.csv").write_text(f'video,note\na,"one\nb,two{ending}')
    with pytest.raises(StudyError, match="row 2: a quote is never closed"):
        list(Sheet(Path("open.csv"), ["video"]))


def test_classes_that_differ_in_spaces_are_one_and_alike_ones_are_named(here):
    write_folders(range(6))
    names = ["Band  ligation", "band\xa0 ligation", "Band ligation", "polyp LST", "polyp-LST"]
    write_labels("video,frame,finding", *(f"{n},{name}" for n, name in enumerate(names)))
    plan = stored(study("finding", labels="labels.csv"))
    assert read_classes(plan.data[0].videos[0].labels)[:5] == ["Band ligation"] * 3 + names[3:]
    (warning,) = plan.study.warnings
    assert "'polyp LST' and 'polyp-LST' count as different classes" in warning
    listed = {"finding": {"classes": names[2:]}}
    assert not told(study("finding", listed, labels="labels.csv"))[1]


def test_classes_of_whole_videos_that_differ_in_spaces_are_one(here):
    write_folders()
    rows = ["a,v0,train,no  lesion", "b,v1,val,no lesion", "c,v2,test,ulcer"]
    write("videos.csv", "video,path,split,finding", *rows)
    plan = planned(study("finding", {"finding": {"level": "video"}}))
    assert plan.data[0].index.labels.order == ("no lesion", "ulcer")


def test_a_size_that_varies_within_each_polyp_is_one_problem(here):
    write_folders()
    write_labels("video,frame,polyp,polyp_id,size_mm", *(f"{n},1,a,{n + 1}" for n in range(12)))
    problems, _ = told(study(labels="labels.csv"))
    assert "\n" not in problems and "The same holds for 32 more" in problems
