"""Finds the words for the encoders, scores and comparisons that several tables show.

An `Address` names a score, or a part of a table: a row is an encoder, a line is an encoder with the
stride of its scored clips (`eval_stride`), and a column is a task with a `protocol` (a probe) and a
metric. `stride` is that of pre-training, and `own_stride` is the same unless it mixes several.

An arm is one combination of the values under `sweep`. The matrix scores every encoder at every
stride, on clips that share their centres. MEAN stands for the mean over two of those strides.
"""

from endostride.report.results import Results
from endostride.report.wording import counted_range
from endostride.study.address import MEAN, Address, Comparison
from endostride.tasks.task import Task


def is_named_by_stride(results: Results, line: Address) -> bool:
    """Tells whether the stride alone sets this encoder apart from the study's other ones."""
    config = results.config
    varies_only_stride = len(config.arms) == 1 and config.strides == config.training_strides
    return bool(line.stride) and varies_only_stride and len(results.strides) > 1


def stride_word(results: Results, line: Address) -> str:
    """Returns "Dense" or "Sparse" for the two compared strides, and "" for any other."""
    compared = list(map(str, results.config.compared_strides))
    if line.eval_stride not in compared:
        return ""
    return "Dense" if line.eval_stride == min(compared, key=results.strides.index) else "Sparse"


def short_name(results: Results, line: Address) -> str:
    """Returns a line's name. Where only the stride varies, that is such as "Dense (stride 1)"."""
    if not is_named_by_stride(results, line):
        return results.name(line)
    if word := stride_word(results, line):
        return f"{word} (stride {line.eval_stride})"
    return f"Stride {line.eval_stride}"


def difference_name(results: Results, first: Address, second: Address) -> str:
    """Returns "A − B" for two lines, and says once what the two have in common."""
    ours = results.name_parts(first)
    theirs = results.name_parts(second)
    only_ours = [part for part in ours if part not in theirs] or ours
    only_theirs = [part for part in theirs if part not in ours] or theirs
    shared = [part for part in ours[1:] if part in theirs]
    return ", ".join([f"{', '.join(only_ours)} − {', '.join(only_theirs)}", *shared])


def line_of(results: Results, address: Address) -> Address:
    """Returns the part of a score's address that names its encoder in a table.

    An encoder that has no stride of its own, such as a baseline, keeps that of the scored clips.
    """
    is_at_a_stride = address.eval_stride in results.strides and not address.own_stride
    return address.line if is_at_a_stride else address.row


def is_in_matrix(results: Results, address: Address) -> bool:
    """Tells whether a compared score is on the clips that the strides share."""
    return address.protocol not in results.study.probes


def compared_in(results: Results, pair: Comparison) -> tuple[str, str]:
    """Returns who is compared, and by what score."""
    first, second = pair
    who = difference_name(results, line_of(results, first), line_of(results, second))
    probe = results.probe_title(first.protocol)
    if second.protocol != first.protocol:
        probe += f" against {results.probe_title(second.protocol)}"
    score = f"{results.shown(first.task)} {probe} {results.metric_title(first)}"
    if first.fraction != second.fraction:
        score += f", with {first.fraction:.0%} of the videos against all"
    if is_in_matrix(results, first):
        score += ", shared clips"
    elif first.eval_stride != second.eval_stride:
        score += ", own clips"
    return who, score


def primary_described(results: Results) -> tuple[str, tuple[str, str]]:
    """Returns the primary difference in words, and the names of its two sides."""
    assert results.primary
    first, second = results.primary
    score = f"the {results.score_title(first)}"
    clips = ""
    if first.eval_stride != second.eval_stride:
        clips = ", each at its own stride, and so on different clips"
    elif is_in_matrix(results, first):
        clips = f", {shared_clips(results, first.eval_stride)}"
    elif first.eval_stride and len(results.strides) > 1:
        clips = f", on the clips of stride {first.eval_stride}"
    if first.stride and second.stride not in ("", first.stride):
        ours = f"stride {first.stride}"
        theirs = f"stride {second.stride}"
        arm = f" with {first.arm}" if first.arm else ""
        what = f"{score} after pre-training at {ours}{arm}, minus that at {theirs}{clips}"
        return what, (ours, theirs)

    names = results.name(first.row), results.name(second.row)
    ours, theirs = names
    # A reader takes the first probe for granted, and must be told of any other.
    usual = results.probe_title(results.first_column.protocol)
    probes = [results.probe_title(side.protocol) for side in results.primary]
    if probes != [usual, usual]:
        ours += f" ({probes[0]})"
        theirs += f" ({probes[1]})"
    return f"{score} of {ours}, minus that of {theirs}{clips}", names


def shared_clips(results: Results, eval_stride: str) -> str:
    """Returns where in the matrix a comparison is made, such as "on the clips of stride 1"."""
    if eval_stride == MEAN:
        first, second = results.config.compared_strides
        return f"averaged over the shared clips of strides {first} and {second}"
    return f"on the shared clips of stride {eval_stride}"


def place_of(results: Results, task: str = "") -> str:
    """Returns where these results, or one task's, were scored, with the number of patients."""
    where = "Internal test"
    if results.external:
        where = f"External data, {results.shown(results.external)}"
    elif results.fold:
        where = f"Site {results.fold}, left out"
    # Each task may have a data set of its own.
    columns = [column for column in results.columns if task in ("", column.task)]
    scores = [results.address(line, column) for line in results.subjects for column in columns]
    patients = results.counts(scores)
    if not task and len({index.name for index in results.indices.values()}) == 1:
        patients = {results.test_patients} - {0}
    if patients:
        noun = results.noun_of(task) if task else results.noun
        return f"{where} ({counted_range(patients, noun)})"
    return where


def heading(results: Results, column: Address) -> str:
    """Returns a column's heading: its task, its probe and its metric, one below another."""
    probe = results.study.probes[column.protocol]
    return f"{results.shown(column.task)}\n{probe}\n({results.metric_title(column)})"


def label_rule(results: Results, task: Task, in_matrix: bool = False) -> str:
    """Returns how a clip gets its label from its frames'. It is "" for a task without clips."""
    settings = results.config.evaluate
    if task.level != "clip" or not task.labels.columns:
        return ""
    if len({arm.clip.frames for arm in results.config.arms}) > 1:
        return (
            "Clips of different lengths share their centres, and take their centre frame's label."
        )
    if not task.target_kind.has_thresholds:
        what = "class" if task.target_kind.has_classes else "label"
        return f"A clip has the {what} of its centre frame."
    where = {
        "any": "any of its frames",
        "centre": "its centre frame",
        "fraction": f"at least {settings.label_fraction:.0%} of its frames",
    }[settings.matrix_label_rule if in_matrix else settings.label_rule]
    what = "a polyp" if task.name == "polyp" else "the label"
    return f"A clip is positive if {what} is in {where}."


def why_undefined(results: Results, address: Address) -> str:
    """Returns why a score has no value."""
    if not results.has(address):
        return f"Not run: {address.protocol} is not among evaluate.probes."
    return f"Undefined: {'; '.join(results.notes(address)) or 'there are no test clips'}."
