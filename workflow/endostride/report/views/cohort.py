"""Makes the table of the cohort from cohort.csv: who was scored, and what was left out and why.

A part is a split, a fold, all folds together, or an external data set, and each is a column. A
sampling is one way of cutting the videos into samples, such as the clips of one stride.
"""

from collections.abc import Iterator, Mapping

import pandas as pd

from endostride.formats.results import read_results
from endostride.report import cohort
from endostride.report.results import Results
from endostride.report.subgroup_rows import group_name, note_on_hidden_names
from endostride.report.table import Table
from endostride.report.wording import capital, counted, joined
from endostride.tasks.task import Task

_REASONS = {
    cohort.EXCLUDED: "frames in excluded stretches",
    cohort.COPY: "copies of images in an earlier split",
    cohort.TOO_SHORT: "videos too short for a clip",
    cohort.UNLABELLED: "without a label",
    cohort.GUARD: "in the guard band",
}
_BY_SAMPLING = (cohort.TOO_SHORT, cohort.UNLABELLED, cohort.GUARD)
"""The reasons that are given again for each further sampling."""


def table(results: Results) -> Table:
    """Returns the counts of each task, with a column for each part."""
    counts = read_results(results.folder / cohort.COHORT)
    counts["part"] = [_part_name(results, *part) for part in counts[cohort.PART_COLUMNS].to_numpy()]
    # External data come last, also if a later task brings a further split.
    parts = list(
        dict.fromkeys(counts.sort_values("split", key=_is_external, kind="stable")["part"])
    )
    found = Table("cohort", f"The cohort of {results.data_name()}.", ["", *parts])
    if not len(counts):
        found.note("No probe was run, so no sample was used.")

    for name, of_task in counts.groupby("task", sort=False):
        task = results.study.tasks[name]
        if not task.labels.columns and task is not results.study.first_task:
            found.note(f"“{results.shown(name)}” needs no label, and uses every sample.")
            continue
        found.sections.append(_rows(results, task, of_task, parts))
        found.note(_about_the_test(results, task, of_task))
        found.note(_about_external_classes(results, task))
        if task.level == "box":
            found.note("A task on boxes lists only the videos that have a box.")
    for sentence in _about_the_counts(results, counts):
        found.note(sentence)
    return found


def _is_external(splits: pd.Series) -> pd.Series:
    return splits == "external"


def _part_name(results: Results, split: str, dataset: str, fold: str) -> str:
    if split == "external":
        return f"external,\n{results.shown(dataset)}"
    if fold:
        return f"fold {fold}"
    return "all folds" if split == "test" and results.study.folds else split


def _sample_noun(task: Task) -> str:
    return "image" if task.of_stills and task.level != "box" else task.level


def _units(results: Results, task: Task) -> dict[str, str]:
    """Returns the column of cohort.csv for each noun. A still image, say, is counted only once."""
    units = {results.noun_of(task.name): "patients"}
    units.setdefault("image" if task.of_stills else "video", "videos")
    units.setdefault(_sample_noun(task), "samples")
    return units


def _plural(noun: str) -> str:
    return counted(2, noun).partition(" ")[2]


def _rows(results: Results, task: Task, counts: pd.DataFrame, parts: list[str]) -> list[list[str]]:
    """Returns a task's subheading and rows. Only its first sampling is broken down."""
    units = _units(results, task)
    subject = results.shown(task.name)
    if len({index.name for index in results.indices.values()}) > 1:
        subject += f", in {results.data_name(task.name)}"
    rows = [[f"{subject}: {' / '.join(map(_plural, units))}"]]
    samplings = counts.groupby(cohort.SAMPLING_COLUMNS, sort=False)
    for number, (sampling, of_sampling) in enumerate(samplings):
        clips = _clips(counts, *sampling) if len(samplings) > 1 else ""
        for (by, column, group), own in of_sampling.groupby(["by", "column", "group"], sort=False):
            is_empty = by == cohort.LEFT_OUT and not own["videos"].any()
            varies = by == cohort.USED or (by == cohort.LEFT_OUT and group in _BY_SAMPLING)
            if is_empty or (number and not varies):
                continue
            cells = {count["part"]: _cell(count, units) for count in own.to_dict("records")}
            label = _label(results, task, by, column, group, clips)
            rows.append([label, *(cells.get(part, "–") for part in parts)])
    return rows


