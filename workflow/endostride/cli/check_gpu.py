"""endostride check --gpu: runs each of a study's models for a few steps on this node.

It compares each model's result with the CPU's in float32, and measures its speed and memory.
"""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch
from tabulate import tabulate

from endostride.data.embedding import VideoClips, embed_videos
from endostride.errors import StudyError
from endostride.jobs.records import EmbedJob, FitJob, Job, PretrainJob
from endostride.running.plans import Plan
from endostride.running.schedule import Schedule
from endostride.stages.rehearsal import NotYetFetched, Rehearsal
from endostride.study.needs import Needs
from endostride.training.devices import ProcessGroup, choose_device, precision_on
from endostride.training.inference import DeviceEncoder
from endostride.training.loading import batches_on
from endostride.training.memory import if_memory_runs_out, memory_budget
from endostride.training.step import Stepper

GpuJob = PretrainJob | EmbedJob | FitJob
_CPU = torch.device("cpu")
_TOLERANCE = 0.05
"""The largest relative difference from the CPU's result in float32 that passes."""
_COMPARED_CLIPS = 4
_COMPARED_BATCH_SIZE = 4
_TIMED_STEPS = 4
_HEADER = ["Model", "Jobs", "Differs from CPU", "Samples/s", "Peak GB", "Hours"]


class _Measurement(NamedTuple):
    difference: float
    """The relative difference of a small batch's result from the CPU's in float32."""
    samples_per_second: float


def check_gpu(plan: Plan) -> int:
    """Prints a row for each model, and the hours still needed. Returns 1 if there is a problem."""
    needs = Needs(plan.jobs, plan.data)
    schedule = Schedule(plan.jobs)
    device = choose_device("cpu" if plan.study.config.device == "cpu" else "cuda", 1)
    on_gpu = device.type == "cuda"
    rows = []
    problems = []
    total_hours = 0.0
    with TemporaryDirectory() as scratch:
        rehearsal = Rehearsal(plan, Path(scratch))
        for jobs in _jobs_by_model(plan, needs):
            name = _model_name(jobs[0])
            try:
                difference, rate = _measure(rehearsal, jobs[0], device)
            except NotYetFetched:
                problems.append(
                    f"{name}: its weights are not here. Run the target 'weights' first."
                )
                continue
            except StudyError as reason:
                problems.append(f"{name}: {reason}")
                continue
            if not difference < _TOLERANCE:  # So that NaN fails too.
                problems.append(
                    f"{name} differs from the CPU by {difference:.1%}. Set precision: float32."
                )
            samples = sum(needs.work(job).samples for job in jobs if schedule.is_due(job))
            hours = samples / rate / 3600
            peak = f"{torch.cuda.max_memory_reserved() / 1e9:.1f}" if on_gpu else "–"
            rows.append(
                [name, len(jobs), f"{difference:.2%}", f"{rate:,.0f}", peak, f"{hours:.2f}"]
            )
            total_hours += hours

    print(f"\nOn {torch.cuda.get_device_name(device) if on_gpu else 'the CPU (device: cpu)'}:")
    print(tabulate(rows, _HEADER, disable_numparse=True))
    unit = "GPU-hours" if on_gpu else "hours"
    print(
        f"\nThese jobs still need about {total_hours:.1f} {unit}. That is without "
        "torch.compile, which usually shortens them, and without MS-TCN."
    )
    if _lacks_frames_to_embed(plan):
        print(
            "No frames are stored yet, so made-up ones were compared, which can understate the "
            "difference. Run the target 'frames' first to compare your own."
        )
    if problems:
        print("\nProblems:", *problems, sep="\n- ")
        return 1
    return 0


def _jobs_by_model(plan: Plan, needs: Needs) -> list[list[GpuJob]]:
    """Groups the jobs that run a network, so that one measurement serves a whole group."""
    made_here = {job.output.parent for job in plan.jobs if _draws_its_weights(job)}
    groups: dict[tuple, list[GpuJob]] = {}
    for job in plan.jobs:
        if isinstance(job, GpuJob) and job.rule in ("pretrain", "embed", "finetune"):
            # Ready-made encoders of one size can still be different networks.
            folder = getattr(job, "encoder", None)
            encoder = None if folder in made_here else folder
            batch_size = getattr(job, "settings", {}).get("batch_size")
            probe = getattr(job, "probe", None)
            key = (job.rule, probe, encoder, needs.work(job).flop, batch_size)
            groups.setdefault(key, []).append(job)
    return list(groups.values())


