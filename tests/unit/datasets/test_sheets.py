"""Sheets and labels as people save them."""

import csv
import io
from datetime import time

import numpy as np
import openpyxl
import pytest

from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.sheet import SheetDataset, SheetOptions
from endostride.errors import StudyError, raise_all
from support.videos import footage, store_of

VIDEOS = "video,path,patient,split,fps\n007,a.mp4,p1,train,29.97\nb,sub/b.mp4,p2,val,\n"
LABELS = "video,start,end,polyp\nv,0,0.4,0\nv,0.4,1.2,1\n"


def with_separator(text, separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


WAYS_OF_SAVING = {
    "tabs": lambda text: with_separator(text, "\t"),
    "semicolons": lambda text: with_separator(text, ";").replace("9.9", "9,9").replace(".4", ",4"),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "upper-case header": lambda text: (
        text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2]
    ),
    "title and empty rows": lambda text: "Our study, 2025\n\n" + text.replace("\n", "\n,,,\n\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "empty last column": lambda text: text.replace("\n", ",\n"),
    "other words": lambda text: (
        text.replace(",val", ",Validation").replace(",1\n", ",Yes\n").replace("v,0,", "V,00:00,")
    ),
    "invisible characters": lambda text: text.replace("p1", "\u00a0p\u200b1\0").replace(
        "v,", "v\0,"
    ),
    "backslashes": lambda text: text.replace("/", "\\"),
}


@pytest.fixture
def listing(here):
    (here / "sub").mkdir()
    for name in ("a.mp4", "sub/b.mp4"):
        (here / name).write_text(name)

    def read(text, name="videos.csv"):
        if text is not None:
            (here / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        dataset = SheetDataset(SheetOptions(kind="sheet", videos=name))
        videos = dataset.videos(Fingerprints(here / "sources.json"))
        raise_all(dataset.problems)
        return [(v.name, str(v.source), v.patient, v.split, v.fps) for v in videos]

    return read


@pytest.fixture
def labelled(here):
    store = store_of(here / "v.arrow", footage(0, 40, 32))

    def read(text, name="labels.csv", negative=False):
        if text is not None:
            (here / name).write_bytes(text.encode())
        (here / "v.csv").write_text("video,path\nv,v.arrow\n")
        unlisted = "negative" if negative else "unknown"
        options = SheetOptions(kind="sheet", videos="v.csv", labels=here / name, unlisted=unlisted)
        dataset = SheetDataset(options)
        (video,) = dataset.videos(Fingerprints(here / "sources.json"))
        raise_all(dataset.check_labels([video]))
        polyp = dataset.flag(video, store, "polyp").values
        return "".join("?" if np.isnan(label) else str(int(label)) for label in polyp)

    return read


CLEAN_VIDEOS = [("007", "a.mp4", "p1", "train", 29.97), ("b", "sub/b.mp4", "p2", "val", None)]
CLEAN_LABELS = "0" * 10 + "1" * 20 + "?" * 10


@pytest.mark.parametrize("way", WAYS_OF_SAVING)
def test_every_way_of_saving_gives_the_same(way, listing, labelled):
    assert listing(WAYS_OF_SAVING[way](VIDEOS)) == CLEAN_VIDEOS
    assert labelled(WAYS_OF_SAVING[way](LABELS)) == CLEAN_LABELS


def test_excel_is_read_as_it_is_shown(here, listing, labelled):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (
        ["Video", "Path", "Patient", "Split", "FPS"],
        [7, "a.mp4", "p1", "train", 29.97],
        ["b", "sub/b.mp4", "p2", "val"],
    ):
        sheet.append(row)
    sheet["A2"].number_format = "000"
    book.save(here / "videos.xlsx")
    assert listing(None, "videos.xlsx") == CLEAN_VIDEOS

    book = openpyxl.Workbook()
    for row in (["video", "start", "end", "polyp"], ["v", 0, time(0, 1), True]):
        book.active.append(row)
    book.active["C2"].number_format = "h:mm"  # What Excel makes of a typed 0:01.
    book.save(here / "labels.xlsx")
    assert labelled(None, "labels.xlsx") == "1" * 25 + "?" * 15


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,file\na,a.mp4\n", "no header row with the columns video, path"),
        ("video,path\n", "lists no videos"),
        ("video,path\na,gone.mp4\n", "row 2: gone.mp4 does not exist"),
        ("video,path\na,a.mp4\nA,sub/b.mp4\n", "row 3: video 'A' is listed twice"),
        ("video,path,split\na,a.mp4,tset\n", "row 2: 'split' is 'tset'. Did you mean 'test'"),
        ("video,path,split\na,a.mp4,\n", "row 2: 'split' is empty"),
        ("video,path,crop\na,a.mp4,1 2 3\n", "row 2: 'crop' is '1 2 3': write whole pixels"),
        ("video,path,exclude\na,a.mp4,9-3\n", "row 2: 'exclude' is '9-3': write ranges"),
        ("video,path,fps\na,a.mp4,29,97\n", "row 2: it has more cells"),
        ("video,path,Patient ID\na,a.mp4,1\n", "Rename it to 'patient'"),
        ('video,path,site\na,a.mp4,"x\nb,sub/b.mp4,y\n', "row 2: a quote is never closed"),
        ("video,path\né,a.mp4\n".encode("cp1252"), "row 2: this is not UTF-8"),
    ],
)
def test_a_bad_video_sheet_is_refused_with_its_place(listing, text, message):
    with pytest.raises(StudyError, match=f"videos.csv.*{message}"):
        listing(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,frame,polyp\nv,40,1\n", "row 2: frame 40 is past the end"),
        ("video,frame,polyp\nv,1.000,1\n", "row 2: .*digits only"),
        ("video,frame,polyp\nv,1,maybe\n", "row 2: 'polyp' is 'maybe'"),
        ("video,frame,polyp\nw,1,1\n", "row 2: video 'w' is not in the video sheet"),
        ("video,start,end,polyp\nv,1,9,1\n", "row 2: 1 to 9 s goes past the end"),
        ("video,start,end,polyp\nv,1,0.5,1\n", "row 2: it ends at 0.5 s"),
        ("video,start,end,polyp\nv,0,1,1\nv,0.8,1.2,0\n", "rows 2 and 3 disagree .* frame 20"),
        ("video,time,polyp\nv,1,1\n", "needs a column 'frame'"),
    ],
)
def test_bad_labels_are_refused_with_their_place(labelled, text, message):
    with pytest.raises(StudyError, match=f"labels.csv.*{message}"):
        labelled(text)


def test_unlisted_frames_are_negative_only_if_the_user_says_so(labelled):
    text = "video,frame,polyp\nv,0,1\nv,0,1\nv,1,\n"
    assert labelled(text) == "1" + "?" * 39
    assert labelled(text, negative=True) == "1?" + "0" * 38


def test_a_frame_number_may_have_an_exponent(labelled):
    assert labelled("video,frame,polyp\nv,1e+01,1\n") == "?" * 10 + "1" + "?" * 29
