"""Plans which samples one encoder embeds, and which of them each fit reads.

A stride is the distance between a clip's frames. The main table scores the encoder at its own
strides, and the matrix scores it at every stride on shared samples. A frame task labels single
frames: a video encoder then sees the trailing clip, which ends at that frame.

An `Order` says how a clip is embedded: as it is ("natural"), with its frames shuffled or one frame
repeated, or with every block's output kept ("layers"). A `Part` is the samples of one fit of a
probe, with the folder of their embeddings. A store is the file of one video's decoded frames.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from endostride.errors import listed
from endostride.jobs import paths
from endostride.jobs.identity import digest
from endostride.jobs.records import EmbeddingSet, EmbedJob, Order, Part, Stride
from endostride.study.builder import PlanBuilder
from endostride.study.data import DataPlan
from endostride.study.design import Design, EncoderSpec
from endostride.study.planned_encoder import PlannedEncoder, device_settings
from endostride.study.plugins import encoder_files
from endostride.tasks.task import Sampling, Task

_MOST_THREADS_WITHOUT_A_NETWORK = 4


class EncoderSamples:
    """The samples of one encoder. Tasks that have the same samples share one embedding job."""

    def __init__(
        self,
        builder: PlanBuilder,
        design: Design,
        spec: EncoderSpec,
        encoder: PlannedEncoder,
        is_diagnosed: bool,
    ) -> None:
        self._builder = builder
        self._clips = design.clips
        self._spec = spec
        self._encoder = encoder
        self._jobs: dict[tuple[tuple[Path, ...], bool, Stride], EmbedJob] = {}
        self.has_matrix = bool(design.clips.matrix_label_rule) and len(design.clips.strides) > 1
        self.has_layers = design.all_layers and "layers" in encoder.offers
        self.frame_orders = _frame_orders(design, spec, encoder) if is_diagnosed else []
        """The orders of a clip's frames that the controls need, besides the natural one."""

    def embed(self, task: Task, data: DataPlan) -> EmbedJob:
        """Plans the embeddings that `task` needs. There is one job, as torch is slow to start."""
        key = (tuple(data.stores.values()), task.has_strides, task.every)
        if key not in self._jobs:
            plan = self._embed_clips if task.has_strides else self._embed_frames
            self._jobs[key] = plan(task, data, self._orders(task))
        return self._jobs[key]

    def _orders(self, task: Task) -> dict[Stride | None, list[Order]]:
        """Returns what to embed at each stride. None stands for a study without strides."""
        more = list(self.frame_orders) if task.has_strides else []
        if self.has_layers:
            more.append("layers")
        own = self._own_strides
        if task.of_stills:
            return {own[0]: ["natural", *more]}
        strides = self._clips.strides if self.has_matrix else own
        return {stride: ["natural", *more] if stride in own else ["natural"] for stride in strides}

    @property
    def _own_strides(self) -> Sequence[Stride | None]:
        return self._spec.eval_strides or [None]

    def _trailing_stride(self, task: Task, stride: Stride | None) -> Stride | None:
        """Returns the stride of the trailing clip for a frame task at `stride`.

        None stands for the encoder's own stride. An encoder of images always gets None, and so has
        one embedding for all strides. So does any encoder on still images.
        """
        if self._encoder.takes_video and not task.of_stills and stride != self._encoder.own_stride:
            return stride
        return None

    def _embed_clips(
        self, task: Task, data: DataPlan, orders: Mapping[Stride | None, Sequence[Order]]
    ) -> EmbedJob:
        """Plans the embedding of clips, with one folder for each stride and order."""
        assert self._spec.clip
        facts = {
            "frames": self._spec.clip.frames,
            "hop": task.every,
            "precision": self._spec.precision,
        }
        root = paths.EMBEDDINGS / self._encoder.name
        identity = digest("embeddings", **facts)
        sets = []
        for stride, wanted in orders.items():
            assert stride
            folders = {order: root / f"stride{stride}-{order}-{identity}" for order in wanted}
            sets.append(EmbeddingSet(stride=stride, folders=folders))
        return self._job(data, sets, **facts)

    def _embed_frames(
        self, task: Task, data: DataPlan, orders: Mapping[Stride | None, Sequence[Order]]
    ) -> EmbedJob:
        """Plans the embedding of each sampled frame, or of the clip that ends there."""
        encoder = self._encoder
        precision = self._spec.precision
        identity = digest("embeddings", every=task.every, precision=precision)

        def folder(stride: Stride | None, order: Order) -> Path:
            words = ["frames"]
            if stride:
                words.append(f"stride{stride}")
            if order != "natural":
                words.append(order)
            return paths.EMBEDDINGS / encoder.name / "-".join([*words, identity])

        trailing = {
            self._trailing_stride(task, stride): wanted for stride, wanted in orders.items()
        }
        sets = [
            EmbeddingSet(
                stride=1,
                trailing_stride=stride,
                folders={order: folder(stride, order) for order in wanted},
            )
            for stride, wanted in trailing.items()
        ]
        others = [str(stride) for stride in trailing if stride]
        is_new = not any(folder(stride, "natural").exists() for stride in others)
        if others and is_new and folder(None, "natural").exists():
            self._builder.names.notices.append(
                f"{encoder.label} was scored on frame tasks with clips of stride "
                f"{encoder.own_stride} only. It is now embedded and probed with clips of stride "
                f"{listed(others)}, so that it sees the same clips as the encoders that it is "
                "compared with."
            )
        return self._job(data, sets, frames=1, hop=task.every, precision=precision, trailing=True)

    def _job(self, data: DataPlan, sets: Sequence[EmbeddingSet], **fields: Any) -> EmbedJob:
        """Adds the job that fills the folders of `sets` to the plan, and returns it."""
        encoder = self._encoder
        stores = data.stores
        resources = device_settings(self._builder.config, encoder.light)
        rule = "embed"
        if "weights" not in encoder.offers:
            rule = "embed_colour"
            threads = min(resources["threads"], _MOST_THREADS_WITHOUT_A_NETWORK)
            resources |= {"gpus": 0, "wants_gpu": False, "threads": threads}
        job = EmbedJob(
            rule=rule,
            name=f"{encoder.name}/{digest('embeddings', sets=sets, stores=list(stores.values()))}",
            inputs={
                "encoder": [encoder.card],
                "frames": list(stores.values()),
                "index": [data.index.output],  # No GPU time on data that leak.
            },
            code=encoder_files(self._builder, encoder),
            encoder=encoder.folder,
            plugin=encoder.plugin,
            stores=stores,
            sets=tuple(sets),
            **encoder.user_fields,
            **resources,
            **fields,
        )
        self._builder.jobs.append(job)
        return job

    def own_parts(self, task: Task, job: EmbedJob | None) -> dict[str, Part]:
        """Returns the samples of the main table, by `eval_stride`."""
        if not task.cells_have_stride:
            return {"": self._frames(task, job, self._own_strides[0])}
        strides = self._spec.eval_strides
        return {str(stride): self._part(task, job, stride, shared=False) for stride in strides}

    def shared_parts(self, task: Task, job: EmbedJob | None) -> dict[str, Part]:
        """Returns the samples of the matrix, which have the same centres at every stride."""
        strides = self._clips.strides
        return {str(stride): self._part(task, job, stride, shared=True) for stride in strides}

    def _frames(self, task: Task, job: EmbedJob | None, stride: Stride | None) -> Part:
        """Returns the samples of a task on frames or boxes, with features if there is a `job`."""
        trailing_stride = self._trailing_stride(task, stride)
        sampling = Sampling(
            hop=task.every,
            trailing=True,
            trailing_stride=trailing_stride,
            guard_seconds=self._clips.guard_seconds,
        )
        if not job:
            return Part("frames", sampling, None)
        embedded = next(found for found in job.sets if found.trailing_stride == trailing_stride)
        return Part("frames", sampling, embedded.folders["natural"])

    def _part(self, task: Task, job: EmbedJob | None, stride: Stride, shared: bool) -> Part:
        """Returns a task's samples at one stride. `shared` asks for those of the matrix."""
        if not task.has_strides:
            return self._frames(task, job, stride)
        assert job and self._spec.clip
        clips = self._clips
        rule = clips.label_rule
        shared_strides: Sequence[Stride] = ()
        if shared:
            assert clips.matrix_label_rule
            rule = clips.matrix_label_rule
            shared_strides = clips.strides
        if len(clips.lengths) > 1:  # Clips of different lengths always share centres and labels.
            rule = "centre"
            shared_strides = shared_strides or [stride]
        sampling = Sampling(
            frames=self._spec.clip.frames,
            stride=stride,
            hop=task.every,
            shared_with=tuple(
                (frames, other) for frames in clips.lengths for other in shared_strides
            ),
            label_rule=rule,
            label_fraction=clips.label_fraction,
            guard_seconds=clips.guard_seconds,
        )
        embedded = next(found for found in job.sets if found.stride == stride)
        return Part(str(stride), sampling, embedded.folders["natural"])

    @staticmethod
    def reordered(part: Part, job: EmbedJob | None, order: Order) -> Part:
        """Returns `part` with the features of the same samples, embedded in another order."""
        assert job
        embedded = next(found for found in job.sets if found.folders["natural"] == part.features)
        return part._replace(features=embedded.folders[order])


def _frame_orders(design: Design, spec: EncoderSpec, encoder: PlannedEncoder) -> list[Order]:
    """Returns the orders of frames by which the controls test whether the encoder uses time.

    Only a video encoder that the study makes has any.
    """
    if not (design.controls and encoder.takes_video) or encoder.is_ready_made:
        return []
    if design.tasks[0].settings.level != "clip" or not spec.clip or spec.clip.frames == 1:
        return []
    orders: list[Order] = []
    if design.controls.switches.shuffled_frames:
        orders.append("shuffled")
    if design.controls.switches.repeated_frames:
        orders.append("repeated")
    return orders
