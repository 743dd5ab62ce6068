"""Sheets in a clinician's own words and formats, and input that makes no sense at all."""

import shutil
import zipfile
from datetime import time, timedelta

import numpy as np
import openpyxl
import pytest
import yaml

from endostride.cli import main
from endostride.config.yaml_files import read_yaml
from endostride.formats.dataset import DatasetIndex
from endostride.formats.labels import read_flags
from endostride.formats.sheets import Sheet
from support.studies import DATA_RULES, edit, planned, run_jobs, small, write_sheet_study


@pytest.fixture
def check(here, capsys):
    def run(config=None):
        if config:
            (here / "study.yaml").write_text(
                config if isinstance(config, str) else yaml.safe_dump(config)
            )
        code, output = main(["check"]), capsys.readouterr()
        return code, output.out + output.err

    return run


@pytest.fixture
def copied(reference, here):
    return lambda name: shutil.copytree(
        reference / "faults/inputs" / name, here, dirs_exist_ok=True
    )


def positive_frames(config):
    run_jobs(plan := planned(config), *DATA_RULES)
    video = DatasetIndex.read(plan.study.tasks["polyp"].index).videos[0]
    return np.flatnonzero(read_flags(video.labels, ["polyp"]) == 1).tolist()


@pytest.mark.parametrize(
    ("name", "frames"),
    [("excel-time-format", range(5, 20)), ("excel-time-past-24", range(1430, 1530))],
)
def test_excels_times_are_what_was_typed(copied, here, name, frames):
    copied(name)
    assert positive_frames(read_yaml(here / "study.yaml")) == list(frames)


@pytest.mark.parametrize(
    ("value", "shown_as", "seconds"),
    [
        *(
            (time(1, 30), each, 90)
            for each in ("h:mm", "h:mm;@", "[$-409]h:mm\\ AM/PM;@", "[h]:mm")
        ),
        *((timedelta(hours=25.5), each, 1530) for each in ("[h]:mm:ss", "[h]:mm", "h:mm")),
        *(
            (time(0, 1, 30, 500_000), each, 90.5)
            for each in ("mm:ss.0", "[mm]:ss", "h:mm:ss", "h:mm")
        ),
        (time(1, 30), "hh:mm:ss", 5400),
    ],
)
def test_each_time_format(here, value, shown_as, seconds):
    book = openpyxl.Workbook()
    book.active.append(["start"])
    book.active.cell(2, 1, value).number_format = shown_as
    book.save(here / "t.xlsx")
    assert [row.seconds("start") for row in Sheet(here / "t.xlsx", ["start"])] == [seconds]


def test_merged_cells_hold_for_all_that_they_cover(copied, check, here):
    copied("excel-merged-cells")
    assert "Leakage: patient P1 is in more than one split" in check()[1]
    book = openpyxl.Workbook()
    for row in (
        ["Our study"],
        ["video", "note", None, "a", "b"],
        [],
        ["v", "x", None, 1],
        ["w", None, None, 0],
    ):
        book.active.append(row)
    for cells in ("A1:E1", "B2:C2", "A2:A3", "D2:D3", "E2:E3", "D4:E4", "B4:B5"):
        book.active.merge_cells(cells)
    book.save(here / "t.xlsx")
    rows = [
        [row.cells.get(name, "") for name in ("video", "note", "a", "b")]
        for row in Sheet(here / "t.xlsx", ["video"])
    ]
    assert rows == [["v", "x", "1", "1"], ["w", "x", "0", ""]]


def test_own_headings_file_names_and_the_end(here, check):
    write_sheet_study(here)
    (here / "labels.csv").write_text(
        "Video file;From;To;Polyp seen\n0.MP4;1,2;end;yes\nC:\\films\\3.mp4;0;1;yes\n"
    )
    columns = {"video": "Video file", "start": "From", "end": "To", "polyp": "polyp seen"}
    config = small(datasets={"mine": {"columns": columns, "unlisted": "negative"}})
    assert positive_frames(config) == list(range(30, 40))
    edit(here / "labels.csv", "0.MP4", "v7.mp4")
    assert "video 'v7.mp4' is not in the video sheet. Add it there" in check(config)[1]
    assert (
        "neither sheet has the heading 'Who'"
        in check(small(config, datasets={"mine": {"columns": {"site": "Who"}}}))[1]
    )


