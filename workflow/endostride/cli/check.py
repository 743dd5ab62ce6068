"""endostride check: what would go wrong, before any job is queued."""

import math
import os
import shutil
from argparse import Namespace
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from endostride.cli.design import check_design
from endostride.cli.study import config_of, enter_study
from endostride.config.architectures import image_architecture
from endostride.config.base import SPLITS
from endostride.config.sources import ImageModelOptions
from endostride.data.clips import ClipGrid
from endostride.data.images import Packer
from endostride.datasets.fingerprints import holds_content
from endostride.datasets.sheet import SheetDataset
from endostride.errors import StudyError, listed
from endostride.formats.frames import FrameStore
from endostride.plan.build import Plan, build_plan
from endostride.plan.jobs import BaselineJob, DownloadJob, EmbedJob, ExtractJob, PretrainJob
from endostride.plan.leftovers import unmasked_warning
from endostride.plan.names import Names
from endostride.plan.needs import (
    FLOP_PER_SECOND_OF_A_CORE,
    FLOP_PER_SECOND_OF_A_GPU,
    JPEG_BYTES_PER_PIXEL,
    Needs,
)
from endostride.plan.schedule import Schedule
from endostride.plan.starting import phantom_objections
from endostride.progress import duration


class _Length(NamedTuple):
    frames: int
    fps: float
    gaps: tuple[tuple[int, int], ...] = ()


Lengths = dict[str, _Length]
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
    problems, warnings = [*plan.problems, *phantom_objections(plan.study.config)], []
    warnings += [
        *plan.names.notices,
        *plan.study.warnings,
        *filter(None, [unmasked_warning([plan])]),
    ]
    lengths = _lengths(plan, problems, warnings)
    problems += _label_faults(plan, lengths)
    if plan.study.rule == "stride":
        _check_lengths(plan, lengths, problems, warnings)
        warnings += [
            f"Not run: {entry.cell.task} by {entry.cell.protocol}, since {entry.note}."
            for entry in plan.study.entries
            if entry.note
        ]
    design = check_design(plan, problems, warnings)
    warnings += _weights_to_fetch(plan)

    jobs = Counter(job.rule for job in plan.jobs)
    pending = Counter(job.rule for job in filter(Schedule(plan.jobs).is_due, plan.jobs))
    print(f"{len(lengths)} videos, about {sum(n.frames for n in lengths.values()):,} frames.\n")
    print(design, "\n")
    print(tabulate([(r, n, pending[r]) for r, n in jobs.items()], ("Rule", "Jobs", "To run")), "\n")
    needed, free = _disk_bytes(plan, lengths), shutil.disk_usage(".").free
    parts = ", ".join(f"{name} {size / 1e9:.2f}" for name, size in needed.items() if size)
    total = sum(needed.values())
    print(f"Disk: about {total / 1e9:.2f} GB more ({parts or 'none'}); {free / 1e9:.0f} GB free.")
    print(_cost(plan, warnings))
    if sum(needed.values()) > free:
        warnings.append("The study may not fit on this disk.")
    for heading, lines in (("Warnings", warnings), ("Problems", problems)):
        if lines:
            print(f"\n{heading}:", *dict.fromkeys(lines), sep="\n- ")
    print("" if problems else "\nNo problems found.")
    return int(bool(problems))


def _cost(plan: Plan, warnings: list[str]) -> str:
    """From the networks' arithmetic alone."""
    needs, flop = Needs(plan.jobs, plan.data), defaultdict[str, float](float)
    for job in filter(Schedule(plan.jobs).is_due, plan.jobs):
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


def _label_faults(plan: Plan, lengths: Lengths) -> list[str]:
    """Of the labels that are still to be stored. Boxes have frames of their own."""
    wanted = {
        each.labels: (data, each)
        for data in plan.data
        for each in data.videos
        if not (each.labels.exists() or data.index.crops) and each.listed.name in lengths
    }
    return [
        fault
        for data, each in wanted.values()
        if holds_content(each.video.own_source)
        for fault in data.dataset_of(each).label_faults(each.video, data.index.labels)
    ]


def _lengths(plan: Plan, problems: list[str], warnings: list[str]) -> Lengths:
    """Opens each video that is not stored yet, and decodes its first frame."""
    lengths, told = {}, dict[str, list[str]]()
    # A video may be stored at several sizes. A store that exists tells its length exactly.
    stored = [(each, data) for data in plan.data for each in data.videos]
    stored.sort(key=lambda pair: (not pair[1].request.crops, pair[0].store.exists()))
    videos = {each.listed.name: (each, data) for each, data in stored}
    for name, (each, data) in videos.items():
        dataset = data.dataset_of(each)
        try:
            if each.store.exists():
                store = FrameStore(each.store)
                lengths[name] = _Length(len(store), store.fps, store.gaps)
            elif dataset.can_read(each.video.own_source):
                if isinstance(dataset, SheetDataset):
                    info, frames = dataset.frames(each.video, Packer(32, 50), Path())
                    next(frames)
                    for warning in info.warnings:
                        told.setdefault(warning, []).append(name)
                lengths[name] = _Length(*dataset.length(each.video))
        except StudyError as error:
            problems.append(str(error))
    warnings += [f"{listed(names)}: {warning}" for warning, names in told.items()]
    return lengths


def _clip_counts(plan: Plan, lengths: Lengths, stride: int | str) -> dict[str, int]:
    config = plan.study.config
    frames = max(arm.clip.frames for arm in config.arms)
    return {
        name: len(ClipGrid.of(length, frames, stride, config.evaluate.hop).centres)
        for name, length in lengths.items()
    }


def _check_lengths(plan: Plan, lengths: Lengths, problems: list[str], warnings: list[str]) -> None:
    split_of = {each.listed.name: each.video.split for data in plan.data for each in data.videos}
    by_stride = plan.of("pretrain") or any(task.has_strides for task in plan.study.tasks.values())
    for stride in plan.study.config.strides if by_stride else ():
        counts = _clip_counts(plan, lengths, stride)
        if short := [name for name, count in counts.items() if not count]:
            warnings.append(f"Too short for a clip at stride {stride}: {listed(short, 30)}.")
        emptied = {split_of[name] for name in short} - {split_of[n] for n in counts if counts[n]}
        problems += [
            f"Every {split} video is too short for stride {stride}. Lower it, or clip.frames."
            for split in SPLITS
            if split in emptied
        ]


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
    clips = {s: sum(_clip_counts(plan, lengths, s).values()) for s in (1, *config.strides)}
    length_of = {
        each.store: lengths[each.listed.name]
        for data in plan.data
        for each in data.videos
        if each.listed.name in lengths
    }
    for job in plan.jobs:
        if isinstance(job, PretrainJob):
            stack = image_architecture(job.settings["model"], 224).encoder
            width, size = stack.width, 4 * (12 * stack.depth * stack.width + 1536) * stack.width
            needed["encoders"] += 0 if job.output.exists() else _COPIES_OF_THE_WEIGHTS * size
        if job.output.exists():
            continue
        if isinstance(job, DownloadJob):
            archives += [file.size for path, file in job.files.items() if not path.exists()]
        elif isinstance(job, ExtractJob) and job.output in length_of:
            needed["frames"] += length_of[job.output].frames * job.size**2 * JPEG_BYTES_PER_PIXEL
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
