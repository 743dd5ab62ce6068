"""How each stage grows from 600 to 6,000 videos; and what planning a large study costs.

python tests/benchmarks/growth.py FOLDER [videos] [planning] [labels]
"""

import os
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
from scale import measure

from endostride.data.images import Packer
from endostride.formats.frames import StoredFrame, StoreInfo, write_frames
from endostride.running.schedule import Schedule
from endostride.running.starting import begin
from endostride.study.needs import Needs
from support.starts import write_image_start
from support.studies import ALL_RULES, every_job, planned, small, snakemake_command

FRAMES = 24
STUDY = small(
    strides=[1],
    evaluate={"hop": 4},
    baselines=["vit"],
    encoders={"vit": {"kind": "saved", "path": "vit"}},
)
WIDE = small(
    STUDY,
    pretrain=False,
    strides=[1, 2, 4],
    split={"folds": 5},
    evaluate={"tasks": ["polyp", "in_frame"]},
    tasks={"in_frame": {"columns": ["polyp"], "level": "frame"}},
)


def write_sheets(videos, frames):
    """Each source is a few bytes, since the frames are stored directly."""
    Path("v").mkdir(exist_ok=True)
    write_image_start(Path("vit"), 32)
    with Path("videos.csv").open("w") as sheet, Path("labels.csv").open("w") as labels:
        sheet.write("video,path,patient,site\n")
        labels.write("video,frame,polyp\n")
        for n in range(videos):
            Path(f"v/{n}.mp4").write_text(f"video {n}")
            sheet.write(f"video{n:04d},v/{n}.mp4,p{n},s{n % 4}\n")
            polyp = range(frames // 3, frames // 2 if n % 3 else 0)
            labels.writelines(f"video{n:04d},{f},{int(f in polyp)}\n" for f in range(frames))


def stages(count):
    write_sheets(count, FRAMES)
    found = {"dry run": (*measure("  dry run", snakemake_command(Path.cwd(), STUDY, "-n")), "")}
    plan, rng, packer = planned(STUDY), np.random.default_rng(0), Packer(32, 90)
    for job in plan.of("extract_frames"):
        light = rng.uniform(0.3, 1, (FRAMES, 1, 1, 1))
        images = (rng.integers(0, 256, (FRAMES, 32, 32, 3)) * light).astype(np.uint8)
        rows = (StoredFrame(n, n / 25, *packer.pack(image)) for n, image in enumerate(images))
        write_frames(job.output, StoreInfo(32, 25), rows)
    jobs, needs = every_job(plan), Needs(plan.jobs, plan.data)
    schedule = Schedule(jobs)
    due = [job.output for job in jobs if job.rule in ALL_RULES and schedule.is_due(job)]
    running = [schedule.producer(path) for path in schedule.targets(due)]
    begin([plan], schedule, running)
    for job in sorted(running, key=lambda job: ALL_RULES.index(job.rule)):
        command = [sys.executable, "-m", "endostride.stages", job.file, "--log", "job.log"]
        job_itself = schedule.members(job)[-1]
        asked = needs.megabytes(job_itself) if job_itself in plan.jobs else 2000
        seconds, megabytes = measure(f"  {job.rule}", command)
        so_far, most, _ = found.get(job.rule, (0, 0, 0))
        found[job.rule] = (so_far + seconds, max(most, megabytes), asked)
    return found


def videos():
    found = []
    for count in (600, 6000):
        print(count, "videos")
        Path(str(count)).mkdir()
        with chdir(str(count)):
            found.append(stages(count))
    for name, (seconds, megabytes, asked) in found[1].items():
        growth = seconds / found[0][name][0], megabytes / found[0][name][1]
        print(f"{name}: x {growth[0]:.1f} s, x {growth[1]:.1f} MB; {megabytes:.0f} of {asked} MB")


def planning():
    Path("2000").mkdir()
    with chdir("2000"):
        write_sheets(2000, FRAMES)
        measure("dry run, 2,000 videos", snakemake_command(Path.cwd(), STUDY, "-n"))
        measure("with three strides and five folds", snakemake_command(Path.cwd(), WIDE, "-n"))


def labels():
    Path("rows").mkdir()
    with chdir("rows"):
        write_sheets(60, 50_000)
        measure("dry run, 3,000,000 label rows", snakemake_command(Path.cwd(), STUDY, "-n"))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    os.chdir(sys.argv[1])
    for part in (videos, planning, labels):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()
