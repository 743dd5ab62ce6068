"""Estimates how large each job is, and from that the memory and the time that it asks of a cluster.

These are generous guesses, made before any frame is stored. A job that is cut off resumes.

A store is the file of one video's decoded frames, and an index lists a data set's videos. An
encoder's card describes its architecture. A `Stack` is a transformer's width, depth and heads.
`flop` is always a count of floating-point operations.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from endostride.config.architectures import PATCH, Stack, VideoArchitecture, image_architecture
from endostride.config.base import in_frames
from endostride.config.endossl import MsnSettings
from endostride.config.parts import is_plugin, objective_named
from endostride.datasets.fingerprints import evenly_spaced
from endostride.errors import StudyError
from endostride.formats.encoder import CARD, EncoderCard, read_card
from endostride.jobs.checkpoints import CheckpointedJob
from endostride.jobs.records import (
    BaselineJob,
    EmbedJob,
    ExtractJob,
    FitJob,
    IndexJob,
    Job,
    PretrainJob,
    StoredVideo,
    Stride,
)
from endostride.study.data import DataPlan

JPEG_BYTES_PER_PIXEL = 0.25
FLOP_PER_SECOND_OF_A_GPU = 100e12
FLOP_PER_SECOND_OF_A_CORE = 20e9
_VIDEOS_MEASURED = 10
_SAMPLES_LOADED_PER_SECOND = 500
_MOST_CACHED_MB = 48_000
_SPARE_MINUTES = 30
_SECONDS_TO_START = 6.0
_THREADS_OF_A_GPU = 16
_USUAL_SIZE = 224
_PATCH_OF_DINOV2 = 14
_SLOWNESS = {PretrainJob: 1, CheckpointedJob: 1, EmbedJob: 3, FitJob: 10}
"""How many times as long as usual a request allows, beside its spare minutes."""


class Work(NamedTuple):
    """The size of a job."""

    samples: float
    """How many pass through the network, or how many a probe is fitted on."""
    flop: float = 0
    """The floating-point operations for each sample."""


class _Length(NamedTuple):
    frames: float
    fps: float


_USUAL_LENGTH = _Length(frames=50_000, fps=30.0)


def training_flop(name: str, settings: Mapping[str, Any], grid: VideoArchitecture) -> float | None:
    """Returns the arithmetic of training on one clip. That of a user's own objective is unknown."""
    if is_plugin(name):
        return None
    objective = objective_named(name)
    return objective.flop(objective.Settings(**settings), grid) if objective.flop else None


class _Network(NamedTuple):
    """A transformer that stands for an encoder."""

    stack: Stack
    tokens: int
    takes_video: bool
    patch: int = PATCH

    def flop(self, frames: float = 1) -> float:
        """Returns the arithmetic of a forward pass on a clip of that many frames."""
        return self.stack.flop(self.tokens) * (1 if self.takes_video else frames)

    @property
    def megabytes(self) -> float:
        """The size of its weights."""
        return 4 * 12 * self.stack.depth * self.stack.width**2 / 1e6


def _stored_card(folder: Path) -> EncoderCard | None:
    """Returns the card in an encoder's folder, or None if it has none that can be read."""
    with suppress(StudyError):
        return read_card(folder) if (folder / CARD).exists() else None
    return None


class _Videos:
    """A data set, as if all its videos were as long as the mean of a few."""

    def __init__(self, data: DataPlan) -> None:
        self.data = data
        self.count = len(data.videos)
        self.training = sum(stored.video.split == "train" for stored in data.videos)

    @cached_property
    def length(self) -> _Length:
        lengths = []
        for stored in evenly_spaced(self.data.videos, _VIDEOS_MEASURED):
            with suppress(StudyError, OSError):
                lengths.append(self._length_of(stored))
        if not lengths:
            return _USUAL_LENGTH
        frames, rates = zip(*lengths, strict=True)
        return _Length(sum(frames) / len(frames), sum(rates) / len(rates))

    def _length_of(self, stored: StoredVideo) -> _Length:
        if stored.row is not None:
            return _Length(frames=1, fps=1)
        if not stored.store.exists():
            return _Length(*self.data.dataset_of(stored).length(stored.video))
        from endostride.formats.frames import FrameStore

        store = FrameStore(stored.store)
        return _Length(len(store), store.fps)

    def samples(self, videos: int, every: Stride = 1) -> float:
        """Returns how many samples, `every` apart, that many of its videos give."""
        return videos * math.ceil(self.length.frames / in_frames(every, self.length.fps))

    def megabytes(self, videos: int) -> float:
        """Returns the size of that many of its frame stores."""
        return self.samples(videos) * self.data.size**2 * JPEG_BYTES_PER_PIXEL / 1e6


