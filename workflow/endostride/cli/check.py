"""endostride check: says what would go wrong in a study, before any job is queued.

A problem stops the study from running, and a warning does not. A job is due if the next run would
start it. A frame store is the file that holds one video's decoded frames.
"""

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
from endostride.config.base import SPLITS
from endostride.config.schema import Config
from endostride.config.sources import ImageModelOptions
from endostride.errors import DamagedFile, condensed, listed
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
from endostride.running.objections import Examination, Length, examine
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
"""Each video's length, by its frame store."""

_NETWORK_RULES = {"pretrain": "pre-training", "embed": "embedding", "finetune": "probes"}
"""The rules that run a network, each with what the estimate of time calls it."""
_TOO_MANY_SECONDS_FOR_A_CPU = 12 * 3600
_MOST_VIDEOS_NAMED = 30
_BYTES_IN_A_GB = 1e9
_BYTES_IN_A_FLOAT = 4
_USUAL_WIDTH = 768
_USUAL_DEPTH = 12
_VALUES_IN_A_TUBELET = 2 * 16 * 16 * 3
_COPIES_OF_THE_WEIGHTS = 8
"""While training: the encoder, and two checkpoints with the optimiser's state."""


def run(arguments: Namespace) -> int:
    """Checks each study that the settings name. Returns 1 if any has a problem, and else 0."""
    config = config_of(enter_study(arguments))
    names = Names()
    plans = [build_plan(config, study, names) for study in config.studies]
    statuses = [_check(plan) for plan in plans]
    if arguments.gpu:
        from endostride.cli.check_gpu import check_gpu

        statuses += [check_gpu(plan) for plan in plans]
    return max(statuses)


def _check(plan: Plan) -> int:
    """Prints one study's design, needs, warnings and problems. Returns the exit status."""
    examination = examine(plan)
    schedule = Schedule(plan.jobs)
    problems = [*plan.problems, *phantom_objections(plan.study.config), *examination.problems]
    if not problems:
        problems += _footage_leaks(plan, schedule)
    warnings = _warnings(plan, examination)

    videos = _video_lengths(plan, examination.lengths)
    print(_size_of(videos), end="\n\n")
    if all(data.videos for data in plan.data):
        print(check_design(plan, warnings), "\n")
        _print_needs(plan, schedule, examination.lengths, warnings)

    known_problems = set(problems)
    warnings = [warning for warning in warnings if warning not in known_problems]
    if warnings:
        print("\nWarnings:", *condensed(warnings), sep="\n- ")
    if problems:
        print("\nProblems:", *condensed(problems), sep="\n- ")
        print()
        return 1
    print("\nNo problems found.")
    return 0


def _size_of(lengths: list[Length]) -> str:
    """Returns a sentence on how many videos, frames and still images the study has."""
    videos = [length for length in lengths if not length.is_still]
    images = len(lengths) - len(videos)
    parts = [f"{images:,} images"] if images else []
    if videos or not images:
        parts.append(
            f"{len(videos)} videos, about {sum(video.frames for video in videos):,} frames"
        )
    return f"{', and '.join(parts)}."


def _warnings(plan: Plan, examination: Examination) -> list[str]:
    """Returns the warnings about the settings and the videos."""
    warnings = [*plan.names.notices, *plan.study.warnings]
    if unmasked := unmasked_warning([plan]):
        warnings.append(unmasked)
    warnings += examination.warnings
    warnings += _too_short(plan, examination.lengths)
    warnings += _not_run(plan)
    warnings += _weights_to_fetch(plan)
    return warnings


def _not_run(plan: Plan) -> Iterator[str]:
    """Yields why a probe is left out. It names the encoder if another encoder gets that probe."""
    entries = plan.study.entries
    fitted = {entry.cell.column for entry in entries if entry.scores}
    for entry in entries:
        cell = entry.cell
        if entry.note and cell.protocol:
            whom = f", for {cell.encoder}" if cell.column in fitted else ""
            yield f"Not run: {cell.task} by {cell.protocol}{whom}, since {entry.note}."


