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
from endostride.formats.atomic import write_text
from endostride.plan import paths
from endostride.plan.build import build_plan, report_job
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


def planned(config, study="stride"):
    plan = build_plan(load_config(config), study)
    raise_all(plan.problems)
    plan.save()
    return plan


def run_jobs(plan, *rules):
    """Runs stages in this process, which spares their start-up."""
    for rule in rules:
        stage = re.sub(r"^(evaluate|embed)_.*", r"\1", rule)
        module = import_module(f"endostride.stages.{stage}")
        for job in plan.of(rule):
            if not job.output.exists():
                module.run(job.file, Allocation())
        if rule == "write_report":
            job = report_job(paths.REPORT, [plan.study])
            write_text(job.file, job.model_dump_json())
            module.run(job.file, Allocation())
        elif rule not in paths.OUTPUT:
            module.run(plan.study.file, Allocation())


DATA_RULES = ("download", "extract_frames", "index_dataset")
ENCODER_RULES = ("prepare_baseline", "pretrain", "embed", "embed_colour")
EVALUATION_RULES = ("evaluate_linear", "evaluate_anomaly", "evaluate_matrix", "evaluate_controls")
FINAL_RULES = ("aggregate", "write_tables", "score_clinical", "draw_figures", "write_report")
ALL_RULES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "project_umap", *FINAL_RULES)
MSN_RULES = (
    *DATA_RULES,
    "prepare_baseline",
    "pretrain",
    "embed",
    "embed_colour",
    "probe_classes",
    "finetune",
    "train_temporal",
    "write_msn_tables",
    "draw_msn_figures",
    "write_report",
)
SHORT_MSN = {
    "size": 32,
    "pretrain": {"epochs": 1, "batch_size": 8, "focal_size": 16, "focal_views": 2},
    "finetune": {"epochs": 2, "batch_size": 8, "learning_rate": [1e-3]},
    "temporal": {"epochs": 2, "layers": 3, "channels": 8},
    "low_shot": {"fractions": [0.5, 1], "draws": 1},
    "ablations": [],
}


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
    text = (
        rf"\documentclass{{article}}\usepackage{{booktabs}}{preamble}"
        rf"\begin{{document}}{body}{inputs}\end{{document}}"
    )
    (results / "paper.tex").write_text(text)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=results, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-3000:]
    return done.stdout