def _frames_in_a_hop(job: EmbedJob, fps: float) -> int:
    """Returns how many frames lie in a clip of any stride, from one clip's centre to the next's."""
    hop = in_frames(job.hop, fps)
    steps = range(-(job.frames // 2), job.frames - job.frames // 2)
    strides = [in_frames(embeddings.stride, fps) for embeddings in job.sets]
    return len({step * stride % hop for step in steps for stride in strides})


class Needs:
    """The estimates for the jobs of one plan."""

    def __init__(self, jobs: Iterable[Job], data: Sequence[DataPlan]) -> None:
        self._makers = {
            job.output.parent: job for job in jobs if isinstance(job, PretrainJob | BaselineJob)
        }
        """The job that makes each encoder, by its folder."""
        self._stored_card = cache(_stored_card)
        self._by_file: dict[Path, _Videos] = {}
        for videos in map(_Videos, data):
            self._by_file |= {stored.store: videos for stored in videos.data.videos}
            self._by_file[videos.data.index.output] = videos

    def _videos(self, job: Job) -> _Videos:
        """Returns the data set that a job works on."""
        files = (*job.inputs.get("index", ()), *job.inputs.get("frames", ()), job.output)
        return self._by_file[files[0]]

    def _network(self, folder: Path) -> _Network:
        """Returns the encoder in `folder`, as far as the plan knows it."""
        job = self._makers.get(folder)
        card = (job.card if job else None) or self._stored_card(folder)
        if card and card.architecture:
            return _Network(card.architecture.encoder, card.architecture.tokens, takes_video=True)
        options = getattr(job, "options", None)
        size = (card and card.image_size) or getattr(options, "size", None) or _USUAL_SIZE
        patch = PATCH
        if card and card.image_architecture:
            stack = card.image_architecture.encoder
            patch = card.image_architecture.patch
        elif isinstance(job, PretrainJob) and job.start:
            start = self._network(job.start)
            if not job.card.image_size:
                return start
            stack = start.stack
            patch = start.patch
        elif isinstance(job, PretrainJob):
            stack = image_architecture(job.settings["model"], size).encoder
        else:  # Weights that are still to be read are judged by their name.
            name = str(options).lower()
            named = (model for model in ("tiny", "small", "large") if model in name)
            stack = image_architecture(next(named, "base"), size).encoder
            if "dinov2" in name or "patch14" in name:
                patch = _PATCH_OF_DINOV2
        return _Network(stack, (size // patch) ** 2, takes_video=False, patch=patch)

    def stack_of(self, job: PretrainJob) -> Stack:
        """Returns the size of the transformer that a job trains, which may be its start's."""
        return self._network(job.output.parent).stack

    def work(self, job: Job) -> Work:
        """Returns the size of a job. It is zero for one that runs no network and no probe."""
        if isinstance(job, PretrainJob):
            samples, flop = self._pretraining_work(job)
            if isinstance(job, CheckpointedJob):
                samples *= job.share if job.trains else 0
            return Work(samples, flop)
        if isinstance(job, FitJob):
            return self._fitting_work(job)
        if not isinstance(job, EmbedJob):
            return Work(0)
        videos = self._videos(job)
        flop = 0.0
        if job.rule == "embed":
            # An image network runs each frame once, for all folders.
            frames = _frames_in_a_hop(job, videos.length.fps) / len(job.folders)
            flop = self._network(job.encoder).flop(frames)
        return Work(len(job.folders) * videos.samples(videos.count, job.hop), flop)

    def kept_frames(self, job: EmbedJob) -> float:
        """Returns how many single frames' vectors a job keeps, beside those of its clips."""
        if job.rule != "embed" or job.frames == 1 or self._network(job.encoder).takes_video:
            return 0
        videos = self._videos(job)
        return _frames_in_a_hop(job, videos.length.fps) * videos.samples(videos.count, job.hop)

    def _pretraining_work(self, job: PretrainJob) -> Work:
        settings = job.settings
        network = self._network(job.output.parent)
        forward = network.flop()
        if "steps" in settings:
            shape = job.card.architecture
            flop = training_flop(job.card.kind, settings, shape) if shape else None
            return Work(settings["steps"] * settings["batch_size"], flop or 3 * forward)
        # MSN runs its target forward, and its anchors forward and backward.
        size = math.isqrt(network.tokens) * network.patch
        focal_area = (MsnSettings(**settings).focal_side(size, network.patch) / size) ** 2
        anchors = 1 - settings["mask_ratio"] + settings["focal_views"] * focal_area
        images = sum(self._by_file[store].samples(1, job.every) for store in job.stores)
        images += sum(map(len, job.stills.values()))
        return Work(settings["epochs"] * images, (1 + 3 * anchors) * forward)

    def _fitting_work(self, job: FitJob) -> Work:
        videos = self._videos(job)
        sampling = job.parts[0].sampling
        if job.rule != "finetune":
            return Work(videos.samples(videos.count, sampling.hop))
        flop = self._network(job.encoder).flop(sampling.frames)
        if job.task.target_kind.shape:  # Each frame passes through the encoder once at most.
            return Work(videos.samples(videos.count, sampling.hop), flop)
        epochs = job.settings["epochs"] * sum(part.subset.fraction for part in job.parts)
        if job.probe == "finetune":  # Else the trials share the encoder, which only runs forward.
            epochs *= len(job.settings["learning_rate"]) * len(job.settings["weight_decay"])
            flop *= 3
        return Work(epochs * videos.samples(videos.training, sampling.hop), flop)

    def megabytes(self, job: Job) -> int:
        """Returns the memory that a job asks for."""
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

        process = 3000 + 8 * network.megabytes + 400 * min(job.threads, _THREADS_OF_A_GPU)
        if isinstance(job, FitJob) and job.task.probe(job.probe).reads == "tokens":
            process += 2000  # For its tokens.
        processes = math.ceil(job.threads / _THREADS_OF_A_GPU)
        # The frames should fit the system's cache as well.
        cached = min(videos.megabytes(videos.training), _MOST_CACHED_MB)
        return round(process * processes + cached)

    def minutes(self, job: Job, on_gpu: bool) -> float:
        """Returns the time that a job asks for."""
        if isinstance(job, IndexJob):
            videos = self._videos(job)
            return 20 + videos.samples(videos.count) / 300 / 60
        if isinstance(job, ExtractJob):
            expected = len(job.stills) or job.video.expected_frames
            frames = expected or 2 * self._videos(job).samples(1)
            return 20 + frames / 20 / 60
        samples, flop = self.work(job)
        if isinstance(job, FitJob) and not flop:
            stack = self._network(job.encoder).stack
            fits = 5 if job.trains else 1
            if job.by_layer:
                fits = stack.depth
            return _SPARE_MINUTES + samples * stack.width * fits / 2.5e6
        rate = FLOP_PER_SECOND_OF_A_GPU if on_gpu else FLOP_PER_SECOND_OF_A_CORE * job.threads
        return _SPARE_MINUTES + samples * max(flop / rate, 1 / _SAMPLES_LOADED_PER_SECOND) / 60

    def seconds(self, together: Sequence[Job], on_gpu: bool) -> float:
        """Returns how long one process usually takes for these jobs. `minutes` allows far more."""
        total = _SECONDS_TO_START
        for job in together:
            if isinstance(job, ExtractJob | IndexJob):
                # To store one video takes about as long as to index twenty.
                count = self._videos(job).count if isinstance(job, IndexJob) else 20
                total += self._videos(job).samples(count) / 10_000
            elif isinstance(job, PretrainJob | EmbedJob | FitJob):
                total += 60 * (self.minutes(job, on_gpu) - _SPARE_MINUTES) / _SLOWNESS[type(job)]
        return total
