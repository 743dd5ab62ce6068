"""The kind of data set images: folders, sheets, outlines and annotations."""

import csv
import json
import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from PIL import Image
from pydantic import ValidationError

from endostride.data.image_series import ImageSeries
from endostride.data.images import Packer
from endostride.datasets import file_hashes
from endostride.datasets.fingerprints import Fingerprints, whole_file
from endostride.datasets.images import Images, ImagesOptions
from endostride.errors import StudyError

pytestmark = pytest.mark.usefixtures("here")


def write(*names, size=(40, 30), colour=(200, 90, 30), **options):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, colour).save(name, **options)


def opened(root="data", **options):
    return Images(ImagesOptions(kind="images", root=root, **options))


def listed(root="data", **options):
    dataset = opened(root, **options)
    videos = dataset.videos(Fingerprints(Path("results/sources.json")))
    return dataset, {video.name: video for video in videos}


def cells(dataset, videos, column, level="frame"):
    return {name: "".join(dataset.cells_of(video, column, level)) for name, video in videos.items()}


def marked(dataset, video, column, shape):
    frames = list(
        opened(**dataset.options.model_dump(exclude={"kind"})).markings(
            video, None, [column], shape
        )
    )
    return frames[0].labels[column] if frames else None


def write_coco(path, sizes, annotations):
    images = [
        {"id": name, "file_name": name, "width": width, "height": height}
        for name, (width, height) in sizes.items()
    ]
    categories = [{"id": "p", "name": "Polyp"}, {"id": "t", "name": "Cold snare"}]
    entries = [{"category_id": "p", **entry} for entry in annotations]
    Path(path).write_text(
        json.dumps({"images": images, "categories": categories, "annotations": entries})
    )


def test_folders_give_classes_and_splits_in_either_order():
    write(
        "data/Train/Polyp/1.jpg", "data/polyp/VALID/images/1.jpg", "data/test/Non-Polyp/1 (2).PNG"
    )
    write("data/Train/Polyp/._1.jpg", "data/.cache/1.jpg", "data/polyp/VALID/masks/1.png")
    Path("data/Train/loop").symlink_to(Path("data").absolute())
    dataset, videos = listed()
    assert dataset.problems == []
    assert {name: video.split for name, video in videos.items()} == {
        "Train/Polyp/1.jpg": "train",
        "polyp/VALID/images/1.jpg": "val",
        "test/Non-Polyp/1 (2).PNG": "test",
    }
    assert list(cells(dataset, videos, "class").values()) == ["Polyp", "Polyp", "Non-Polyp"]
    assert all(video.fingerprint == whole_file(video.own_source) for video in videos.values())
    assert not dataset.knows_patients
    assert "1 file(s) under data are named like outlines" in dataset.warnings[0]
    assert "no patient is given" in dataset.warnings[1]
    assert not Path("results").exists()


def test_an_image_outside_the_folders_of_splits_is_refused():
    write("data/train/1.jpg", "data/test/1.jpg", "data/overview.png")
    assert "none for 1 image(s), such as overview.png" in listed()[0].problems[0]


def test_real_folders_are_listed(reference):
    dataset, videos = listed(reference / "data/cp-child/CP-CHILD-A")
    classes = cells(dataset, videos, "class")
    counts = Counter((video.split, classes[name]) for name, video in videos.items())
    assert counts == {
        (split, name): count
        for split, count in (("train", 60), ("test", 40))
        for name in ("Polyp", "Non-Polyp")
    }

    clinic = reference / "data/cvc-clinicdb"
    headings = {"image": "frame", "patient": "sequence", "split": "pranet_split"}
    header, *rows = (clinic / "sequences.csv").read_text().splitlines()
    Path("sheet.csv").write_text("\n".join([header, *(row for row in rows if "test" in row)]))
    root = clinic / "PNG"
    dataset, videos = listed(root, outlines=root, sheet="sheet.csv", columns=headings)
    assert (dataset.problems, dataset.warnings) == ([], [])
    assert (len(videos), len({video.patient for video in videos.values()})) == (62, 26)


