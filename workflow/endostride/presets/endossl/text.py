"""Writes what the EndoSSL study adds to the findings, the methods and the page of any study.

A row is one encoder. Its family is "supervised", "frozen" or "msn", and its panel is the ablation
that it belongs to, if any. An entry is one planned fit of a probe, and has `scores` if it is run. A
verdict says what a difference shows, such as that one side is better.
"""

import math
from collections.abc import Iterator

from endostride.formats.results import read_results
from endostride.metrics.intervals import SEEDS_FOR_A_VERDICT
from endostride.presets.endossl.rows import folders_of, rows_of, score_of
from endostride.report.blocks import ContactSheets
from endostride.report.contact_sheets import read_unusable, sheets_of_task
from endostride.report.methods.sentences import cite, sentence
from endostride.report.results import Results
from endostride.report.table import bounds, number
from endostride.report.wording import capital, counted, joined
from endostride.study.address import Address

_MOST_VIDEOS = 300
_CORPUS = {"train": "training", "unlabelled": "unlabelled", "both": "training and unlabelled"}


def about_seeds(results: Results) -> Iterator[str]:
    """Yields a warning if there are too few seeds for a verdict."""
    if len(results.study.seeds) < SEEDS_FOR_A_VERDICT:
        yield (
            "With under three seeds, one method may beat another by luck. List three in msn.seeds."
        )


def chosen_on_val(results: Results) -> Iterator[str]:
    """Yields for each task and probe the test score of each family's best row on val.

    Choosing that row by its test score would flatter it.
    """
    trials = read_results(results.folder / "trials.csv").query("panel == '' and fraction == 1")
    cell = ["task", "protocol", "family", "encoder"]
    best_trials = trials.groupby([*cell, "seed", "fold"], sort=False)["f_f1"].max()
    on_val = best_trials.groupby(cell, sort=False).mean().dropna()
    for (task, protocol), rows in on_val.groupby(["task", "protocol"], sort=False):
        told = []
        for *_, family, encoder in rows.groupby("family", sort=False).idxmax():
            score = score_of(Address(encoder, family=family), task, protocol)
            interval = results.interval(score)
            ends = "no interval" if math.isnan(interval.low) else bounds(interval)
            told.append(f"{family}: {encoder}, {number(results.mean(score))}, {ends}")
        yield (
            f"{results.shown(task)} ({results.study.probes[protocol]}): the test F-F1 of the row "
            f"of each family that does best on val. {capital('; '.join(told))}."
        )


def about_encoders(results: Results) -> Iterator[str]:
    """Yields the methods' sentences on the protocol, and on what each family of rows is for."""
    run = [row for row in rows_of(results) if folders_of(results, row)]
    for variant in results.config.msn.rows:
        if Address(variant.name, family="msn") in run:
            yield (
                f"{results.shown(variant.name)} was pre-trained for each task, on its "
                f"{_CORPUS[variant.corpus]} videos."
            )
    for family, use in (
        ("supervised", "Fine-tuned whole, as a supervised baseline"),
        ("frozen", "Probed as a frozen baseline"),
    ):
        if names := [f"“{results.shown(row.encoder)}”" for row in run if row.family == family]:
            yield f"{use}, {'were' if len(names) > 1 else 'was'} {joined(names)}."
    yield sentence("The protocol follows Hirsch et al.", cite("hirsch2023endossl"), ".")


def about_probes(results: Results) -> Iterator[str]:
    """Yields the methods' sentences on MS-TCN's features and on the ablations."""
    fitted = [entry for entry in results.study.entries if entry.scores]
    if any(entry.cell.protocol == "temporal" for entry in fitted):
        features = "frozen" if results.config.msn.temporal.features == "frozen" else "fine-tuned"
        yield (
            "MS-TCN took the features of the fine-tuned network for a supervised baseline, and the "
            f"{features} features for MSN."
        )
    if seeds := {entry.seed for entry in fitted if entry.cell.panel}:
        of_fold = " of the first fold" if results.study.folds else ""
        yield (
            f"Ablations were run with {counted(len(seeds), 'seed')}, and scored on the validation "
            f"videos{of_fold}."
        )


def contact_sheets_by_task(results: Results) -> list[ContactSheets]:
    """Returns a few frames, or boxes, of each task's videos."""
    unusable = read_unusable(results.folder / "unusable.csv", results.config.dataset)
    sheets = []
    for name, index in results.indices.items():
        title = f"{results.shown(name)}: {results.shown(index.name)}. {index.credit}"
        task = results.study.tasks[name]
        sheets.append(sheets_of_task(task, index, title, _MOST_VIDEOS, unusable))
    return sheets
