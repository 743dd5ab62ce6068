"""Studies that between them use every kind of job, source and encoder. Nothing here is decoded."""

import json
import os
from pathlib import Path

from endostride.config.load import load_config
from endostride.errors import raise_all
from endostride.running.plans import build_plan

_ENCODERS = {
    "file": {"kind": "checkpoint", "path": "weights.pth"},
    "shaped": {"kind": "checkpoint", "path": "weights.pth", "heads": 6, "frames": 4, "size": 32},
    "folder": {"kind": "huggingface", "name": "model", "size": 70},
    "saved": {"kind": "saved", "path": "saved"},
    "bare": {"kind": "saved", "path": "bare"},
    "own": {"kind": "wide_plug_in:Net", "width": 3, "more": {"a": None}, "unset": None},
    "ours": {"kind": "videomae", "stride": "0.2s", "seed": 4},
}
_SHEET = {"kind": "sheet", "videos": "videos.csv", "labels": "labels.csv", "mask": "0 0 9 9"}
_PHANTOM = {"datasets": {"phantom": {"patients": 20}}}
STUDIES = {
    "default": ("stride", _PHANTOM),
    "default-msn": ("msn", _PHANTOM | {"msn": {"public_weights": True}}),
    "sheet": (
        "stride",
        {
            "dataset": "Our clinic",
            "datasets": {"Our clinic": _SHEET | {"unlisted": "negative"}},
            "strides": [2, "0.5s"],
            "seeds": [7],
            "frames": {"size": 96, "quality": 80},
            "pretrain": {"start": "shaped", "frame_budget": 900, "max_gradient_norm": 1},
            "evaluate": {"matrix": False, "guard_seconds": 1},
            "baselines": [*_ENCODERS, "untrained", "msn", "resnet50", "dinov2-small"],
            "encoders": _ENCODERS,
        },
    ),
    "sheet-msn": (
        "msn",
        {
            "dataset": "mine",
            "datasets": {"mine": _SHEET, "cholec": {"kind": "cholec80", "root": "cholec"}},
            "encoders": _ENCODERS,
            "msn": {
                "phases": {"dataset": "cholec", "unlabelled": "mine"},
                "polyps": {"label": "type", "margin": 0.25},
                "seeds": [0, 1],
                "pretrain": {"precision": "float32"},
                "rows": [{"name": "A", "corpus": "both"}, {"name": "B", "start": "file"}],
                "supervised": ["file"],
                "frozen": ["colour", "own", "ours", "untrained"],
                "temporal": {"features": "finetuned"},
                "low_shot": {"fractions": [0.5], "draws": 1},
                "ablations": [],
            },
        },
    ),
    "real-colon": (
        "stride",
        {
            "dataset": "colon",
            "datasets": {"colon": {"kind": "real-colon", "root": "colon", "download": True}},
            "seeds": [0],
            "clip": {"size": 224},
            "pretrain": {"model": "small"},
            "baselines": [],
        },
    ),
}


def write_sources():
    card = {"format": "endostride.encoder/1", "kind": "colour", "seed": 3}
    colon = [f"001-{number:03d}" for number in (1, 11, 13)]
    published = [
        {"name": f"{v}_{part}.tar.gz", "size": 9, "computed_md5": v, "download_url": "none"}
        for v in colon
        for part in ("frames", "annotations")
    ]
    info = "unique_video_name,fps,num_frames\n" + "".join(f"{v},25,9\n" for v in colon)
    lesions = "unique_object_id,unique_video_name,size [mm],site,histology_class\n"
    # A name that the list lacked would be asked for on the internet.
    published.append({**published[0], "name": "video_info.csv", "size": len(info)})
    published.append({**published[0], "name": "lesion_info.csv", "size": len(lesions)})
    files = {
        "videos.csv": "video,path,patient,site,fps,crop,exclude\n"
        "Vidéo 1,1.mp4,a,north,,auto,\nv2,2.mp4,b,,12.5,,0-1;5-end\nv3,3.mp4,c,,,1 2 30 40,\n"
        "v4,frames,d,,,,\n",
        "labels.csv": "video,frame,polyp,type,x1,y1,x2,y2\n"
        + "".join(f"{v},0,1,flat,1,1,9,9\n" for v in ("Vidéo 1", "v2", "v3", "v4")),
        "wide_plug_in.py": "Net = None\n",
        "model/config.json": json.dumps({"model_type": "vit"}),
        "saved/encoder.json": json.dumps(card),
        "bare/encoder.json": json.dumps(card),
        "colon/figshare.json": json.dumps({"files": published}),
        "colon/video_info.csv": info,
        "colon/lesion_info.csv": lesions,
    }
    opaque = [
        *("1.mp4", "2.mp4", "3.mp4", "frames/0.png", "weights.pth", "saved/encoder.safetensors"),
        "model/model.safetensors",
        *(f"cholec/videos/video{n}.mp4" for n in ("01", "41", "49")),
        *(f"cholec/phase_annotations/video{n}-phase.txt" for n in ("01", "41", "49")),
    ]
    for name, text in (files | {name: name * 9 for name in opaque}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
        os.utime(name, (1e9, 1e9))


def stored_names(name, **changes):
    """Each output, labels file and folder of embeddings that is named after its content.

    Left out are the stride study's probes and projections, which take seconds to make again, and
    the marks of downloads, which last only for a run.
    """
    study, settings = STUDIES[name]
    plan = build_plan(load_config(settings | changes), study)
    raise_all(plan.problems)
    names = {each.labels for data in plan.data for each in data.videos}
    for job in plan.jobs:
        if job.rule.startswith(("evaluate", "project", "download")):
            continue
        names.add(job.output)
        names.update(path for each in getattr(job, "sets", ()) for path in each.folders.values())
    return sorted(path.relative_to("results").as_posix() for path in names)
