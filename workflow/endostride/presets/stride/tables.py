"""Table 1, and the tables that set the encoders beside one another."""

from collections.abc import Sequence

from endostride.formats.encoder import read_card
from endostride.report import verdicts
from endostride.report.focus import (
    DISTANCES,
    first_task,
    is_named_by_stride,
    short_name,
    yes_or_no_tasks,
)
from endostride.report.numbers import Numbers
from endostride.report.results import Column, Results, View
from endostride.report.table import Table, number
from endostride.report.views.scores import (
    about_blind_rows,
    difference_name,
    general_table,
    heading,
    shown_differences,
    trivial_rows,
)
from endostride.report.wording import capital
from endostride.study.needs import training_flop
from endostride.study.record import DIAGONAL, INTERACTION, MEAN, Row, matrix_protocol
from endostride.tasks.task import Task

F1, BRIGHTNESS = Column("polyp", "linear", "f1"), Column("brightness", "linear", "accuracy")
PAPER_SCORES = {
    "polyp F1": F1,
    "brightness accuracy": BRIGHTNESS,
    "Euclidean AUROC": Column("polyp", "euclidean", "auroc"),
    "Mahalanobis AUROC": Column("polyp", "mahalanobis", "auroc"),
}
# Published: "Temporal stride as an inductive bias for semantic learning in medical videos",
# Table 1 and section 3.2. One seed; stride 1, then stride 30.
PUBLISHED = {
    "polyp F1": {"1": 0.603, "30": 0.768},
    "brightness accuracy": {"1": 0.968, "30": 0.955},
    "Euclidean AUROC": {"1": 0.449, "30": 0.565},
    "Mahalanobis AUROC": {"1": 0.925, "30": 0.998},
}


def label_rule(results: Results, task: Task, in_matrix: bool = False) -> str:
    settings = results.config.evaluate
    rule = settings.matrix_label_rule if in_matrix else settings.label_rule
    if task.level != "clip" or not task.labels.columns:
        return ""
    if len({arm.clip.frames for arm in results.config.arms}) > 1:
        return (
            "Clips of different lengths share their centres, and take their centre frame's label."
        )
    if task.kind in ("multiclass", "ordinal"):
        return "A clip has the class of its centre frame."
    frames = {"any": "any of its frames", "centre": "its centre frame"}
    where = frames.get(rule, f"at least {settings.label_fraction:.0%} of its frames")
    return (
        f"A clip is positive if {'a polyp' if task.name == 'polyp' else 'the label'} is in {where}."
    )


def _subjects(numbers: Numbers, scores: Sequence[Column], fixed: Sequence[Column] = ()) -> None:
    """Adds a line for each encoder that the study is about, and their differences."""
    results = numbers.results
    table = numbers.table
    table.sections.append(
        [
            [
                short_name(results, view),
                *(numbers.score(results.key(view, *column)) for column in scores),
                *(numbers.fixed(results.key(view, *column)) for column in fixed),
            ]
            for view in results.subjects
        ]
    )
    reference, other = map(str, results.config.compared_strides)
    table.sections.append([])
    for view, against in shown_differences(results):
        label = difference_name(results, view, against)
        if is_named_by_stride(results, view):
            if (view.at, against.row.stride) != (other, reference):
                continue
            label = " − ".join(short_name(results, each).split()[0] for each in (view, against))
        keys = [results.key(view, *column) for column in (*scores, *fixed)]
        pairs = [(key, results.against(key, against.row)) for key in keys]
        table.sections[-1] += numbers.difference_rows([f"Δ ({label})"], pairs)


def table1(results: Results) -> Table:
    if results.study.follows_the_paper:
        return _papers_table1(results)
    table = general_table(results, "table1")
    if len({view.at for view in results.views}) > 1:
        table.note("Lines of different strides are scored on different clips.")
    for task in results.study.tasks.values():
        if any(arm.clip.frames > 1 for arm in results.config.arms):
            table.note(label_rule(results, task))
    table.note(_compute(results))
    return table


