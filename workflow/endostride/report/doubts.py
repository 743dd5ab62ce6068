"""Writes the warnings on flaws that any study may have, such as a class that a split lacks.

An entry is one planned fit of a probe, and a row is one encoder. A row's `panel` is the ablation
that it belongs to, if any. A task's index lists its videos with their splits.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from natsort import natsorted

from endostride.config.parts import OBJECTIVES, objective_named
from endostride.errors import listed
from endostride.formats.dataset import DatasetIndex
from endostride.formats.encoder import read_card
from endostride.formats.labels import read_classes
from endostride.formats.results import read_history
from endostride.formats.sheets import class_key
from endostride.metrics.spread import IF_COLLAPSED, collapse
from endostride.report.results import Results
from endostride.report.wording import counted
from endostride.study.address import matrix_protocol


def missing_classes(results: Results) -> Iterator[str]:
    """Yields a warning for the classes that a whole test lacks, and for those that train lacks.

    A class that the test of only one fold lacks gets none, since the other folds score it.
    """
    rows = results.metrics.query("metric == 'missing_classes' and fold == ''")
    cases = rows.groupby(["task", "split", "external", "note"], sort=False)
    for (name, split, external, classes), _ in cases:
        where = f"the external data {external}" if external else f"the {split} split"
        task = results.study.tasks[name]
        if task.target_kind.has_several_labels:
            what = f"these labels are always or never present in {where}: {classes}"
        elif task.target_kind.is_yes_or_no and not task.labels.classes:
            what = f"no sample in {where} is {'negative' if classes == '0' else 'positive'}"
        else:
            what = f"these classes are missing in {where}: {classes}"
        yield (
            f"For {results.shown(name)}, {what}. The scores there say nothing about that. Add "
            f"{results.noun}s who fill the gap, or leave it out of what you claim."
        )
    yield from _classes_that_train_lacks(results)


def _classes_in(labels: Path) -> set[str]:
    """Returns the classes in one video's file of labels, each in one spelling."""
    return {class_key(name) for name in set(read_classes(labels)) if name}


def _classes_that_train_lacks(results: Results) -> Iterator[str]:
    """Yields a warning for each task and fold in which val or test has a class that train lacks."""
    classes_in = cache(_classes_in)
    # Frames of another size have an index of their own, with the same labels.
    tasks = {
        (entry.task.name, entry.fold): entry.task
        for entry in results.study.entries
        if not entry.cell.panel
    }
    for (name, fold), task in tasks.items():
        if not (task.labels.classes and task.target_kind.has_classes):
            continue
        by_split: dict[str, set[str]] = defaultdict(set)
        for video in DatasetIndex.read(task.index).videos:
            by_split[video.split] |= classes_in(video.labels)
        if absent := natsorted((by_split["val"] | by_split["test"]) - by_split["train"]):
            where = f" of fold {fold}" if fold else ""
            yield (
                f"For {results.shown(name)}, no training video{where} has these classes: "
                f"{listed(absent)}. No probe can answer them, which lowers every encoder's scores. "
                f"Add {results.noun}s who have them, or join them with another class."
            )


def grid_ends(results: Results) -> Iterator[str]:
    """Warns of probes whose best setting was the first or the last that they tried."""
    probes = results.study.probes
    fits = results.metrics.query("metric == 'at_grid_end' and fraction == 1")
    fits = fits[fits["protocol"].isin([*probes, *map(matrix_protocol, probes)])]
    for (task, note, value), own in fits.groupby(["task", "note", "value"], sort=False):
        encoders = listed([results.shown(name) for name in dict.fromkeys(own["encoder"])])
        yield (
            f"For {results.shown(task)}, the probe's {note}, {value:g}, in "
            f"{counted(len(own), 'fit')} of {encoders}. A value beyond it might score higher, "
            "and could change a comparison: add one to that list in the probe's settings."
        )


def collapses(results: Results) -> Iterator[str]:
    """Warns of encoders whose features, or whose objective's own measure, show a collapse."""
    for row, folders in results.study.encoders().items():
        signs = {}
        for folder, entry in folders.items():
            rank = read_history(folder, "effective_rank")
            spread = read_history(folder, "spread")
            if rank is not None and spread is not None:
                signs[f"seed {entry.seed}"] = collapse(rank.iloc[-1], spread.iloc[-1])
            kind = read_card(folder).kind
            if kind not in OBJECTIVES:
                continue
            if warning := objective_named(kind).collapse(folder):
                where = row.panel.replace("_", " ") or results.shown(entry.cell.task)
                yield f"{results.name(row)} ({where}, seed {entry.seed}). {warning}"
        found = {seed: sign for seed, sign in signs.items() if sign}
        if found:
            yield (
                f"{results.name(row)} collapsed in pre-training ({listed(list(found))}): "
                f"{next(iter(found.values()))}. Its scores say nothing about the method. "
                + IF_COLLAPSED
            )


def changed_primary(results: Results) -> Iterator[str]:
    """Warns if this folder has had tables for another primary comparison, or another margin."""
    if earlier := results.study.earlier_primaries:
        yield (
            "The primary comparison, or its margin, was changed after results had been asked for, "
            f"which a paper must say. It has also been: {'; '.join(earlier)}."
        )
