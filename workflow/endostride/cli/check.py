"""endostride check: what would go wrong, before any job is queued."""

import math
import os
import shutil
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tabulate import tabulate

from endostride.cli.design import check_design
from endostride.cli.study import config_of, enter_study
from endostride.config.architectures import image_architecture
from endostride.config.base import SPLITS
from endostride.config.schema import Config
from endostride.config.sources import ImageModelOptions
from endostride.errors import DamagedFile, condensed, listed
from endostride.formats.frames import FrameStore
from endostride.jobs.footage import footage_leaks
from endostride.jobs.names import Names
from endostride.jobs.records import (
    BaselineJob,
    DownloadJob,
    EmbedJob,
    ExtractJob,
    IndexJob,
    PretrainJob,
)
from endostride.progress import duration
from endostride.running.leftovers import unmasked_warning
from endostride.running.objections import Length, examine
from endostride.running.plans import Plan, build_plan
from endostride.running.schedule import Schedule
from endostride.running.starting import phantom_objections
from endostride.study.needs import (
    FLOP_PER_SECOND_OF_A_CORE,
    FLOP_PER_SECOND_OF_A_GPU,
    JPEG_BYTES_PER_PIXEL,
    Needs,
)

Lengths = dict[Path, Length]
_NETWORK_RULES = {"pretrain": "pre-training", "embed": "embedding", "finetune": "probes"}
_TOO_LONG_FOR_A_CPU = 12 * 3600
_USUAL_WIDTH, _USUAL_DEPTH = 768, 12
_COPIES_OF_THE_WEIGHTS = 8
"""While training: the encoder, and two checkpoints with the optimiser's state."""


def run(arguments: Namespace) -> int:
    config = config_of(enter_study(arguments))
    names = Names()
    plans = [build_plan(config, study, names) for study in config.studies]
    status = max(map(_check, plans))
    if arguments.gpu:
        from endostride.cli.check_gpu import check_gpu

        status = max(status, *map(check_gpu, plans))
    return status


def _check(plan: Plan) -> int:
    found, schedule = examine(plan), Schedule(plan.jobs)
    problems = [*plan.problems, *phantom_objections(plan.study.config), *found.problems]
    if not problems:
        problems += _footage_leaks(plan, schedule)
    warnings = [*plan.names.notices, *plan.study.warnings]
    warnings += filter(None, [unmasked_warning([plan])])
    warnings += found.warnings
    warnings += _too_short(plan, found.lengths)
    warnings += [
        f"Not run: {entry.cell.task} by {entry.cell.protocol}, since {entry.note}."
        for entry in plan.study.entries
        if entry.note and entry.cell.protocol
    ]
    warnings += _weights_to_fetch(plan)

    videos = _frames_by_video(plan, found.lengths).values()
    print(f"{len(videos)} videos, about {sum(video.frames for video in videos):,} frames.\n")
    if all(data.videos for data in plan.data):
        print(check_design(plan, warnings), "\n")
        _print_needs(plan, schedule, found.lengths, warnings)
    told = set(problems)
    warnings = [warning for warning in warnings if warning not in told]
    for heading, lines in (("Warnings", warnings), ("Problems", problems)):
        if lines:
            print(f"\n{heading}:", *condensed(lines), sep="\n- ")
    print("" if problems else "\nNo problems found.")
    return int(bool(problems))


def _print_needs(plan: Plan, schedule: Schedule, lengths: Lengths, warnings: list[str]) -> None:
    jobs = Counter(job.rule for job in plan.jobs)
    pending = Counter(job.rule for job in filter(schedule.is_due, plan.jobs))
    print(tabulate([(r, n, pending[r]) for r, n in jobs.items()], ("Rule", "Jobs", "To run")), "\n")
    needed, free = _disk_bytes(plan, lengths), shutil.disk_usage(".").free
    parts = ", ".join(f"{name} {size / 1e9:.2f}" for name, size in needed.items() if size)
    total = sum(needed.values())
    print(f"Disk: about {total / 1e9:.2f} GB more ({parts or 'none'}); {free / 1e9:.0f} GB free.")
    print(_cost(plan, schedule, warnings))
    if total > free:
        warnings.append("The study may not fit on this disk.")