def _print_needs(plan: Plan, schedule: Schedule, lengths: Lengths, warnings: list[str]) -> None:
    """Prints the jobs, the disk and the time that the study still needs. May add to `warnings`."""
    jobs = Counter(job.rule for job in plan.jobs)
    due = Counter(job.rule for job in plan.jobs if schedule.is_due(job))
    rows = [(rule, count, due[rule]) for rule, count in jobs.items()]
    print(tabulate(rows, ("Rule", "Jobs", "To run")), "\n")

    needed = _disk_bytes(plan, lengths)
    total = sum(needed.values())
    free = shutil.disk_usage(".").free
    parts = ", ".join(
        f"{name} {size / _BYTES_IN_A_GB:.2f}" for name, size in needed.items() if size
    )
    print(
        f"Disk: about {total / _BYTES_IN_A_GB:.2f} GB more ({parts or 'none'}); "
        f"{free / _BYTES_IN_A_GB:.0f} GB free."
    )
    print(_time_needed(plan, schedule, warnings))
    if total > free:
        warnings.append("The study may not fit on this disk.")


def _time_needed(plan: Plan, schedule: Schedule, warnings: list[str]) -> str:
    """Returns an estimate of time from the networks' arithmetic alone. May add to `warnings`."""
    needs = Needs(plan.jobs, plan.data)
    flop_by_use: dict[str, float] = defaultdict(float)
    for job in filter(schedule.is_due, plan.jobs):
        work = needs.work(job)
        flop_by_use[_NETWORK_RULES.get(job.rule, "")] += work.samples * work.flop
    total = sum(flop_by_use.values())
    if not total:
        return "Time: no network has to run."

    cores = os.cpu_count() or 1
    gpu_seconds = total / FLOP_PER_SECOND_OF_A_GPU
    cpu_seconds = total / FLOP_PER_SECOND_OF_A_CORE / cores
    if cpu_seconds > _TOO_MANY_SECONDS_FOR_A_CPU and not any(job.gpus for job in plan.jobs):
        warnings.append(
            "No GPU is in use here, and on this machine's CPU the study would take about "
            f"{duration(cpu_seconds)}. Run it on a cluster, or try it with a smaller model and "
            "clips."
        )
    shares = ", ".join(f"{use} {flop / total:.0%}" for use, flop in flop_by_use.items() if flop)
    return (
        f"Time in networks: roughly {duration(gpu_seconds)} on one large GPU, or "
        f"{duration(cpu_seconds)} on this machine's {cores} cores ({shares}). On a GPU node, --gpu "
        "measures it."
    )


def _footage_leaks(plan: Plan, schedule: Schedule) -> Iterator[str]:
    """Yields a problem for footage that splits share, as the next run's index jobs would.

    It can compare only where all of such a job's frames are stored.
    """
    compared = set()
    for job in plan.jobs:
        if not (isinstance(job, IndexJob) and schedule.is_due(job)):
            continue
        # Tasks and frame sizes have the same videos in the same splits.
        splits = tuple((stored.video.fingerprint, stored.video.split) for stored in job.videos)
        key = (splits, job.crops, job.name if job.outside else None)
        if key not in compared and all(store.exists() for store in job.inputs["frames"]):
            compared.add(key)
            with suppress(DamagedFile):  # It has been warned of.
                yield from footage_leaks(job)


def _video_lengths(plan: Plan, lengths: Lengths) -> list[Length]:
    """Returns each video's length once, even if its frames are stored at several sizes."""
    by_dataset_and_name = {
        (stored.dataset or data.request.name, stored.video.name): lengths[stored.store]
        for data in plan.data
        for stored in data.videos
        if stored.store in lengths
    }
    return list(by_dataset_and_name.values())


def _longest_clip(config: Config) -> int:
    """Returns the most frames that a clip has in any arm of the study."""
    return max(arm.clip.frames for arm in config.arms)


