"""COCO, YOLO and VOC: real exports, other libraries' readings, and damaged files."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from pycocotools import mask as run_lengths

from endostride.datasets.image_annotations import read_image_annotations
from endostride.errors import StudyError


def label_counts(images):
    return Counter(drawn.label for image in images for drawn in image.shapes)


def coco(annotations, size=(40, 30), names=("a.png",)):
    images = [
        {"id": 7 * number + 1, "file_name": name, "width": size[0], "height": size[1]}
        for number, name in enumerate(names)
    ]
    categories = [{"id": 3, "name": "polyp"}, {"id": 9, "name": "tool"}]
    annotations = [{"image_id": 1, "category_id": 3, **entry} for entry in annotations]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations})


def voc(boxes, size=(40, 30)):
    objects = "".join(
        f"<object><name>{label}</name><bndbox><ymax>{y2}</ymax><xmin>{x1}</xmin>"
        f"<ymin>{y1}</ymin><xmax>{x2}</xmax></bndbox></object>"
        for label, (x1, y1, x2, y2) in boxes
    )
    return (
        "<annotation><filename>old.jpg</filename><owner><name>someone</name></owner>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"
    )


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_real_exports_give_their_known_counts(reference):
    folder = reference / "data/annotations"
    tools = read_image_annotations(folder / "voc")
    assert (len(tools), label_counts(tools).total(), label_counts(tools)["Grasper"]) == (30, 39, 12)
    for path in ("yolo", "yolo/data.yaml"):
        capsule = read_image_annotations(folder / path)
        assert label_counts(capsule) == {"bleeding": 17}
        assert (len(capsule), sum(not image.shapes for image in capsule)) == (20, 7)
    assert list(read_image_annotations(folder / "yolo/valid/labels")[0].labels) == ["bleeding"]
    polyps = read_image_annotations(folder / "coco/polyp-boxes.json")
    assert (len(polyps), label_counts(polyps)) == (200, {"adenoma": 138, "hyperplastic": 87})
    predicted = read_image_annotations(reference / "data/predicted-boxes/kvasir-seg")
    assert label_counts(predicted) == {"class_0": 125}
    assert len(read_image_annotations(folder / "cvat/for-images-project.xml")) == 6
    assert read_image_annotations(reference / "data/kvasir-seg/kavsir_bboxes.json") is None
    assert read_image_annotations(reference / "data/kvasir-seg/splits") is None


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["instances-with-masks.json", "polygon-and-rle.json"])
def test_real_outlines_are_those_of_pycocotools(reference, name):
    from pycocotools.coco import COCO

    path = reference / "data/annotations/coco" / name
    theirs = COCO(path)
    for image, image_id in zip(read_image_annotations(path), theirs.imgs, strict=True):
        for drawn, annotation in zip(image.shapes, theirs.imgToAnns[image_id], strict=True):
            assert np.array_equal(drawn.outline(), theirs.annToMask(annotation))


def test_real_boxes_are_those_of_supervision(reference):
    from supervision import DetectionDataset

    folder = reference / "data/annotations"
    train = folder / "yolo/train"
    theirs = DetectionDataset.from_yolo(
        str(train / "images"), str(train / "labels"), str(folder / "yolo/data.yaml")
    )
    for image in read_image_annotations(train / "labels"):
        ours = np.reshape([drawn.box for drawn in image.shapes], (-1, 4)) * 640
        expected = theirs.annotations[str(train / f"images/{image.name}.jpg")].xyxy
        np.testing.assert_allclose(ours, expected, atol=1e-3)


def test_compressed_run_lengths_are_unpacked_as_pycocotools_packs_them(tmp_path):
    rng = np.random.default_rng(0)
    masks = [rng.random((130, 170)) < share for share in (0, 0.001, 0.5, 0.999, 1)]
    packed = [run_lengths.encode(np.asfortranarray(mask, np.uint8)) for mask in masks]
    entries = [{"segmentation": {**runs, "counts": runs["counts"].decode()}} for runs in packed]
    written(tmp_path, {"c.json": coco(entries, size=(170, 130))})
    (image,) = read_image_annotations(tmp_path / "c.json")
    assert np.array_equal([drawn.outline() for drawn in image.shapes], masks)


@pytest.mark.parametrize("seed", range(5))
def test_random_boxes_come_back_from_each_format(tmp_path, seed):
    rng = random.Random(seed)
    width, height = rng.randint(50, 2000), rng.randint(50, 2000)

    def box():
        (x1, x2), (y1, y2) = (sorted(rng.sample(range(side + 1), 2)) for side in (width, height))
        return rng.choice(["polyp", "tool"]), (x1, y1, x2, y2)

    boxes = {f"v.{number}": [box() for _ in range(number % 4)] for number in range(8)}
    files = {"yolo/obj.names": "polyp\ntool\n", "yolo/train.txt": "data/a.jpg\n"}
    entries = []
    for number, (name, own) in enumerate(boxes.items()):
        files[f"voc/{name}.xml"] = voc(own, (width, height))
        files[f"yolo/{name}.txt"] = ""
        for label, (x1, y1, x2, y2) in own:
            is_tool = label == "tool"
            centre = f"{(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height}"
            size = f"{(x2 - x1) / width} {(y2 - y1) / height}"
            files[f"yolo/{name}.txt"] += f"{int(is_tool)} {centre} {size}\r\n"
            ids = {"image_id": 7 * number + 1, "category_id": 9 if is_tool else 3}
            entries.append({**ids, "bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": []})
    files["coco.json"] = coco(entries, (width, height), list(boxes))
    written(tmp_path, files)

    for path in ("voc", "yolo", "coco.json"):
        found = {}
        for image in read_image_annotations(tmp_path / path):
            assert sorted(image.labels) == ["polyp", "tool"]
            scale = [width, height] * 2 if path == "yolo" else 1
            found[image.name] = [
                (drawn.label, tuple(np.multiply(drawn.box, scale).round(6)))
                for drawn in image.shapes
            ]
        assert found == boxes


ENTITIES = '<!DOCTYPE annotation [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]>'
WRONG_RUNS = {"size": [30, 40], "counts": [5, 10**12]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": coco([{"image_id": 2}])}, "annotations/0: no image has its image_id"),
        ({"a.json": coco([{"category_id": 1}])}, "annotations/0: no category"),
        ({"a.json": coco([{"bbox": [1, 2, 0, 4]}])}, "annotations/0: its bbox"),
        ({"a.json": coco([{"bbox": [1, 2, "x", 4]}])}, "annotations/0/bbox/2"),
        ({"a.json": coco([{"segmentation": [[1, 2, 3]]}])}, "an x without a y"),
        ({"a.json": coco([{"segmentation": [[0, 0, 9e6, 9e6, 0, 9]]}])}, "pixels long"),
        ({"a.json": coco([{"segmentation": WRONG_RUNS}])}, "do not add up"),
        ({"a.json": coco([{"segmentation": {**WRONG_RUNS, "counts": "ooo"}}])}, "do not add up"),
        ({"a.json": coco([{"segmentation": {**WRONG_RUNS, "size": [40, 30]}}])}, "for 30 x 40"),
        ({"a.json": '{"images": [], "categories": []}'}, "at annotations"),
        ({"a.json": coco([])[:-9]}, "line 1, column"),
        ({"a.json": '{"images":' + "[" * 100_000}, "nested"),
        ({"a.txt": "0 .5 .5 .1 .1\n0 50 50 10 10"}, "a.txt, line 2: its numbers are not from 0"),
        ({"a.txt": "0 .5 .5 .1"}, "line 1: it has 3 number"),
        ({"a.txt": "0 .5 .5 nan .1"}, "not from 0 to 1"),
        ({"a.txt": "0 0,5 0,5 0,1 0,1"}, "decimal points"),
        ({"a.txt": "1 .5 .5 .1 .1", "classes.txt": "polyp"}, "the class 1 is not among the 1"),
        ({"a.txt": "", "data.yaml": "nc: 1"}, "data.yaml does not list the classes"),
        ({"a.xml": voc([("polyp", (5, 5, 5, 9))])}, "a.xml, object 1 has a bad box"),
        ({"a.xml": voc([("", (1, 1, 5, 9))])}, "object 1 has no name"),
        ({"a.xml": voc([]), "b.xml": ""}, "b.xml is not a Pascal VOC"),
        ({"a.xml": ENTITIES + voc([("&b;", (1, 1, 5, 9))])}, "a.xml is not a Pascal VOC"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_faulty_file_is_named_with_its_place(tmp_path, files, message):
    with pytest.raises(StudyError, match=message):
        draw_all(written(tmp_path / "a/b/c", files))


def draw_all(path):
    for image in read_image_annotations(path) or ():
        for drawn in image.shapes:
            if drawn.outline:
                assert drawn.outline().shape == image.size[::-1]


def test_damage_gives_a_reading_or_a_message(tmp_path):
    square = np.zeros((30, 40), np.uint8, order="F")
    square[5:20, 8:30] = 1
    text = run_lengths.encode(square)["counts"].decode()
    entries = [
        {"bbox": [1, 2, 3, 4], "segmentation": [[1, 2, 20, 2, 20, 15]]},
        {"segmentation": {"size": [30, 40], "counts": text}},
        {"segmentation": {"size": [30, 40], "counts": [100, 1000, 100]}},
    ]
    originals = {
        "coco/a.json": coco(entries),
        "voc/a.xml": voc([("polyp", (1, 2, 30, 20))]),
        "yolo/a.txt": "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.9 0.1 0.5 0.9\n",
        "yolo/data.yaml": "names:\n  0: polyp\n  1: no\n",
    }
    pieces = ["", "-1", "1e999", "9" * 30, "null", "[]", "{}", '"', "<", "&", "\0", "\n", "²", "*a"]
    rng = random.Random(0)
    outcomes = Counter()
    for name, text in originals.items():
        written(tmp_path, originals)
        for _ in range(200):
            start = rng.randrange(len(text))
            damaged = text[:start] + rng.choice(pieces) + text[start + rng.randrange(4) :]
            (tmp_path / name).write_text(damaged)
            try:
                draw_all((tmp_path / name).parent)
                outcomes["read"] += 1
            except StudyError as error:
                assert str(tmp_path) in str(error)
                outcomes["refused"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 50
