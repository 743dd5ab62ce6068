"""Only sides that saw the same samples get a verdict, so a network cannot beat itself."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from endostride.formats.embeddings import read_embeddings
from endostride.formats.frames import FrameStore
from endostride.formats.origins import embedding_file
from endostride.formats.scores import read_outcomes, read_predictions
from endostride.jobs import paths
from endostride.models.encoders import open_encoder
from endostride.study.address import MEAN, terms
from endostride.study.primary import record_primary
from support import outputs
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    NO_EXTRAS,
    planned,
    run_jobs,
    small,
    snapshot,
    write_labelled_study,
    write_sheet_study,
)

_KEY = ["stride", "eval_stride", "task", "protocol", "metric", "against_stride"]
NO_CONTROLS = {"controls": NO_EXTRAS["controls"]}
BY_FRAME = {"tasks": {"polyp": {"level": "frame"}}, "evaluate": {"tasks": ["polyp"]}}
UNCHANGED = {"steps": 1, "learning_rate": 1e-30, "min_learning_rate": 0}
"""Pre-training that moves no weight, so that every stride's encoder is the untrained network."""


def with_verdicts(study):
    return [study.primary, *study.family]


def test_a_network_does_not_differ_from_itself(here):
    write_labelled_study(here)
    config = small(
        NO_CONTROLS,
        strides=[1, 2, 4, "1+4"],
        pretrain=UNCHANGED,
        baselines=["untrained"],
        tasks={"by_frame": {"columns": ["bleeding"], "level": "frame"}},
        evaluate={"tasks": ["by_frame", "bleeding"], "probe": {"c": [0.01]}},
    )
    plan = planned(config)
    run_jobs(plan, *DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES, "aggregate")
    study = plan.study
    entry_of = {entry.cell: entry for entry in study.entries}

    def predictions(cell):
        entries = [entry_of[each] for each in terms(cell.cell, study.config.compared_strides)]
        files = [read_outcomes(entry.scores)[entry.part].predictions for entry in entries]
        return pd.concat(map(read_predictions, files))

    for cell, other in with_verdicts(study):
        pd.testing.assert_frame_equal(predictions(cell), predictions(other), atol=1e-6)
    between_strides = {
        (cell.row.stride, cell.task, cell.protocol)
        for cell, _ in study.family
        if cell.eval_stride == MEAN
    }
    assert between_strides | {("4", "by_frame", "matrix")} == {
        (stride, task, protocol)
        for stride in ("2", "4")
        for task in ("by_frame", "bleeding")
        for protocol in ("matrix", "matrix_euclidean", "matrix_mahalanobis")
    }

    differences = pd.read_csv(outputs.DIFFERENCES, dtype=str)
    differences = differences.astype({"mean": float}).fillna(dict.fromkeys(_KEY, ""))
    keys = {
        (cell.row.stride, cell.eval_stride, cell.task, cell.protocol, cell.metric, other.row.stride)
        for cell, other in with_verdicts(study)
    }
    judged = pd.MultiIndex.from_frame(differences[_KEY]).isin(keys)
    assert judged.sum() == len(with_verdicts(study))
    np.testing.assert_allclose(differences.loc[judged, "mean"], 0, atol=1e-9)
    # Table 1's own clips do differ, which is why they get no verdict.
    for task in ("by_frame", "bleeding"):
        assert differences.loc[~judged & (differences["task"] == task), "mean"].abs().max() > 0.01


def test_a_start_sees_the_clips_of_the_encoder_that_it_is_compared_with(here):
    write_sheet_study(here)
    plan = planned(small(NO_CONTROLS, BY_FRAME, strides=[3], baselines=["untrained"]))
    run_jobs(plan, *DATA_RULES, "prepare_baseline")
    embedding = next(job for job in plan.of("embed") if job.name.startswith("untrained"))
    plan.jobs = [job for job in plan.jobs if job.rule != "embed" or job is embedding]
    run_jobs(plan, "embed")
    entry = next(entry for entry in plan.study.entries if entry.cell.row.encoder == "untrained")
    assert (entry.cell.eval_stride, entry.trailing_stride()) == ("", "3")
    assert not any(entry.in_matrix for entry in plan.study.entries)

    store = FrameStore(embedding.stores["v0"])
    clip = torch.from_numpy(store.decode(np.array([11, 14, 17, 20])))
    with torch.no_grad():
        expected = open_encoder(entry.encoder)(clip.permute(0, 3, 1, 2)[None])
    stored = read_embeddings(embedding_file(entry.features, store.path)).at(np.array([20]))
    np.testing.assert_allclose(stored, expected, atol=1e-4)