def _compute(results: Results) -> str:
    """Where objectives are compared, since equal steps are not equal work."""
    if len({arm.objective for arm in results.config.arms}) < 2:
        return ""
    told = {}
    for row, folders in results.study.encoders().items():
        card = read_card(next(iter(folders)))
        if row.stride and card.architecture:
            steps, flop = (
                card.training["steps"],
                training_flop(card.kind, card.training, card.architecture),
            )
            total = steps * card.training["batch_size"] * (flop or 0)
            amount = f"{total / 1e15:.3g} PFLOP" if total >= 1e15 else f"{total / 1e12:.3g} TFLOP"
            name = results.name(View(row._replace(stride="any")), with_stride=False)
            told[name] = f"{name}: {steps:,} steps, {amount if flop else 'arithmetic not known'}"
    return f"Equal steps are not equal compute. {'; '.join(told.values())}."


def _papers_table1(results: Results) -> Table:
    header = ["Polyp detection\n(F1)", "Brightness\n(accuracy)", "Polyp\nprevalence"]
    table = Table("table1", "", ["Encoder", *header, "Always\n“polyp” F1"])
    table.note("Each encoder is evaluated at its pre-training stride.")
    table.note(label_rule(results, first_task(results)))
    balance = [F1._replace(metric=name) for name in ("prevalence", "f1_always_positive")]
    numbers = Numbers(results, table)
    _subjects(numbers, [F1, BRIGHTNESS], balance)
    numbers.finish("Linear probes")
    trivial = [results.trivial(results.key(view, *F1)) for view in results.subjects]
    if max(trivial) - min(trivial) >= 0.005:
        remedy = "; the stride matrix holds it fixed" if results.config.evaluate.matrix else ""
        table.note(f"Prevalence differs between the rows, and F1 rises with it{remedy}.")
    majority = [results.trivial(results.key(view, *BRIGHTNESS)) for view in results.subjects]
    if max(majority) > 0:
        table.note(
            f"The commoner brightness class holds {', '.join(map(number, majority))} of the clips."
        )
    about_baselines = {
        t for t, who in results.study.caveats.items() if who in results.config.baselines
    }
    table.notes += [caveat for caveat in results.caveats if caveat not in about_baselines]
    return table


def anomaly_table(results: Results) -> Table:
    tasks = [task.name for task in yes_or_no_tasks(results)]
    columns = [c for c in results.columns if c.task in tasks and c.protocol in DISTANCES]
    header = [f"{results.shown(c.task)}\n" * bool(tasks[1:]) + c.protocol.title() for c in columns]
    of = f" of {results.shown(tasks[0])}" if len(tasks) == 1 and tasks != ["polyp"] else ""
    subject = f"Anomaly detection{of} (AUROC)"
    table = Table("anomaly", f"{subject}.", ["Encoder", *header])
    if not columns:
        table.note("Not run: it needs a yes/no label, and the probe euclidean or mahalanobis.")
        return table
    table.note(
        f"A sample's score is its distance from the negative ones of the training {results.noun}s. "
        "Chance is 0.5."
    )
    numbers = Numbers(results, table)
    _subjects(numbers, columns)
    numbers.finish(subject)
    return table


def published_table(results: Results) -> Table:
    table = Table(
        "published",
        "",
        ["Score", "Stride", "Published", "Ours"],
        notes=["The paper gives one seed and no split, so the two need not share a test set."],
    )
    if not results.config.arms[0].pretrain.get("frame_budget"):
        table.note(
            "The paper pre-trains on 400,000 frames. Ours draws from all training frames; "
            "pretrain.frame_budget limits that."
        )
    numbers, views = Numbers(results, table), {view.at: view for view in results.subjects}
    table.sections = [
        [
            [
                capital(name),
                stride,
                number(value),
                numbers.score(results.key(views[stride], *PAPER_SCORES[name]))
                if stride in views
                else "not run",
            ]
            for stride, value in values.items()
        ]
        for name, values in PUBLISHED.items()
    ]
    numbers.finish("The paper's published values beside ours")
    return table


def matrix_column(results: Results) -> Column | None:
    column = results.first_column
    column = column._replace(protocol=matrix_protocol(column.protocol))
    wanted = (entry.cell[2:4] == column[:2] for entry in results.study.entries)
    return column if any(wanted) else None


def no_matrix(results: Results) -> str:
    if not results.config.evaluate.matrix:
        return "The matrix is switched off (evaluate.matrix)."
    return "There is no matrix: it needs clips at several strides, and a probe such as linear."


