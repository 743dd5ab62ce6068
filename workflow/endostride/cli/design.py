"""For endostride check: who is in which split, and whether that can give an interval."""

from collections import Counter
from collections.abc import Iterator, Sequence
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
_MOST_CLASSES_SHOWN = 30


class _Design(NamedTuple):
    task: Task
    data: DataPlan
    classes: VideoClasses

    @property
    def noun(self) -> str:
        """What is counted. Where patients are unknown, each video stands for one."""
        return "patient" if self.data.dataset.knows_patients else "video"

    def counted(self, count: int) -> str:
        return f"{count} tested {self.noun}" + ("" if count == 1 else "s")

    def patients_by_class(self, videos: Sequence[StoredVideo]) -> dict[str, set[str]]:
        having: dict[str, set[str]] = {}
        for video in videos:
            for name in self.classes.by_video.get(video.listed.name, ()):
                having.setdefault(class_key(name), set()).add(video.listed.patient)
        return having

    def counts(self, videos: Sequence[StoredVideo]) -> Counter[str]:
        return Counter({name: len(who) for name, who in self.patients_by_class(videos).items()})


def check_design(plan: Plan, warnings: list[str]) -> str:
    """Returns a table of patients for each task, and adds to `warnings`.

    Nothing here is a problem, since a study runs with any of these gaps.
    """
    study = plan.study
    paragraphs: list[str] = []
    data_of = {data.index.output: data for data in plan.data}
    folds = {
        (entry.task.name, entry.task.index): entry.fold
        for entry in study.entries
        if not entry.cell.panel
    }
    for name, task in study.tasks.items():
        data = data_of[task.index]
        if (paragraphs and not task.labels.columns) or not all(v.video.split for v in data.videos):
            continue
        try:
            design = _Design(task, data, video_classes(study, task, data))
        except StudyError as error:
            warnings.append(str(error))
            continue
        paragraphs.append(_table(design))
        for (own, index), fold in folds.items():
            if own != name:
                continue
            in_fold = design._replace(data=data_of[index])
            warnings += _classes_that_train_lacks(in_fold, fold)
            warnings += _gaps_in_splits(in_fold, fold)
        warnings += filter(None, [_doubt_about_the_test(design, study)])
    if plan.has_default_folds:
        paragraphs.append(
            f"{study.config.split.folds} folds were chosen, so that everyone is tested once. For "
            "one fixed split instead, write split: {folds: null}."
        )
    warnings += _too_few_seeds(study)
    return "\n\n".join(paragraphs)


def _too_few_seeds(study: StudyRecord) -> list[str]:
    seeds = study.seeds
    found = []
    if len(seeds) < SEEDS_FOR_A_VERDICT and any(e.seeded for e in study.entries):
        number = "one seed" if len(seeds) == 1 else f"{len(seeds)} seeds"
        found.append(f"With {number}, trained encoders get no verdict. Use three or more.")
    single = [entry.cell.row.encoder for entry in study.entries if entry.encoder_has_one_seed]
    found += [
        f"{label} comes from one seed, so it gets no verdict. For one, give it kind: saved, and "
        "as its path a folder that holds seed0, seed1 and seed2."
        for label in dict.fromkeys(single)
    ]
    return found


def _count(videos: Sequence[StoredVideo]) -> int:
    return len({each.listed.patient for each in videos})


def _table(design: _Design) -> str:
    groups: dict[str, list[StoredVideo]] = {}
    for video in design.data.videos:
        role = f"fold {video.fold}" if video.fold else str(video.video.split)
        groups.setdefault(role, []).append(video)
    roles: list[str] = [split for split in SPLITS if split in groups]
    roles += natsorted(role for role in groups if role.startswith("fold "))
    roles += [role for role in groups if role not in roles]
    counts = [design.counts(groups[role]) for role in roles]
    lines = [["all", *(_count(groups[role]) for role in roles)]]
    names = natsorted(design.counts(design.data.videos))[:_MOST_CLASSES_SHOWN]
    for name in names:
        heading = f"with {name}"
        if design.classes.unit != "video":
            heading = f"having {design.classes.unit}s with {name}"
        lines.append([heading, *(each[name] for each in counts)])
    table = tabulate(lines, [f"{design.noun.capitalize()}s, for {design.task.name}", *roles])
    notes = [design.classes.note] if names else []
    if any(each.total() > _count(groups[role]) for role, each in zip(roles, counts, strict=True)):
        notes.append(f"A {design.noun} who has several of these counts in each of their lines.")
    return "\n".join(filter(None, [table, *notes]))


