"""The examples of docs/extending.md: a user's own parts, and new ones in the source."""

import re
import shutil
import sys

import pandas as pd
import pytest
import torch
import yaml
from safetensors.torch import load_file
from sklearn import metrics

import endostride
from endostride.cli import main
from endostride.config.load import merged
from endostride.errors import StudyError
from endostride.objectives.plugin.recipe import MethodRecipe
from support import outputs
from support.oracles import checked_scores
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    ROOT,
    edit,
    examples,
    folders,
    planned,
    rules,
    run_jobs,
    small,
    snakemake,
    write_sheet_study,
)

FILES = examples("extending.md")
OWN = small(
    NO_EXTRAS, yaml.safe_load(FILES["own.yaml"]), strides=[3], evaluate={"tasks": ["polyp"]}
)
del OWN["pretrain"]["mask_ratio"]
TO_TABLES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate", "write_tables")


@pytest.fixture
def own(here, monkeypatch):
    write_sheet_study(here)
    monkeypatch.syspath_prepend(here)
    for name in ("my_objective", "my_metrics"):
        (here / f"{name}.py").write_text(FILES[f"{name}.py"])
        sys.modules.pop(name, None)
    return here


def test_an_objective_a_probe_and_a_metric_of_ones_own_fill_the_table(own):
    run_jobs(plan := planned(OWN), *TO_TABLES)
    assert set(checked_scores(own)["protocol"]) == {"linear", "forest"}
    rows = pd.read_csv(outputs.METRICS).query("metric == 'my_metrics:specificity'")
    assert (len(rows), set(rows["encoder"])) == (4, {"my_objective:ArrowOfTime"})
    for row in rows.itertuples():
        p = pd.read_parquet(row.predictions).query("split == 'test'")
        assert row.value == metrics.recall_score(p["target"], p["predicted"], pos_label=0)
    assert "my_metrics:specificity" in set(pd.read_csv(outputs.DIFFERENCES)["metric"])
    assert "ArrowOfTime, smoothing=0.2" in outputs.HEADLINE["stride"].read_text()

    edit(own / "my_metrics.py", ".mean()", ".mean() / 2")
    assert rules(run_jobs(planned(OWN), *TO_TABLES)) == {"aggregate", "write_tables"}
    (own / "my_objective.py").unlink()
    clips = torch.zeros(1, 4, 3, 32, 32, dtype=torch.uint8)
    first, second = (endostride.load_encoder(folder)(clips) for folder in folders(plan))
    assert not torch.equal(first, second)
    assert main(["export", str(folders(plan)[0]), "--out", "exported"]) == 0
    torch.testing.assert_close(endostride.load_encoder("exported")(clips), first)


def test_an_own_objective_resumes_to_the_same_weights(own, monkeypatch):
    study = merged(
        OWN, {"sweep": {"pretrain.smoothing": [0]}, "compute": {"checkpoint_seconds": 1e-9}}
    )
    run_jobs(plan := planned(study), *DATA_RULES, "pretrain")
    (folder,), update, steps = folders(plan), MethodRecipe.update, []
    expected = load_file(folder / "encoder.safetensors")
    expected = {name: tensor.clone() for name, tensor in expected.items()}
    shutil.rmtree(folder)

    def dying_once(recipe, optimiser, step):
        steps.append(step)
        assert steps != [0, 1, 2], "interrupted"
        update(recipe, optimiser, step)

    monkeypatch.setattr(MethodRecipe, "update", dying_once)
    with pytest.raises(AssertionError, match="interrupted"):
        run_jobs(plan, "pretrain")
    run_jobs(plan, "pretrain")
    assert steps == [0, 1, 2, 2, 3]
    torch.testing.assert_close(load_file(folder / "encoder.safetensors"), expected, rtol=0, atol=0)


def test_an_edited_objective_is_another_one_and_stops_a_queued_job(own):
    plan = planned(OWN)
    edit(own / "my_objective.py", "< 0.5", "< 0.4")
    assert not set(folders(plan)) & set(folders(planned(OWN)))
    with pytest.raises(StudyError, match=r"my_objective\.py has changed since this run began"):
        run_jobs(plan, *DATA_RULES, "pretrain")


def test_a_key_goes_to_the_arms_that_have_it(own):
    both = {"pretrain.objective": ["videomae", "my_objective:ArrowOfTime"]}
    arms = planned(small(sweep=both | {"pretrain.smoothing": [0, 0.2]})).study.config.arms
    assert [(arm.pretrain.get("mask_ratio"), arm.pretrain.get("smoothing")) for arm in arms] == [
        *((0.75, None), (None, 0), (None, 0.2))
    ]
    with pytest.raises(StudyError, match=r"pretrain\.mask_ratio is not a setting"):
        planned(small(pretrain={"objective": "my_objective:ArrowOfTime"}))


def test_a_probes_wrong_option_is_refused_before_any_job(own):
    with pytest.raises(StudyError, match="unexpected keyword argument 'trees'"):
        planned(merged(OWN, {"probes": {"forest": {"trees": 3}}}))


@pytest.mark.slow
def test_a_new_part_is_one_file_and_one_line(tmp_path):
    for part in ("workflow", "config.yaml"):
        (shutil.copytree if part == "workflow" else shutil.copy)(ROOT / part, tmp_path / part)
    package = tmp_path / "workflow/endostride"
    for name, text in FILES.items():
        if "/" in name:
            (package / name).parent.mkdir(exist_ok=True)
            (package / name).write_text(text)
    lines = re.findall(
        r"^\| `([A-Z]+)` \| `(.*)` \|$", (ROOT / "docs/extending.md").read_text(), re.M
    )
    assert len(lines) == 4
    tables = (package / "config/parts.py").read_text()
    for table, line in lines:
        tables = re.sub(rf"^{table} = .\n", rf"\g<0>    {line}\n", tables, flags=re.M)
    (package / "config/parts.py").write_text(tables)
    (folder := tmp_path / "study").mkdir()
    write_sheet_study(folder)
    study = small(NO_EXTRAS, yaml.safe_load(FILES["parts.yaml"]), strides=[3])
    del study["pretrain"]["mask_ratio"]
    output = snakemake(folder, study, env={"PYTHONPATH": str(package.parent)})
    assert "brightness nearest mean (accuracy)" in output and "| Smooth " in output
    (row,) = pd.read_csv(folder / outputs.METRICS).query("metric == 'mcc'").itertuples()
    p = pd.read_parquet(folder / row.predictions).query("split == 'test'")
    assert row.value == pytest.approx(metrics.matthews_corrcoef(p["target"], p["predicted"]))
