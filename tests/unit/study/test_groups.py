"""How the cells of a column become groups, and what planning refuses."""

import csv
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from endostride.config.load import load_config
from endostride.running.plans import build_plan
from endostride.study.groups import groups_of
from support.real_colon import write_folders
from support.studies import NO_EXTRAS, small, write_sheet_study


def names(cells, **options):
    return list(dict.fromkeys(groups_of(cells, **options)[0].values()))


def test_spellings_are_one_group_under_the_commonest():
    groups, has_bands = groups_of(
        ["MALE", "Male", "Male", "no  data", "No data", "", "NA", "Missing"]
    )
    assert groups == {"MALE": "Male", "Male": "Male", "No data": "No data", "no  data": "No data"}
    assert not has_bands


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10", "2", "2.0", "2,50", "none"], ["2", "2.5", "10"]),
        (["propofol", "None", "-"], ["None", "propofol"]),
        (["+", "-", "n/a"], ["+", "-"]),
        ([f"00{site}" for site in range(1, 9)], [f"00{site}" for site in range(1, 9)]),
        (
            [*map(str, range(41, 80)), ">89"],
            ["40 to 49", "50 to 59", "60 to 69", "70 to 79", ">89"],
        ),
        ([*map(str, range(41, 80)), "999"], ["40 to 59", "60 to 79", "980 to 999"]),
        ([f"0.{n}" for n in range(1, 9)], ["0 to under 0.5", "0.5 to under 1"]),
    ],
)
def test_groups_are_named_and_ordered(cells, expected):
    assert names(cells) == expected


def test_numbered_sites_are_not_put_in_bands():
    sites = list(map(str, range(1, 13)))
    assert names(sites, may_band=False) == sites


@given(st.sets(st.integers(-(10**6), 10**6), min_size=7), st.integers(0, 3))
def test_every_number_lies_in_its_band(numbers, decimals):
    cells = [f"{Decimal(number).scaleb(-decimals):f}" for number in numbers]
    groups, has_bands = groups_of(cells)
    assert has_bands and len(set(groups.values())) <= 4
    for cell in cells:
        low, _, high = groups[cell].partition(" to ")
        assert Decimal(low) <= Decimal(cell) <= Decimal(high.removeprefix("under "))
        assert high != f"under {cell}"


def test_the_ages_of_real_colon(reference):
    with (reference / "data/real-colon/video_info.csv").open(encoding="utf-8-sig") as file:
        ages = [row["age"] for row in csv.DictReader(file)]
    assert names(ages) == ["40 to 59", "60 to 79", "80 to 99"]


def plan_with(*columns, **more):
    frozen = {"pretrain": False, "strides": [1], "baselines": ["colour"]}
    config = small(NO_EXTRAS, frozen, {"evaluate": {"subgroups": columns}}, **more)
    return build_plan(load_config(config))


def add_columns(sheet, **columns):
    header, *rows = sheet.read_text().splitlines()
    rows = [",".join(cells) for cells in zip(rows, *columns.values(), strict=True)]
    sheet.write_text("\n".join([",".join([header, *columns]), *rows]) + "\n")


def test_planning_refuses_what_cannot_be_a_subgroup(here, monkeypatch):
    write_sheet_study(here)
    add_columns(here / "videos.csv", Sex="fmfmf", note="abcde")
    assert plan_with("sxe", "patient").problems == [
        "evaluate.subgroups: the videos of mine have no column 'sxe'. Did you mean 'sex'?",
        "evaluate.subgroups: 'patient' would make each patient a group, which has no interval. "
        "Remove it.",
    ]
    plan = plan_with("SEX")
    assert not plan.problems
    assert [warning for warning in plan.study.warnings if "not used" in warning] == [
        "These columns of videos.csv are not used: note."
    ]

    monkeypatch.setattr("endostride.study.subgroups.MOST_GROUPS", 4)
    (problem,) = plan_with("note").problems
    assert "'note' gives 5 groups, and 4 is the most" in problem


def test_a_value_that_may_name_a_patient_is_marked(here):
    write_sheet_study(here)
    add_columns(
        here / "videos.csv",
        ward=["east", "east", "east", "Smith", "Smith"],
        relative=["P0", "P0", "P0", "", ""],
        site=["a", "b", "c", "d", "e"],
    )
    ward, relative, site = plan_with("ward", "relative", "site").study.subgroups
    assert [ward.shown(group, False) for group in ward.groups] == ["east", "group 2", "missing"]
    assert ward.shown("Smith", True) == "Smith"
    assert relative.identifying == ("P0",) and not site.identifying


def test_real_colon_has_sex_age_and_scope(here):
    write_folders(here / "colon")
    dataset = {"dataset": "colon", "datasets": {"colon": {"kind": "real-colon", "root": "colon"}}}
    plan = plan_with("sex", "age", "scope", "site", **dataset)
    assert [grouping.groups[:-1] for grouping in plan.study.subgroups] == [
        ("male",),
        ("60",),
        ("Olympus",),
        ("001", "002"),
    ]
