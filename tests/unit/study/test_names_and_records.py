"""Each encoder has a name of its own, and EndoSSL's primary comparison is on record."""

import pandas as pd
import pytest

from endostride.config.load import load_config
from endostride.config.yaml_files import read_yaml
from endostride.errors import StudyError
from endostride.study.primary import record_primary
from support.studies import (
    DATA_RULES,
    ROOT,
    SHORT_MSN,
    planned,
    run_jobs,
    small,
    write_labelled_study,
)


@pytest.mark.parametrize(
    ("names", "studies", "pair"),
    [
        ({"untrained": "Plain", "colour": "plain"}, ["stride"], "'untrained' and 'colour'"),
        ({"colour": "untrained"}, ["stride"], "'untrained' and 'colour'"),
        ({"colour": "VideoMAE"}, ["stride"], "'videomae' and 'colour'"),
        ({"resnet50": "MSN"}, ["msn"], "'MSN' and 'resnet50'"),
    ],
)
def test_one_name_for_two_encoders_is_refused(names, studies, pair):
    with pytest.raises(StudyError, match=f"report.names: {pair} would both be called"):
        load_config({"studies": studies, "report": {"names": names}})


def test_encoders_may_swap_names():
    names = {"untrained": "colour", "colour": "untrained"}
    assert load_config({"report": {"names": names}}).report.shown("colour") == "untrained"


def test_endossl_tells_when_its_primary_comparison_has_changed(here):
    first = planned({"msn": SHORT_MSN}, "msn").study
    record_primary(first)
    record_primary(planned({}).study)
    assert not planned({"msn": SHORT_MSN}, "msn").study.earlier_primaries
    renamed = planned({"msn": SHORT_MSN | {"rows": [{"name": "Other"}]}}, "msn").study
    (earlier,) = renamed.earlier_primaries
    assert earlier.startswith("phases f_f1 (temporal) of MSN, msn against untrained, supervised")
    assert not planned({}).study.earlier_primaries


def test_the_shipped_endossl_study_has_three_seeds_where_it_gives_verdicts(here):
    shipped = read_yaml(ROOT / "workflow/studies/endossl.yaml")["msn"]
    seeds = {key: shipped[key] for key in ("seeds", "ablation_seeds")}
    study = planned({"msn": SHORT_MSN | seeds | {"ablations": ["collapse"]}}, "msn").study

    def seeds_of(cell):
        return {entry.seed for entry in study.entries if entry.cell == cell}

    for first, second in (study.primary, *study.family):
        if first.fraction == 1:
            assert seeds_of(first.cell) == seeds_of(second.cell) == {0, 1, 2}
    assert {entry.seed for entry in study.entries if entry.cell.row.panel} == {0}


def test_classes_that_were_read_otherwise_before_are_named_first(here):
    write_labelled_study(here)
    labels = pd.read_csv("labels.csv")
    labels.assign(BBPS=labels["BBPS"].map("00{}".format)).to_csv("labels.csv", index=False)
    config = small(tasks={"bbps": {"kind": "ordinal"}}, evaluate={"tasks": ["bbps"]})
    without_zeros = small(config, tasks={"bbps": {"classes": ["0", "1", "2", "3"]}})
    run_jobs(planned(without_zeros), *DATA_RULES)
    plan = planned(config)
    assert "The classes of 'bbps' were read otherwise before" in plan.names.notices[0]
    run_jobs(plan, *DATA_RULES)
    assert not planned(config).names.notices