@pytest.mark.parametrize(
    ("labels", "fault"),
    [
        ("video,frame,polyp\nv0,40,1", "row 2: frame 40 is past the end of v0"),
        (
            "video,start,end,polyp\nv0,15,25,1",
            "row 2: 15 to 25 s goes past the end of v0 at 1.60 s",
        ),
        ("video,start,end,polyp\nv0,0,1,0\nv0,0.5,end,1", "rows 2 and 3 disagree on 'polyp'"),
    ],
)
def test_check_finds_faults_in_labels_before_any_decoding(here, check, labels, fault):
    write_sheet_study(here)
    (here / "labels.csv").write_text(labels)
    code, told = check(small())
    assert code == 1 and fault in told and not (here / "results/frames").exists()


def test_labels_that_count_from_one_are_found_by_check(copied, check):
    copied("check-misses-labels-past-end")
    assert "row 41: frame 40 is past the end of v1" in check()[1]


@pytest.mark.parametrize(
    ("heading", "cell", "meant"),
    [
        *(
            (each, "0 0 9 9", "mask")
            for each in ("maks", "mask (x1 y1 x2 y2)", "", "Masks", "mask2")
        ),
        *(
            (each, "0-1", "exclude")
            for each in ("excluded", "exclusions", "exlude", "Exclude times")
        ),
        ("cropping", "auto", "crop"),
        *((each, "screening", None) for each in ("task", "indication", "exclusion reason")),
    ],
)
def test_a_column_is_used_refused_or_named(here, check, heading, cell, meant):
    write_sheet_study(here)
    edit(
        here / "videos.csv",
        "split\nv0,0.mp4,p0,train",
        f"split,{heading}\nv0,0.mp4,p0,train,{cell}",
    )
    code, told = check(small())
    assert code == bool(meant)
    assert (f"Rename it to '{meant}'" if meant else "are not used: " + heading.split()[0]) in told


ALIASES = "a0: &a0 [1, 1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)
)
ABSURD = {
    "values or 30 levels": [ALIASES, "seeds: &a [*a]"],
    "nested too deeply": ["seeds: " + "[" * 2000 + "]" * 2000],
    "month must be": ["dataset: 2026-13-45"],
    "less than or equal": [
        "pretrain: {steps: 1.0e+12}",
        "pretrain: {batch_size: 1000000000}",
        "compute: {threads: 1000000}",
    ],
    "at most 1,000,000 frames": ["strides: [1.0e+30]", "strides: [1e308s]"],
    "too many entries": [
        f"msn: {{low_shot: {{fractions: {[n / 5000 for n in range(1, 5001)]}}}}}",
        f"msn: {{frozen: {list(range(51))}}}",
        f"msn: {{rows: {[{'name': n} for n in range(51)]}}}",
    ],
    "repeats 'name'": ["msn: {rows: [{name: a, name: b}]}"],
    "no such user": ["{dataset: m, datasets: {m: {kind: sheet, videos: ~nobody9/v.csv}}}"],
}


@pytest.mark.parametrize(("message", "texts"), ABSURD.items(), ids=list(ABSURD))
def test_absurd_settings_get_a_short_refusal(check, message, texts):
    for code, told in map(check, texts):
        assert code == 1 and message in told and len(told) < 600


def test_absurd_sheets_get_a_short_refusal(here, check):
    write_sheet_study(here)
    edit(here / "videos.csv", "0.mp4", "~nobody9/x.mp4")
    edit(here / "videos.csv", "1.mp4", "x" * 5000)
    edit(here / "labels.csv", "v2,0,", f"v2,{'9' * 5000},")
    told = check(small())[1]
    assert all(each in told for each in ("no such user", "name too long", "Write a whole number"))
    with zipfile.ZipFile(here / "labels.xlsx", "w") as archive:
        archive.writestr("a.txt", "a")
    assert (
        "cannot be read as a workbook"
        in check(small(datasets={"mine": {"labels": "labels.xlsx"}}))[1]
    )
