"""From the sheet to Table 1 with DINOv2-S on PolypGen's frames, beside `plain_study.py`.

Each figure is our CPU time over the script's, so lower is better. The two run at the same time, on
a core each, so that a change in the machine's speed reaches both. Our time holds everything,
Snakemake and every start of Python too, but for the intervals and the controls, which are apart.
"""

import json
import os
import sys
from pathlib import Path

import pandas as pd
import yaml
from cpu_time import Timed, seconds_by_rule
from huggingface_hub import snapshot_download

SCRIPT = Path(__file__).with_name("plain_study.py")
ON_FRAMES = {"columns": ["polyp"], "level": "frame", "every": 1}
STUDIES = {
    "frame_task": {"evaluate": {"tasks": ["in_frame"]}, "tasks": {"in_frame": ON_FRAMES}},
    "strides_under_folds": {
        "strides": [1, 2, 3],
        "clip": {"frames": 4},
        "split": {"folds": 5},
        "evaluate": {"tasks": ["polyp", "in_frame"], "hop": 1},
        "tasks": {"in_frame": ON_FRAMES},
    },
    "segmentation": {
        "evaluate": {"tasks": ["outline"]},
        "tasks": {"outline": {"kind": "segmentation"}},
    },
}


def settings(name, data):
    sheets = {sheet: str(data / f"polypgen/{sheet}.csv") for sheet in ("videos", "labels")}
    dataset = {"kind": "sheet", **sheets}
    if name == "segmentation":
        dataset |= {"outlines": str(data / "polypgen-masks")}
    study = {
        "dataset": "polypgen",
        "datasets": {"polypgen": dataset},
        "pretrain": False,
        "baselines": ["dinov2-small"],
        "strides": [1],
        "clip": {"frames": 1},
        "device": "cpu",
    }
    study |= STUDIES[name]
    return study | {"evaluate": study["evaluate"] | {"probes": ["linear"], "matrix": False}}


def side_by_side(name, root):
    if "ENDOSTRIDE_REFERENCE_DIR" not in os.environ:
        print(f"{name} is left out: ENDOSTRIDE_REFERENCE_DIR does not name the real data.")
        return {}
    data = Path(os.environ["ENDOSTRIDE_REFERENCE_DIR"]).resolve() / "data"
    snapshot_download("facebook/dinov2-small", allow_patterns=["*.json", "*.safetensors"])
    folder = root / name
    folder.mkdir()
    (folder / "study.yaml").write_text(yaml.safe_dump(settings(name, data)))

    script = Timed(root / f"{name}-script", SCRIPT, name, data, CUDA_VISIBLE_DEVICES="")
    ours = Timed(folder, "-m", "endostride", "run", "results/table1.tex", "--cores", "1")
    total = ours.seconds()
    theirs = script.seconds()

    by_rule = seconds_by_rule(folder)
    by_rule["snakemake"] = total - by_rule.total()
    told = ", ".join(f"{rule} {seconds:.1f}" for rule, seconds in by_rule.most_common())
    print(f"{name}: the script took {theirs:.1f} s. We took {total:.1f} s: {told}", file=sys.stderr)
    metrics = pd.read_csv(folder / "results/metrics.csv")
    shown = metrics.query("protocol == 'linear' and metric in ['auroc', 'dice'] and fold.isna()")
    scores = json.loads(script.output.read_text().splitlines()[-1])
    print(f"  Its scores: {scores}. Ours: {shown['value'].round(3).tolist()}", file=sys.stderr)

    intervals, controls = by_rule["aggregate"], by_rule["evaluate_controls"]
    return {
        f"{name}_cost": (total - intervals - controls) / theirs,
        f"{name}_intervals": intervals / theirs,
        f"{name}_controls": controls / theirs,
    }


def frame_task(material, device, rounds):
    return side_by_side("frame_task", material.folder)


def strides_under_folds(material, device, rounds):
    return side_by_side("strides_under_folds", material.folder)


def segmentation(material, device, rounds):
    return side_by_side("segmentation", material.folder)