def _where(split: str, fold: str) -> str:
    return f"The {split} split of fold {fold}" if fold else f"The {split} split"


def _classes_that_train_lacks(design: _Design, fold: str) -> Iterator[str]:
    videos = design.data.videos
    trained = design.counts([each for each in videos if each.video.split == "train"])
    scored = design.counts([each for each in videos if each.video.split in ("val", "test")])
    if design.task.labels.classes and (absent := natsorted(scored.keys() - trained.keys())):
        yield (
            f"{_where('train', fold)} has no video with these classes of {design.task.name}: "
            f"{listed(absent)}. No probe can answer them, which lowers every encoder's scores. Add "
            "a training video with them, or join them with another class."
        )


def _gaps_in_splits(design: _Design, fold: str) -> Iterator[str]:
    for split in SPLITS:
        where = _where(split, fold)
        group = [each for each in design.data.videos if each.video.split == split]
        if not group:
            yield f"{where} has no videos."
        # Cross-validation stands in for a val split of one class, and folds are scored together.
        if split == "val" or (split == "test" and fold):
            continue
        if group and design.classes.by_video:
            yield from _single_classes(design, design.counts(group), where)


def _single_classes(design: _Design, present: Counter[str], where: str) -> Iterator[str]:
    task = design.task
    effect = "The scores that need both will be undefined."
    if task.labels.classes and len(present) < 2:
        yield (
            f"{where} has one class of {task.name}, or none, so its scores will say little or be "
            "undefined. Add a video with another."
        )
    never = [flag for flag in task.labels.flags if not present[class_key(flag)]]
    if never:
        yield f"{where} has one class: no {listed(never)}. {effect} Add a video with one."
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


def _contrasting(design: _Design, tested: Sequence[StoredVideo]) -> int:
    """Counts the patients that the rule of three is about, as `metrics.rare_classes` does: those
    with a class other than the one that most have. For several labels, in the best of them."""
    having = design.patients_by_class(tested)
    questions = [[class_key(f"no {flag}"), class_key(flag)] for flag in design.task.labels.flags]
    most = 0
    for classes in questions or [list(having)]:
        by_size = sorted((having.get(name, set()) for name in classes), key=len)
        most = max(most, len(set().union(*by_size[:-1])))
    return most


def _doubt_about_the_test(design: _Design, study: StudyRecord) -> str | None:
    internal = [each for each in design.data.videos if each.video.split != "external"]
    tested = [each for each in internal if each.fold or each.video.split == "test"]
    remedy = f"Add {design.noun}s."
    if not study.folds:
        remedy = f"Add {design.noun}s, or test them all with split: {{folds: 5}}."
    least = study.config.statistics.min_patients
    if _count(tested) < least:
        return (
            f"No score will have an interval: the study has {design.counted(_count(tested))}, and "
            f"statistics.min_patients is {least}. {remedy}"
        )
    known = design.counts(internal)
    if not known:
        return None
    counts = design.counts(tested)
    rarest = min(known, key=lambda name: (counts[name], name.startswith("no "), name))
    opening = f"For {design.task.name}, '{rarest}' occurs in {design.counted(counts[rarest])}"
    if _contrasting(design, tested) < MIN_PATIENTS_PER_CLASS:
        return (
            f"{opening}, and an interval needs {MIN_PATIENTS_PER_CLASS} with a class other than "
            f"the commonest. {remedy}"
        )
    if counts[rarest] < _FEW_PATIENTS:
        return f"{opening}, so only a large difference can be found. {remedy}"
    return None
