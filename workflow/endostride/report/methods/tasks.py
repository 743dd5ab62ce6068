"""Writes the methods' paragraph on the tasks: their samples, their scores and the test's size.

A line is an encoder at one stride, a column is a task with a probe and a metric, and
`results.address` names the score where they meet. An entry is one planned fit of a probe, and an
arm is one combination of the values under `sweep`. The matrix scores every encoder at every stride.
"""

from collections.abc import Iterator

from endostride.report.naming import label_rule
from endostride.report.results import Results
from endostride.report.score_rows import seeing_stills_repeated
from endostride.report.views.matrix import matrix_column
from endostride.report.views.outlines import grid_of
from endostride.report.wording import counted, counted_range, joined, spacing
from endostride.study.address import Address
from endostride.tasks.task import Task


def paragraph(results: Results) -> Iterator[str]:
    """Yields the sentences on each task, and then those on the matrix."""
    for task in results.study.tasks.values():
        yield from _about_task(results, task)
    samplings = (entry.sampling for entry in results.study.entries if entry.sampling)
    if guard := max((sampling.guard_seconds for sampling in samplings), default=0):
        yield f"Negative frames within {guard:g} s of a positive one were left out."
    if matrix_column(results):
        yield "Every encoder was also scored at every stride, on clips that share their centres."
        if rule := label_rule(results, results.study.first_task, in_matrix=True):
            yield f"There, {rule[0].lower()}{rule[1:]}"


def _about_task(results: Results, task: Task) -> Iterator[str]:
    """Yields the sentences on one task, or none if no probe was run for it."""
    columns = [column for column in results.shown_columns if column.task == task.name]
    if not columns:
        return
    lengths = sorted({arm.clip.frames for arm in results.config.arms})
    clips = "single frames"
    if lengths != [1]:
        strides = joined(map(spacing, results.config.strides), "or")
        clips = f"clips of {joined(lengths, 'or')} frames that were {strides} apart"
    samples = {
        "clip": f"{clips}, taken every {spacing(task.every)}",
        "frame": f"frames {spacing(task.every)} apart",
        "box": "boxes cut out of the frames",
        "video": f"whole videos, as the mean of the features of {clips}",
    }[task.level]
    unit: str = task.level
    if task.of_stills and task.level == "frame":
        samples = "still images"
        unit = "image"
    elif task.level == "frame" and task.every == 1:
        samples = "every labelled frame"
    scores = joined(dict.fromkeys(map(results.metric_title, columns)))
    yield f"The {task.kind} task “{results.shown(task.name)}” was scored by {scores}, on {samples}."
    if task.labels.classes and task.target_kind.has_classes and not task.target_kind.is_yes_or_no:
        yield f"It had {counted(len(results.indices[task.name].classes), 'class')}."
    if not task.labels.columns:
        yield "It asks whether a sample is brighter than the median one in training."
    if lengths != [1]:
        yield label_rule(results, task)
    yield task.target_kind.methods
    if task.target_kind.shape:
        yield _grids(results, columns[0])
    if task.of_stills and seeing_stills_repeated(results):
        yield "An encoder of video saw each image repeated to the length of its clips."
    elif task.level == "frame":
        yield _trailing_clips(results, task)

    addresses = [results.address(line, column) for line in results.lines for column in columns]
    if tested := results.counts(addresses, "clips"):
        text = f"The test held {counted_range(tested, f'labelled {unit}')}"
        noun = results.noun_of(task.name)
        if unit != noun:
            text += f" of {counted_range(results.counts(addresses), noun)}"
        yield text + ("." if len(tested) == 1 else ", depending on the clips' stride or length.")


def _grids(results: Results, column: Address) -> str:
    """Returns the sentence on each encoder's grid of tokens, or "" if none has one."""
    grids = {}
    for line in results.lines:
        size, origin = grid_of(results, results.address(line, column))
        if size:
            grids[line.row] = f"{size} from {origin} for {results.name(line.row)}"
    return f"The grid of tokens was {joined(grids.values())}." if grids else ""


def _trailing_clips(results: Results, task: Task) -> str:
    """Returns the sentence on which clip a video encoder saw for each frame, or "" if none did."""
    entries = (entry for cell, entry in results.entries.items() if cell.task == task.name)
    strides = dict.fromkeys(filter(None, (entry.trailing_stride() for entry in entries)))
    if not strides:
        return ""
    return (
        "An encoder of video saw the clip that ends at each frame, at a stride of "
        f"{joined(strides, 'or')}."
    )
