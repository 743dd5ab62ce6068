"""Random tracks in each format give back their boxes, and damaged exports give a message."""

import json
import os
import random
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from endostride.errors import StudyError
from endostride.formats.dataset import LabelColumns
from support.exports import (
    PERSON,
    Labelled,
    blank_video,
    boris_project,
    boris_table,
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

FRAMES = 40
SIZE = np.array([64, 48, 64, 48])
LABELS = ("grasper", "hook")
DAMAGED_COPIES = int(os.environ.get("ENDOSTRIDE_FUZZ", "25"))


def random_tracks(rng, frames):
    """Each has a label, its key frames with their corners, and its last frame."""
    tracks = []
    for _ in range(rng.integers(1, 5)):
        keys = np.sort(rng.choice(frames, rng.integers(2, 5), replace=False)).tolist()
        corners = rng.uniform((0, 0, 0.55, 0.55), (0.45, 0.45, 1, 1), (len(keys), 4)) * SIZE
        last = frames[-1] if rng.random() < 0.3 else keys[-1]
        tracks.append(
            (str(rng.choice(LABELS)), dict(zip(keys, corners.tolist(), strict=True)), last)
        )
    return tracks


def boxes_of(track, frames):
    label, keys, last = track
    sides = np.transpose(list(keys.values()))
    inside = [frame for frame in frames if min(keys) <= frame <= last]
    return [(f, *(np.interp(f, list(keys), side) for side in sides), label) for f in inside]


def as_cvat_tracks(tracks, frames, lists_every_frame=False):
    elements = []
    for number, (label, keys, last) in enumerate(tracks):
        boxes = boxes_of((label, keys, last), frames)
        entries = [
            cvat_box(frame, corners, keyframe=int(frame in keys))
            for frame, *corners, _ in boxes
            if lists_every_frame or frame in keys
        ]
        if last < frames[-1]:
            entries.append(cvat_box(last + frames.step, outside=1))
        elements.append(element("track", *entries, id=number, label=label))
    return cvat("a.xml", elements, LABELS, start=frames[0], stop=frames[-1], step=frames.step)


def as_full_cvat_tracks(tracks, frames):
    return as_cvat_tracks(tracks, frames, lists_every_frame=True)


def as_cvat_images(tracks, frames):
    boxes = [box for track in tracks for box in boxes_of(track, frames)]
    elements = [
        element(
            "image",
            *(cvat_box(frame, box[1:5], label=box[5]) for box in boxes if box[0] == frame),
            name=f"frame_{frame:06}",
        )
        for frame in frames
    ]
    return cvat("a.xml", elements, LABELS, start=frames[0], stop=frames[-1], step=frames.step)


def in_shares(corners):
    x1, y1, x2, y2 = (corners / SIZE).tolist()
    return [x1, y1, x2 - x1, y2 - y1]


def as_label_studio(tracks, frames):
    results = []
    for label, keys, last in tracks:
        sequence = [
            key_frame(frame + 1, [100 * share for share in in_shares(corners)], frame != last)
            for frame, corners in keys.items()
        ]
        results.append(rectangles(sequence, label))
    return write_json("a.json", [studio_task(results)])


def as_cholect50(tracks, frames):
    boxes = {frame: [] for frame in frames}
    for track in tracks:
        for frame, *corners, label in boxes_of(track, frames):
            boxes[frame].append([LABELS.index(label), *in_shares(corners)])
    return write_json("v.json", cholect50(boxes) | {"fps": 25})


@pytest.mark.parametrize(
    "write", [as_cvat_tracks, as_full_cvat_tracks, as_cvat_images, as_label_studio, as_cholect50]
)
def test_random_tracks_give_back_their_boxes(here, write):
    video = blank_video("v.mp4", FRAMES)
    for seed in range(12):
        rng = np.random.default_rng(seed)
        frames = range(rng.integers(5), rng.integers(30, FRAMES + 1), rng.integers(1, 4))
        if write is as_label_studio:
            frames = range(FRAMES)
        tracks = random_tracks(rng, frames)
        expected = sorted(box for track in tracks for box in boxes_of(track, frames))
        study = Labelled(write(tracks, frames), video)
        boxes = study.boxes()
        assert [(box.frame, box.label) for box in boxes] == [(box[0], box[5]) for box in expected]
        assert np.allclose([box[1:5] for box in boxes], [box[1:5] for box in expected], atol=1e-5)
        for label in {box[5] for box in expected}:
            shown = {box[0] for box in expected if box[5] == label}
            cells = (str(int(f in shown)) if f in frames else "?" for f in range(FRAMES))
            assert study.flag(label) == "".join(cells)


@pytest.mark.parametrize("form", ["project", "tabular", "aggregated"])
def test_random_states_give_back_their_frames(here, form):
    videos = blank_video("a.mp4", 25), blank_video("b.mp4", 50)
    lengths = {"a.mp4": 1.0, "b.mp4": 2.0}
    for seed in range(8):
        rng = np.random.default_rng(seed)
        offset = int(rng.integers(-5, 5))
        edges = {label: np.sort(rng.choice(75, 6, replace=False)).tolist() for label in LABELS}
        # Each edge lies somewhere after the start of the frame before.
        states = [
            (label, *(round(offset + frame / 25 - rng.uniform(0, 0.03), 3) for frame in pair))
            for label, frames in edges.items()
            for pair in zip(frames[::2], frames[1::2], strict=True)
        ]
        if form == "project":
            events = [(time, label) for label, *times in states for time in times]
            project = boris_project(events, lengths, LABELS, **{"time offset": offset})
            export = write_json("p.boris", project)
        else:
            export = boris_table("t.tsv", states, lengths, form == "aggregated", offset)
        study = Labelled(export, *videos)
        for label, frames in edges.items():
            expected = np.searchsorted(frames, range(75), side="right") % 2
            assert study.flag(label, 0) + study.flag(label, 1) == "".join(map(str, expected))


def cvat_of_all_shapes():
    polygons = (
        element("polygon", frame=2, points="5,5;30,8;20,30"),
        element("polygon", frame=9, points="6,5;35,8;33,20;20,34", outside=1),
    )
    mask = element("mask", frame=3, rle="1, 4, 1", left=2, top=3, width=3, height=2)
    ellipse = element("ellipse", frame=30, cx=20, cy=20, rx=9, ry=5, rotation=30)
    return cvat(
        "a.xml",
        [
            cvat_track(10, 20, attributes={"size_mm": "6"}),
            element("track", *polygons, id=1, label="polyp"),
            element("track", mask, id=2, label="tool"),
            element("track", ellipse, id=3, label="polyp"),
        ],
    )


def zipped_cvat():
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(cvat_of_all_shapes(), "annotations.xml")
    return "a.zip"


def old_boris_table():
    rows = [
        f"Observation id,{PERSON},,,",
        "Player #1,v.mp4,,,",
        "Time offset (s),0.0,,,",
        "Time,Media file path,Total length,Behavior,Status",
        "0.2,v.mp4,1.6,polyp,START",
        "0.9,v.mp4,1.6,polyp,STOP",
    ]
    Path("old.csv").write_text("\n".join(rows))
    return "old.csv"


KEYS = [key_frame(3, rotation=10), key_frame(9, enabled=False), key_frame(20)]
EXPORTS = {
    "cvat": cvat_of_all_shapes,
    "cvat zip": zipped_cvat,
    "cvat images": lambda: as_cvat_images(
        random_tracks(np.random.default_rng(0), range(6)), range(6)
    ),
    "label studio": lambda: write_json("a.json", [studio_task([rectangles(KEYS), timeline(4, 8)])]),
    "boris": lambda: write_json("a.boris", boris_project([(0.2, "polyp"), (0.9, "polyp")])),
    "boris table": lambda: boris_table("a.tsv", [("polyp", 0.2, 0.9)], {"v.mp4": 1.6}, True),
    "old boris table": old_boris_table,
    "cholect50": lambda: write_json("v.json", cholect50({0: [[0, 0.1, 0.1, 0.5, 0.5]], 1: []})),
}
ODD_TEXTS = ["", "0", "-1", "1", "7", "0.5", "1e-320", "1e308", "nan", "inf", "9" * 30, "9" * 5000]
ODD_TEXTS += ["999999", "99999", "²", "٣", "x", " ", "start", "=1", "\u200b", "a" * 5000]
ODD_VALUES = [None, True, [], {}, [[]], {"a": {}}, 0, -1, 7, 0.5, 1e-320, 1e308, 10**400, 999_999]
ODD_VALUES += [float("nan"), "\ud800", *ODD_TEXTS]


def damaged_json(content, rng):
    """Replaces, removes or repeats one part."""
    places = []
    waiting = [content]
    while waiting:
        outer = waiting.pop()
        for key in list(outer) if isinstance(outer, dict) else range(len(outer)):
            places.append((outer, key))
            if isinstance(outer[key], dict | list):
                waiting.append(outer[key])
    outer, key = rng.choice(places)
    way = rng.random()
    if way < 0.7:
        outer[key] = rng.choice(ODD_VALUES)
    elif way < 0.85:
        del outer[key]
    elif isinstance(outer, dict):
        outer[rng.choice(ODD_TEXTS)] = outer[key]
    else:
        outer.append(outer[key])
    return json.dumps(content).encode()


def damaged(content, suffix, rng):
    start = rng.randrange(len(content))
    if suffix == ".zip" or rng.random() < 0.15:
        ending = content[start + rng.randrange(9) :] if rng.random() < 0.8 else b""
        return content[:start] + rng.randbytes(rng.randrange(3)) + ending
    if suffix in (".json", ".boris"):
        return damaged_json(json.loads(content), rng)
    for _ in range(rng.randint(1, 2)):
        pattern = rb"[\d.]+" if rng.random() < 0.7 else rb"\w+"
        start, stop = rng.choice([word.span() for word in re.finditer(pattern, content)])
        content = content[:start] + rng.choice(ODD_TEXTS).encode() + content[stop:]
    return content


def use_in_every_way(export, video):
    study = Labelled(export, video)
    dataset = study.dataset
    columns = tuple(dataset.marked_labels("boxes"))
    said = [*dataset.warnings, *dataset.label_faults(*study.videos, LabelColumns(flags=columns))]
    said += map(str, study.rows()[:100])
    study.markings(columns, "outlines")
    dataset.numbers(*study.stored(), "size_mm")
    for column in dataset.label_columns("clip"):
        with suppress(StudyError):
            study.flag(column)
    return said


@pytest.mark.parametrize("name", EXPORTS)
def test_a_damaged_export_is_read_or_gets_a_message_that_names_nobody(here, name):
    video = blank_video("v.mp4", FRAMES)
    export = Path(EXPORTS[name]())
    content = export.read_bytes()
    assert use_in_every_way(export, video)
    refused = 0
    for seed in range(DAMAGED_COPIES):
        export.write_bytes(damaged(content, export.suffix, random.Random(seed)))
        try:
            said = use_in_every_way(export, video)
        except StudyError as error:
            said = [str(error)]
            refused += 1
            assert export.name in said[0], seed
        assert PERSON not in " ".join(said), seed
    assert refused
