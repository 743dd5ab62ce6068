"""Low-shot curves, and an objective on images in the main study."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import endostride
from endostride.formats.encoder import read_card
from endostride.formats.scores import read_outcomes, read_predictions
from endostride.tasks.low_shot import draw
from endostride.tasks.samples import load_samples
from endostride.tasks.task import Subset
from support import outputs
from support.oracles import checked_scores
from support.studies import (
    ALL_RULES,
    NO_EXTRAS,
    SHORT_MSN,
    due,
    planned,
    rules,
    run_jobs,
    small,
    write_sheet_study,
)

MSN = SHORT_MSN["pretrain"] | {"objective": "msn", "every": 8}
STUDY = small(
    NO_EXTRAS,
    strides=[1],
    baselines=["colour"],
    split={"folds": 2},
    statistics={"min_patients": 3},
    evaluate={
        "tasks": ["polyp"],
        "probes": ["linear"],
        "probe": {"c": [0.01]},
        "low_shot": {"fractions": [0.25, 0.5, 1], "draws": 2},
    },
) | {"pretrain": MSN}


@pytest.fixture(scope="module")
def finished_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("low_shot")
    write_sheet_study(folder, splits=["train"] * 10)
    with chdir(folder):
        plan = planned(STUDY)
        run_jobs(plan, *ALL_RULES[: ALL_RULES.index("project_umap")], "aggregate", "write_tables")
    return folder, plan


@pytest.fixture
def plan(finished_study, monkeypatch):
    monkeypatch.chdir(finished_study[0])
    return finished_study[1]


@given(
    classes=st.dictionaries(
        st.text(max_size=3), st.sets(st.integers(0, 2), min_size=1), min_size=1
    ),
    fractions=st.lists(st.floats(0.01, 1), min_size=2, max_size=2).map(sorted),
    number=st.integers(0, 49),
)
def test_a_draw_is_nested_and_does_not_depend_on_the_order_of_the_patients(
    classes, fractions, number
):
    fewer, more = (draw(classes, Subset(fraction, number, "patient")) for fraction in fractions)
    assert fewer == more[: len(fewer)]
    assert abs(len(more) - fractions[1] * len(classes)) < 2
    assert fewer == draw(dict(reversed(classes.items())), Subset(fractions[0], number, "patient"))
    having = [set().union(*(classes[name] for name in names)) for names in (fewer, classes)]
    assert (len(having[0]) > 1) == (len(having[1]) > 1)


def test_every_encoder_learns_from_the_same_patients_and_from_no_others(plan):
    drawn = {}
    for entry in plan.study.entries:
        everyone = load_samples(entry.task, entry.sampling, entry.features)
        train = everyone.subset(entry.subset).of("train")
        patients = frozenset(train.table["patient"])
        drawn.setdefault((entry.fold, entry.subset), set()).add(patients)
        assert (
            len(patients) == entry.subset.fraction * everyone.of("train").table["patient"].nunique()
        )

        probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, class_weight="balanced"))
        probe.fit(train.vectors.astype(float), train.target)
        stored = read_predictions(read_outcomes(entry.scores)[entry.part].predictions)
        expected = probe.decision_function(everyone.of("test").vectors.astype(float))
        np.testing.assert_allclose(stored.query("split == 'test'")["score"], expected, atol=0.02)
    assert len(drawn) == 2 * (1 + 2 * 2)
    assert all(len(by_encoder) == 1 for by_encoder in drawn.values())
    assert len(set().union(*drawn.values())) > 2 * 3  # The draws differ.


def test_the_files_tell_the_shares_and_the_draws_apart(plan, finished_study):
    rows = checked_scores(finished_study[0]).query("fold.isna() and metric == 'auroc'")
    shares = rows.query("encoder == 'msn'")[["fraction", "draw"]].fillna(-1).to_numpy().tolist()
    assert shares == [[-1, -1], [0.25, 0], [0.25, 1], [0.5, 0], [0.5, 1]]
    intervals = pd.read_csv(outputs.INTERVALS).query("metric == 'auroc' and encoder == 'colour'")
    means = rows.query("encoder == 'colour'").groupby("fraction")["value"].mean()
    at_shares = intervals.dropna(subset="fraction").set_index("fraction")
    assert at_shares["mean"].to_dict() == pytest.approx(means.to_dict())
    assert (at_shares["low"] <= at_shares["mean"]).all()
    differences = pd.read_csv(outputs.DIFFERENCES).dropna(subset="fraction")
    assert len(differences) and differences["p_holm"].isna().all()
    assert "25% is 1 patient; 50% is 2 patients" in outputs.table("low_shot", ".md").read_text()
    assert "25\\% and 50\\% of the labelled training patients" in outputs.METHODS.read_text()
    assert len(endostride.open_study().predictions("msn")["fold"].unique()) == 2


def test_another_share_fits_only_its_own_probes(plan):
    more = small(STUDY, evaluate={"low_shot": {"fractions": [0.25, 0.5, 0.75]}}) | {"pretrain": MSN}
    work = [
        job for job in due(planned(more)) if job.name != "current" and job.rule != "project_umap"
    ]
    planned(STUDY)
    assert (rules(work), len(work)) == ({"evaluate_linear"}, 2 * 2 * 2)


def test_msn_is_trained_once_for_each_seed_whatever_the_strides(here):
    write_sheet_study(here)
    study = small(seeds=[0, 1], baselines=["untrained"]) | {"pretrain": MSN}
    plan = planned(study)
    names = [job.name for job in plan.of("pretrain")]
    assert len(names) == 2
    assert [job.name for job in planned(study | {"strides": [2]}).of("pretrain")] == names
    own = [entry.cell for entry in plan.study.entries if entry.cell.encoder == "msn"]
    assert {cell.eval_stride for cell in own} == {"1", "3"}
    assert (plan.study.primary.first.encoder, plan.study.primary.second.encoder) == (
        "msn",
        "untrained",
    )
    assert all(job.card.image_architecture for job in plan.of("prepare_baseline"))


def test_msn_is_the_same_encoder_as_in_the_endossl_study(plan):
    card = read_card(plan.of("pretrain")[0].output.parent)
    assert (card.kind, card.image_size, card.stride) == ("msn", 32, None)
    msn = SHORT_MSN | {"polyps": None, "phases": {"label": "polyp", "every": 8}}
    theirs = planned(small(STUDY, msn=msn) | {"pretrain": MSN}, "msn").of("pretrain")
    assert [job.name for job in theirs] == [job.name for job in plan.of("pretrain")]
