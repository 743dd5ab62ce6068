"""Writes files as annotation tools export them, and opens a data set on them."""

import csv
import json
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from PIL import Image

from endostride.data.decoding import decode_source
from endostride.data.images import Packer
from endostride.datasets.fingerprints import Fingerprints
from endostride.datasets.sheet import SheetDataset
from endostride.datasets.sheet_options import SheetOptions
from endostride.errors import raise_all
from endostride.formats.frames import FrameStore, write_frames
from support.videos import write_video

PERSON = "rosalind"
"""Stands wherever a tool records who annotated. It must reach no output."""


def blank_video(path, frames=40, size=(64, 48), fps=25):
    """A video file; or, if the path has no suffix, a folder with images of these numbers."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    image = np.zeros((size[1], size[0], 3), np.uint8)
    if path.suffix:
        return write_video(path, [image] * frames, codec="mpeg4", fps=fps)
    path.mkdir()
    for number in range(frames) if isinstance(frames, int) else frames:
        Image.fromarray(image).save(path / f"{number:06}.png")
    return path


class Labelled:
    """A data set of the videos at these paths, each named as its file."""

    def __init__(self, labels, *paths, fps="", **options):
        rows = [f"{Path(path).stem},{path},p{number},{fps}" for number, path in enumerate(paths)]
        Path("videos.csv").write_text("\n".join(["video,path,patient,fps", *rows]) + "\n")
        self.settings = {"kind": "sheet", "videos": "videos.csv", "labels": labels, **options}
        self.dataset = SheetDataset(SheetOptions(**self.settings))
        self.videos = self.dataset.videos(Fingerprints(Path("sources.json")))
        raise_all(self.dataset.problems)
        raise_all(self.dataset.check_labels(self.videos))

    def stored(self, number=0):
        """A video with its store."""
        video = self.videos[number]
        path = Path(f"{video.name}-{video.fingerprint}-{video.fps}.arrow")
        if not path.exists():
            write_frames(path, *decode_source(video.source, video.fps, Packer(8, 50)))
        return video, FrameStore(path)

    def flag(self, column, number=0):
        """A 1, a 0 or a ? for each frame."""
        values = self.dataset.flag(*self.stored(number), column).values
        return "".join("?" if np.isnan(value) else str(int(value)) for value in values)

    def boxes(self, number=0, task="label"):
        return sorted(self.dataset.boxes(self.videos[number], task), key=lambda box: box[:5])

    def markings(self, columns, shape, number=0):
        frames = self.dataset.markings(*self.stored(number), columns, shape)
        return {frame.position: frame.labels for frame in frames}

    def rows(self):
        return list(self.dataset.label_rows(self.videos))


def read_rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def _filled(parent, tag, **children):
    element = SubElement(parent, tag)
    for child, text in children.items():
        SubElement(element, child).text = str(text)
    return element


def cvat_task(parent, source="v.mp4", start=0, stop=39, step=1, size=(64, 48), **more):
    facts = {"mode": "interpolation", "size": (stop - start) // step + 1, **more}
    frames = {"start_frame": start, "stop_frame": stop, "frame_filter": f"step={step}"}
    task = _filled(parent, "task", source=source, **facts, **frames)
    _filled(task, "owner", username=PERSON, email=f"{PERSON}@example.org")
    _filled(task, "original_size", width=size[0], height=size[1])
    return task


def cvat(path, elements, labels=("polyp",), tasks=None, **task):
    """`elements` are the XML of tracks or of images. With `tasks` it is a project's export."""
    meta = Element("meta")
    if tasks:
        holder = SubElement(meta, "project")
        listed = SubElement(holder, "tasks")
        for one in tasks:
            cvat_task(listed, **one)
    else:
        holder = cvat_task(meta, **task)
    declared = SubElement(holder, "labels")
    for label in labels:
        _filled(declared, "label", name=label)
    header = tostring(meta, encoding="unicode")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    body = "\n".join(elements)
    Path(path).write_text(f'<?xml version="1.0"?>\n<annotations>{header}\n{body}</annotations>')
    return path


