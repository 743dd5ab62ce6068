"""What the main study did, for the methods section of a paper."""

from collections.abc import Iterator

from endostride.config.schema import Arm
from endostride.formats.encoder import EncoderCard, read_card
from endostride.metrics.alarms import DEADLINES
from endostride.presets.stride.tables import label_rule, matrix_column
from endostride.report.findings import primary_described
from endostride.report.focus import first_task, labelled_task, yes_or_no_tasks
from endostride.report.methods import encoders as encoder_text
from endostride.report.methods import statistics as methods
from endostride.report.methods.statistics import Paragraphs
from endostride.report.results import Results
from endostride.report.wording import cite, counted, counted_range, joined, spacing
from endostride.study.comparisons import own_row
from endostride.tasks.task import Task


def paragraphs(results: Results) -> Paragraphs:
    """Returns the sentences of methods.tex, by heading."""
    index = results.indices[labelled_task(results.study.tasks).name]
    primary = primary_described(results)[0].removesuffix(",") if results.primary else ""
    return {
        "Data": methods.about_data(results, index),
        "Encoders": _encoders(results),
        "Tasks": _tasks(results),
        "Probes": _probes(results),
        "Statistics": methods.about_statistics(results, primary),
    }


def _encoders(results: Results) -> Iterator[str]:
    config = results.config
    folders = results.study.encoders()
    first_arms = {arm.objective: arm for arm in reversed(config.arms) if arm.objective}
    for arm in reversed(first_arms.values()):
        if runs := folders.get(own_row(arm, config.training_strides[0])):
            yield from _pre_training(results, arm, read_card(next(iter(runs))))
    for key in config.sweep:
        if key != "pretrain.objective":
            values = (arm.coordinates[key] for arm in config.arms if key in arm.coordinates)
            tried = joined(dict.fromkeys(values))
            yield f"The setting {key} was varied over {tried}, in place of any value above."
    if first_arms:
        strides = joined(map(spacing, config.strides), "or")
        yield (
            f"Pre-training saw only the training {results.noun}s, with a clip's frames {strides} "
            "apart."
        )
        for stride in config.training_strides:
            if stride not in config.strides:
                yield f"With the stride {stride}, each clip took one of these at random."
    baselines = (methods.about_encoder(results, row) for row in folders if not row.stride)
    yield from dict.fromkeys(baselines)


def _pre_training(results: Results, arm: Arm, card: EncoderCard) -> Iterator[str]:
    settings = arm.pretrain | card.training
    shape = card.architecture
    assert shape
    start = results.shown(card.start) if card.start else "scratch"
    objective = encoder_text.objective(card.kind, settings)
    if objective == card.kind:
        objective = results.shown(objective)
    yield (
        f"We pre-trained {encoder_text.network(card)} from {start} with {objective}, on "
        f"{encoder_text.input_of(card)}. A token covered {shape.patch} × {shape.patch} pixels of "
        f"{counted(shape.tubelet, 'frame')}."
    )
    if card.kind == "videomae":
        text = f"The encoder's mask hid {settings['mask_ratio']:.0%} of the tubes"
        if decoder_share := settings["decoder_mask_ratio"]:
            text += f", and the decoder's {decoder_share:.0%}"
        yield f"{text}."
    if card.kind == "vjepa" and settings["masks"] == "tubes":
        yield "Unlike in the original, context and targets were fixed numbers of whole tubes."
    yield (
        f"AdamW ran for {counted(settings['steps'], 'step')} of {settings['batch_size']} clips, "
        f"with a peak learning rate of {settings['learning_rate']:g}, a warm-up over "
        f"{settings['warmup']:.0%} of the steps and then a cosine decay."
    )
    if settings["frame_budget"]:
        yield f"It drew on at most {settings['frame_budget']:,} frames."


def _tasks(results: Results) -> Iterator[str]:
    if results.study.follows_the_paper:
        yield f"The protocol follows a study of temporal stride{cite('anonymous_stride')}."
    for task in results.study.tasks.values():
        yield from _task(results, task)
    if guard := results.config.evaluate.guard_seconds:
        yield f"Negative frames within {guard:g} s of a positive one were left out."
    if matrix_column(results):
        yield "Every encoder was also scored at every stride, on clips that share their centres."
        if rule := label_rule(results, first_task(results), in_matrix=True):
            yield f"There, {rule[0].lower()}{rule[1:]}"


def _task(results: Results, task: Task) -> Iterator[str]:
    """Yields what a task's samples are, how they were scored, and how many were tested."""
    config = results.config
    columns = [column for column in results.shown_columns if column.task == task.name]
    if not columns:
        return
    lengths = joined(sorted({arm.clip.frames for arm in config.arms}), "or")
    clips = "single frames"
    if lengths != "1":
        strides = joined(map(spacing, config.strides), "or")
        clips = f"clips of {lengths} frames that were {strides} apart"
    samples = {
        "clip": f"{clips}, taken every {spacing(config.evaluate.hop)}",
        "frame": f"frames {spacing(config.tasks[task.name].every or config.evaluate.hop)} apart",
        "box": "boxes cut out of the frames",
        "video": f"whole videos, as the mean of the features of {clips}",
    }[task.level]
    scores = joined(dict.fromkeys(results.title(task.name, column.metric) for column in columns))
    yield f"The {task.kind} task “{results.shown(task.name)}” was scored by {scores}, on {samples}."
    if not task.labels.columns:
        yield "It asks whether a sample is brighter than the median one in training."
    if lengths != "1":
        yield label_rule(results, task)
    if task.level == "frame":
        yield _trailing_clips(results, task)
    keys = [results.key(view, *column) for view in results.views for column in columns]
    if tested := results.counts(keys, "clips"):
        text = f"The test held {counted_range(tested, f'labelled {task.level}')}"
        if (task.level, results.noun) != ("video", "video"):
            text += f" of {counted_range(results.counts(keys), results.noun)}"
        yield text + ("." if len(tested) == 1 else ", depending on the clips' stride or length.")


def _trailing_clips(results: Results, task: Task) -> str:
    entries = (entry for cell, entry in results.entries.items() if cell.task == task.name)
    strides = dict.fromkeys(filter(None, (entry.trailing_stride() for entry in entries)))
    if not strides:
        return ""
    return (
        "An encoder of video saw the clip that ends at each frame, at a stride of "
        f"{joined(strides, 'or')}."
    )


def _probes(results: Results) -> Iterator[str]:
    config = results.config
    yield f"Probes were fitted on the training {results.noun}s."
    for name in dict.fromkeys(column.protocol for column in results.columns):
        options = config.probes[name]
        yield methods.about_probe(results.study.probes[name], options["kind"], options)
    watched = {task.name for task in yes_or_no_tasks(results, over_time=True)}
    fitted = (entry for entry in results.entries.values() if entry.decides and entry.scores)
    has_alarms = any(entry.task.name in watched for entry in fitted)
    yield from methods.about_choices(results, has_alarms)
    if has_alarms:
        rate = config.evaluate.false_alarms_per_minute
        yield (
            f"Only for the detections within {joined(DEADLINES)} s was the threshold set on the "
            f"test, to give every encoder at most {rate:g} false alarm{'' if rate == 1 else 's'} a "
            "minute."
        )
    if results.study.by_layer:
        yield "Each block of an encoder was also probed on its own."
