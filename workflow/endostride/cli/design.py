"""For endostride check: who is in which split, and whether that can give an interval."""

from collections import Counter
from collections.abc import Sequence

from natsort import natsorted
from tabulate import tabulate

from endostride.config.base import SPLITS
from endostride.errors import StudyError
from endostride.formats.sheets import as_flag
from endostride.metrics.intervals import MIN_PATIENTS_PER_CLASS, SEEDS_FOR_A_VERDICT
from endostride.plan.build import Plan
from endostride.plan.data import DataPlan
from endostride.plan.jobs import StoredVideo
from endostride.tasks.reading import as_class
from endostride.tasks.task import Task

_FEW_PATIENTS = 15
_MOST_CLASSES_SHOWN = 30


class _Classes:
    """The classes that occur in each video, as far as that can be told without its frames."""

    def __init__(self, task: Task, data: DataPlan) -> None:
        self.of: dict[str, set[str]] = {}
        for each in data.videos:
            dataset, found = data.dataset_of(each), set[str | None]()
            for column in task.labels.columns:
                if (cells := dataset.cells_of(each.video, column, task.level)) is None:
                    self.of = {}
                    return
                if task.labels.classes:
                    found |= {as_class(cell, task.labels.order) for cell in cells}
                    continue
                flags = set(map(as_flag, cells))
                if getattr(dataset.options, "unlisted", "") == "negative":
                    flags |= {False} if task.level != "video" or True not in flags else set()
                found |= {column if flag else f"no {column}" for flag in flags if flag is not None}
            self.of[each.listed.name] = set(filter(None, found))

    def patients(self, videos: Sequence[StoredVideo]) -> Counter[str]:
        pairs = {(v.listed.patient, c) for v in videos for c in self.of.get(v.listed.name, ())}
        return Counter(name.casefold() for _, name in pairs)


def check_design(plan: Plan, problems: list[str], warnings: list[str]) -> str:
    """Returns the table of patients."""
    study, tables = plan.study, list[str]()
    data_of = {data.index.output: data for data in plan.data}
    folds = {(e.task.name, e.task.index): e.fold for e in study.entries}
    for name, task in study.tasks.items():
        data = data_of[task.index]
        if (tables and not task.labels.columns) or not all(v.video.split for v in data.videos):
            continue
        try:
            classes = _Classes(task, data)
        except StudyError as error:
            problems.append(str(error))
            continue
        tables.append(_table(task, data, classes))
        for (own, index), fold in folds.items():
            if own == name and study.rule == "stride":
                _check_splits(task, data_of[index], classes, fold, problems, warnings)
        _check_test(task, data, classes, study.config.statistics.min_patients, warnings)
    seeds = study.config.msn.seeds if study.rule == "msn" else study.config.seeds
    if len(seeds) < SEEDS_FOR_A_VERDICT and any(entry.seeded for entry in study.entries):
        warnings.append(
            f"With {len(seeds)} seed(s), trained encoders get no verdict. Use three or more."
        )
    return "\n\n".join(tables)


def _count(videos: Sequence[StoredVideo]) -> int:
    return len({each.listed.patient for each in videos})


def _table(task: Task, data: DataPlan, classes: _Classes) -> str:
    groups: dict[str, list[StoredVideo]] = {}
    for each in data.videos:
        groups.setdefault(f"fold {each.fold}" if each.fold else str(each.video.split), []).append(
            each
        )
    roles = sorted(
        natsorted(groups), key=lambda r: SPLITS.index(r) if r in SPLITS else 3 + (r == "external")
    )
    counts = [classes.patients(groups[role]) for role in roles]
    lines = [["all", *(_count(groups[role]) for role in roles)]]
    for name in natsorted(classes.patients(data.videos))[:_MOST_CLASSES_SHOWN]:
        lines.append([f"with {name}", *(each[name] for each in counts)])
    return tabulate(lines, [f"Patients, for {task.name}", *roles])


def _check_splits(
    task: Task,
    data: DataPlan,
    classes: _Classes,
    fold: str,
    problems: list[str],
    warnings: list[str],
) -> None:
    for split in SPLITS:
        where = f"The {split} split of fold {fold}" if fold else f"The {split} split"
        if not (group := [each for each in data.videos if each.video.split == split]):
            warnings.append(f"{where} has no videos.")
        if not (group and classes.of):
            continue
        present = classes.patients(group)
        # One label of several can be done without, and so can one fold's test.
        is_needed = split == "train" or not (fold or task.labels.classes)
        faults = problems if is_needed and task.kind != "multilabel" else warnings
        if task.labels.classes and len(present) < 2:
            faults.append(
                f"{where} has one class of {task.name}, or none. Add a video with another."
            )
        for column in task.labels.flags:
            if not present[column.casefold()]:
                faults.append(f"{where} has one class: no {column}. Add a video with one.")
            elif not present[f"no {column}".casefold()]:
                faults.append(
                    f"{where} has one class: nothing is labelled 0 in {column}. Label some, or "
                    "give the data set the option unlisted: negative."
                )


def _check_test(
    task: Task, data: DataPlan, classes: _Classes, least: int, warnings: list[str]
) -> None:
    tested = [each for each in data.videos if each.fold or each.video.split == "test"]
    remedy = (
        "Add patients."
        if any(each.fold for each in tested)
        else "Add patients, or test them all with split: {folds: 5}."
    )
    if _count(tested) < least:
        warnings.append(
            f"No score will have an interval: {_count(tested)} patient(s) are tested, and "
            f"statistics.min_patients is {least}. {remedy}"
        )
    elif known := classes.patients([v for v in data.videos if v.video.split != "external"]):
        counts = classes.patients(tested)
        rarest = min(known, key=lambda name: (counts[name], name.startswith("no "), name))
        count = counts[rarest]
        opening = f"For {task.name}, only {count} tested patient(s) have clips with {rarest}"
        if count < MIN_PATIENTS_PER_CLASS:
            warnings.append(f"{opening}, and an interval needs {MIN_PATIENTS_PER_CLASS}. {remedy}")
        elif count < _FEW_PATIENTS:
            warnings.append(f"{opening}, so only a large difference can be found. {remedy}")