def test_a_baseline_that_is_embedded_at_another_stride_is_named_first(here):
    write_sheet_study(here)
    config = small(NO_CONTROLS, BY_FRAME, baselines=["untrained"]) | {"pretrain": False}
    embedding = (*DATA_RULES, *ENCODER_RULES)
    run_jobs(planned(small(config, strides=[1])), *embedding)
    before = snapshot(paths.EMBEDDINGS)
    plan = planned(config)
    (notice,) = plan.names.notices
    assert "untrained was scored on frame tasks with clips of stride 1 only" in notice
    run_jobs(plan, *embedding)
    assert before.items() < snapshot(paths.EMBEDDINGS).items()
    assert not planned(config).names.notices


def test_an_image_encoder_has_one_fit_for_all_strides_of_a_frame_task(here):
    write_sheet_study(here)
    config = small(NO_CONTROLS, BY_FRAME, baselines=["colour"], evaluate={"probes": ["linear"]})
    entries = planned(config).study.entries
    colour = [entry for entry in entries if entry.cell.row.encoder == "colour"]
    assert {(entry.cell.eval_stride, entry.cell.protocol) for entry in colour} == {
        (at, protocol) for at in ("1", "3") for protocol in ("linear", "matrix")
    }
    assert len({(entry.scores, entry.features) for entry in colour}) == 1
    # Two encoders at two strides: the matrix's diagonal is Table 1.
    assert len({entry.scores for entry in entries if entry.cell.row.stride}) == 4


def test_image_encoders_alone_have_no_stride_and_are_tested_once(here):
    write_sheet_study(here)
    images = small(
        NO_CONTROLS,
        BY_FRAME,
        pretrain=False,
        baselines=["colour", "resnet18", "resnet50"],
        evaluate={"probes": ["linear"]},
    )
    alone = planned(images).study
    assert {entry.cell.eval_stride for entry in alone.entries} == {""}
    mixed = planned(small(images, baselines=[*images["baselines"], "untrained"])).study
    tested = [cell.row.encoder for cell, _ in mixed.family]
    assert sorted(tested) == ["resnet18", "resnet50", "untrained", "untrained"]


@pytest.mark.parametrize("change", [{"probes": ["temporal"]}, {"matrix": False}])
def test_without_a_matrix_no_comparison_of_strides_is_in_the_family(here, change):
    write_sheet_study(here)
    study = planned(small(evaluate=change, baselines=["untrained"])).study
    assert [cell.eval_stride for cell in study.primary] == ["3", "1"]
    assert {
        (cell.eval_stride, other.eval_stride, other.row.encoder) for cell, other in study.family
    } == {
        ("1", "1", "untrained"),
        ("3", "3", "untrained"),
    }


@pytest.mark.parametrize(
    ("change", "protocol", "clips"),
    [
        (BY_FRAME, "linear", ""),
        ({"evaluate": {"probes": ["euclidean"]}}, "euclidean", ", at stride 3"),
    ],
)
def test_the_first_releases_primary_counts_as_unchanged(here, change, protocol, clips):
    write_sheet_study(here)
    text = f"polyp auroc ({protocol}) of videomae, stride 3 against videomae, stride 1{clips}"
    record = {"format": "endostride.primary/1", "first_run": {"mine": {text: "2020-02-02"}}}
    paths.PRIMARY.parent.mkdir(parents=True, exist_ok=True)
    paths.PRIMARY.write_text(json.dumps(record))
    study = planned(small(change)).study
    assert study.primary.first.eval_stride == MEAN
    assert not study.earlier_primaries
    record_primary(study)
    (earlier,) = planned(small(change, evaluate={"matrix": False})).study.earlier_primaries
    assert earlier.endswith("as the mean over both strides' clips (from 2020-02-02)")
