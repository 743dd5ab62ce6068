"""What is made again after a file is lost, damaged or replaced, and what is not."""

import json
import os
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file, save_file

from endostride.cli import main
from endostride.config.architectures import image_architecture
from endostride.errors import StudyError
from endostride.formats.frames import FrameStore
from endostride.formats.weights import weights_id
from endostride.jobs import paths
from endostride.models.image_vit import seeded_image_vit
from endostride.training import devices
from support import outputs
from support.public_sets import write_cholec80
from support.studies import (
    DATA_RULES,
    ENCODER_RULES,
    EVALUATION_RULES,
    MSN_RULES,
    NO_EXTRAS,
    SHORT_MSN,
    due,
    edit,
    planned,
    rules,
    run_jobs,
    small,
    spoil,
    write_sheet_study,
)
from support.studies import folders as encoder_folders
from support.videos import footage, write_video

STUDY = small(NO_EXTRAS, strides=[1])
TO_TABLES = (*DATA_RULES, *ENCODER_RULES, *EVALUATION_RULES)
TO_TABLES += ("aggregate", "write_tables", "score_clinical")
SCORING = {"evaluate_linear", "evaluate_anomaly"}
TABLES = {"aggregate", "write_tables", "score_clinical"}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    write_sheet_study(folder)
    with chdir(folder):
        run_jobs(planned(STUDY), *TO_TABLES)
    return folder


@pytest.fixture
def finished(first_run, here):
    shutil.copytree(first_run, here, dirs_exist_ok=True)
    return here


def rerun(config=STUDY):
    return rules(run_jobs(planned(config), *TO_TABLES))


def one(pattern):
    return sorted(Path("results").glob(pattern))[0]


def attempts():
    return len(list(Path("results").glob("encoders/*/*/tensorboard/*")))


def retrain_differently(monkeypatch):
    """As another GPU would."""
    shutil.rmtree(one("encoders/*/seed0"))
    monkeypatch.setattr("endostride.training.loop.precision_on", lambda *_: "bf16")


LOSSES = {
    "frames/v0-*": {"extract_frames"},
    "labels/v3-*": {"index_dataset"},
    "datasets/*": {"index_dataset"},
    "encoders/*/*/encoder.json": {"pretrain", "embed"} | SCORING | TABLES,
    "encoders/*/*/encoder.safetensors": {"pretrain", "embed"} | SCORING | TABLES,
    "encoders/*/*/history.csv": {"pretrain", "embed"} | SCORING | TABLES,
    "embeddings/*/*/*/v3-*": {"embed"},
    "evaluations/linear/*/*/*/scores.parquet": {"evaluate_linear"} | TABLES,
    "evaluations/linear/*/*/*/predictions-*": {"evaluate_linear"} | TABLES,
    "metrics.csv": TABLES,
    "table1.tex": {"write_tables"},
    "names.json": set(),
    "sources.json": set(),
}


@pytest.mark.parametrize("harm", ["deleted", "damaged"])
@pytest.mark.parametrize("pattern", LOSSES)
def test_a_lost_file_comes_back_the_same_without_training(finished, pattern, harm):
    path, table = one(pattern), outputs.table("table1").read_text()
    content, embedded = path.read_bytes(), one("embeddings/*/*/*/v1-*").stat().st_mtime_ns
    path.unlink() if harm == "deleted" else spoil(path, 0.3)
    if harm == "damaged" and not rules(due(planned(STUDY))) & set(TO_TABLES) and LOSSES[pattern]:
        # It shows when a job reads it.
        with pytest.raises(StudyError, match=f"It is now {path}.damaged. Start the workflow again"):
            outputs.table("clinical").unlink()
            rerun(small(STUDY, strides=[1, 3], evaluate={"probe": {"c": [7]}}))
            rerun()
        assert rerun() >= LOSSES[pattern]
    else:
        assert rerun() == LOSSES[pattern]
        assert attempts() == 1
    assert path.read_bytes() == content
    assert outputs.table("table1").read_text() == table
    assert one("embeddings/*/*/*/v1-*").stat().st_mtime_ns == embedded
    assert not rerun()


@pytest.mark.parametrize("lost", ["encoder.json", "history.csv", "SHA256SUMS"])
def test_weights_outlive_the_rest_of_their_folder(finished, lost):
    folder = one("encoders/*/seed0")
    weights = (folder / "encoder.safetensors").read_bytes()
    shutil.rmtree(folder / "checkpoints")
    (folder / lost).unlink()
    rerun()
    assert ((folder / "encoder.safetensors").read_bytes(), attempts()) == (weights, 1)
    assert not rerun()


def test_renaming_a_training_video_whose_source_is_gone_redoes_only_scores(finished):
    shutil.rmtree(one("encoders/*/*/checkpoints"))
    Path("0.mp4").unlink()
    for sheet in ("videos.csv", "labels.csv"):
        edit(finished / sheet, "v0,", "first,")
    assert rerun() == {"index_dataset"} | SCORING | TABLES


def test_other_weights_under_the_same_name_replace_every_embedding(finished, monkeypatch):
    old, before = one("embeddings/*/*/*/v3-*").read_bytes(), weights_id(one("encoders/*/seed0"))
    retrain_differently(monkeypatch)
    write_video(finished / "5.mp4", footage(5))
    edit(finished / "videos.csv", "v4,", "v5,5.mp4,p5,test\nv4,")
    run_jobs(planned(STUDY), *DATA_RULES, "pretrain")
    assert main(["score", "3.mp4", "--out", "t.csv"]) == 1
    assert rerun() == {"embed"} | SCORING | TABLES
    files = [*Path("results").glob("embeddings/**/*.parquet")]
    assert len(files) == 6
    files += [job.output for job in planned(STUDY).of("evaluate_linear")]
    recorded = {pq.read_schema(file).metadata[b"weights"].decode() for file in files}
    assert recorded == {weights_id(one("encoders/*/seed0"))} != {before}
    one("embeddings/*/*/*/v3-*").write_bytes(old)
    with pytest.raises(StudyError, match="comes from other weights"):
        rerun(small(STUDY, evaluate={"probe": {"c": [7]}}))


