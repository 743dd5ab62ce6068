"""Whatever one study can do, every study can: seeded combinations of all that a study may vary."""

import random
import sys
from typing import NamedTuple

import pandas as pd
import pytest

from endostride.config.load import load_config
from endostride.errors import StudyError
from endostride.jobs import paths
from endostride.running.plans import build_plan
from support import outputs
from support.studies import (
    ALL_RULES,
    MSN_RULES,
    NO_EXTRAS,
    SHORT_MSN,
    due,
    examples,
    planned,
    run_jobs,
    small,
    write_labelled_study,
)

SHORT_STEPS = {"steps": 2, "batch_size": 4}
OBJECTIVES = {
    "none": False,
    "videomae": SHORT_STEPS | {"mask_ratio": 0.75},
    "vjepa": SHORT_STEPS | {"objective": "vjepa"},
    "msn": SHORT_MSN["pretrain"] | {"objective": "msn", "every": 4},
    "own clips": SHORT_STEPS | {"objective": "my_objective:ArrowOfTime"},
    "own images": SHORT_STEPS | {"objective": "my_image_objective:Upright"},
}
TASKS = {
    "binary": {"columns": ["bleeding"]},
    "multiclass": {"columns": ["phase"]},
    "ordinal": {"columns": ["bbps"], "kind": "ordinal"},
    "multilabel": {"columns": ["grasper", "hook"]},
}
SHORT_GRID = {"epochs": 1, "learning_rate": [1e-3], "weight_decay": [0]}
PROBES = {
    "linear": {"c": [1]},
    "knn": {"k": 3},
    "mahalanobis": {},
    "attentive": SHORT_GRID,
    "temporal": SHORT_GRID | {"layers": 2, "channels": 8},
    "finetune": SHORT_GRID,
}
OF_SUBSTANCE = ("that needs binary labels", "no tokens to attend to", "no weights to train")


class Combination(NamedTuple):
    preset: str
    objective: str
    kind: str
    level: str
    probe: str
    folds: bool
    external: bool
    low_shot: bool

    @classmethod
    def drawn(cls, seed):
        choose = random.Random(seed).choice
        options = (
            ["stride", "stride", "msn"],
            [*OBJECTIVES],
            [*TASKS],
            ["clip", "frame"],
            [*PROBES],
        )
        return cls(*map(choose, options), *(choose([False, True]) for _ in range(3)))

    def settings(self):
        other = {"kind": "sheet", "videos": "other.csv", "labels": "other-labels.csv"}
        study = small(
            NO_EXTRAS,
            studies=[self.preset],
            strides=[2],
            clip={"size": 64 if self.objective == "vjepa" else 32},
            datasets={"other": other},
            baselines=["untrained", "colour"],
            split={"folds": 2 if self.folds else None},
            tasks={"task": TASKS[self.kind] | {"level": self.level}},
            probes={self.probe: PROBES[self.probe]},
            evaluate={
                "tasks": ["task"],
                "probes": [self.probe],
                "hop": 4,
                "external": ["other"] if self.external else [],
                "low_shot": {"fractions": [0.5] if self.low_shot else [], "draws": 1},
            },
            msn=SHORT_MSN,
        )
        study["msn"] |= {"polyps": None, "phases": {"every": 4}, "supervised": ["untrained"]}
        study["msn"] |= {"frozen": ["colour"], "finetune": SHORT_GRID, "linear": PROBES["linear"]}
        study["msn"]["temporal"] = PROBES["temporal"]
        return study | {"pretrain": OBJECTIVES[self.objective]}


@pytest.fixture
def two_hospitals(here, monkeypatch):
    """Six videos of one hospital, and the seventh as another's."""
    write_labelled_study(here)
    for own, other in (("videos.csv", "other.csv"), ("labels.csv", "other-labels.csv")):
        rows = pd.read_csv(own, dtype=str)
        rows[rows["video"] != "v6"].to_csv(own, index=False)
        rows[rows["video"] == "v6"].to_csv(other, index=False)
    monkeypatch.syspath_prepend(here)
    for name in ("my_objective", "my_image_objective"):
        (here / f"{name}.py").write_text(examples("extending.md")[f"{name}.py"])
        sys.modules.pop(name, None)
    return here


def check_entries(combination, study):
    """Each row has the probe in every fold, share and test, or a reason of substance for not."""
    entries = [entry for entry in study.entries if entry.cell.protocol == combination.probe]
    if combination.preset == "msn" and combination.probe == "mahalanobis":
        assert not entries  # It is among the defaults of evaluate.probes, and suits no phase.
        return
    assert entries
    for row in {entry.cell.row for entry in entries}:
        own = [entry for entry in entries if entry.cell.row == row]
        assert len({entry.fold for entry in own}) == (2 if combination.folds else 1)
        if not own[0].scores:
            assert any(reason in own[0].note for reason in OF_SUBSTANCE), own[0].note
            continue
        assert any(entry.cell.external for entry in own) == combination.external
        assert any(entry.subset.is_shared for entry in own) == combination.low_shot


@pytest.mark.slow
def test_each_combination_plans(two_hospitals):
    combinations = [Combination.drawn(seed) for seed in range(60)]
    assert len({(drawn.preset, drawn.folds, drawn.external) for drawn in combinations}) == 8
    assert {drawn.objective for drawn in combinations if drawn.preset == "stride"} == {*OBJECTIVES}
    for combination in combinations:
        plan = build_plan(load_config(combination.settings()), combination.preset)
        assert not plan.problems, combination
        check_entries(combination, plan.study)


def test_a_mixed_stride_is_refused_where_no_objective_has_clips(two_hospitals):
    with pytest.raises(StudyError, match="msn trains on single images"):
        load_config(small(strides=["1+3"]) | {"pretrain": OBJECTIVES["msn"]})


@pytest.mark.slow
@pytest.mark.parametrize(
    "combination",
    [
        Combination("msn", "none", "multiclass", "frame", "knn", True, True, True),
        Combination("msn", "none", "multiclass", "frame", "linear", True, False, False),
        Combination("stride", "own images", "ordinal", "clip", "finetune", True, True, True),
        *map(Combination.drawn, range(3)),
    ],
    ids=lambda combination: "-".join(map(str, combination)),
)
def test_a_combination_runs_to_the_report(two_hospitals, combination):
    plan = planned(combination.settings(), combination.preset)
    run_jobs(plan, *ALL_RULES, *MSN_RULES)
    assert not due(plan)
    rows = pd.read_csv(paths.FOLDER[combination.preset] / outputs.METRICS.name)
    rows = rows[rows["fold"].isna() & (rows["metric"] == plan.study.first_task.metric)]
    scored = rows.dropna(subset="value")
    fitted = {entry.cell for entry in plan.study.entries if entry.scores and entry.decides}
    expected = {(c.encoder, c.protocol, c.external or "mine", c.fraction) for c in fitted}
    columns = ["encoder", "protocol", "dataset", "fraction"]
    assert set(scored.fillna({"fraction": 1})[columns].itertuples(index=False)) == expected
    assert "nan" not in paths.REPORT.read_text().split()
