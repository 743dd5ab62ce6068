"""endostride check --gpu: each of a study's models, for a few steps on this node."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from tabulate import tabulate

from endostride.data.embedding import VideoClips, embed_videos
from endostride.errors import StudyError
from endostride.jobs.records import EmbedJob, FitJob, PretrainJob
from endostride.running.plans import Plan
from endostride.running.schedule import Schedule
from endostride.stages.rehearsal import NotYetFetched, Rehearsal
from endostride.study.needs import Needs
from endostride.training.devices import Team, choose_device, precision_on
from endostride.training.inference import DeviceEncoder
from endostride.training.loading import batches_on
from endostride.training.memory import if_memory_runs_out, room_on
from endostride.training.step import Stepper

GpuJob = PretrainJob | EmbedJob | FitJob
_CPU = torch.device("cpu")
_TOLERANCE = 0.05
"""The largest relative difference from the CPU's result in float32 that passes."""
_COMPARED_CLIPS = 4
_STEPS = 4


def check_gpu(plan: Plan) -> int:
    config, needs, schedule = plan.study.config, Needs(plan.jobs, plan.data), Schedule(plan.jobs)
    device = choose_device("cpu" if config.device == "cpu" else "cuda", 1)
    alike: dict[tuple, list[GpuJob]] = {}
    for job in plan.jobs:
        if isinstance(job, GpuJob) and job.rule in ("pretrain", "embed", "finetune"):
            # Ready-made encoders of one size can still be different networks.
            own = getattr(job, "encoder", Path()) if "/seed" not in job.name else None
            batch_size = getattr(job, "settings", {}).get("batch_size")
            alike.setdefault((job.rule, own, needs.work(job).flop, batch_size), []).append(job)
    lines, hours, problems, on_gpu = [], 0.0, [], device.type == "cuda"
    with TemporaryDirectory() as scratch:
        rehearsal = Rehearsal(plan, Path(scratch))
        for jobs in alike.values():
            name = f"{jobs[0].rule} {jobs[0].name.partition('/')[0].rpartition('-')[0]}"
            if on_gpu:
                torch.cuda.empty_cache()
                torch.cuda.reset_peak_memory_stats()
            try:
                with if_memory_runs_out("It needs a larger one, or for pre-training, several."):
                    error, rate = _measure(rehearsal, jobs[0], device)
            except NotYetFetched:
                problems.append(
                    f"{name}: its weights are not here. Run the target 'weights' first."
                )
                continue
            except StudyError as reason:
                problems.append(f"{name}: {reason}")
                continue
            if not error < _TOLERANCE:
                problems.append(
                    f"{name} differs from the CPU by {error:.1%}. Set precision: float32."
                )
            own_hours = sum(needs.work(j).samples for j in jobs if schedule.is_due(j)) / rate / 3600
            peak = f"{torch.cuda.max_memory_reserved() / 1e9:.1f}" if on_gpu else "–"
            lines.append(
                [name, len(jobs), f"{error:.2%}", f"{rate:,.0f}", peak, f"{own_hours:.2f}"]
            )
            hours += own_hours
    print(f"\nOn {torch.cuda.get_device_name(device) if on_gpu else 'the CPU (device: cpu)'}:")
    header = ["Model", "Jobs", "Differs from CPU", "Samples/s", "Peak GB", "Hours"]
    print(tabulate(lines, header, disable_numparse=True))
    print(
        f"\nThese jobs still need about {hours:.1f} {'GPU-' * on_gpu}hours. That is without "
        "torch.compile, which usually shortens them, and without MS-TCN."
    )
    embedded = [job for job in plan.jobs if isinstance(job, EmbedJob) and job.rule == "embed"]
    if embedded and not any(path.exists() for job in embedded for path in job.stores.values()):
        print(
            "No frames are stored yet, so made-up ones were compared, which can understate the "
            "difference. Run the target 'frames' first to compare your own."
        )
    if problems:
        print("\nProblems:", *problems, sep="\n- ")
    return int(bool(problems))


def _measure(rehearsal: Rehearsal, job: GpuJob, device: torch.device) -> tuple[float, float]:
    """The relative difference of a small batch from the CPU's in float32, and samples a second."""
    workers = job.threads - 1 if device != _CPU else 0
    if isinstance(job, EmbedJob):
        return _measure_embedding(rehearsal, job, device, workers)
    return _measure_training(rehearsal, job, device, workers)


def _measure_embedding(
    rehearsal: Rehearsal, job: EmbedJob, device: torch.device, workers: int
) -> tuple[float, float]:
    encoder = rehearsal.encoder(job.encoder, job.plugin)
    frames = encoder.frames or job.frames
    batch_size = job.compute.embed_batch_size

    def made_up(count: int) -> VideoClips:
        return VideoClips(rehearsal.store(), rehearsal.clips(frames, count))

    def embed(where: torch.device, precision: str, clips: VideoClips) -> np.ndarray:
        embedder = DeviceEncoder(encoder, where, precision)
        return next(embed_videos(embedder, [clips], batch_size, workers))[0]

    # Half precision can err several times as much on real frames as on made-up ones.
    compared = rehearsal.real_clips(job, frames, _COMPARED_CLIPS) or made_up(_COMPARED_CLIPS)
    exact = embed(_CPU, "float32", compared)
    found = embed(device, job.precision, compared)
    count = _STEPS * batch_size * (1 + workers // 2)
    seconds = _timed(lambda: embed(device, job.precision, made_up(count)))
    return float(np.linalg.norm(found - exact) / np.linalg.norm(exact)), count / seconds


def _measure_training(
    rehearsal: Rehearsal, job: PretrainJob | FitJob, device: torch.device, workers: int
) -> tuple[float, float]:
    precision = precision_on(device, job.settings["precision"])

    def losses(
        where: torch.device, precision: str, batch_size: int | None
    ) -> Callable[[int], float]:
        recipe = rehearsal.recipe(job, batch_size)
        stepper = Stepper(
            recipe, Team(where), precision, False, room_on(where, job.compute.recompute)
        )

        def run(steps: int) -> float:
            feed = batches_on(
                where, recipe.batches, range(steps), range(recipe.batch_size), workers
            )
            with closing(feed):
                return [stepper(0, batch) for batch in feed][-1][0].item()

        return run

    few = 4 * job.settings.get("repeats", 1)
    expected, loss = losses(_CPU, "float32", few)(1), losses(device, precision, few)(1)
    whole = losses(device, precision, None)
    return abs(loss / expected - 1), _STEPS * job.settings["batch_size"] / _timed(
        lambda: whole(_STEPS)
    )


def _timed(work: Callable[[], object]) -> float:
    """The second time, when kernels are loaded and memory is reserved."""
    work()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