def test_trials_do_not_resume_from_other_weights(here, monkeypatch):
    write_cholec80(here / "cholec", "videos")
    short = {"polyps": None, "supervised": [], "frozen": [], "low_shot": {"fractions": []}}
    study = small(datasets={"mine": {"kind": "cholec80", "root": "cholec"}}, msn=SHORT_MSN | short)
    trials = [rule for rule in MSN_RULES if not rule.startswith(("write", "draw"))]

    def checkpoints():
        run_jobs(planned(study, "msn"), *trials)
        return {path: path.read_bytes() for path in paths.EVALUATIONS.rglob("step*")}

    before = checkpoints()
    one("encoders/*/*/encoder.safetensors").unlink()
    assert checkpoints() == before
    retrain_differently(monkeypatch)
    after = checkpoints()
    assert len(after) == 3
    assert all(after[path] != content for path, content in before.items())


def test_embedding_goes_on_in_the_precision_that_it_began_with(finished, monkeypatch):
    path = one("embeddings/*/*/*/v3-*")
    expected = pd.read_parquet(path)
    path.unlink()
    monkeypatch.setattr(devices, "precision_on", lambda _, name: name.replace("auto", "bf16"))
    rerun()
    pd.testing.assert_frame_equal(pd.read_parquet(path), expected)
    assert pq.read_schema(path).metadata[b"precision"] == b"float32"


def test_two_readers_of_one_video_have_a_store_each(here):
    write_cholec80(here / "cholec", "videos")
    (here / "videos.csv").write_text("video,path,split\nvideo01,cholec/videos/video01.mp4,train\n")
    cholec, sheet = {"kind": "cholec80", "root": "cholec"}, {"labels": None}
    for source, frames in ((cholec, 9), (sheet, 201), (cholec, 9)):
        run_jobs(plan := planned(small(datasets={"mine": source})), "extract_frames")
        assert len(FrameStore(plan.data[0].videos[0].store)) == frames


@pytest.mark.slow
def test_one_changed_tensor_of_a_large_file_is_another_encoder(here):
    write_sheet_study(here)
    weights = seeded_image_vit(image_architecture("tiny", 32), 0).state_dict()
    study = small(baselines=["b"], encoders={"b": {"kind": "checkpoint", "path": "w.safetensors"}})

    def folder(**changed):
        save_file(weights | changed, "w.safetensors")
        os.utime("w.safetensors", (1e9, 1e9))
        return encoder_folders(planned(study))[-1]

    first = folder()
    vectors = [name for name, tensor in weights.items() if tensor.ndim == 1][:20]
    others = {folder(**{name: torch.rand_like(weights[name])}) for name in vectors}
    assert len(others - {first}) == 20
    assert folder() == first


def test_any_file_of_a_plug_ins_package_counts(here, monkeypatch):
    write_sheet_study(here)
    monkeypatch.syspath_prepend(here)
    (here / "some_package").mkdir()
    (here / "some_package/__init__.py").write_text("from some_package.net import Net\n")
    study, folders = small(baselines=["b"], encoders={"b": {"kind": "some_package:Net"}}), []
    for width in (1, 2, 1):
        (here / "some_package/net.py").write_text(f"WIDTH = {width}\n")
        folders.append(encoder_folders(planned(study))[-1])
    assert folders[0] == folders[2] != folders[1]


def test_a_damaged_encoder_that_the_user_brought_is_left_where_it_is(finished):
    folder = Path(shutil.copytree(one("encoders/*/seed0"), "mine"))
    study = small(STUDY, baselines=["old"], encoders={"old": {"kind": "saved", "path": "mine"}})
    weights = load_file(folder / "encoder.safetensors")
    save_file(
        {name: tensor + 1 for name, tensor in weights.items()}, folder / "encoder.safetensors"
    )
    with pytest.raises(StudyError, match=r"differs from its checksum.*delete mine/SHA256SUMS"):
        planned(study)
    (folder / "SHA256SUMS").unlink()
    assert "embed" in rerun(study)


def test_status_and_score_read_a_study_that_lacks_a_newer_setting(finished, capsys):
    file = planned(STUDY).study.file
    saved = json.loads(file.read_text())
    del saved["format"], saved["config"]["umap"], saved["config"]["evaluate"]["guard_seconds"]
    del saved["config"]["arms"]
    file.write_text(json.dumps(saved | {"needs": []}))
    assert main(["status"]) == main(["score", "3.mp4", "--out", "t.csv"]) == 0
    assert "5 of 5 evaluations finished" in capsys.readouterr().out


def test_score_applies_the_studys_crop_and_mask_unless_told_otherwise(here):
    write_sheet_study(here)
    picture = {"crop": "8 8 64 64", "mask": "0 0 30 30"}
    rerun(small(STUDY, datasets={"mine": picture}))
    write_video(here / "new.mp4", footage(9))

    def scores(*flags):
        assert main(["score", "new.mp4", "--out", "t.csv", *flags]) == 0
        return pd.read_csv("t.csv")["mahalanobis"]

    assert scores().equals(scores("--crop", picture["crop"], "--mask", picture["mask"]))
    assert not np.allclose(scores(), scores("--mask", "none"))