def _model_name(job: GpuJob) -> str:
    """Returns the job's rule, and the first part of its name without the hash."""
    folder, _, _ = job.name.partition("/")
    without_hash, _, _ = folder.rpartition("-")
    return f"{job.rule} {without_hash}"


def _lacks_frames_to_embed(plan: Plan) -> bool:
    """Tells whether the study embeds videos with a network, and has stored none of them yet."""
    jobs = [job for job in plan.jobs if isinstance(job, EmbedJob) and job.rule == "embed"]
    return bool(jobs) and not any(path.exists() for job in jobs for path in job.stores.values())


def _measure(rehearsal: Rehearsal, job: GpuJob, device: torch.device) -> _Measurement:
    """Runs the job's model on `device`. A GPU's peak memory is then that of this model."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    workers = job.threads - 1 if device != _CPU else 0
    with if_memory_runs_out("It needs a larger one, or for pre-training, several."):
        # A probe of outlines or boxes trains no network, and only runs the frozen encoder.
        if isinstance(job, EmbedJob) or (isinstance(job, FitJob) and job.task.target_kind.shape):
            return _measure_embedding(rehearsal, job, device, workers)
        return _measure_training(rehearsal, job, device, workers)


def _measure_embedding(
    rehearsal: Rehearsal, job: EmbedJob | FitJob, device: torch.device, workers: int
) -> _Measurement:
    """Compares the embeddings of a few clips with the CPU's, and times several batches."""
    encoder = rehearsal.encoder(job.encoder, job.plugin)
    if isinstance(job, EmbedJob):
        frames = encoder.frames or job.frames
        precision = job.precision
        real = rehearsal.real_clips(job, frames, _COMPARED_CLIPS)
    else:
        frames = encoder.frames or 1
        precision = "auto"
        real = None
    batch_size = job.compute.embed_batch_size

    def made_up(count: int) -> VideoClips:
        return VideoClips(rehearsal.store(), rehearsal.clips(frames, count))

    def embed(where: torch.device, precision: str, clips: VideoClips) -> np.ndarray:
        embedder = DeviceEncoder(encoder, where, precision)
        return next(embed_videos(embedder, [clips], batch_size, workers))

    # Half precision can err several times as much on real frames as on made-up ones.
    compared = real or made_up(_COMPARED_CLIPS)
    exact = embed(_CPU, "float32", compared)
    found = embed(device, precision, compared)
    difference = float(np.linalg.norm(found - exact) / np.linalg.norm(exact))

    count = _TIMED_STEPS * batch_size * (1 + workers // 2)
    seconds = _timed(lambda: embed(device, precision, made_up(count)))
    return _Measurement(difference, count / seconds)


def _measure_training(
    rehearsal: Rehearsal, job: PretrainJob | FitJob, device: torch.device, workers: int
) -> _Measurement:
    """Compares the loss of one small batch with the CPU's, and times a few whole steps."""
    precision = precision_on(device, job.settings["precision"])

    def trainer(
        where: torch.device, precision: str, batch_size: int | None
    ) -> Callable[[int], float]:
        """Returns a function that trains a new model for some steps, and gives the last loss."""
        recipe = rehearsal.recipe(job, batch_size)
        room = memory_budget(where, job.compute.recompute)
        stepper = Stepper(recipe, ProcessGroup(where), precision, compiled=False, room=room)

        def train(steps: int) -> float:
            batches = batches_on(
                where, recipe.batches, range(steps), range(recipe.batch_size), workers
            )
            with closing(batches):
                results = [stepper(0, batch) for batch in batches]
                loss = results[-1][0]
                return loss.item()

        return train

    small_batch = _COMPARED_BATCH_SIZE * job.settings.get("repeats", 1)
    expected = trainer(_CPU, "float32", small_batch)(1)
    found = trainer(device, precision, small_batch)(1)
    difference = abs(found / expected - 1)

    train_at_full_size = trainer(device, precision, None)
    seconds = _timed(lambda: train_at_full_size(_TIMED_STEPS))
    return _Measurement(difference, _TIMED_STEPS * job.settings["batch_size"] / seconds)


def _timed(work: Callable[[], object]) -> float:
    """Returns the seconds of a second call of `work`, once kernels and memory are ready."""
    work()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _draws_its_weights(job: Job) -> bool:
    """Tells whether a job makes an encoder from a seed, as pre-training and `untrained` do."""
    card = getattr(job, "card", None)
    return bool(card and card.seed is not None)