def _too_short(plan: Plan, lengths: Lengths) -> Iterator[str]:
    """Yields warnings about the videos, and whole splits, that hold no clip at some stride."""
    config = plan.study.config
    trains_on_clips = any(row.stride for row in plan.study.own_rows)
    if not (trains_on_clips or any(task.has_strides for task in plan.study.tasks.values())):
        return
    videos = {
        video.listed.name: video
        for data in plan.data
        for video in data.videos
        if video.store in lengths and video.row is None and not data.request.all_train
    }
    frames = _longest_clip(config)
    for stride in config.strides:
        short = [
            name
            for name, video in videos.items()
            if not lengths[video.store].clips(frames, stride, config.evaluate.hop)
        ]
        if short:
            yield f"Too short for a clip at stride {stride}: {listed(short, _MOST_VIDEOS_NAMED)}."
        with_short = {videos[name].video.split for name in short}
        with_clips = {videos[name].video.split for name in videos.keys() - short}
        emptied = [split for split in SPLITS if split in with_short - with_clips]
        if emptied:
            yield (
                f"Every {' and '.join(emptied)} video is too short for stride {stride}, so scores "
                "at it may be undefined. Lower it, or clip.frames."
            )


def _weights_to_fetch(plan: Plan) -> list[str]:
    """Returns a warning for each public image model that the study has yet to fetch."""
    return [
        f"The weights of {job.options.name} are not cached in this study. The submit host fetches "
        "them; if it is offline, run the target 'weights' on a machine that is not."
        for job in plan.jobs
        if isinstance(job, BaselineJob) and not job.output.exists()
        if isinstance(job.options, ImageModelOptions)
    ]


def _disk_bytes(plan: Plan, lengths: Lengths) -> dict[str, float]:
    """Estimates the bytes that the study has yet to write, by the kind of file."""
    config = plan.study.config
    videos = _video_lengths(plan, lengths)
    frames = _longest_clip(config)
    alike = Counter(videos)
    clips_at = {
        stride: sum(
            count * video.clips(frames, stride, config.evaluate.hop)
            for video, count in alike.items()
        )
        for stride in (1, *config.strides)
    }
    needed = dict.fromkeys(("archives", "frames", "encoders", "embeddings"), 0.0)
    needs = Needs(plan.jobs, plan.data)
    archive_sizes: list[int] = []
    width = _USUAL_WIDTH  # Embeddings count as wide as the latest pre-trained encoder in the plan.
    for job in plan.jobs:
        if isinstance(job, PretrainJob):
            encoder = needs.stack_of(job)
            width = encoder.width
            if not job.output.exists():
                copies = _COPIES_OF_THE_WEIGHTS if needs.work(job).samples else 1
                needed["encoders"] += copies * _weights_bytes(width, encoder.depth)
        elif job.output.exists():
            continue
        elif isinstance(job, DownloadJob):
            archive_sizes += [file.size for path, file in job.files.items() if not path.exists()]
        elif isinstance(job, ExtractJob) and job.output in lengths:
            rows = len(job.stills) or lengths[job.output].frames
            needed["frames"] += rows * job.size**2 * JPEG_BYTES_PER_PIXEL
        elif isinstance(job, EmbedJob):
            needed["embeddings"] += _embeddings_bytes(job, width, clips_at, needs.kept_frames(job))
    needed["archives"] = _archives_bytes(archive_sizes, config.datasets[config.dataset])
    return needed


def _weights_bytes(width: int, depth: int) -> int:
    """Estimates the size of a ViT: 12 square matrices in each block, and the patch embedding."""
    return _BYTES_IN_A_FLOAT * (12 * depth * width + _VALUES_IN_A_TUBELET) * width


def _embeddings_bytes(
    job: EmbedJob, width: int, clips_at: dict[int | str, int], kept_frames: float
) -> float:
    """Estimates the size of a job's embeddings. `clips_at` is the number of clips by stride."""
    has_layers = any("layers" in embeddings.folders for embeddings in job.sets)
    vectors = kept_frames * (_USUAL_DEPTH if has_layers else 1)
    for embeddings in job.sets:
        for order in embeddings.folders:
            vectors_per_clip = _USUAL_DEPTH if order == "layers" else 1
            vectors += clips_at[embeddings.stride] * vectors_per_clip
    return _BYTES_IN_A_FLOAT * width * vectors


def _archives_bytes(sizes: list[int], dataset_options: object) -> int:
    """Returns the most room that downloaded archives of these `sizes` take at one time."""
    held_at_once = getattr(dataset_options, "archives_on_disk", 0)
    if getattr(dataset_options, "delete_archives", False) and held_at_once:
        return sum(sorted(sizes, reverse=True)[:held_at_once])
    return sum(sizes)
