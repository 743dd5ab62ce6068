"""What kind of label a column holds, and how a split is stratified by it."""

from collections import Counter

import pytest

from endostride.config.schema import TaskSettings
from endostride.errors import StudyError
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
    ],
)
def test_a_column_is_read_as_people_write_it(cells, settings, kind, classes):
    found, labels = read(cells, **settings)
    assert found == kind
    assert (labels.classes and [as_class(cell, labels.order) for cell in cells]) == classes


def test_numbers_are_ordered_by_their_value():
    assert read(["10", "9", "-1"], kind="ordinal")[1].order == ("-1", "9", "10")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["yes", "no", "yse"], "labels.csv, row 4: 'x' is 'yse'"),
        (
            ["polyp", "ulcer", "none"],
            "row 4: 'x' is 'none', which may be a class or may mean unknown",
        ),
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
