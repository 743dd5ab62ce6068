"""Plans the job that fits one probe, and says when a probe makes no sense.

A probe is the classifier on top of an encoder. It reads the encoder's vectors, a sequence of them,
its tokens, or pixels (which fine-tunes it). A `Part` is one fit within a job: its samples, their
embeddings and its share of the labels. A job's name holds a hash of what its result depends on. A
task's `merit` is the metric that the validation split chooses by.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from endostride.config.base import Record, Split
from endostride.config.parts import Probe
from endostride.jobs import paths
from endostride.jobs.identity import digest, picked
from endostride.jobs.records import FitJob, Job, Part
from endostride.study.builder import PlanBuilder
from endostride.study.design import ProbeSpec
from endostride.study.planned_encoder import PlannedEncoder, device_settings
from endostride.study.plugins import covering, encoder_files, watched_files
from endostride.tasks.task import Task
from endostride.upgrade.grey_images import with_grey_settled

_MOST_THREADS_FOR_VECTORS = 4
_LIGHT_ENCODERS_TOGETHER = 12
_REVISION_OF_VECTOR_PROBES = 3
"""Raise it to fit these cheap probes again, while those that train a network keep their work."""


def why_not(probe: Probe | None, task: Task, encoder: PlannedEncoder) -> str:
    """Returns why this probe cannot score the encoder on the task, or "" if it can.

    If `probe` is None, it returns only a reason that rules out every probe.
    """
    if task.level == "box" and encoder.known and encoder.known.architecture:
        return "it takes video, and a box is one image"
    if not probe:
        return ""
    if not probe.suits(task.target_kind):
        needed = f"{' or '.join(probe.kinds)} labels" if probe.kinds else "classes"
        return f"that needs {needed}, and these are {task.kind}"
    if probe.reads == "sequence" and task.level in ("box", "video"):
        return f"that follows a label over time, and here there is one for each {task.level}"
    if probe.reads == "sequence" and task.of_stills:
        return "that follows a label over time, and these are still images"
    if probe.reads == "tokens" and "tokens" not in encoder.offers:
        if task.target_kind.shape:
            return "it has no grid of tokens"
        return "it has no tokens to attend to"
    if probe.runs_encoder and task.level == "video":
        return "a whole video is too long to train on at once"
    if probe.reads == "pixels" and "weights" not in encoder.offers:
        return "colour statistics have no weights to train"
    return ""


class Fitter:
    """Makes the jobs of one study's probes."""

    def __init__(self, builder: PlanBuilder, study: str) -> None:
        self._builder = builder
        self._study = study
        self._light_encoders: dict[str, int] = {}

    def job(
        self,
        encoder: PlannedEncoder,
        task: Task,
        spec: ProbeSpec,
        parts: Sequence[Part],
        source: Job | None,
        *,
        seed: int,
        fold: str,
        splits: tuple[Split, ...],
        control: str | None = None,
        by_layer: bool = False,
        keeps_features: bool = False,
    ) -> FitJob:
        """Plans one job that fits all `parts`. `source` is the job that makes their features.

        The other arguments are as in `FitJob`. With `keeps_features`, a probe that fine-tunes the
        encoder stores the new features in its own folder.
        """
        builder = self._builder
        probe = task.probe(spec.kind)
        given = {key: value for key, value in spec.options.items() if key != "kind"}
        settings, in_name = with_grey_settled(probe.Settings(**given), builder.names)
        code = watched_files(builder, spec.kind, settings.model_dump()) | builder.code(task.merit)

        details: dict[str, Any] | None = None
        if not spec.has_short_names:
            details = {
                "probe": spec.kind,
                "task": picked(task, "name", "kind", "level", "metric", "chosen_by"),
                "parts": [(part.name, part.sampling, part.natural) for part in parts],
                "options": (splits, control, spec.with_rank, fold),
                "code": list(code.values()),
            }
            if probe.reads == "vectors":
                details["revision"] = _REVISION_OF_VECTOR_PROBES
        identity = _identity(probe, task, parts, splits[-1], seed, in_name, details)
        # What a metric imports is left to `covering`, so that finished fine-tuning keeps its name.
        of_merit = watched_files(builder, task.merit)
        imported = {file: checksum for file, checksum in of_merit.items() if file not in code}
        identity = covering(builder, identity, imported, f"evaluations/*/*/{identity}")
        code |= imported
        if probe.runs_encoder:
            code |= encoder_files(builder, encoder)

        rule = spec.rule or probe.rule
        name = f"{encoder.name}/{identity}"
        if keeps_features:
            folder = Path(paths.OUTPUT[rule].format(name=name)).parent
            parts = [part._replace(features=folder / part.name / "features") for part in parts]
        fields = encoder.user_fields
        if isinstance(source, FitJob):
            fields["made_from"] += (source.output,)
        trains = probe.reads != "vectors"
        job = FitJob(
            rule=rule,
            name=name,
            inputs={
                "index": [task.index],
                "encoder": [encoder.card],
                "embeddings": [source.output] if source else [],
            },
            code=code,
            batch=None if trains else self._batch(encoder, rule),
            # A short name does not tell whether external videos are scored.
            revision="external" if spec.has_short_names and "external" in splits else "",
            encoder=encoder.folder,
            plugin=encoder.plugin,
            task=task,
            probe=spec.kind,
            settings=settings.model_dump(mode="json"),
            seed=seed,
            fold=fold,
            parts=tuple(parts),
            splits=splits,
            control=control,
            with_rank=spec.with_rank,
            by_layer=by_layer,
            trains=trains,
            **fields,
            **self._resources(probe, encoder),
        )
        builder.jobs.append(job)
        return job

    def _resources(self, probe: Probe, encoder: PlannedEncoder) -> dict[str, Any]:
        """Returns the job's device, GPUs and threads. A probe on vectors gets no GPU."""
        resources = device_settings(self._builder.config, encoder.light)
        if not probe.runs_encoder:
            resources["threads"] = min(resources["threads"], _MOST_THREADS_FOR_VECTORS)
        if probe.reads == "vectors":
            resources |= {"gpus": 0, "wants_gpu": False}
            if encoder.light:
                resources["threads"] = 1
        return resources

    def _batch(self, encoder: PlannedEncoder, rule: str) -> str:
        """Returns the name of the group of short jobs that share a process."""
        if not encoder.light:
            return f"{self._study}/{encoder.name}"
        number = self._light_encoders.setdefault(encoder.name, len(self._light_encoders))
        together = _LIGHT_ENCODERS_TOGETHER
        # The controls fit each probe many times, and would leave the other cores waiting.
        if rule == "evaluate_controls":
            together //= 2
        return f"{self._study}/small-encoders-{number // together}"


def _identity(
    probe: Probe,
    task: Task,
    parts: Sequence[Part],
    split: Split,
    seed: int,
    settings: Record,
    details: dict[str, Any] | None,
) -> str:
    """Returns the hash in the name of a fit."""
    return digest(
        "evaluation",
        probe.version,
        dataset=task.index.stem,
        every=parts[0].sampling.hop,
        features=[part.features for part in parts if part.features],
        subsets=[part.subset.identity for part in parts],
        split=split,
        seed=seed if probe.seeded else None,
        settings=settings,
        details=details,
    )