def test_a_sheet_selects_and_describes():
    write("data/a/1.jpg", "data/b/1.jpg", "data/b/café.png", "data/b/x.png", "data/b/out.png")
    Path("s.csv").write_text(
        "Image;Patient;split;Size mm\nA\\1.JPG;P1;Training;3\nb/1;p1;train;\n"
        "cafe\u0301.png;p2;external;5\nx;p3;pretrain;\n"
    )
    dataset, videos = listed(sheet="s.csv")
    assert dataset.problems == []
    assert [(v.name, v.patient, v.split, v.is_archived) for v in videos.values()] == [
        ("a/1.jpg", "P1", "train", False),
        ("b/1.jpg", "P1", "train", False),
        ("b/café.png", "p2", "external", False),
        ("b/x.png", "p3", "train", True),
    ]
    assert dataset.knows_patients
    assert dataset.label_columns("frame") == ["size_mm", "class"]
    assert dataset.label_cells("size_mm", "frame") == {"3": "s.csv, row 2", "5": "s.csv, row 4"}
    (warning,) = dataset.warnings
    assert "s.csv does not list 1 image(s), such as b/out.png" in warning
    assert "size_mm" in dataset.unused_columns(["class"])[0]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("image\n1.jpg", "row 2: '1.jpg' fits 2 images"),
        ("image\nc/2.jpg", "row 2: there is no such image .* Did you mean a/2.jpg"),
        ("image\n2.jpg\na/2", "row 3: a/2.jpg is listed here and in row 2"),
        ("image,patient_id\n2.jpg,p", "Rename it to 'patient'"),
        ("image,split\n2.jpg,tset", "Did you mean 'test'"),
        ("image,split\n2.jpg,test\nb/1.jpg,", "row 3: 'split' is empty"),
        ("image,mask\n2.jpg,masks/2.png", "'mask' is for rectangles"),
        ("image,crop\n2.jpg,auto", "for images, write x1 y1 x2 y2"),
        ("image,exclude\n2.jpg,yes", "remove its row"),
    ],
)
def test_a_faulty_sheet_is_refused(sheet, message):
    write("data/a/1.jpg", "data/b/1.jpg", "data/a/2.jpg")
    Path("s.csv").write_text(sheet)
    with pytest.raises(StudyError, match=message):
        raise StudyError(listed(sheet="s.csv")[0].problems[0])


@pytest.mark.parametrize(
    ("root", "outlines", "image", "outline"),
    [
        ("d/images", "d/masks", "d/images/{}.jpg", "d/masks/{}.png"),
        ("d", "d/truth", "d/images/{}.jpg", "d/truth/{}.png"),
        ("d", "d", "d/Test/images_C1/{}.jpg", "d/Test/masks_C1/{}_mask.jpg"),
        ("d", "d", "d/{}.jpg", "d/{}_mask.jpg"),
        ("d/Original", "d", "d/Original/{}.tif", "d/Ground Truth/{}.tif"),
        ("d", "m", "d/polyp/{}.jpg", "m/{}.png"),
    ],
)
def test_outlines_find_their_images(root, outlines, image, outline):
    write(*map(image.format, ["a.1", "b", "c"]))
    write(outline.format("a.1"), colour="white")
    write(outline.format("b"), colour="black")
    dataset, videos = listed(root, outlines=outlines)
    assert dataset.problems == []
    full, empty, unknown = (
        marked(dataset, video, "polyp", "outlines") for video in videos.values()
    )
    assert (full.outline.sum(), empty.outline, unknown) == (1200, None, None)
    assert "has no outline for 1 image(s)" in dataset.warnings[-1]


def test_an_outline_needs_one_image_and_an_image_one_outline():
    write("data/train/a.jpg", "data/train/b.jpg", "masks/test/a.png", "masks/b.png", "masks/b.jpg")
    twice, without_image = listed(outlines="masks")[0].problems
    assert "masks/b.jpg and masks/b.png are both outlines of train/b.jpg" in twice
    assert "masks/test/a.png: there is no such image" in without_image


def test_only_an_edited_images_markings_get_another_fingerprint():
    write("data/a.png", "data/b.png", "masks/a.png", "masks/b.png")

    def fingerprints(**options):
        dataset, videos = listed(outlines="masks", **options)
        return np.array([dataset.markings_fingerprint(video, None) for video in videos.values()])

    before = fingerprints()
    assert (fingerprints(outline_values={"polyp": 1}) != before).all()
    write("masks/a.png", colour="white")
    assert (fingerprints() != before).tolist() == [True, False]


