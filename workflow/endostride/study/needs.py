"""How large each job is, and from that the memory and the time that it asks of a cluster.

These are generous guesses, made before any frame is stored. A job that is cut off resumes.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from endostride.config.architectures import PATCH, Stack, VideoArchitecture, image_architecture
from endostride.config.base import in_frames
from endostride.config.parts import is_plugin, objective_named
from endostride.datasets.fingerprints import evenly_spaced
from endostride.errors import StudyError
from endostride.jobs.records import (
    BaselineJob,
    EmbedJob,
    ExtractJob,
    FitJob,
    IndexJob,
    Job,
    PretrainJob,
    Stride,
)
from endostride.study.data import DataPlan

JPEG_BYTES_PER_PIXEL = 0.25
_VIDEOS_MEASURED, _USUAL_LENGTH = 10, (50_000, 30.0)
FLOP_PER_SECOND_OF_A_GPU, FLOP_PER_SECOND_OF_A_CORE = 100e12, 20e9
_SAMPLES_LOADED_PER_SECOND = 500
_MOST_CACHED_MB = 48_000
_SPARE_MINUTES, _SECONDS_TO_START = 30, 6.0
_SLOWNESS = {PretrainJob: 1, EmbedJob: 3, FitJob: 10}
"""How many times as long as usual a request allows, beside its spare minutes."""


class Work(NamedTuple):
    samples: float
    """That pass through the network, or that a probe is fitted on."""
    flop: float = 0
    """For each of them."""


def training_flop(name: str, settings: Mapping[str, Any], grid: VideoArchitecture) -> float | None:
    """For each clip. It is not known of a user's own objective."""
    objective = None if is_plugin(name) else objective_named(name)
    return (
        objective.flop(objective.Settings(**settings), grid)
        if objective and objective.flop
        else None
    )


class _Network(NamedTuple):
    stack: Stack
    tokens: int
    takes_video: bool

    def flop(self, frames: int = 1) -> float:
        """Of a forward pass."""
        return self.stack.flop(self.tokens) * (1 if self.takes_video else frames)

    @property
    def megabytes(self) -> float:
        return 4 * 12 * self.stack.depth * self.stack.width**2 / 1e6


class _Videos:
    """A data set, as if all its videos were as long as the mean of a few."""

    def __init__(self, data: DataPlan) -> None:
        self.data, self.count = data, len(data.videos)
        self.training = sum(each.video.split == "train" for each in data.videos)

    @cached_property
    def length(self) -> tuple[float, float]:
        lengths = []
        for each in evenly_spaced(self.data.videos, _VIDEOS_MEASURED):
            with suppress(StudyError, OSError):
                if each.store.exists():
                    from endostride.formats.frames import FrameStore

                    lengths.append((len(store := FrameStore(each.store)), store.fps))
                else:
                    lengths.append(self.data.dataset_of(each).length(each.video))
        frames, fps = zip(*lengths or [_USUAL_LENGTH], strict=True)
        return sum(frames) / len(frames), sum(fps) / len(fps)

    def samples(self, videos: int, every: Stride = 1) -> float:
        return videos * math.ceil(self.length[0] / in_frames(every, self.length[1]))

    def megabytes(self, videos: int) -> float:
        return self.samples(videos) * self.data.size**2 * JPEG_BYTES_PER_PIXEL / 1e6


