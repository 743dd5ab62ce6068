"""Small studies, and ways to run them."""

import os
import re
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import yaml

from endostride.config.load import load_config, merged
from endostride.config.schema import ControlSettings
from endostride.errors import raise_all
from endostride.plan.build import build_plan
from endostride.stages.launch import Allocation
from support.videos import footage, write_video

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
SMALL = {
    "dataset": "mine",
    "datasets": {"mine": {"kind": "sheet", "videos": "videos.csv", "labels": "labels.csv"}},
    "strides": [1, 3],
    "seeds": [0],
    "clip": {"frames": 4, "size": 32},
    "pretrain": {"steps": 4, "batch_size": 4, "mask_ratio": 0.75},
    "evaluate": {"hop": 2},
    "baselines": [],
    "device": "cpu",
}
NO_EXTRAS = {
    "evaluate": {"matrix": False},
    "controls": dict.fromkeys(ControlSettings.model_fields, False),
}


def small(*changes, **more):
    config = SMALL
    for change in (*changes, more):
        config = merged(config, change)
    return config


def write_sheet_study(folder, splits=("train", "train", "val", "test", "test"), names=None):
    """Videos of 40 frames at 25 fps; frames 15 to 24 have a bright square, labelled as a polyp."""
    names = names or [f"v{number}" for number in range(len(splits))]
    videos, labels = ["video,path,patient,split"], ["video,frame,polyp"]
    for number, (name, split) in enumerate(zip(names, splits, strict=True)):
        frames = footage(number)
        frames[15:25, 20:44, 20:44] = (250, 250, 40)
        write_video(folder / f"{number}.mp4", frames)
        videos.append(f"{name},{number}.mp4,p{number},{split}")
        labels += [f"{name},{frame},{int(15 <= frame < 25)}" for frame in range(40)]
    (folder / "videos.csv").write_text("\n".join(videos) + "\n")
    (folder / "labels.csv").write_text("\n".join(labels) + "\n")


def planned(config):
    plan = build_plan(load_config(config))
    raise_all(plan.problems)
    plan.save()
    return plan


def run_jobs(plan, *rules):
    """Runs stages in this process, which spares their start-up."""
    for rule in rules:
        stage = re.sub(r"^(evaluate|embed)_.*", r"\1", rule)
        module = import_module(f"endostride.stages.{stage}")
        for job in plan.of(rule) or [plan.study] * (rule in FINAL_RULES):
            if job is plan.study or not job.output.exists():
                module.run(job.file, Allocation())


DATA_RULES = ("download", "extract_frames", "index_dataset")
ENCODER_RULES = ("pretrain", "prepare_baseline", "embed", "embed_colour")
EVALUATION_RULES = ("evaluate_linear", "evaluate_anomaly", "evaluate_matrix", "evaluate_controls")
FINAL_RULES = ("aggregate", "write_tables", "score_clinical", "draw_figures", "write_report")
ALL_RULES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "project_umap", *FINAL_RULES)


def snakemake_command(folder, config, *arguments):
    (folder / "study.yaml").write_text(yaml.safe_dump(config))
    command = [BIN / "snakemake", *arguments, "-s", ROOT / "Snakefile", "-d", folder]
    return [*command, "--configfile", folder / "study.yaml"]


def snakemake(folder, config, *arguments, succeeds=True, env=None):
    done = subprocess.run(
        snakemake_command(folder, config, *arguments),
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | (env or {}),
        timeout=1200,
    )
    assert (done.returncode == 0) == succeeds, done.stdout[-6000:]
    return done.stdout


def would_run(folder, config, *arguments):
    """The jobs of a dry run, counted by rule."""
    table = snakemake(folder, config, *arguments, "--dry-run").partition("Job stats:")[2]
    rows = re.findall(r"^(\w+) +(\d+)$", table.partition("\n\n")[0], re.MULTILINE)
    return {rule: int(count) for rule, count in rows if rule not in ("total", "all")}


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def compile_latex(results, tables, preamble="", body=""):
    inputs = "".join(rf"\input{{{table.relative_to(results)}}}\clearpage" for table in tables)
    text = rf"\documentclass{{article}}\usepackage{{booktabs}}{preamble}\begin{{document}}{body}{inputs}\end{{document}}"
    (results / "paper.tex").write_text(text)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=results, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-3000:]
    return done.stdout