def _clips(counts: pd.DataFrame, stride: str, frames: int, shared: bool) -> str:
    """Returns the words that tell one sampling from the task's others."""
    length = f" of {frames} frames" if counts["clip_frames"].nunique() > 1 else ""
    if shared or length:
        return f", {'shared ' if shared else ''}clips{length} at stride {stride}"
    return f", at stride {stride}"


def _label(results: Results, task: Task, by: str, column: str, group: str, clips: str) -> str:
    if by == cohort.LISTED:
        return "Listed"
    if by == cohort.USED:
        return f"Used{clips}"
    if by == cohort.CLASS:
        return f"… {_class_words(results, task, group)}"
    if by == cohort.SUBGROUP:
        return f"… {column}: {group_name(results, column, group)}"
    if group == cohort.TOO_SHORT and not task.has_strides:
        return f"Left out: videos without any {_sample_noun(task)}"
    return f"Left out: {_REASONS[group]}"


def _class_words(results: Results, task: Task, name: str) -> str:
    """Returns the words for the samples of a class, such as "with a polyp"."""
    if task.target_kind.has_several_labels:
        return f"with {name}"
    if not task.labels.flags:
        return f"of the class {name}"
    finding = "a polyp" if task.name == "polyp" else results.shown(task.name)
    return f"with {finding}" if name == "1" else f"without {finding}"


def _cell(count: Mapping, units: Mapping[str, str]) -> str:
    """Returns one part's counts, such as "7 / 9 / 1,204"."""
    if (count["by"], count["group"]) == (cohort.LEFT_OUT, cohort.EXCLUDED):
        return f"{int(count['frames']):,}"
    if not count["videos"]:
        return "0"
    amounts = (count[column] for column in units.values())
    return " / ".join("–" if pd.isna(amount) else f"{int(amount):,}" for amount in amounts)


def _about_the_test(results: Results, task: Task, counts: pd.DataFrame) -> str:
    """Says how many test patients have each answer of a yes/no task, or "" for any other task."""
    tested = counts[(counts["split"] == "test") & (counts["fold"] == "")]
    if not (task.is_a_finding and len(tested)):
        return ""
    samplings = tested.groupby(cohort.SAMPLING_COLUMNS, sort=False)
    sampling, first = next(iter(samplings))
    (total,) = first.loc[first["by"] == cohort.USED, "patients"]
    classes = first[first["by"] == cohort.CLASS]
    noun = results.noun_of(task.name)
    if len(classes) != 2 or not total or noun == _sample_noun(task):
        return ""
    (no, without), (yes, having) = classes[["group", "patients"]].to_numpy()
    samples = _plural(_sample_noun(task))
    absent = "without" if task.labels.flags else _class_words(results, task, no)
    clips = _clips(counts, *sampling) if len(samplings) > 1 else ""
    return (
        f"{capital(results.shown(task.name))} is tested on {counted(total, noun)}{clips}: "
        f"{_have(having)} {samples} {_class_words(results, task, yes)}, and {_have(without)} "
        f"{samples} {absent}."
    )


def _have(patients: int) -> str:
    return "1 has" if patients == 1 else f"{patients:,} have"


def _about_external_classes(results: Results, task: Task) -> str:
    if not task.external_classes:
        return ""
    classes = joined(f"“{name}”" for name in task.external_classes)
    return (
        f"In {results.shown(task.name)}, only external data have {classes}. Any such sample "
        "is scored, but no probe could learn to give that answer."
    )


def _about_the_counts(results: Results, counts: pd.DataFrame) -> Iterator[str]:
    """Yields the notes that hold for all tasks."""
    config = results.config
    if counts["by"].isin([cohort.CLASS, cohort.SUBGROUP]).any():
        yield (
            "A row that begins with “…” counts a part of what was used. Patients and videos count "
            "in every row in which they have a sample."
        )
    if results.study.folds:
        yield "A fold's column counts its test. Its probes learn from the other folds."
    left_out = counts[(counts["by"] == cohort.LEFT_OUT) & (counts["videos"] > 0)]
    if (left_out["group"] == cohort.GUARD).any():
        yield (
            f"The guard band is the negative frames within {config.evaluate.guard_seconds:g} s of "
            "a positive one."
        )
    for name, count in results.study.only_pretrained.items():
        yield (
            f"Not listed, for being marked pretrain and so never labelled or scored: {count:,} of "
            f"the videos or images of {results.shown(name)}."
        )
    subgroups = counts[counts["by"] == cohort.SUBGROUP]
    yield note_on_hidden_names(results, subgroups)
