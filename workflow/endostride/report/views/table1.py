"""Makes the main table: a line for each encoder, and a column for each task and probe.

An arm is one combination of the values under `sweep`, and a card is the description that is stored
beside an encoder's weights.
"""

from endostride.formats.encoder import read_card
from endostride.report.continuing import made_worse
from endostride.report.naming import heading, label_rule
from endostride.report.numbers import Numbers
from endostride.report.results import Results
from endostride.report.score_rows import add_every_encoder
from endostride.report.table import Table
from endostride.report.wording import counted
from endostride.study.needs import training_flop


def table(results: Results) -> Table:
    """Returns every test score, with the trivial answers and the paired differences."""
    columns = results.shown_columns
    found = Table("table1", "", ["Encoder", *(heading(results, column) for column in columns)])
    numbers = Numbers(results, found)
    add_every_encoder(numbers, columns)
    numbers.finish("Test scores")
    if len({line.eval_stride for line in results.lines}) > 1:
        found.note("Lines of different strides are scored on different clips.")
    if any(arm.clip.frames > 1 for arm in results.config.arms):
        for task in results.study.tasks.values():
            found.note(label_rule(results, task))
    found.note(_about_compute(results))
    for sentence in made_worse(results):
        found.note(sentence)
    return found


def _about_compute(results: Results) -> str:
    """Returns a note on each pre-training's compute if objectives are compared, and else ""."""
    if len({arm.objective for arm in results.config.arms}) < 2:
        return ""
    told = {}
    for row, folders in results.study.own_encoders().items():
        card = read_card(next(iter(folders)))
        name = results.name(row, with_stride=False)
        if "steps" not in card.training:
            told[name] = f"{name}: {counted(card.training['epochs'], 'epoch')} of images"
            continue
        steps = card.training["steps"]
        flop = card.architecture and training_flop(card.kind, card.training, card.architecture)
        amount = "arithmetic not known"
        if flop:
            total = steps * card.training["batch_size"] * flop
            amount = f"{total / 1e15:.3g} PFLOP" if total >= 1e15 else f"{total / 1e12:.3g} TFLOP"
        told[name] = f"{name}: {steps:,} steps, {amount}"
    return f"Equal steps are not equal compute. {'; '.join(told.values())}."