def element(tag, *children, **attributes):
    written = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    return f"<{tag} {written}>{''.join(children)}</{tag}>"


def cvat_box(frame, corners=(8, 8, 24, 20), outside=0, attributes=None, **more):
    children = [
        element("attribute", value, name=name) for name, value in (attributes or {}).items()
    ]
    sides = dict(zip(("xtl", "ytl", "xbr", "ybr"), corners, strict=True))
    return element("box", *children, frame=frame, outside=outside, **sides, **more)


def cvat_track(first, after, label="polyp", number=0, **box):
    """A box that stands still from frame `first` until just before `after`."""
    entries = cvat_box(first, **box), cvat_box(after, outside=1, **box)
    return element("track", *entries, id=number, label=label)


def key_frame(frame, box=(10, 20, 30, 40), enabled=True, rate=25, **more):
    sides = dict(zip(("x", "y", "width", "height"), box, strict=True))
    return {"frame": frame, "enabled": enabled, "time": frame / rate, **sides, **more}


def rectangles(keys, label="polyp", count=40, **more):
    value = {"sequence": keys, "framesCount": count, "labels": [label]}
    return {"type": "videorectangle", "value": value, **more}


def timeline(start, end, label="polyp"):
    value = {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}
    return {"type": "timelinelabels", "value": value}


def studio_task(results, video="/data/upload/3/0a1b2c3d-v.mp4", number=1):
    annotation = {"result": results, "completed_by": {"email": f"{PERSON}@example.org"}}
    return {"id": number, "data": {"video": video}, "annotations": [annotation]}


def write_json(path, content):
    Path(path).write_text(json.dumps(content))
    return path


def boris_project(events, lengths=None, states=("polyp",), points=(), **observation):
    """`events` are (time, behaviour), and `lengths` the seconds of each file in the player."""
    lengths = lengths or {f"C:\\Users\\{PERSON}\\v.mp4": 1.6}
    kinds = dict.fromkeys(states, "State event") | dict.fromkeys(points, "Point event")
    ethogram = [{"code": code, "type": kind} for code, kind in kinds.items()]
    described = {
        "type": "MEDIA",
        "date": "2025-03-04T10:20:30",
        "file": {"1": list(lengths)},
        "media_info": {"length": lengths},
        "events": [[time, "", behaviour, "", f"by {PERSON}"] for time, behaviour in events],
    }
    return {
        "behaviors_conf": dict(enumerate(ethogram)),
        "observations": {f"v by {PERSON}": described | observation},
    }


def boris_table(path, states, lengths, aggregated, offset=0):
    """As version 8 writes it. `states` are (behaviour, start, stop)."""
    described = {
        "Observation id": f"v by {PERSON}",
        "Observation type": "Media file(s)",
        "Source": "player #1:" + ";".join(lengths),
        "Time offset (s)": offset,
        "Media duration (s)": ";".join(map(str, lengths.values())),
        "Subject": "No focal subject",
    }
    rows = []
    for behaviour, start, stop in states:
        row = described | {"Behavior": behaviour, "Comment": PERSON}
        if aggregated:
            rows.append(row | {"Behavior type": "STATE", "Start (s)": start, "Stop (s)": stop})
        else:
            rows.append(row | {"Behavior type": "START", "Time": start})
            rows.append(row | {"Behavior type": "STOP", "Time": stop})
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)
    return path


def cholect50(boxes, video=7):
    """`boxes` has, by frame, each instrument's number with its left, top, width and height."""
    categories = {
        "instrument": {"0": "grasper", "1": "hook"},
        "verb": {"0": "retract"},
        "target": {"0": "liver"},
        "triplet": {"0": "grasper,retract,liver", "1": "hook,retract,liver"},
        "phase": {"0": "preparation"},
    }
    annotations = {
        frame: [[tool, tool, 1, *box, 0, 0, 1, -1, -1, -1, -1, 0] for tool, *box in instances]
        or [[*[-1] * 14, 0]]
        for frame, instances in boxes.items()
    }
    return {"video": video, "fps": 1, "categories": categories, "annotations": annotations}
