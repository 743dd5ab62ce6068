"""Small studies, and ways to run them."""

import os
import re
import subprocess
import sys
import time
from copy import deepcopy
from pathlib import Path

import numpy as np
import yaml

from endostride.config.load import load_config, merged
from endostride.config.parts import objective_named
from endostride.config.schema import ControlSettings
from endostride.errors import raise_all
from endostride.running.plans import build_plan, report_of
from endostride.running.schedule import Schedule
from endostride.running.starting import begin
from endostride.stages.launch import Allocation
from endostride.stages.running import run_job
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
    return deepcopy(config)  # A test may change it.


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
    """A plan that has been started, though no job has run."""
    plan = build_plan(load_config(config), study)
    raise_all(plan.problems)
    begin([plan], Schedule(plan.jobs), [])
    return plan


def every_job(plan):
    return [*plan.jobs, *plan.finals, report_of([plan])]


def due(plan):
    jobs = every_job(plan)
    return list(filter(Schedule(jobs).is_due, jobs))


def run_jobs(plan, *rules):
    """Runs the due jobs of these rules in this process, which spares their start-up.

    Their order comes from their inputs alone, and is otherwise as late as possible, so that a
    missing edge shows.
    """
    jobs = every_job(plan)
    schedule = Schedule(jobs)
    ran = [job for job in jobs if job.rule in rules and schedule.is_due(job)]
    chosen = {path: schedule.producer(path) for path in schedule.targets(j.output for j in ran)}
    begin([plan], schedule, list(chosen.values()))

    def run(job):
        if job and chosen.pop(job.output, None):
            waits_for = [path for name in job.inputs for path in schedule.inputs(job, name)]
            for path in (*waits_for, *schedule.missing_frames(job)):
                run(schedule.producer(path))
            for path in job.outputs:
                path.unlink(missing_ok=True)
            run_job(job.file, Allocation())

    for job in reversed(list(chosen.values())):
        run(job)
    return ran


def videomae_settings(**pretrain):
    return objective_named("videomae").Settings(
        **load_config({"pretrain": pretrain}).arms[0].pretrain
    )


def folders(plan):
    """Of the encoders, in the order of the table."""
    return [folder for seeds in plan.study.encoders().values() for folder in seeds]


DATA_RULES = ("download", "extract_frames", "index_dataset")
ENCODER_RULES = ("prepare_baseline", "pretrain", "embed", "embed_colour")
EVALUATION_RULES = ("evaluate_linear", "evaluate_anomaly", "evaluate_matrix", "evaluate_controls")
EVALUATION_RULES += ("evaluate_probe", "finetune", "train_temporal")
FINAL_RULES = ("aggregate", "write_tables", "score_clinical", "draw_figures")
ALL_RULES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "project_umap", *FINAL_RULES)
ALL_RULES += ("write_contact_sheets", "write_report")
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
    "write_msn_report",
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


class Output(str):
    succeeded: bool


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
    output = Output(done.stdout)
    output.succeeded = done.returncode == 0
    assert succeeds in (None, output.succeeded), output[-6000:]
    return output


def would_run(folder, config, *arguments):
    """The jobs of a dry run, counted by rule."""
    return jobs_in(snakemake(folder, config, *arguments, "--dry-run"))


def jobs_in(output):
    table = output.partition("Job stats:")[2]
    rows = re.findall(r"^(\w+) +(\d+)$", table.partition("\n\n")[0], re.MULTILINE)
    assert bool(rows) != ("Nothing to be done" in output), output[-3000:]
    return {rule: int(count) for rule, count in rows if rule not in ("total", "all")}


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def rules(jobs):
    return {job.rule for job in jobs}


def spoil(path, at=0.5, length=512):
    """Overwrites bytes in place, as a bad disk does: the size and the date stay."""
    content, before = bytearray(path.read_bytes()), path.stat()
    start = int(at * len(content))
    piece = content[start : start + length]
    content[start : start + len(piece)] = bytes(len(piece)) if any(piece) else b"\1" * len(piece)
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def snapshot(folder):
    """Tells if any file under `folder` is written, added or removed."""
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def examples(page):
    """The files in a docs page: each code block that begins with its name."""
    text = (ROOT / "docs" / page).read_text()
    return dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", text, re.DOTALL))


def write_labelled_study(folder):
    """Seven videos of 40 frames, in which each label has a patch of the picture to itself."""
    splits = ("train", "train", "train", "val", "test", "test", "test")
    videos = ["video,path,patient,split,Diagnosis"]
    labels = ["video,frame,Bleeding,phase,BBPS,grasper,hook,type,x1,y1,x2,y2"]
    for number, split in enumerate(splits):
        frames, ill = footage(number) // 8, number % 2
        frames += np.uint8(25 * ill)
        for frame in range(40):
            bleeding, phase = 10 <= frame < 24, (frame // 14 + number) % 3
            # Videos whose patches changed at the same moments would count as the same footage.
            bbps = (frame // (3 + number) + number) % 4
            grasper, hook = (frame + 3 * number) % 20 < 10, (frame + 7 * number) % 40 < 25
            frames[frame, :32, :32, 0] += 200 * np.uint8(bleeding)
            frames[frame, :32, 32:, phase] += 200
            frames[frame, 32:, :16] += 60 * np.uint8(bbps)
            frames[frame, 32:, 16:32, 1] += 200 * np.uint8(grasper)
            frames[frame, 32:, 32:48, 2] += 200 * np.uint8(hook)
            name = ("In", "at work", "OUT")[phase]
            cells = (("no", "yes")[bleeding], name, bbps, int(grasper), int(hook), name)
            labels.append(f"v{number},{frame},{','.join(map(str, cells))},34,2,62,30")
        write_video(folder / f"{number}.mp4", frames)
        videos.append(f"v{number},{number}.mp4,p{number},{split},{('healthy', 'colitis')[ill]}")
    (folder / "videos.csv").write_text("\n".join(videos) + "\n")
    (folder / "labels.csv").write_text("\n".join(labels) + "\n")