def test_annotations_give_yes_no_and_unknown_and_can_be_read_back():
    write(*(f"data/x/{name}.png" for name in "abcd"))
    triangle = [[2, 2, 20, 2, 2, 20]]
    write_coco(
        "c.json",
        dict.fromkeys(["C:\\x\\a.jpg", "b.png", "c.png"], (40, 30)),
        [
            {"image_id": "C:\\x\\a.jpg", "bbox": [2, 2, 18, 18], "segmentation": triangle},
            {"image_id": "C:\\x\\a.jpg", "bbox": [30, 20, 20, 5], "category_id": "t"},
            {"image_id": "c.png", "bbox": [1, 2, 3, 4]},
            {"image_id": "c.png", "category_id": "t"},
        ],
    )
    dataset, videos = listed(labels="c.json")
    a, b, c, d = videos.values()
    assert dataset.problems == []
    assert "do not list 1 image(s), such as x/d.png" in dataset.warnings[-1]
    assert dataset.marked_labels("outlines") == ["polyp"]
    assert marked(dataset, a, "polyp", "outlines").outline[3, 17]
    assert marked(dataset, c, "polyp", "outlines") is None

    rows = list(dataset.label_rows(list(videos.values())))
    with Path("read.csv").open("w") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)
    again, _ = listed(labels=["read.csv"])
    assert again.problems == []
    for each in (dataset, again):
        assert list(cells(each, videos, "polyp").values()) == ["1", "0", "1", ""]
        assert list(cells(each, videos, "cold_snare").values()) == ["1", "0", "1", ""]
        assert set(cells(each, videos, "class").values()) == {"x"}
        snares = [marked(each, video, "cold_snare", "boxes") for video in (a, b, c, d)]
        assert [snare and snare.boxes for snare in snares] == [[(30, 20, 40, 25)], [], None, None]
        assert each.boxes(a, "label") == [
            (0, 2, 2, 20, 20, "polyp"),
            (0, 30, 20, 40, 25, "cold_snare"),
        ]
    assert list(again.label_rows(list(videos.values()))) == rows


def test_boxes_on_the_stored_pixels_are_turned_and_other_sizes_refused():
    pixels = np.zeros((30, 40), np.uint8)
    pixels[2:10, 4:20] = 255
    Path("data").mkdir()
    for tag in (5, 6, 7, 8):
        exif = Image.Exif()
        exif[274] = tag
        Image.fromarray(pixels).save(f"data/{tag}.png", exif=exif)
    sizes = {f"{tag}.png": (40, 30) for tag in (5, 6, 7, 8)}
    entries = [{"image_id": name, "bbox": [4, 2, 16, 8]} for name in sizes]
    write_coco("c.json", sizes, entries)
    dataset, videos = listed(labels="c.json")
    for video in videos.values():
        ((_, _, image),) = dataset.images(video, {0}, Path())
        assert marked(dataset, video, "polyp", "boxes").boxes == [Image.fromarray(image).getbbox()]

    write_coco("c.json", dict.fromkeys(sizes, (640, 640)), entries)
    with pytest.raises(StudyError, match=r"is for 640 x 640 pixels, and data/8.png has 30 x 40"):
        marked(dataset, video, "polyp", "boxes")


def test_exports_beside_their_images_tell_equal_names_apart():
    write("data/train/a.png", "data/valid/a.png")
    write_coco("data/train/_c.json", {"a.png": (40, 30)}, [{"image_id": "a.png"}])
    write_coco("data/valid/_c.json", {"a.png": (40, 30)}, [])
    for labels in ("data", ["data/train/_c.json", "data/valid/_c.json"]):
        dataset, videos = listed(labels=labels)
        assert cells(dataset, videos, "polyp") == {"train/a.png": "1", "valid/a.png": "0"}

    Path("s.csv").write_text("image,polyp\nvalid/a.png,yes")
    (problem,) = listed(labels="data", sheet="s.csv")[0].problems
    assert "s.csv, row 2 and data/valid/_c.json, at images/0 disagree on 'polyp'" in problem


