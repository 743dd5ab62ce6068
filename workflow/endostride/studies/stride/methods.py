"""What the main study did, for the methods section of a paper."""

from collections.abc import Iterator

from endostride.config.schema import Arm
from endostride.formats.encoder import read_card
from endostride.report import methods
from endostride.report.methods import Paragraphs, cite, joined, spacing
from endostride.report.results import Results
from endostride.studies.stride.comparisons import own_row
from endostride.studies.stride.findings import primary_described
from endostride.studies.stride.focus import (
    first_task,
    is_the_papers,
    labelled_task,
    yes_or_no_tasks,
)
from endostride.studies.stride.tables import label_rule, matrix_column

_OBJECTIVES = {
    "videomae": f"VideoMAE v2{cite('wang2023videomae')}",
    "vjepa": f"V-JEPA{cite('bardes2024vjepa')}",
}


def paragraphs(results: Results) -> Paragraphs:
    index, config = results.indices[labelled_task(results.study.tasks).name], results.config
    primary = primary_described(results)[0].removesuffix(",") if results.primary else ""
    return {
        "Data": methods.about_data(results, index),
        "Encoders": _encoders(results),
        "Tasks": _tasks(results),
        "Probes": _probes(results),
        "Statistics": methods.about_statistics(results, primary, config.seeds),
    }


def _encoders(results: Results) -> Iterator[str]:
    config = results.config
    cards = {row: read_card(next(iter(each))) for row, each in results.study.encoders().items()}
    trained = [arm for arm in config.arms if arm.objective]
    for objective in dict.fromkeys(arm.objective for arm in trained):
        arm = next(arm for arm in trained if arm.objective == objective)
        card = cards[own_row(arm, config.training_strides[0])]
        yield from _pre_training(results, arm, methods.network(card))
    for key in config.sweep:
        if key != "pretrain.objective":
            tried = joined(
                dict.fromkeys(a.coordinates[key] for a in config.arms if key in a.coordinates)
            )
            yield f"The setting {key} was varied over {tried}, in place of any value above."
    if trained:
        strides = joined(map(spacing, config.strides), "or")
        yield f"Each encoder saw only the training patients, with a clip's frames {strides} apart."
        for mixed in (each for each in config.training_strides if each not in config.strides):
            yield f"With the stride {mixed}, each clip took one of these at random."
    others = {
        methods.about_encoder(results.shown(row.encoder), card): None
        for row, card in cards.items()
        if not row.stride
    }
    yield f"The {'baselines' if trained else 'encoders'} were {joined(others)}." if others else ""


def _pre_training(results: Results, arm: Arm, network: str) -> Iterator[str]:
    given, name = arm.pretrain, str(arm.objective)
    start = f"from {results.shown(given['start'])}" if given["start"] else "from scratch"
    yield (
        f"We pre-trained {network} {start} with {_OBJECTIVES.get(name, results.shown(name))}, on "
        f"clips of {arm.clip.frames} frames of {arm.clip.size} × {arm.clip.size} pixels."
    )
    if name == "videomae":
        yield (
            f"The encoder's mask hid {given['mask_ratio']:.0%} of the tubes, and the decoder's "
            f"{given['decoder_mask_ratio']:.0%}."
        )
    if name == "vjepa" and given["masks"] == "tubes":
        yield "Unlike in the original, context and targets were fixed numbers of whole tubes."
    yield (
        f"AdamW ran for {given['steps']:,} steps of {given['batch_size']} clips, with a peak "
        f"learning rate of {given['learning_rate']:g}, a warm-up over {given['warmup']:.0%} of the "
        "steps and then a cosine decay."
    )
    yield f"It drew on {given['frame_budget']:,} frames." if given["frame_budget"] else ""


def _tasks(results: Results) -> Iterator[str]:
    config = results.config
    if is_the_papers(results):
        yield f"The protocol follows a study of temporal stride{cite('anonymous_stride')}."
    for task in results.study.tasks.values():
        name, every = results.shown(task.name), config.tasks[task.name].every or config.evaluate.hop
        sample = {
            "clip": f"clips whose centres were {spacing(config.evaluate.hop)} apart",
            "frame": f"frames {spacing(every)} apart",
            "box": "boxes cut out of the frames",
            "video": "whole videos, as the mean of their clips' features",
        }[task.level]
        score = results.title(task.name, task.metric)
        yield f"The {task.kind} task “{name}” was scored by {score}, on {sample}."
        if not task.labels.columns:
            yield "It asks whether a sample is brighter than the median one in training."
        yield label_rule(results, task)
    if guard := config.evaluate.guard_seconds:
        yield f"Negative frames within {guard:g} s of a positive one were left out."
    if matrix_column(results) and results.strides[1:]:
        yield "Every encoder was also scored at every stride, on clips that share their centres."
        yield label_rule(results, first_task(results), in_matrix=True).replace(
            "A clip", "There, a clip"
        )


def _probes(results: Results) -> Iterator[str]:
    yield methods.CHOSEN_ON_VALIDATION
    for name in dict.fromkeys(column.protocol for column in results.columns):
        options = results.config.probes[name]
        yield methods.about_probe(results.study.probes[name], options["kind"], options)
    yield "Each block of an encoder was also probed on its own." * bool(results.study.by_layer)
    if yes_or_no_tasks(results, over_time=True):
        yield "Alarms used the threshold with the best F1 on the validation patients."
