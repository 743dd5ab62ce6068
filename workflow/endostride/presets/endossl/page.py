"""EndoSSL's part of the report."""

import math
from collections.abc import Iterator
from functools import partial

from endostride.formats.results import read_results
from endostride.jobs import paths
from endostride.metrics.intervals import SEEDS_FOR_A_VERDICT
from endostride.presets.endossl import tables
from endostride.presets.endossl.low_shot import fewer_labels, half_the_labels
from endostride.presets.endossl.tables import TASK_NAMES, key_of
from endostride.report import doubts
from endostride.report.page import SYNTHETIC, Numbering, Opening, contact_sheets, picture, render
from endostride.report.results import Results, View
from endostride.report.summary import Key
from endostride.report.table import bounds, number
from endostride.report.verdicts import primary_answer, verdicts_table
from endostride.report.wording import capital
from endostride.study.record import Row

_ABOUT_F1 = "F-F1 is the F1 score over all frames, averaged over the classes; 1 is perfect."


def primary_described(results: Results) -> tuple[str, tuple[str, str]]:
    """The difference in words, and the names of its two sides."""
    assert results.primary
    (key, other), probes = results.primary, results.study.probes
    names = results.name(View(key.row)), results.name(View(other.row))
    return (
        f"the F-F1 for {TASK_NAMES[key.task].lower()} of {names[0]} ({probes[key.protocol]}) "
        f"minus that of {names[1]} ({probes[other.protocol]})"
    ), names


def findings(results: Results) -> Opening:
    answer = ["There is nothing to compare."]
    if results.primary:
        task = TASK_NAMES[results.primary[0].task].lower()
        answer = [*primary_answer(results, task, *primary_described(results)), _ABOUT_F1]
    warnings = [*doubts.collapses(results), *doubts.missing_classes(results)]
    warnings += [*doubts.grid_ends(results), *tables.collapses(results), *results.warnings]
    warnings += doubts.changed_primary(results)
    if len(results.config.msn.seeds) < SEEDS_FOR_A_VERDICT:
        warnings.append(
            "With under three seeds, one method may beat another by luck. List three in msn.seeds."
        )
    details = [*half_the_labels(results), *_chosen_on_val(results)]
    return Opening([*answer, *[SYNTHETIC] * results.synthetic], warnings, details)


def _chosen_on_val(results: Results) -> Iterator[str]:
    """Choosing the row by its test score would make that score too high."""
    trials = read_results(paths.MSN / "trials.csv").query("panel == '' and fraction == 1")
    run = ["task", "protocol", "family", "encoder"]
    on_val = (
        trials.groupby([*run, "seed"], sort=False)["f_f1"].max().groupby(run, sort=False).mean()
    )
    for (task, protocol), rows in on_val.dropna().groupby(run[:2], sort=False):
        told = []
        for *_, family, encoder in rows.groupby("family", sort=False).idxmax():
            key = key_of(Row(encoder, family=family), task, protocol)
            interval = results.interval(key)
            ends = "no interval" if math.isnan(interval.low) else bounds(interval)
            told.append(f"{family}: {encoder}, {number(results.mean(key))}, {ends}")
        yield (
            f"{TASK_NAMES[task]} ({results.study.probes[protocol]}): the test F-F1 of the row of "
            f"each family that does best on val. {capital('; '.join(told))}."
        )


def _compared_in(results: Results, key: Key, other: Key) -> list[str]:
    share = f" with {key.fraction:.0%} of the videos" if key.fraction < 1 else ""
    who = f"{results.name(View(key.row))}{share} − {results.name(View(other.row))}"
    return [who, f"{TASK_NAMES[key.task]}, {results.study.probes[key.protocol]} F-F1"]


def section(results: Results, numbering: Numbering) -> str:
    kinds = {index.kind for index in results.indices.values()}
    return render(
        "msn.html",
        title=results.data_name(),
        number=numbering,
        opening=findings(results),
        tables=[
            tables.table1(results),
            *([tables.published_table()] if {"cholec80", "polypsset"} & kinds else []),
            verdicts_table(results, "msn-verdicts", partial(_compared_in, results)),
            tables.scores_table(results),
            tables.segments_table(results),
            fewer_labels(results),
        ],
        ablations=tables.table2(results),
        figures={name: picture(paths.msn_figure(name, ".png")) for name in paths.MSN_FIGURES},
        data=[
            (
                f"{TASK_NAMES[name]}: {results.shown(index.name)}. {index.credit}",
                contact_sheets(results.study.tasks[name], index)
                if results.config.report.pixels
                else [],
            )
            for name, index in results.indices.items()
        ],
    )
