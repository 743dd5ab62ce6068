"""What kind of label a column holds, and how a split is stratified by it."""

from collections import Counter

import openpyxl
import pytest

from endostride.config.schema import TaskSettings
from endostride.errors import StudyError
from endostride.formats.sheets import Sheet
from endostride.tasks.reading import as_class, read_task
from support.studies import planned, small


def read(cells, **settings):
    places = {cell: f"labels.csv, row {row}" for row, cell in enumerate(cells, 2)}
    return read_task("x", TaskSettings(**settings), {"x": places})


@pytest.mark.parametrize(
    ("cells", "settings", "kind", "classes"),
    [
        (["0", "1", "NA"], {}, "binary", None),
        (["Yes", "no", "TRUE"], {}, "binary", None),
        (["1"], {}, "binary", None),
        (["a", "B", "n/a"], {}, "multiclass", ["a", "B", None]),
        (["10", "2", "2,0", "-"], {"kind": "ordinal"}, "ordinal", ["10", "2", "2", None]),
        (["None", "mild"], {"classes": ["none", "Mild"]}, "multiclass", ["none", "Mild"]),
        (["None", "a", "b"], {"classes": ["a", "b"], "kind": "binary"}, "binary", [None, "a", "b"]),
        (["yes", "0"], {"level": "box"}, "binary", ["1", "0"]),
        (["Ill", "ill", "well"], {"level": "video"}, "multiclass", ["Ill", "Ill", "well"]),
        (["+", "-", "NA"], {}, "binary", ["+", "-", None]),
        (["++", "-", "+", "n/a"], {}, "multiclass", ["++", "-", "+", None]),
        (["a", "-", "b"], {}, "multiclass", ["a", None, "b"]),
        (["1.0", "1", "0,50", "100"], {"kind": "ordinal"}, "ordinal", ["1", "1", "0.5", "100"]),
        (["007", "02", "2"], {"kind": "multiclass"}, "multiclass", ["007", "2", "2"]),
    ],
)
def test_a_column_is_read_as_people_write_it(cells, settings, kind, classes):
    found, labels = read(cells, **settings)
    assert found == kind
    assert (labels.classes and [as_class(cell, labels.order) for cell in cells]) == classes


def test_numbers_are_ordered_by_their_value():
    assert read(["10", "9", "-1"], kind="ordinal")[1].order == ("-1", "9", "10")


def test_the_minus_is_the_negative_class():
    assert read(["+", "-"])[1].order == ("-", "+")


def cells_through(path, values):
    """Saves `values` as a column of a CSV file or a workbook, and reads it back."""
    if path.suffix == ".csv":
        path.write_text("\n".join(map(str, ["x", *values])))
    else:
        book = openpyxl.Workbook()
        for value in ["x", *values]:
            book.active.append([value])
        book.save(path)
    return [row.cells["x"] for row in Sheet(path, ["x"])]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_codes_of_any_length_stay_as_written(tmp_path, suffix):
    codes = ["007", 81400, 1000000, 8213000, 8213001, "900000000000207008", "900000000000207009"]
    cells = cells_through(tmp_path / f"labels{suffix}", codes)
    order = read(cells, kind="multiclass")[1].order
    assert list(order) == [str(code) for code in codes]
    assert tuple(as_class(cell, order) for cell in cells) == order


def test_a_code_that_a_workbook_has_rounded_is_refused(tmp_path):
    cells = cells_through(tmp_path / "labels.xlsx", [81400, 900000000000207008, 900000000000207009])
    with pytest.raises(StudyError, match="Format the column as text"):
        read(cells, kind="multiclass")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["yes", "no", "yse"], "labels.csv, row 4: 'x' is 'yse'"),
        (
            ["polyp", "ulcer", "none"],
            "row 4: 'x' is 'none', which may be a class or may mean unknown",
        ),
        (["81400", "1.23457E+11"], "row 3: 'x' is '1.23457E.11'. A spreadsheet has rounded"),
        (["8213000", "8213001"], "holds the numbers 8213000.*8213001"),
        (["0", "1", "2"], "Say whether their order matters"),
        ([f"note {n}" for n in range(201)], "more than 200 different values"),
    ],
)
def test_what_is_in_doubt_is_asked(cells, message):
    with pytest.raises(StudyError, match=message):
        read(cells)


@pytest.mark.parametrize("seed", range(5))
def test_a_split_gives_each_part_the_rare_classes_of_the_first_task(here, seed):
    diagnoses = ["cancer"] * 3 + ["colitis"] * 4 + ["healthy"] * 13
    for number in range(20):
        (here / f"{number}.mp4").write_text(str(number))
    rows = "".join(f"v{n},{n}.mp4,{name}\n" for n, name in enumerate(diagnoses))
    (here / "videos.csv").write_text("video,path,diagnosis\n" + rows)
    study = small(
        datasets={"mine": {"labels": None}},
        evaluate={"tasks": ["diagnosis"]},
        tasks={"diagnosis": {"level": "video"}},
        split={"seed": seed},
    )
    videos = planned(study).data[0].videos
    assert len(Counter((each.video.split, each.cells["diagnosis"]) for each in videos)) == 9
