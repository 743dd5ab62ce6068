"""For endostride check: counts the patients in each split, and warns of gaps in that design.

A flag is a yes/no label, and gives the classes FLAG and "no FLAG". A verdict is the report's
statement that one score is better than another.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted
from tabulate import tabulate

from endostride.cli.video_classes import VideoClasses, video_classes
from endostride.config.base import SPLITS
from endostride.errors import StudyError, listed
from endostride.formats.sheets import class_key
from endostride.jobs.records import StoredVideo
from endostride.metrics.intervals import MIN_PATIENTS_PER_CLASS, SEEDS_FOR_A_VERDICT
from endostride.running.plans import Plan
from endostride.study.data import DataPlan
from endostride.study.record import StudyRecord
from endostride.tasks.task import Task

_FEW_PATIENTS = 15
"""With fewer tested patients of a class, only a large difference can be found."""
_MOST_CLASSES_SHOWN = 30


class _TaskData(NamedTuple):
    """One task's videos, and the classes that occur in each."""

    task: Task
    data: DataPlan
    classes: VideoClasses

    @property
    def noun(self) -> str:
        """Returns what is counted. Where patients are unknown, each video stands for one."""
        return "patient" if self.data.dataset.knows_patients else self.item

    @property
    def item(self) -> str:
        """Returns what the data set is made of."""
        return "image" if self.task.of_stills else "video"

    def tested_phrase(self, count: int) -> str:
        """Returns a phrase such as "3 tested patients"."""
        plural = "" if count == 1 else "s"
        return f"{count} tested {self.noun}{plural}"

    def videos_in(self, *splits: str) -> list[StoredVideo]:
        """Returns the videos of these splits."""
        return [stored for stored in self.data.videos if stored.video.split in splits]

    def patients_by_class(self, videos: Sequence[StoredVideo]) -> dict[str, set[str]]:
        """Returns the patients in whose `videos` each class occurs."""
        patients: dict[str, set[str]] = {}
        for video in videos:
            for name in self.classes.by_video.get(video.listed.name, ()):
                patients.setdefault(class_key(name), set()).add(video.listed.patient)
        return patients

    def counts(self, videos: Sequence[StoredVideo]) -> Counter[str]:
        """Counts the patients in whose `videos` each class occurs."""
        by_class = self.patients_by_class(videos)
        return Counter({name: len(patients) for name, patients in by_class.items()})


def check_design(plan: Plan, warnings: list[str]) -> str:
    """Returns a table of patients for each task, and adds to `warnings`.

    Nothing here is a problem, since a study runs with any of these gaps.
    """
    study = plan.study
    paragraphs: list[str] = []
    data_by_index = {data.index.output: data for data in plan.data}
    for name, task in study.tasks.items():
        data = data_by_index[task.index]
        if paragraphs and not task.labels.columns:
            continue  # A task without labels has no classes to add to an earlier table.
        if not all(stored.video.split for stored in data.videos):
            continue
        try:
            design = _TaskData(task, data, video_classes(study, task, data))
        except StudyError as error:
            warnings.append(str(error))
            continue
        paragraphs.append(_table(design))
        for index, fold in _folds_by_index(study, name).items():
            in_fold = design._replace(data=data_by_index[index])
            warnings += _classes_that_train_lacks(in_fold, fold)
            warnings += _gaps_in_splits(in_fold, fold)
        if doubt := _doubt_about_the_test(
            design, bool(study.folds), study.config.statistics.min_patients
        ):
            warnings.append(doubt)
    if plan.has_default_folds:
        paragraphs.append(
            f"{study.config.split.folds} folds were chosen, so that everyone is tested once. For "
            "one fixed split instead, write split: {folds: null}."
        )
    warnings += _too_few_seeds(study)
    return "\n\n".join(paragraphs)


def _folds_by_index(study: StudyRecord, task_name: str) -> dict[Path, str]:
    """Returns a task's folds, by the file that indexes their videos. One fixed split is ""."""
    return {
        entry.task.index: entry.fold
        for entry in study.entries
        if entry.task.name == task_name and not entry.cell.panel
    }


def _too_few_seeds(study: StudyRecord) -> list[str]:
    """Returns warnings about the encoders that have too few seeds for a verdict."""
    seeds = study.seeds
    warnings = []
    if len(seeds) < SEEDS_FOR_A_VERDICT and any(entry.seeded for entry in study.entries):
        number = "one seed" if len(seeds) == 1 else f"{len(seeds)} seeds"
        warnings.append(f"With {number}, trained encoders get no verdict. Use three or more.")
    single = [entry.cell.row.encoder for entry in study.entries if entry.encoder_has_one_seed]
    warnings += [
        f"{label} comes from one seed, so it gets no verdict. For one, give it kind: saved, and "
        "as its path a folder that holds seed0, seed1 and seed2."
        for label in dict.fromkeys(single)
    ]
    return warnings


def _count_patients(videos: Sequence[StoredVideo]) -> int:
    return len({video.listed.patient for video in videos})


def _videos_by_column(videos: Sequence[StoredVideo]) -> dict[str, list[StoredVideo]]:
    """Groups the videos under the table's headings: the splits, the folds, and then any other."""
    by_split: dict[str, list[StoredVideo]] = {}
    by_fold: dict[str, list[StoredVideo]] = {}
    for stored in videos:
        if stored.fold:
            by_fold.setdefault(f"fold {stored.fold}", []).append(stored)
        else:
            by_split.setdefault(str(stored.video.split), []).append(stored)
    columns: dict[str, list[StoredVideo]] = {
        split: by_split.pop(split) for split in SPLITS if split in by_split
    }
    columns |= {fold: by_fold[fold] for fold in natsorted(by_fold)}
    return columns | by_split