def matrix_table(results: Results) -> Table:
    task, column = first_task(results), matrix_column(results)
    ats = [*results.strides, *([MEAN] if results.strides[1:] else [])]
    mean = "Mean of\n{} and {}".format(*results.config.compared_strides)
    subject = f"{capital(results.shown(task.name))} probe of every encoder at every stride"
    table = Table(
        "matrix",
        f"{subject}.",
        ["Encoder", *(mean if at == MEAN else f"Evaluated at\nstride {at}" for at in ats)],
    )
    if not column:
        table.note(no_matrix(results))
        return table
    table.note("All cells share their clip centres. Within a column, only the encoder differs.")
    table.note(label_rule(results, task, in_matrix=True))
    numbers, rows = Numbers(results, table), results.study.rows

    def across(row: Row, metric: str) -> list:
        return [results.key(View(row, at), *column[:2], metric) for at in ats]

    differences = dict.fromkeys((view.row, other.row) for view, other in shown_differences(results))
    usual = ("auroc", "within_patient_auroc", "f1") if task.kind == "binary" else (task.metric,)
    metrics = [
        m for m in dict.fromkeys([column.metric, *usual]) if results.has(across(rows[0], m)[0])
    ]
    for metric in metrics:
        lines = [[capital(results.title(task.name, metric))]]
        lines += [[results.name(View(r)), *map(numbers.score, across(r, metric))] for r in rows]
        for row, other in differences:
            pairs = [(key, results.against(key, other)) for key in across(row, metric)]
            label = f"Δ ({difference_name(results, View(row), View(other))})"
            lines += numbers.difference_rows([label], pairs)
            key = pairs[0][0]._replace(at=INTERACTION)
            if metric == column.metric and (against := results.against(key, other)):
                interaction, diagonal = (
                    verdicts.stated(
                        results.difference(key._replace(at=at), against._replace(at=at))
                    )
                    for at in (INTERACTION, DIAGONAL)
                )
                table.note(
                    f"{label} in {results.title(task.name, metric)}: the interaction with the "
                    f"clips' stride is {interaction}; with each at its own stride, Δ is {diagonal}."
                )
        if results.has(across(rows[0], alone := f"{metric}_site_only")[0]):
            lines.append(["Site alone", *map(numbers.fixed, across(rows[0], alone))])
        table.sections.append(lines)
    references = [getattr(results.metric(task.name, each), "reference", None) for each in metrics]
    table.sections.append(
        [
            [capital(results.title(task.name, name)), *map(numbers.fixed, across(rows[0], name))]
            for name in dict.fromkeys([*references, "prevalence"])
            if isinstance(name, str) and results.has(across(rows[0], name)[0])
        ]
    )
    numbers.finish(subject)
    table.notes += results.caveats
    return table


def baselines_table(results: Results) -> Table:
    columns = {heading(results, column): column for column in results.shown_columns}
    with_intervals = len(columns)
    if papers := results.study.follows_the_paper:
        with_intervals = 2
        columns = {
            "Polyp F1": F1,
            "Polyp AUROC": F1._replace(metric="auroc"),
            "Average\nprecision": F1._replace(metric="average_precision"),
            "Mahalanobis\nAUROC": PAPER_SCORES["Mahalanobis AUROC"],
            "Brightness\naccuracy": BRIGHTNESS,
        }
    table = Table("baselines", "", ["Encoder", *columns])
    numbers = Numbers(results, table)
    for at in dict.fromkeys(view.at for view in results.views if columns):
        views = [view for view in results.views if view.at == at]
        title = f"Evaluated at stride {at}"
        if papers:
            prevalence, trivial = (
                numbers.fixed(results.key(views[0], *F1[:2], metric))
                for metric in ("prevalence", "f1_always_positive")
            )
            title += f": prevalence {prevalence}, always “polyp” F1 {trivial}"
        table.sections.append([[title]] if papers or (at and results.strides[1:]) else [])
        for view in views:
            keys = [results.key(view, *column) for column in columns.values()]
            table.sections[-1].append(
                [
                    results.name(view, with_stride=False),
                    *map(numbers.with_interval, keys[:with_intervals]),
                    *map(numbers.fixed, keys[with_intervals:]),
                ]
            )
    references = trivial_rows(results, list(columns.values()))
    table.sections.append([row for row in references if not row[0].startswith("Constant")])
    table.note(about_blind_rows(results, list(columns.values())))
    numbers.finish(
        "Encoders and baselines under the protocol of the main table", ", with 95% intervals"
    )
    table.notes += results.caveats
    return table