class Needs:
    def __init__(self, jobs: Iterable[Job], data: Sequence[DataPlan]) -> None:
        self._makers = {
            job.output.parent: job for job in jobs if isinstance(job, PretrainJob | BaselineJob)
        }
        sets = list(map(_Videos, data))
        self._by_file = {each.store: one for one in sets for each in one.data.videos}
        self._by_file |= {one.data.index.output: one for one in sets}

    def _videos(self, job: Job) -> _Videos:
        files = (*job.inputs.get("index", ()), *job.inputs.get("frames", ()), job.output)
        return self._by_file[files[0]]

    def _network(self, folder: Path) -> _Network:
        """Weights that are still to be read are judged by their name, or else taken for a ViT-B."""
        job = self._makers.get(folder)
        card = getattr(job, "card", None)
        if card and card.architecture:
            return _Network(card.architecture.encoder, card.architecture.tokens, True)
        options = getattr(job, "options", None)
        size = (card and card.image_size) or getattr(options, "size", None) or 224
        if isinstance(job, PretrainJob) and job.start:
            stack = self._network(job.start).stack
        else:
            name = job.settings["model"] if isinstance(job, PretrainJob) else str(options).lower()
            sizes = (each for each in ("tiny", "small", "large") if each in name)
            stack = image_architecture(next(sizes, "base"), size).encoder
        stack = card.image_architecture.encoder if card and card.image_architecture else stack
        return _Network(stack, (size // PATCH) ** 2, False)

    def work(self, job: Job) -> Work:
        if isinstance(job, PretrainJob):
            given, forward = job.settings, self._network(job.output.parent).flop()
            if job.card.architecture:
                flop = training_flop(job.card.kind, given, job.card.architecture)
                return Work(given["steps"] * given["batch_size"], flop or 3 * forward)
            if "steps" in given:
                return Work(given["steps"] * given["batch_size"], 3 * forward)
            seen = 1 - given["mask_ratio"]
            seen += given["focal_views"] * (given["focal_size"] / (job.card.image_size or 1)) ** 2
            images = self._videos(job).samples(len(job.stores), job.every)
            return Work(given["epochs"] * images, (1 + 3 * seen) * forward)
        if isinstance(job, EmbedJob):
            passes = sum(len(each.folders) for each in job.sets)
            flop = self._network(job.encoder).flop(job.frames) if job.rule == "embed" else 0
            return Work(passes * self._videos(job).samples(len(job.stores), job.hop), flop)
        if not isinstance(job, FitJob):
            return Work(0)
        videos, sampling = self._videos(job), job.parts[0].sampling
        if job.rule != "finetune":
            return Work(videos.samples(videos.count, sampling.hop))
        epochs = job.settings["epochs"] * sum(part.subset.fraction for part in job.parts)
        flop = self._network(job.encoder).flop(sampling.frames)
        if job.probe == "finetune":  # Else the trials share the encoder, which only runs forward.
            epochs *= len(job.settings["learning_rate"]) * len(job.settings["weight_decay"])
            flop *= 3
        return Work(epochs * videos.samples(videos.training, sampling.hop), flop)

    def megabytes(self, job: Job) -> int:
        if isinstance(job, IndexJob):
            videos = self._videos(job)
            return round(2000 + videos.count / 10 + videos.samples(videos.count) / 10_000)
        if not isinstance(job, PretrainJob | EmbedJob | FitJob):
            return 2000 if isinstance(job, ExtractJob) else 4000
        videos = self._videos(job)
        network = self._network(job.output.parent if isinstance(job, PretrainJob) else job.encoder)
        if isinstance(job, EmbedJob):
            return round(3000 + 500 * job.threads + 3 * network.megabytes + videos.count / 10)
        if isinstance(job, FitJob) and job.rule != "finetune":
            vectors = self.work(job).samples * network.stack.width * 4 / 1e6
            copies = 12 + (2 * network.stack.depth if job.by_layer else 0)
            return round((4000 if job.trains else 1500) + copies * vectors + videos.count / 10)
        # Threads stand for GPUs, at 16 each. The frames should fit the system's cache as well.
        processes = 3000 + 8 * network.megabytes + 400 * min(job.threads, 16)
        processes += 2000 if getattr(job, "probe", "") == "attentive" else 0  # For its tokens.
        cached = min(videos.megabytes(videos.training), _MOST_CACHED_MB)
        return round(processes * math.ceil(job.threads / 16) + cached)

    def minutes(self, job: Job, on_gpu: bool) -> float:
        if isinstance(job, ExtractJob | IndexJob):
            videos = self._videos(job)
            if isinstance(job, IndexJob):
                return 20 + videos.samples(videos.count) / 300 / 60
            return 20 + (job.video.expected_frames or 2 * videos.samples(1)) / 20 / 60
        samples, flop = self.work(job)
        if isinstance(job, FitJob) and not flop:
            values = samples * self._network(job.encoder).stack.width
            fits = self._network(job.encoder).stack.depth if job.by_layer else 1 + 4 * job.trains
            return _SPARE_MINUTES + values * fits / 2.5e6
        rate = FLOP_PER_SECOND_OF_A_GPU if on_gpu else FLOP_PER_SECOND_OF_A_CORE * job.threads
        return _SPARE_MINUTES + samples * max(flop / rate, 1 / _SAMPLES_LOADED_PER_SECOND) / 60

    def seconds(self, together: Sequence[Job], on_gpu: bool) -> float:
        """How long one process usually takes for these jobs, where `minutes` is an upper bound."""
        total = _SECONDS_TO_START
        for job in together:
            if isinstance(job, ExtractJob | IndexJob):
                count = self._videos(job).count if isinstance(job, IndexJob) else 20
                total += self._videos(job).samples(count) / 10_000
            elif isinstance(job, PretrainJob | EmbedJob | FitJob):
                total += 60 * (self.minutes(job, on_gpu) - _SPARE_MINUTES) / _SLOWNESS[type(job)]
        return total