def _table(design: _TaskData) -> str:
    """Returns a table of patients, with a row for each class and a column for each split."""
    columns = _videos_by_column(design.data.videos)
    totals = [_count_patients(videos) for videos in columns.values()]
    counts = [design.counts(videos) for videos in columns.values()]
    names = natsorted(design.counts(design.data.videos))[:_MOST_CLASSES_SHOWN]
    rows = [["all", *totals]]
    for name in names:
        heading = f"with {name}"
        if design.classes.unit not in ("video", design.noun):
            heading = f"having {design.classes.unit}s with {name}"
        rows.append([heading, *(by_class[name] for by_class in counts)])

    lines = [tabulate(rows, [f"{design.noun.capitalize()}s, for {design.task.name}", *columns])]
    if names and design.classes.note:
        lines.append(design.classes.note)
    if any(by_class.total() > total for by_class, total in zip(counts, totals, strict=True)):
        lines.append(f"Each {design.noun} with several of these counts in each of their lines.")
    return "\n".join(lines)


def _split_phrase(split: str, fold: str) -> str:
    return f"The {split} split of fold {fold}" if fold else f"The {split} split"


def _classes_that_train_lacks(design: _TaskData, fold: str) -> Iterator[str]:
    """Yields a warning if val or test has classes that no training video has."""
    trained = design.counts(design.videos_in("train"))
    scored = design.counts(design.videos_in("val", "test"))
    absent = natsorted(scored.keys() - trained.keys())
    if design.task.labels.classes and absent:
        yield (
            f"{_split_phrase('train', fold)} has none of these classes of "
            f"{design.task.name}: {listed(absent)}. No probe can answer them, which lowers every "
            f"encoder's scores. Add {design.item}s with them to train, or join two classes."
        )


def _gaps_in_splits(design: _TaskData, fold: str) -> Iterator[str]:
    """Yields a warning for each split that has no videos, or only one class."""
    for split in SPLITS:
        where = _split_phrase(split, fold)
        videos = design.videos_in(split)
        if not videos:
            yield f"{where} has no {design.item}s."
            continue
        # Cross-validation stands in for a val split of one class, and folds are scored together.
        if split == "val" or (split == "test" and fold):
            continue
        if design.classes.by_video:
            yield from _single_classes(design, design.counts(videos), where)


def _single_classes(design: _TaskData, present: Counter[str], where: str) -> Iterator[str]:
    """Yields warnings if a split has one class. `present` counts its patients by class."""
    task = design.task
    effect = "The scores that need both will be undefined."
    if task.labels.classes and len(present) < 2:
        yield (
            f"{where} has one class of {task.name}, or none, so its scores will say little or be "
            f"undefined. Add {design.item}s with another."
        )
    never = [flag for flag in task.labels.flags if not present[class_key(flag)]]
    if never:
        yield f"{where} has one class: no {listed(never)}. {effect} Add {design.item}s with one."
    always = [
        flag
        for flag in task.labels.flags
        if present[class_key(flag)] and not present[class_key(f"no {flag}")]
    ]
    if always and design.classes.unit == "clip":
        yield (
            f"{where} has one class: no clip is labelled 0 in {listed(always)}. {effect} Add or "
            "label a stretch without it, or set evaluate.label_rule: centre."
        )
    elif always:
        yield (
            f"{where} has one class: nothing is labelled 0 in {listed(always)}. {effect} Label "
            "some, or give the data set the option unlisted: negative."
        )


def _patients_with_a_rarer_class(design: _TaskData, tested: Sequence[StoredVideo]) -> int:
    """Counts the patients who have a class other than the one that most patients have.

    An interval needs enough of them; see `metrics.rare_classes`. With several flags, this is the
    count for the flag that has the most.
    """
    patients = design.patients_by_class(tested)
    class_groups = [[class_key(f"no {flag}"), class_key(flag)] for flag in design.task.labels.flags]
    if not class_groups:
        class_groups = [list(patients)]
    most = 0
    for classes in class_groups:
        by_size = sorted((patients.get(name, set()) for name in classes), key=len)
        all_but_the_commonest = by_size[:-1]
        most = max(most, len(set().union(*all_but_the_commonest)))
    return most


def _doubt_about_the_test(design: _TaskData, has_folds: bool, min_patients: int) -> str | None:
    """Returns a warning if too few patients are tested for an interval, or for a narrow one."""
    internal = [stored for stored in design.data.videos if stored.video.split != "external"]
    tested = [stored for stored in internal if stored.fold or stored.video.split == "test"]
    remedy = f"Add {design.noun}s."
    if not has_folds:
        remedy = f"Add {design.noun}s, or test them all with split: {{folds: 5}}."
    patients = _count_patients(tested)
    if patients < min_patients:
        return (
            f"No score will have an interval: the study has {design.tested_phrase(patients)}, and "
            f"statistics.min_patients is {min_patients}. {remedy}"
        )

    classes = design.counts(internal)
    if not classes:
        return None
    counts = design.counts(tested)
    # Of equally rare classes, a finding is named rather than its absence.
    rarest = min(classes, key=lambda name: (counts[name], name.startswith("no "), name))
    opening = f"For {design.task.name}, '{rarest}' occurs in {design.tested_phrase(counts[rarest])}"
    if _patients_with_a_rarer_class(design, tested) < MIN_PATIENTS_PER_CLASS:
        return (
            f"{opening}, and an interval needs {MIN_PATIENTS_PER_CLASS} with a class other than "
            f"the commonest. {remedy}"
        )
    if counts[rarest] < _FEW_PATIENTS:
        return f"{opening}, so only a large difference can be found. {remedy}"
    return None
