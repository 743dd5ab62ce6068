"""Scores one encoder under one protocol."""

from pathlib import Path

from endostride.datasets.splits import encoder_leaks
from endostride.errors import raise_all
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import read_card
from endostride.formats.scores import write_evaluations
from endostride.formats.weights import weights_id
from endostride.plan.jobs import EvaluateJob
from endostride.protocols import suites
from endostride.protocols.clips import clip_table, with_embeddings
from endostride.protocols.controls import run_controls
from endostride.stages.launch import Allocation


def run(file: Path, allocation: Allocation) -> None:
    job = EvaluateJob.read(file)
    index, protocol = DatasetIndex.read(job.index), job.rule.removeprefix("evaluate_")
    raise_all(encoder_leaks(read_card(job.encoder), job.encoder, index.name, index.videos))
    shared_with = [each.stride for each in job.sets] if protocol == "matrix" else []
    by_stride = {}
    for each in job.sets:
        table = clip_table(index.videos, job.frames, each.stride, job.settings, shared_with)
        by_order = {str(o): with_embeddings(table, index, path) for o, path in each.folders.items()}
        clips = by_order.pop("natural")
        if protocol == "controls":
            evaluations = run_controls(clips, by_order, job.controls, job.settings.probe)
        else:
            evaluations = getattr(suites, protocol)(clips, job.settings.probe)
        by_stride[str(each.stride)] = evaluations
    write_evaluations(job.output, by_stride, "eval_stride", weights_id(job.encoder))
