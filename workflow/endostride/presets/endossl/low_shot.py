"""The paper's claim that MSN with half of the labels does as well as supervision with all."""

from collections.abc import Iterator

from endostride.presets.endossl.design import HALF
from endostride.presets.endossl.tables import TASK_NAMES
from endostride.report.numbers import Numbers
from endostride.report.results import Results, View
from endostride.report.summary import Key, keys_of
from endostride.report.table import Table, number
from endostride.report.verdicts import stated, verdict


def _pairs(results: Results) -> list[tuple[Key, Key]]:
    pairs = [keys_of(pair, "f_f1") for pair in results.study.comparisons if pair.cell.fraction < 1]
    return sorted(pairs, key=lambda pair: (pair[0].task, pair[0].protocol, pair[0].fraction))


def _sides(results: Results, *keys: Key) -> list[str]:
    return [f"{results.name(View(k.row))} ({results.study.probes[k.protocol]})" for k in keys]


def fewer_labels(results: Results) -> Table:
    table = Table(
        "msn-fewer_labels",
        "MSN with a share of the training videos, against the supervised baseline with all of them "
        f"(F-F1, %) on {results.data_name()}.",
        ["Share", "Labelled videos,\nwith val", "F-F1", "Δ", "95% interval of Δ"],
    )
    numbers, sections = Numbers(results, table, per_cent=True), dict[str, list[list[str]]]()
    for key, other in _pairs(results):
        title = "{}: {} − {}".format(TASK_NAMES[key.task], *_sides(results, key, other))
        val = sum(video.split == "val" for video in results.indices[key.task].videos)
        used, whole = (
            val + results.mean(k._replace(metric="training_videos")) for k in (key, other)
        )
        sections.setdefault(title, [[title]]).append(
            [
                f"{100 * key.fraction:g}%",
                f"{number(used, 0)} of {number(whole, 0)}",
                numbers.score(key),
                *numbers.difference(key, other),
            ]
        )
    table.sections = list(sections.values())
    table.note(
        "± is the SD over draws of the videos, which all use the first seed's encoder."
        if sections
        else "Not run: it needs msn.low_shot, an MSN row and a supervised one."
    )
    return table


def half_the_labels(results: Results) -> Iterator[str]:
    for key, other in (pair for pair in _pairs(results) if pair[0].fraction == HALF):
        gap, (ours, theirs) = results.difference(key, other), _sides(results, key, other)
        meaning = {
            "better": "Half of the labels are enough here",
            "worse": "Half of the labels are not enough here",
            "inconclusive": "This is inconclusive, which does not show that the two are equal",
            "": f"It cannot be tested: {gap.note}",
        }[verdict(results, key, other)]
        yield (
            f"{TASK_NAMES[key.task]}: the F-F1 of {ours} with half of the training videos, minus "
            f"that of {theirs} with all, is {stated(gap)}. {meaning}."
        )
