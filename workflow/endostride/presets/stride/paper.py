"""Makes the stride paper's own tables and sentences, and holds its published values.

A line is an encoder with the stride of the clips that it is scored on, and `results.subjects` are
the lines of the pre-trained encoders. A column is a task, a probe and a metric.
`results.address(line, column)` names the score where they meet, and `results.trivial` is what a
constant answer would score there.
"""

from collections.abc import Iterator

from endostride.metrics.thresholds import aim_of
from endostride.report.continuing import made_worse
from endostride.report.methods.sentences import cite, sentence
from endostride.report.naming import label_rule
from endostride.report.numbers import Numbers
from endostride.report.results import Results
from endostride.report.score_rows import add_subjects
from endostride.report.table import Table, number
from endostride.report.views.baselines import encoders_by_stride
from endostride.study.address import Address, column

F1 = column("polyp", "linear", "f1")
BRIGHTNESS = column("brightness", "linear", "accuracy")
EUCLIDEAN = column("polyp", "euclidean", "auroc")
MAHALANOBIS = column("polyp", "mahalanobis", "auroc")
_PUBLISHED = (
    ("Polyp F1", F1, {"1": 0.603, "30": 0.768}),
    ("Brightness accuracy", BRIGHTNESS, {"1": 0.968, "30": 0.955}),
    ("Euclidean AUROC", EUCLIDEAN, {"1": 0.449, "30": 0.565}),
    ("Mahalanobis AUROC", MAHALANOBIS, {"1": 0.925, "30": 0.998}),
)
"""The published values by stride, from one seed: Table 1 and section 3.2 of "Temporal stride as an
inductive bias for semantic learning in medical videos"."""
_VISIBLE = 0.005
"""From this much on, a change in the F1 of a constant answer is pointed out."""
_KEEPS_THE_RULE = " It keeps the paper's threshold of 0.5, and not the study's operating point."


def _at_half(results: Results, score: Address) -> Address:
    """Returns a column as the paper takes it, where the linear probe says yes from 0.5 on.

    That is the usual metric, until the user names an operating point for it to follow.
    """
    if score in (F1, BRIGHTNESS) and aim_of(results.config.evaluate.operating_point):
        return score.by(f"{score.metric}_at_half")
    return score


def table1(results: Results) -> Table:
    """Returns the paper's Table 1, with the class balance beside its F1."""
    header = ["Polyp detection\n(F1)", "Brightness\n(accuracy)", "Polyp\nprevalence"]
    table = Table("table1", "", ["Encoder", *header, "Always\n“polyp” F1"])
    table.note("Each encoder is evaluated at its pre-training stride.")
    table.note(label_rule(results, results.study.first_task))
    numbers = Numbers(results, table)
    scores = [_at_half(results, F1), _at_half(results, BRIGHTNESS)]
    add_subjects(numbers, scores, [F1.by("prevalence"), F1.by("f1_always_positive")])
    numbers.finish("Linear probes")
    table.caption += _KEEPS_THE_RULE

    trivial = [results.trivial(results.address(line, F1)) for line in results.subjects]
    if max(trivial) - min(trivial) >= _VISIBLE:
        remedy = "; the stride matrix holds it fixed" if results.config.evaluate.matrix else ""
        table.note(f"Prevalence differs between the rows, and F1 rises with it{remedy}.")
    majority = [results.trivial(results.address(line, BRIGHTNESS)) for line in results.subjects]
    if max(majority) > 0:
        shares = ", ".join(map(number, majority))
        table.note(f"The commoner brightness class holds {shares} of the clips.")
    for warning in made_worse(results):
        table.note(warning)
    # The baselines are not in this table.
    for caveat in results.caveats:
        if results.study.caveats.get(caveat) not in results.config.baselines:
            table.note(caveat)
    return table


def baselines(results: Results) -> Table:
    """Returns the paper's scores for every encoder, grouped by the stride of the clips."""

    def title(numbers: Numbers, line: Address) -> str:
        prevalence = numbers.fixed(results.address(line, F1.by("prevalence")))
        trivial = numbers.fixed(results.address(line, F1.by("f1_always_positive")))
        return (
            f"Evaluated at stride {line.eval_stride}: prevalence {prevalence}, always “polyp” F1 "
            f"{trivial}"
        )

    with_intervals = {"Polyp F1": _at_half(results, F1), "Polyp AUROC": F1.by("auroc")}
    without_intervals = {
        "Average\nprecision": F1.by("average_precision"),
        "Mahalanobis\nAUROC": MAHALANOBIS,
        "Brightness\naccuracy": _at_half(results, BRIGHTNESS),
    }
    return encoders_by_stride(results, with_intervals, without_intervals, title)


def published(results: Results) -> list[Table]:
    """Returns the table that sets the published values beside ours."""
    table = Table("published", "", ["Score", "Stride", "Published", "Ours"])
    table.note("The paper gives one seed and no split, so the two need not share a test set.")
    if not results.config.arms[0].pretrain.get("frame_budget"):
        table.note(
            "The paper pre-trains on 400,000 frames. Ours draws from all training frames; "
            "pretrain.frame_budget limits that."
        )
    numbers = Numbers(results, table)
    lines = {line.eval_stride: line for line in results.subjects}
    for name, score, by_stride in _PUBLISHED:
        rows = []
        for stride, value in by_stride.items():
            ours = "not run"
            if stride in lines:
                ours = numbers.score(results.address(lines[stride], _at_half(results, score)))
            rows.append([name, stride, number(value), ours])
        table.sections.append(rows)
    numbers.finish("The paper's published values beside ours")
    table.caption += _KEEPS_THE_RULE
    return [table]


def about_one_stride(results: Results) -> Iterator[str]:
    """Yields a sentence that no strides are compared, if the study has only one."""
    if len(results.strides) == 1:
        yield "There is one stride, so no strides are compared."


def about_prevalence(results: Results) -> Iterator[str]:
    """Yields a warning if class balance alone moves Table 1's F1 from one stride to the other."""
    lines = {line.eval_stride: line for line in results.subjects}
    reference, other = map(str, results.config.compared_strides)
    before = results.address(lines[reference], _at_half(results, F1))
    after = results.address(lines[other], _at_half(results, F1))
    trivial = results.trivial(after) - results.trivial(before)
    if abs(trivial) >= _VISIBLE:
        change = results.mean(after) - results.mean(before)
        yield (
            f"From stride {reference} to {other}, Table 1's F1 changes by "
            f"{number(change, signed=True)}. Prevalence alone moves the F1 of always answering "
            f"“polyp” by {number(trivial, signed=True)}. So compare the strides only on shared "
            "clips, where both have the same labels."
        )


def about_the_protocol(results: Results) -> Iterator[str]:
    """Yields the methods' citation of the paper."""
    yield sentence("The protocol follows a study of temporal stride", cite("anonymous_stride"), ".")