def test_real_exports_find_their_images(reference):
    for name, label, count in (("yolo", "bleeding", 17), ("voc", "grasper", 12)):
        root = reference / "data/annotations" / name
        dataset, videos = listed(root, labels=root)
        assert dataset.problems == []
        assert dataset.marked_labels("outlines") == []
        boxes = [box for video in videos.values() for box in dataset.boxes(video, "label")]
        assert sum(box.label == label for box in boxes) == count


def test_yolo_polygons_are_drawn_at_the_images_size():
    write("data/images/a.png")
    Path("data/labels").mkdir()
    Path("data/labels/a.txt").write_text("0 0.5 0 1 0 1 0.5 0.5 0.5")
    dataset, videos = listed(labels="data")
    outline = marked(dataset, videos["images/a.png"], "class_0", "outlines").outline
    assert Image.fromarray(outline).getbbox() == (20, 0, 40, 15)


def stored(dataset, videos, size=32):
    info, rows = dataset.stills(list(videos.values()), Packer(size, 100, threads=2))
    assert info.stills
    return list(rows)


def test_stills_are_cropped_and_masked_and_keep_one_thumbnail():
    write("data/a.png", colour="white")
    dataset, videos = listed(crop="0 0 20 30", mask="0 0 10 30")
    (small,), (large,) = (stored(dataset, videos, size) for size in (32, 64))
    pixels = simplejpeg.decode_jpeg(small.jpeg)
    assert pixels[:, :14].max() < 5 < 250 < pixels[:, 18:].min()
    assert small.thumbnail == large.thumbnail

    write("data/b.png", size=(80, 60))
    with pytest.raises(StudyError, match=r"b.png has 80 x 60 pixels.*may miss"):
        stored(*listed(mask="0 0 10 30"))
    with pytest.raises(ValidationError, match="for images"):
        opened(crop="auto")


def test_all_bad_images_are_named_together():
    write("data/cut.jpg", "data/good.png", "data/edited.png")
    write("data/pages.tif", save_all=True, append_images=[Image.new("RGB", (40, 30))])
    Path("data/cut.jpg").write_bytes(Path("data/cut.jpg").read_bytes()[:-20])
    Path("data/empty.png").touch()
    dataset, videos = listed()
    write("data/edited.png", colour="red")
    with pytest.raises(StudyError) as raised:
        stored(dataset, videos)
    assert [line.split()[:3] for line in str(raised.value).splitlines()] == [
        ["data/cut.jpg", "cannot", "be"],
        ["data/edited.png", "has", "changed"],
        ["data/empty.png", "cannot", "be"],
        ["data/pages.tif", "has", "several"],
    ]


def test_tiffs_that_claim_to_be_grey_come_out_in_colour(reference):
    clinic = reference / "data/cvc-clinicdb"
    expected = np.asarray(Image.open(clinic / "PNG/Original/14.png"))
    dataset, videos = listed(clinic / "TIF/Original", outlines=clinic / "TIF/Ground Truth")
    ((_, _, image),) = dataset.images(videos["14.tif"], {0}, Path())
    assert np.array_equal(image, expected)
    assert marked(dataset, videos["14.tif"], "polyp", "outlines").outline.shape == (288, 384)
    series = ImageSeries(clinic / "TIF/Original")
    assert np.array_equal(series.image(0), expected)
    assert series.size(0) == (384, 288)


def test_a_saved_study_reads_only_edited_images_and_outlives_them(monkeypatch):
    write("data/a.png", "data/b.png", "masks/a.png")
    read = []
    fingerprint_of = file_hashes.fingerprint_of
    monkeypatch.setattr(
        file_hashes, "fingerprint_of", lambda content: read.append(1) or fingerprint_of(content)
    )

    def run():
        read.clear()
        fingerprints = Fingerprints(Path("results/sources.json"))
        dataset = opened(outlines="masks")
        videos = dataset.videos(fingerprints)
        markings = [dataset.markings_fingerprint(video, fingerprints) for video in videos]
        fingerprints.save()
        assert dataset.problems == []
        return videos, markings

    first = run()
    assert len(read) == 3
    assert (run(), read) == (first, [])

    dates = Path("data/b.png").stat()
    write("data/b.png", size=(90, 90))
    os.utime("data/b.png", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    edited = run()
    assert (edited[0][1].fingerprint, len(read)) == (whole_file(Path("data/b.png")), 1)

    shutil.rmtree("data")
    shutil.rmtree("masks")
    assert run() == edited