def _cost(plan: Plan, schedule: Schedule, warnings: list[str]) -> str:
    """From the networks' arithmetic alone."""
    needs, flop = Needs(plan.jobs, plan.data), defaultdict[str, float](float)
    for job in filter(schedule.is_due, plan.jobs):
        flop[_NETWORK_RULES.get(job.rule, "")] += math.prod(needs.work(job))
    if not (total := sum(flop.values())):
        return "Time: no network has to run."
    cores = os.cpu_count() or 1
    on_gpu, here = total / FLOP_PER_SECOND_OF_A_GPU, total / FLOP_PER_SECOND_OF_A_CORE / cores
    if here > _TOO_LONG_FOR_A_CPU and not any(job.gpus for job in plan.jobs):
        warnings.append(
            f"No GPU is in use here, and on this machine's CPU the study would take about "
            f"{duration(here)}. Run it on a cluster, or try it with a smaller model and clips."
        )
    shares = ", ".join(f"{name} {each / total:.0%}" for name, each in flop.items() if each)
    return (
        f"Time in networks: roughly {duration(on_gpu)} on one large GPU, or {duration(here)} on "
        f"this machine's {cores} cores ({shares}). On a GPU node, --gpu measures it."
    )


def _footage_leaks(plan: Plan, schedule: Schedule) -> Iterator[str]:
    """Does what the next run's first jobs would, where the frames are stored for it."""
    compared = set()
    for job in plan.jobs:
        if not (isinstance(job, IndexJob) and schedule.is_due(job)):
            continue
        # Tasks and frame sizes have the same videos in the same splits.
        splits = tuple((each.video.fingerprint, each.video.split) for each in job.videos)
        key = splits, job.crops, job.name if job.outside else None
        if key not in compared and all(store.exists() for store in job.inputs["frames"]):
            compared.add(key)
            with suppress(DamagedFile):  # It has been warned of.
                yield from footage_leaks(job, [FrameStore(each.store) for each in job.videos])


def _frames_by_video(plan: Plan, lengths: Lengths) -> dict[tuple[str, str], Length]:
    """Returns each video once, by its data set and its name."""
    return {
        (each.dataset or data.request.name, each.video.name): lengths[each.store]
        for data in plan.data
        for each in data.videos
        if each.store in lengths
    }


def _clips(config: Config, length: Length, stride: int | str) -> int:
    return length.clips(max(arm.clip.frames for arm in config.arms), stride, config.evaluate.hop)


def _too_short(plan: Plan, lengths: Lengths) -> Iterator[str]:
    config = plan.study.config
    trains_on_clips = any(row.stride for row in plan.study.own_rows)
    if not (trains_on_clips or any(task.has_strides for task in plan.study.tasks.values())):
        return
    videos = {
        each.listed.name: each
        for data in plan.data
        for each in data.videos
        if each.store in lengths and not data.request.all_train
    }
    for stride in config.strides:
        short = {n: v for n, v in videos.items() if not _clips(config, lengths[v.store], stride)}
        if short:
            yield f"Too short for a clip at stride {stride}: {listed(list(short), 30)}."
        with_clips = {each.video.split for name, each in videos.items() if name not in short}
        emptied = {each.video.split for each in short.values()} - with_clips
        if splits := [split for split in SPLITS if split in emptied]:
            yield (
                f"Every {' and '.join(splits)} video is too short for stride {stride}, so scores "
                "at it may be undefined. Lower it, or clip.frames."
            )


def _weights_to_fetch(plan: Plan) -> list[str]:
    return [
        f"The weights of {job.options.name} are not cached in this study. The submit host fetches "
        "them; if it is offline, run the target 'weights' on a machine that is not."
        for job in plan.jobs
        if isinstance(job, BaselineJob) and not job.output.exists()
        if isinstance(job.options, ImageModelOptions)
    ]


def _disk_bytes(plan: Plan, lengths: Lengths) -> dict[str, float]:
    needed = dict.fromkeys(("archives", "frames", "encoders", "embeddings"), 0.0)
    archives, width = [], _USUAL_WIDTH
    config = plan.study.config
    videos = _frames_by_video(plan, lengths).values()
    clips = {s: sum(_clips(config, video, s) for video in videos) for s in (1, *config.strides)}
    for job in plan.jobs:
        if isinstance(job, PretrainJob):
            stack = image_architecture(job.settings["model"], 224).encoder
            width, size = stack.width, 4 * (12 * stack.depth * stack.width + 1536) * stack.width
            needed["encoders"] += 0 if job.output.exists() else _COPIES_OF_THE_WEIGHTS * size
        if job.output.exists():
            continue
        if isinstance(job, DownloadJob):
            archives += [file.size for path, file in job.files.items() if not path.exists()]
        elif isinstance(job, ExtractJob) and job.output in lengths:
            needed["frames"] += lengths[job.output].frames * job.size**2 * JPEG_BYTES_PER_PIXEL
        elif isinstance(job, EmbedJob):
            needed["embeddings"] += sum(
                4 * width * clips[s.stride] * (_USUAL_DEPTH if order == "layers" else 1)
                for s in job.sets
                for order in s.folders
            )
    source = config.datasets[config.dataset]
    held = getattr(source, "delete_archives", False) and getattr(source, "archives_on_disk", 0)
    needed["archives"] = sum(sorted(archives)[-held:])
    return needed
