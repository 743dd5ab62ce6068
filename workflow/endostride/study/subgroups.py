"""Reads the columns that `evaluate.subgroups` names, while a study is planned.

The groups go into the study's record and into no job, so changing them redoes only the tables and
figures. A source is a data set with its videos listed, and a cell is one video's value in a column.
"""

from collections.abc import Mapping, Sequence

from endostride.errors import StudyError, listed, suggest
from endostride.formats.dataset import Video
from endostride.formats.sheets import as_number, class_key, column_name
from endostride.study.builder import PlanBuilder
from endostride.study.design import Design
from endostride.study.groups import MISSING, Grouping, groups_of
from endostride.study.source import Source

MOST_GROUPS = 30
"""In one column."""
MOST_GROUPS_IN_ALL = 100
_FEWEST_WHO_HIDE_A_PATIENT = 3
"""A value that fewer patients share may be someone's name or number."""
_SITE = "site"
_PATIENT = "patient"


def plan_subgroups(builder: PlanBuilder, design: Design) -> tuple[Grouping, ...]:
    """Returns the groups of each column. What is wrong is added to the builder's problems."""
    config = builder.config
    columns = list(dict.fromkeys(map(column_name, config.evaluate.subgroups)))
    builder.used_columns.update(columns)
    if not columns:
        return ()
    names = dict.fromkeys([*(task.dataset for task in design.tasks), *design.external])
    sources = [builder.source(name) for name in names]
    if any(source.dataset.problems for source in sources):
        return ()  # Those come first, and may be why a column seems to be missing.

    known = list(dict.fromkeys(column for source in sources for column in _columns_of(source)))
    groupings = []
    for column in columns:
        # A further study of the folder may well be on data without that column.
        if column not in (*known, _PATIENT) and design.name != config.studies[0]:
            continue
        try:
            _require_usable(column, known, list(names))
            groupings.append(_grouping(column, sources))
        except StudyError as error:
            builder.problems.append(f"evaluate.subgroups: {error}")
    total = sum(len(grouping.groups) - 1 for grouping in groupings)
    if total > MOST_GROUPS_IN_ALL:
        builder.problems.append(
            f"evaluate.subgroups: the columns give {total} groups, and {MOST_GROUPS_IN_ALL} is the "
            "most. Name fewer columns."
        )
    return tuple(groupings)


def only_pretrained(builder: PlanBuilder, design: Design) -> dict[str, int]:
    """Returns how many videos are marked pretrain, for each scored data set that has any."""
    names = dict.fromkeys([*(task.dataset for task in design.tasks), *design.external])
    counts = {name: len(builder.source(name).only_for_pretraining) for name in names}
    return {name: count for name, count in counts.items() if count}


def _columns_of(source: Source) -> list[str]:
    """Returns the columns by which the source's videos can be grouped."""
    columns = [column for column in source.dataset.subgroup_columns() if column != _PATIENT]
    if any(video.site for video in source.scored):
        columns.append(_SITE)
    return columns


def _require_usable(column: str, known: Sequence[str], datasets: Sequence[str]) -> None:
    if column == _PATIENT:
        raise StudyError(
            "'patient' would make each patient a group, which has no interval. Remove it."
        )
    if column not in known:
        fix = suggest(column, known) if known else "Add it to the video sheet, or remove it here."
        raise StudyError(f"the videos of {listed(datasets)} have no column '{column}'. {fix}")


def _cells(source: Source, column: str) -> dict[str, str]:
    """Returns each video's cell, by the video's name. They are empty if there is no such column."""
    if column == _SITE:
        return {video.name: video.site or "" for video in source.scored}
    if column not in source.dataset.subgroup_columns():
        return {video.name: "" for video in source.scored}
    return {video.name: source.dataset.subgroup_cell(video, column) for video in source.scored}


def _grouping(column: str, sources: Sequence[Source]) -> Grouping:
    """Returns one column's groups. All data sets share them, so that their scores compare."""
    cells = {source.name: _cells(source, column) for source in sources}
    every_cell = (cell for own in cells.values() for cell in own.values())
    group_of, has_bands = groups_of(every_cell, may_band=column != _SITE)
    groups = list(dict.fromkeys(group_of.values()))
    if len(groups) > MOST_GROUPS:
        raise StudyError(
            f"the column '{column}' gives {len(groups):,} groups, and {MOST_GROUPS} is the most. "
            "Merge them in a new column of the sheet, and name that."
        )
    members = {
        name: {video: group_of[cell] for video, cell in own.items() if cell in group_of}
        for name, own in cells.items()
    }
    identifying = []
    if column != _SITE:  # A report without pixels still names sites.
        as_written = {
            group for cell, group in group_of.items() if not has_bands or as_number(cell) is None
        }
        risky = as_written & _identifying(members, sources)
        identifying = [group for group in groups if group in risky]
    return Grouping(
        column=column,
        groups=(*groups, MISSING),
        members=members,
        has_bands=has_bands,
        identifying=tuple(identifying),
    )


def _identifying(members: Mapping[str, Mapping[str, str]], sources: Sequence[Source]) -> set[str]:
    """Returns the groups that few patients share, or that are named like a video or a patient."""
    videos: dict[str, list[Video]] = {}
    for source in sources:
        for video in source.scored:
            videos.setdefault(members[source.name].get(video.name, MISSING), []).append(video)
    everyone = (video for source in sources for video in source.videos)
    names = {class_key(name) for video in everyone for name in (video.name, video.patient)}
    return {
        group
        for group, own in videos.items()
        if len({video.patient for video in own}) < _FEWEST_WHO_HIDE_A_PATIENT
        # A grade of 2 that many share does not stand for patient 2.
        or (class_key(group) in names and as_number(group) is None)
    }
